#include "common/base/node_name.h"

#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void tpv_node_own_name(char *out, size_t size)
{
    tpv_text_copy(out, size, getenv("SLURMD_NODENAME"));
    if (out[0] || gethostname(out, size - 1) < 0)
        return;
    out[size - 1] = '\0';
    out[strcspn(out, ".")] = '\0';
}
