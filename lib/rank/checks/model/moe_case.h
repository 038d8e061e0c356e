/* One rank's part of a mixture of experts on the device. */
#ifndef TPV_RANK_CHECKS_MODEL_MOE_CASE_H
#define TPV_RANK_CHECKS_MODEL_MOE_CASE_H

#include "rank/checks/model/mirror.h"
#include "rank/checks/model/moe_model.h"

/* Of the mirror, at most. */
#define TPV_MOE_CASE_BYTES (192 * TPV_KIB)

struct tpv_moe_case {
    struct tpv_moe_shape shape;
    struct tpv_tensor common;         /* x and the gate, which the group's first rank broadcasts */
    struct tpv_tensor y, dx;          /* of all the group's tokens */
    struct tpv_tensor receive_counts; /* [source][expert] */
    struct tpv_router router;
    struct tpv_layer gate, layers[TPV_MOE_DEPTH];

    double expected_common[TPV_MOE_TOKENS * TPV_MOE_FEATURES + TPV_DENSE_WEIGHTS + TPV_DENSE_UNITS];
    struct tpv_moe_expected expected;
};

/* Works out what the rank must get, and puts its tensors into the mirror. */
void tpv_moe_stage(struct tpv_moe_case *c, const struct tpv_moe_model *model, int rank,
                   struct tpv_mirror *mirror);

/* Enqueues the forward and backward passes of all cases in step, so that they share each NCCL
 * group. Experts span comm; mp_group serves the cases whose mp is above 1. */
int tpv_moe_execute(struct tpv_comm *comm, struct tpv_comm *mp_group,
                    const struct tpv_moe_case *cases, int count, struct tpv_error *err);

/* After the mirror's download. Returns the largest error that passed, as a share of its limit. */
double tpv_moe_compare(const struct tpv_moe_case *c, const struct tpv_mirror *mirror,
                       struct tpv_result *res);

#endif
