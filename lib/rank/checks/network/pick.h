/* The interface that NCCL would take for its own connections. */
#ifndef TPV_RANK_CHECKS_NETWORK_PICK_H
#define TPV_RANK_CHECKS_NETWORK_PICK_H

#include <ifaddrs.h>

/* wanted is NCCL_SOCKET_IFNAME and family is NCCL_SOCKET_FAMILY, or "". release is NCCL's, such as
 * 22809. NULL where none fits. */
const struct ifaddrs *tpv_pick_interface(const struct ifaddrs *all, const char *wanted,
                                         const char *family, int release);

#endif
