/* The way between two GPUs of a node, and whether NCCL would use peer access on it. */
#ifndef TPV_RANK_HEALTH_PEER_PATH_H
#define TPV_RANK_HEALTH_PEER_PATH_H

#include "common/model/nccl_settings.h"
#include "rank/health/survey.h"

/* NCCL's distances, nearest first: one GPU, NVLink, one PCIe switch, several, one CPU, several. */
enum tpv_distance {
    TPV_PATH_UNKNOWN = -1,
    TPV_PATH_LOC,
    TPV_PATH_NVL,
    TPV_PATH_PIX,
    TPV_PATH_PXB,
    TPV_PATH_PHB,
    TPV_PATH_SYS
};

/* From the value of a setting such as NCCL_P2P_LEVEL. */
enum tpv_distance tpv_distance_named(const char *level);

/* Between any two PCI devices. */
enum tpv_distance tpv_distance_on_bus(const char *sysroot, const char *a, const char *b);

/* Whether NCCL_P2P_DISABLE or NCCL_P2P_LEVEL rules the pair out. */
bool tpv_peers_declined(const struct tpv_settings *settings, struct tpv_nccl_settings nccl,
                        const struct tpv_gpu *a, const struct tpv_gpu *b);

#define TPV_PEERS_DECLINED "pairs that NCCL_P2P_DISABLE or NCCL_P2P_LEVEL rules out were left out"

/* Whether no NVLink and no PCIe switch joins them. False where sysfs does not tell. */
bool tpv_peers_meet_in_cpu(const struct tpv_settings *settings, const struct tpv_gpu *a,
                           const struct tpv_gpu *b);

/* Whether NCCL by itself would go through host memory, on a node of which the job has that many
 * GPUs. */
bool tpv_peers_avoided(const struct tpv_settings *settings, struct tpv_nccl_settings nccl, int gpus,
                       const struct tpv_gpu *a, const struct tpv_gpu *b);

/* The remedy for a failure on such a path. */
#define TPV_PEERS_AVOIDED_REMEDY                                                                   \
    "NCCL does not use this path, so only custom all-reduces are affected. Turn them off in the "  \
    "serving stack, or set NCCL_P2P_LEVEL=PXB to leave such pairs out."

#endif
