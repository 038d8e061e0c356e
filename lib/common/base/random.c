#include "common/base/random.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

int tpv_random(void *out, size_t bytes, struct tpv_error *err)
{
    if (getentropy(out, bytes) < 0)
        return tpv_fail(err, TPV_UNTESTED, "Allow the getrandom system call.",
                        "cannot get random bytes: %s", strerror(errno));
    return 0;
}
