/* The sweep: five collectives over sizes, types and operators, with every element verified. */
#include "rank/checks/check.h"

#include "common/base/tiles.h"
#include "common/model/expected.h"
#include "rank/checks/collectives/floor.h"
#include "rank/checks/collectives/grid.h"

/* After a call this long each repeat is awaited, so that a slow network shows as progress. */
#define SLOW_CALL_SECONDS 0.05

#define FLOOR_ATTEMPTS 3
#define FIRST_STREAM 0xC00000

struct sweep {
    struct tpv_run *run;
    struct tpv_result *res;
    struct tpv_comm *world, *tile;
    struct tpv_sweep_grid grid;
    uint32_t stream;
    bool slow; /* the latest case's calls were */

    /* For each case; once agreed, the worst over all ranks. */
    struct measure {
        int64_t wrong, nanoseconds, bytes;
    } measures[TPV_SWEEP_CASES];
};

static struct tpv_comm *comm_for(const struct sweep *s, enum tpv_op_kind kind)
{
    return kind == TPV_ALLTOALL ? s->tile : s->world;
}

static int open_comms(struct sweep *s, struct tpv_error *err)
{
    const int groups = tpv_alltoall_tiles(s->run->size);
    int members[TPV_ALLTOALL_RANKS], count = 0;

    for (int r = s->run->rank % groups; r < s->run->size; r += groups)
        members[count++] = r;
    if (tpv_run_world(s->run, &s->world, err) < 0)
        return -1;
    return tpv_run_group(s->run, members, count, &s->tile, err);
}

static int repeats_for(const struct sweep *s, size_t bytes)
{
    if (s->run->settings->level == TPV_QUICK || s->run->retest)
        return 1;
    return bytes <= 4 * TPV_MIB ? 20 : 4;
}

/* The first call makes NCCL's connections, so where calls are cheap further ones are timed. */
static int submit_timed(struct sweep *s, const struct tpv_sweep_call *call, struct measure *measure,
                        struct tpv_error *err)
{
    struct tpv_device *dev = s->run->dev;
    struct tpv_comm *comm = comm_for(s, call->op.kind);
    const size_t bytes = tpv_op_bytes(&call->op, comm->team.size);
    const bool warm_up = tpv_sweep_at_full_speed(s->run);
    const int repeats = warm_up ? repeats_for(s, bytes) : 1;
    double seconds;

    if (warm_up &&
        (tpv_comm_submit(comm, &call->op, 1, err) < 0 || tpv_sweep_expect(s->run, call, err) < 0 ||
         tpv_poison(dev, call->op.type, call->op.recv, call->result_count, err) < 0))
        return -1;
    if (tpv_device_mark(dev, 0, err) < 0)
        return -1;
    for (int i = 0; i < repeats; i++)
        if ((s->slow && tpv_device_wait(dev, err) < 0) ||
            tpv_comm_submit(comm, &call->op, 1, err) < 0)
            return -1;
    if (tpv_device_mark(dev, 1, err) < 0 || tpv_sweep_expect(s->run, call, err) < 0 ||
        tpv_device_elapsed(dev, 0, 1, &seconds, err) < 0)
        return -1;
    s->slow = seconds / repeats > SLOW_CALL_SECONDS;
    measure->nanoseconds = (int64_t)(seconds / repeats * 1e9) + 1;
    measure->bytes = (int64_t)bytes;
    return 0;
}

static int run_case(struct sweep *s, const struct tpv_sweep_case *c, struct measure *measure,
                    struct tpv_error *err)
{
    struct tpv_sweep_call call;

    tpv_scratch_rewind(s->run, 0);
    if (tpv_sweep_prepare(s->run, comm_for(s, c->kind), c, s->stream++, &call, err) < 0 ||
        submit_timed(s, &call, measure, err) < 0)
        return -1;
    measure->wrong = tpv_verify_collect(s->run, s->res, err);
    return measure->wrong < 0 ? -1 : 0;
}

