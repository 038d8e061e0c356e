/* Holds what a check has asked of the custom all-reduce against what the device says has run. */
#ifndef TPV_RANK_CHECKS_P2P_LAUNCH_COUNT_H
#define TPV_RANK_CHECKS_P2P_LAUNCH_COUNT_H

#include "common/model/result.h"
#include "rank/comm/peer/peer.h"

struct tpv_ledger {
    struct tpv_comm *comm;
    uint32_t before[TPV_AR_ALGORITHMS];
    uint32_t due[TPV_AR_ALGORITHMS];
};

int tpv_ledger_open(struct tpv_ledger *ledger, struct tpv_comm *comm, struct tpv_error *err);

/* The last call, a single launch, is due to run this often. Returns its algorithm's name. */
const char *tpv_ledger_enter(struct tpv_ledger *ledger, unsigned times);

/* Reports how often each kernel ran; any other number than was due is wrong. */
int tpv_ledger_close(const struct tpv_ledger *ledger, struct tpv_result *res,
                     struct tpv_error *err);

#endif
