/* Runs the sweep's cases, one by one or together. All of it is collective. */
#ifndef TPV_RANK_CHECKS_COLLECTIVES_SWEEP_H
#define TPV_RANK_CHECKS_COLLECTIVES_SWEEP_H

#include "rank/checks/collectives/grid.h"

/* Of one case; once agreed, the worst over all ranks. Zeroed until the case has run by itself. */
struct tpv_sweep_measure {
    int64_t wrong, nanoseconds, bytes, connected;
};

struct tpv_sweep {
    struct tpv_run *run;
    struct tpv_result *res;
    struct tpv_comm *world, *tile;
    struct tpv_sweep_grid grid;
    uint32_t stream;
    struct tpv_sweep_measure measures[TPV_SWEEP_CASES];
};

struct tpv_comm *tpv_sweep_comm(const struct tpv_sweep *s, enum tpv_op_kind kind);

/* The index of the largest all-reduce. */
int tpv_sweep_largest(const struct tpv_sweep *s);

/* measure is zeroed, or what the ranks have agreed on for the case's last run. */
int tpv_sweep_run_case(struct tpv_sweep *s, const struct tpv_sweep_case *c,
                       struct tpv_sweep_measure *measure, struct tpv_error *err);

/* Runs each of these cases by itself, and agrees on their measures. */
int tpv_sweep_run_range(struct tpv_sweep *s, int first, int end, struct tpv_error *err);

/* Repeats those cases whose first time says little, and agrees on their measures. */
int tpv_sweep_time_again(struct tpv_sweep *s, struct tpv_error *err);

/* Enqueues cases of one communicator as one group, untimed, with their expectations. Their scratch
 * stays taken. */
int tpv_sweep_submit_together(struct tpv_sweep *s, const struct tpv_sweep_case *cases, int count,
                              struct tpv_error *err);

/* Sets the metric first_wrong, if any case was wrong. */
int tpv_sweep_find_first_wrong(struct tpv_sweep *s, bool mixed_wrong, struct tpv_error *err);

#endif
