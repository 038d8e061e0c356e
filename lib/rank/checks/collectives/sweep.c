#include "rank/checks/collectives/sweep.h"

#include "common/base/clock.h"

/* A shorter call is timed again, since much of its time may be a wait for a late rank. So is one
 * whose submission took longer than this, because NCCL made connections. */
#define SHORT_CALL_SECONDS 2e-3

#define REPEAT_SECONDS 0.04 /* for the repeats of one case */

struct tpv_comm *tpv_sweep_comm(const struct tpv_sweep *s, enum tpv_op_kind kind)
{
    return kind == TPV_ALLTOALL ? s->tile : s->world;
}

static double seconds_of(const struct tpv_sweep_measure *measure)
{
    return (double)measure->nanoseconds / 1e9;
}

static int repeats_for(const struct tpv_sweep *s, const struct tpv_sweep_measure *last)
{
    const double most = last->bytes <= (int64_t)(4 * TPV_MIB) ? 20 : 4;

    if (s->run->settings->level == TPV_QUICK || s->run->retest)
        return 1;
    return (int)TPV_MAX(TPV_MIN(REPEAT_SECONDS / seconds_of(last), most), 1);
}

/* An untimed call in front of the repeats lines the ranks' streams up. */
static int submit_timed(struct tpv_sweep *s, const struct tpv_sweep_call *call, bool line_up,
                        int repeats, struct tpv_sweep_measure *measure, struct tpv_error *err)
{
    struct tpv_device *dev = s->run->dev;
    struct tpv_comm *comm = tpv_sweep_comm(s, call->op.kind);
    double seconds;

    if (line_up &&
        (tpv_comm_submit(comm, &call->op, 1, err) < 0 || tpv_sweep_expect(s->run, call, err) < 0 ||
         tpv_poison(dev, call->op.type, call->op.recv, call->result_count, err) < 0))
        return -1;
    if (tpv_device_mark(dev, 0, err) < 0)
        return -1;

    const double began = tpv_now();
    for (int i = 0; i < repeats; i++)
        if (tpv_comm_submit(comm, &call->op, 1, err) < 0)
            return -1;
    measure->connected = tpv_now() - began > SHORT_CALL_SECONDS;
    if (tpv_device_mark(dev, 1, err) < 0 || tpv_sweep_expect(s->run, call, err) < 0 ||
        tpv_device_elapsed(dev, 0, 1, &seconds, err) < 0)
        return -1;
    measure->nanoseconds = (int64_t)(seconds / repeats * 1e9) + 1;
    measure->bytes = (int64_t)tpv_op_bytes(&call->op, comm->team.size);
    return 0;
}

int tpv_sweep_run_case(struct tpv_sweep *s, const struct tpv_sweep_case *c,
                       struct tpv_sweep_measure *measure, struct tpv_error *err)
{
    const bool again = measure->nanoseconds > 0;
    const bool line_up = again && (measure->connected || seconds_of(measure) < REPEAT_SECONDS);
    struct tpv_sweep_call call;

    tpv_scratch_rewind(s->run, 0);
    if (tpv_sweep_prepare(s->run, tpv_sweep_comm(s, c->kind), c, s->stream++, &call, err) < 0 ||
        submit_timed(s, &call, line_up, again ? repeats_for(s, measure) : 1, measure, err) < 0)
        return -1;

    const int wrong = tpv_verify_collect(s->run, s->res, err);
    measure->wrong += wrong;
    return wrong < 0 ? -1 : 0;
}

static int agree(struct tpv_sweep *s, int first, int end, struct tpv_error *err)
{
    return tpv_team_max(&s->run->team, &s->measures[first].wrong,
                        (size_t)(end - first) * sizeof(struct tpv_sweep_measure) / sizeof(int64_t),
                        err);
}

int tpv_sweep_run_range(struct tpv_sweep *s, int first, int end, struct tpv_error *err)
{
    for (int i = first; i < end; i++)
        if (tpv_sweep_run_case(s, &s->grid.cases[i], &s->measures[i], err) < 0)
            return -1;
    return agree(s, first, end, err);
}

int tpv_sweep_largest(const struct tpv_sweep *s)
{
    int last = s->grid.mixed;

    while (last + 1 < s->grid.count && s->grid.cases[last + 1].kind == TPV_ALLREDUCE)
        last++;
    return last;
}

/* In a large job or on a slow network most calls are long, and are made only once. A time that a
 * floor will judge is never that of a first call. */
int tpv_sweep_time_again(struct tpv_sweep *s, struct tpv_error *err)
{
    const bool judged = s->run->settings->level > TPV_QUICK || s->run->retest_of_speed;

    for (int i = s->grid.mixed; i < s->grid.count; i++) {
        struct tpv_sweep_measure *measure = &s->measures[i];

        if (measure->nanoseconds > 0 &&
            (measure->connected || seconds_of(measure) < SHORT_CALL_SECONDS ||
             (judged && i == tpv_sweep_largest(s))) &&
            tpv_sweep_run_case(s, &s->grid.cases[i], measure, err) < 0)
            return -1;
    }
    return agree(s, s->grid.mixed, s->grid.count, err);
}

int tpv_sweep_submit_together(struct tpv_sweep *s, const struct tpv_sweep_case *cases, int count,
                              struct tpv_error *err)
{
    struct tpv_comm *comm = tpv_sweep_comm(s, cases->kind);
    struct tpv_sweep_call calls[TPV_SWEEP_CASES];
    struct tpv_op ops[TPV_SWEEP_CASES];

    for (int i = 0; i < count; i++) {
        if (tpv_sweep_prepare(s->run, comm, &cases[i], s->stream++, &calls[i], err) < 0)
            return -1;
        ops[i] = calls[i].op;
    }
    if (tpv_comm_submit(comm, ops, (size_t)count, err) < 0)
        return -1;
    for (int i = 0; i < count; i++)
        if (tpv_sweep_expect(s->run, &calls[i], err) < 0)
            return -1;
    return 0;
}
