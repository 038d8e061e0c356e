#include "common/base/error.h"

#include <stdarg.h>
#include <stdio.h>

void tpv_error_set_with(struct tpv_error *err, enum tpv_id id, const char *remedy,
                        const char *format, ...)
{
    /* Built aside, since the arguments may point into err. */
    struct tpv_error built = { .id = id, .verdict = tpv_ids[id].verdict };
    va_list args;

    va_start(args, format);
    vsnprintf(built.message, sizeof built.message, format, args);
    va_end(args);
    snprintf(built.remedy, sizeof built.remedy, "%s", remedy ? remedy : tpv_ids[id].remedy);
    *err = built;
}
