/* Hands in the error counters, and judges what they have gained since an earlier run: the job's
 * gate, or the site's previous test. */
#ifndef TPV_RANK_HEALTH_CHANGES_H
#define TPV_RANK_HEALTH_CHANGES_H

#include "rank/health/ports.h"

/* When the job's gate began, as a value of tpv_now(). False unless this run follows one. */
bool tpv_gate_began(const struct tpv_settings *settings, double *began);

/* Each takes the readings from a run's start to judge, and those from its end to hand in. */
void tpv_gpu_changes(struct tpv_judge *judge, const struct tpv_gpu *gpu,
                     const struct tpv_snapshot *first, const struct tpv_snapshot *last);
void tpv_port_changes(struct tpv_judge *judge, const struct tpv_port_use *use,
                      const struct tpv_port *first, const struct tpv_port *last);

/* Also hands in the clock, for a run that began at that value of tpv_now(). */
void tpv_node_changes(struct tpv_judge *judge, double began);

#endif
