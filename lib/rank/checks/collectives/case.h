/* One collective of the sweep, with its data and the expectation of its result. */
#ifndef TPV_RANK_CHECKS_COLLECTIVES_CASE_H
#define TPV_RANK_CHECKS_COLLECTIVES_CASE_H

#include "rank/checks/verify.h"

struct tpv_sweep_case {
    enum tpv_op_kind kind;
    enum tpv_dtype type;
    enum tpv_reduction reduction;
    size_t bytes; /* wanted; a rank's share is rounded down to elements, but is never empty */
};

struct tpv_sweep_call {
    struct tpv_op op;
    struct tpv_pattern result;
    size_t result_count;
    const char *place; /* for a message, such as " in a window"; or NULL */
};

/* The scratch that a case of that size takes, at most. */
size_t tpv_sweep_scratch(size_t bytes, int ranks);

/* Fills an input and poisons an output. Each call of a run takes its own stream of data. */
int tpv_sweep_prepare(struct tpv_run *run, const struct tpv_comm *comm,
                      const struct tpv_sweep_case *c, uint32_t stream, struct tpv_sweep_call *out,
                      struct tpv_error *err);

/* The same in memory of the caller's, of twice tpv_sweep_room. */
int tpv_sweep_prepare_in(struct tpv_run *run, const struct tpv_comm *comm,
                         const struct tpv_sweep_case *c, uint32_t stream, char *memory,
                         struct tpv_sweep_call *out, struct tpv_error *err);
size_t tpv_sweep_room(size_t bytes, int ranks);

int tpv_sweep_expect(struct tpv_run *run, const struct tpv_sweep_call *call, struct tpv_error *err);

/* What nccl-tests multiplies algorithm bandwidth by to get bus bandwidth. */
double tpv_bus_factor(enum tpv_op_kind kind, int ranks);

#endif
