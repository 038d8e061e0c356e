#include "common/base/random.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

int tpv_random(void *out, size_t bytes, struct tpv_error *err)
{
    if (getentropy(out, bytes) < 0)
        return tpv_fail_with(err, TPV_ID_SYSTEM_LIMIT, "Allow the getrandom system call.",
                             "cannot get random bytes: %s", strerror(errno));
    return 0;
}
