/* The drills in force in one rank's process. */
#ifndef TPV_RANK_COMM_FAULTS_H
#define TPV_RANK_COMM_FAULTS_H

#include "rank/comm/comm.h"

struct tpv_faults {
    int count;
    struct tpv_fault {
        struct tpv_drill drill;
        int node; /* what drill.node is in tpv_seat's terms; -1 for none */
    } planted[TPV_MAX_DRILLS];
};

/* nodes has an entry for each of the settings' drills, or is NULL. */
void tpv_faults_plant(struct tpv_faults *faults, const struct tpv_settings *settings,
                      const int *nodes, bool retest);

/* Plants those of them that are in the device itself. */
void tpv_faults_weaken(const struct tpv_faults *faults, struct tpv_seat seat,
                       struct tpv_device *dev);

/* Round the submission of operations. The first may not return. */
int tpv_faults_before(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                      struct tpv_error *err);
int tpv_faults_after(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                     struct tpv_error *err);

#endif
