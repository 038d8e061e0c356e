/* A multicast object, which only CUDA has. It is left to the process's exit. */
#ifndef TPV_RANK_DEVICE_MULTICAST_H
#define TPV_RANK_DEVICE_MULTICAST_H

#include "rank/device/device.h"
#include "rank/device/loan.h"

/* Every rank finishes each before any begins the next. The first rank alone creates, and the others
 * alone import. */
enum tpv_multicast_step {
    TPV_MULTICAST_CREATE,
    TPV_MULTICAST_IMPORT,
    TPV_MULTICAST_ADD,
    TPV_MULTICAST_BIND,
    TPV_MULTICAST_MAP,
};

struct tpv_multicast {
    int ranks;
    struct tpv_multicast_offer {
        size_t bytes; /* wanted, and then as the first rank has rounded them up */
        size_t granule;
        char name[TPV_LOAN_NAME];
    } offer;
    struct tpv_loan loan;
    uint64_t object, memory;
    void *own, *all; /* the unicast address of this rank's part, and the multicast address */
};

/* An error of id TPV_ID_FABRIC_NOT_READY may pass, so that the step can be tried again. */
int tpv_multicast_take(struct tpv_device *dev, struct tpv_multicast *m,
                       enum tpv_multicast_step step, struct tpv_error *err);

#endif
