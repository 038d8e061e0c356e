#ifndef TPV_RANK_CHECKS_MODEL_DDP_H
#define TPV_RANK_CHECKS_MODEL_DDP_H

#include "rank/checks/model/ddp_model.h"

#define TPV_DDP_SCRATCH (32 * TPV_KIB)

/* Runs and judges one case. groups holds the communicator of each tag; NULL is the rank alone.
 * Raises worst to the largest error that passed, as a share of its limit. */
int tpv_ddp_case(struct tpv_run *run, const struct tpv_ddp_model *model,
                 struct tpv_comm *const groups[TPV_DDP_LAYERS], struct tpv_result *res,
                 double *worst, struct tpv_error *err);

#endif
