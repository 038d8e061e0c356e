#ifndef TPV_BASE_RANDOM_H
#define TPV_BASE_RANDOM_H

#include "common/base/error.h"

/* From the kernel: fit for a secret. At most 256 bytes. */
int tpv_random(void *out, size_t bytes, struct tpv_error *err);

#endif