/* As one group, which ranks that share a GPU pay for once. Returns whether any rank saw a fault. */
static int run_mixed(struct sweep *s, struct tpv_error *err)
{
    struct tpv_sweep_call calls[TPV_SWEEP_CASES];
    struct tpv_op ops[TPV_SWEEP_CASES];

    for (int i = 0; i < s->grid.mixed; i++) {
        if (tpv_sweep_prepare(s->run, s->world, &s->grid.cases[i], s->stream++, &calls[i], err) < 0)
            return -1;
        ops[i] = calls[i].op;
    }
    if (tpv_comm_submit(s->world, ops, (size_t)s->grid.mixed, err) < 0)
        return -1;
    for (int i = 0; i < s->grid.mixed; i++)
        if (tpv_sweep_expect(s->run, &calls[i], err) < 0)
            return -1;

    const int wrong = tpv_verify_collect(s->run, s->res, err);
    return wrong < 0 ? -1 : tpv_team_any(&s->run->team, wrong, err);
}

static int run_range(struct sweep *s, int first, int end, struct tpv_error *err)
{
    for (int i = first; i < end; i++)
        if (run_case(s, &s->grid.cases[i], &s->measures[i], err) < 0)
            return -1;
    return tpv_team_max(&s->run->team, &s->measures[first].wrong,
                        (size_t)(end - first) * sizeof(struct measure) / sizeof(int64_t), err);
}

/* Narrows a failing case down from its size toward one that passed, to a part in a thousand. */
static int bisect(struct sweep *s, struct tpv_sweep_case *failing, size_t passing,
                  struct tpv_error *err)
{
    const size_t unit = tpv_dtype_size(failing->type);

    while (passing > 0 && failing->bytes - passing > TPV_MAX(2 * unit, failing->bytes / 1024)) {
        struct tpv_sweep_case middle = *failing;
        struct measure measure;

        middle.bytes = (passing + failing->bytes) / 2 / unit * unit;
        const int wrong = run_case(s, &middle, &measure, err) < 0
                              ? -1
                              : tpv_team_any(&s->run->team, measure.wrong > 0, err);
        if (wrong < 0)
            return -1;
        if (wrong)
            *failing = middle;
        else
            passing = middle.bytes;
    }
    return 0;
}

/* The first of the failing cases with the smallest size, or -1. */
static int smallest_wrong(const struct sweep *s, int first, int end)
{
    int found = -1;

    for (int i = first; i < end; i++)
        if (s->measures[i].wrong &&
            (found < 0 || s->grid.cases[i].bytes < s->grid.cases[found].bytes))
            found = i;
    return found;
}

/* Only its root sends a broadcast, so one that passes clears nobody. */
static bool wrong_everywhere(const struct sweep *s)
{
    unsigned kinds = 1U << TPV_BROADCAST;

    for (int i = 0; i < s->grid.count; i++)
        kinds |= s->measures[i].wrong ? 1U << s->grid.cases[i].kind : 0;
    return kinds == (2U << TPV_ALLTOALL) - 1;
}

static int describe_first_wrong(struct sweep *s, bool mixed_wrong, struct tpv_error *err)
{
    int found = smallest_wrong(s, s->grid.mixed, s->grid.count);
    size_t passing = 0;

    if (found > s->grid.mixed && s->grid.cases[found - 1].kind == s->grid.cases[found].kind)
        passing = s->grid.cases[found - 1].bytes;
    if (found < 0 && mixed_wrong) {
        if (run_range(s, 0, s->grid.mixed, err) < 0)
            return -1;
        found = smallest_wrong(s, 0, s->grid.mixed);
    }
    if (found < 0)
        return 0;

    struct tpv_sweep_case failing = s->grid.cases[found];
    const bool reduces = failing.kind == TPV_ALLREDUCE || failing.kind == TPV_REDUCESCATTER;
    if (bisect(s, &failing, passing, err) < 0)
        return -1;
    s->res->metrics.first_wrong = (struct tpv_first_wrong){
        .collective = tpv_op_key(failing.kind),
        .reduction = reduces ? tpv_reduction_name(failing.reduction) : "",
        .type = tpv_dtype_name(failing.type),
        .bytes = failing.bytes,
        .smaller_pass = passing > 0,
        .everywhere = wrong_everywhere(s),
    };
    return 0;
}

