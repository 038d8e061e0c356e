/* Stores and sums that the NVSwitch carries out for all GPUs of a multicast object. */
#ifndef TPV_KERNELS_MULTICAST_H
#define TPV_KERNELS_MULTICAST_H

#include <stdint.h>

/* tpv_multicast_store writes to a multicast address, and tpv_multicast_sum reads from one. */
struct tpv_multicast_args {
    uint64_t count;
    uint32_t *to;
    const uint32_t *from;
};

#endif
