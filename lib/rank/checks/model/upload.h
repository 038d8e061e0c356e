#ifndef TPV_RANK_CHECKS_MODEL_UPLOAD_H
#define TPV_RANK_CHECKS_MODEL_UPLOAD_H

#include "rank/checks/verify.h"

/* Scratch that holds a copy of values on the host, between guard bands. */
static inline int tpv_upload(struct tpv_run *run, enum tpv_dtype type, const void *values,
                             size_t count, void **out, struct tpv_error *err)
{
    if (tpv_output(run, type, count, out, err) < 0)
        return -1;
    return tpv_device_write(run->dev, *out, values, count * tpv_dtype_size(type), err);
}

#endif