static struct tpv_timing timing_of(const struct sweep *s, int index, double peak)
{
    const enum tpv_op_kind kind = s->grid.cases[index].kind;
    const struct measure *m = &s->measures[index];
    const double gbps = (double)m->bytes / (double)m->nanoseconds;
    const double factor = tpv_bus_factor(kind, comm_for(s, kind)->team.size);

    /* An all-to-all is no ring: each GPU has only its own adapter for it. */
    if (kind == TPV_ALLTOALL && s->run->nodes > 1)
        peak = 0;
    return (
        struct tpv_timing){ tpv_op_key(kind),
                            (size_t)m->bytes,
                            (double)m->nanoseconds / 1e3,
                            gbps,
                            gbps * factor,
                            tpv_expected_busbw(peak, s->run->nodes, (double)m->bytes * factor) };
}

/* A moment's congestion must not stop a job, so the site's floor gets the best of a few attempts.
 */
static int report_bandwidth(struct sweep *s, struct tpv_error *err)
{
    struct tpv_sweep_limits limits;
    int last = s->grid.mixed;

    while (last + 1 < s->grid.count && s->grid.cases[last + 1].kind == TPV_ALLREDUCE)
        last++;
    if (tpv_sweep_find_limits(s->run, &limits, err) < 0)
        return -1;
    for (int attempt = 1;
         attempt < FLOOR_ATTEMPTS && timing_of(s, last, 0).busbw_gbps < limits.floor; attempt++) {
        const int64_t best = s->measures[last].nanoseconds;

        if (run_range(s, last, last + 1, err) < 0)
            return -1;
        s->measures[last].nanoseconds = TPV_MIN(s->measures[last].nanoseconds, best);
    }
    for (int i = s->grid.mixed; s->run->rank == 0 && i < s->grid.count; i++)
        TPV_PUSH(&s->res->pool, s->res->metrics.sizes, timing_of(s, i, limits.peak));

    const struct tpv_timing largest = timing_of(s, last, limits.peak);
    tpv_result_metric(s->res, "algbw_gbps", largest.algbw_gbps, TPV_FOLD_MIN);
    tpv_result_metric(s->res, "busbw_gbps", largest.busbw_gbps, TPV_FOLD_MIN);
    if (largest.expected_gbps > 0)
        tpv_result_metric(s->res, "expected_busbw_gbps", largest.expected_gbps, TPV_FOLD_MIN);
    tpv_sweep_apply_floors(s->run, &limits, &largest, s->res);
    return 0;
}

static int run(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct sweep s = { .run = run, .res = res, .stream = FIRST_STREAM };
    const char *no_fp8 = NULL;

    if (open_comms(&s, err) < 0 || (run->settings->level > TPV_QUICK &&
                                    tpv_comm_offers(s.world, TPV_FEATURE_FP8, &no_fp8, err) < 0))
        return -1;
    tpv_sweep_plan(run, !no_fp8, &s.grid);
    if (no_fp8)
        tpv_result_note(res, "%s", no_fp8);
    if (run->any_shared)
        tpv_result_note(res, "ranks share a GPU, so NCCL goes through sockets");

    const int mixed_wrong = run_mixed(&s, err);
    if (mixed_wrong < 0 || run_range(&s, s.grid.mixed, s.grid.count, err) < 0 ||
        describe_first_wrong(&s, mixed_wrong, err) < 0)
        return -1;
    res->cases = (unsigned)s.grid.count;
    return report_bandwidth(&s, err);
}

static size_t scratch(const struct tpv_run *run)
{
    struct tpv_sweep_grid grid;
    size_t mixed = 0, single = 0;

    tpv_sweep_plan(run, true, &grid);
    for (int i = 0; i < grid.count; i++) {
        const size_t bytes = tpv_sweep_scratch(grid.cases[i].bytes, run->size);

        mixed += i < grid.mixed ? bytes : 0;
        single = TPV_MAX(single, bytes);
    }
    return TPV_MAX(mixed, single);
}

const struct tpv_check tpv_check_collectives = { .scratch = scratch, .run = run };
