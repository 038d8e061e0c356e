/* What the leader sends to the ranks of a trial. */
#ifndef TPV_CONTROL_ORDERS_H
#define TPV_CONTROL_ORDERS_H

#include "common/model/job.h"

void tpv_order_spawn(struct tpv_job *job, const struct tpv_trial *trial, int rank);
int tpv_order_plans(struct tpv_job *job, const struct tpv_trial *trial, double deadline,
                    struct tpv_error *err);
void tpv_order_stop(struct tpv_job *job, int rank, double seconds);

#endif
