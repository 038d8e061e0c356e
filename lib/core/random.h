#ifndef TPV_CORE_RANDOM_H
#define TPV_CORE_RANDOM_H

#include "core/error.h"

/* From the kernel: fit for a secret. At most 256 bytes. */
int tpv_random(void *out, size_t bytes, struct tpv_error *err);

#endif
