/* The sweep: five collectives over sizes, types and operators, with every element verified. */
#include "rank/checks/check.h"

#include "common/base/clock.h"
#include "common/base/tiles.h"
#include "common/model/expected.h"
#include "rank/checks/collectives/floor.h"
#include "rank/checks/collectives/sweep.h"

#define FLOOR_ATTEMPTS 3
#define FIRST_STREAM 0xC00000

/* Where a group of small calls takes this long, as in a large job, quick pays by the call. */
#define LONG_GROUP_MICROSECONDS 10000

/* NCCL gives a group's calls channels by their size, and much smaller ones would queue on one. So
 * each size has its group. The first also has the types and operators, and at higher levels only
 * those. */
enum case_group { FIRST, MEDIUM, LARGE, ALLTOALL, NONE };

static int open_comms(struct tpv_sweep *s, struct tpv_error *err)
{
    const int groups = tpv_alltoall_tiles(s->run->size);
    int members[TPV_ALLTOALL_RANKS], count = 0;

    for (int r = s->run->rank % groups; r < s->run->size; r += groups)
        members[count++] = r;
    if (tpv_run_world(s->run, &s->world, err) < 0)
        return -1;
    return tpv_run_group(s->run, members, count, &s->tile, err);
}

/* The higher levels owe the whole curve of bandwidth, and a site's floor needs a further size. */
static bool may_group(const struct tpv_run *run)
{
    return run->settings->level == TPV_QUICK && run->settings->expect_busbw <= 0 &&
           !run->dev->small_work;
}

static enum case_group group_of(const struct tpv_sweep *s, int index)
{
    const struct tpv_sweep_case *c = &s->grid.cases[index];

    if (index < s->grid.mixed)
        return FIRST;
    if (!may_group(s->run) || index == tpv_sweep_largest(s))
        return NONE;
    if (c->kind == TPV_ALLTOALL)
        return ALLTOALL;
    return c->bytes <= 4 * TPV_KIB ? FIRST : c->bytes <= 64 * TPV_KIB ? MEDIUM : LARGE;
}

static int submit_group(struct tpv_sweep *s, enum case_group group, struct tpv_error *err)
{
    struct tpv_sweep_case cases[TPV_SWEEP_CASES];
    int count = 0;

    for (int i = 0; i < s->grid.count; i++)
        if (group_of(s, i) == group)
            cases[count++] = s->grid.cases[i];
    return count ? tpv_sweep_submit_together(s, cases, count, err) : 0;
}

/* Returns whether any rank saw a fault. The last rank to arrive has waited for no other. */
static int run_first_group(struct tpv_sweep *s, bool *long_calls, struct tpv_error *err)
{
    if (submit_group(s, FIRST, err) < 0)
        return -1;

    const double submitted = tpv_now();
    if (tpv_device_wait(s->run->dev, err) < 0)
        return -1;

    int64_t agreed[] = { -(int64_t)(1e6 * (tpv_now() - submitted)), 0 };
    if ((agreed[1] = tpv_verify_collect(s->run, s->res, err)) < 0 ||
        tpv_team_max(&s->run->team, agreed, TPV_COUNT(agreed), err) < 0)
        return -1;
    *long_calls = -agreed[0] > LONG_GROUP_MICROSECONDS;
    return agreed[1] > 0;
}

/* Returns whether any rank saw a fault. NCCL connects the last group while the others run. */
static int run_other_groups(struct tpv_sweep *s, struct tpv_error *err)
{
    for (enum case_group group = MEDIUM; group < NONE; group++)
        if (submit_group(s, group, err) < 0)
            return -1;

    const int wrong = tpv_verify_collect(s->run, s->res, err);
    return wrong < 0 ? -1 : tpv_team_any(&s->run->team, wrong, err);
}

/* After a fault each case runs by itself, which tells where the fault begins. */
static int run_sizes(struct tpv_sweep *s, bool together, struct tpv_error *err)
{
    const int largest = tpv_sweep_largest(s), singly = together ? run_other_groups(s, err) : 1;

    if (singly < 0)
        return -1;
    if (singly)
        return tpv_sweep_run_range(s, s->grid.mixed, s->grid.count, err);
    tpv_result_note(s->res, "calls take long here, so only the largest all-reduce was timed");
    return tpv_sweep_run_range(s, largest, largest + 1, err);
}

static struct tpv_timing timing_of(const struct tpv_sweep *s, int index, double peak)
{
    const enum tpv_op_kind kind = s->grid.cases[index].kind;
    const struct tpv_sweep_measure *m = &s->measures[index];
    const double gbps = (double)m->bytes / (double)m->nanoseconds;
    const double factor = tpv_bus_factor(kind, tpv_sweep_comm(s, kind)->team.size);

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
static int report_bandwidth(struct tpv_sweep *s, struct tpv_error *err)
{
    struct tpv_sweep_limits limits;
    const int last = tpv_sweep_largest(s);

    if (tpv_sweep_find_limits(s->run, &limits, err) < 0)
        return -1;
    for (int attempt = 1;
         attempt < FLOOR_ATTEMPTS && timing_of(s, last, 0).busbw_gbps < limits.floor; attempt++) {
        const int64_t best = s->measures[last].nanoseconds;

        if (tpv_sweep_run_range(s, last, last + 1, err) < 0)
            return -1;
        s->measures[last].nanoseconds = TPV_MIN(s->measures[last].nanoseconds, best);
    }
    for (int i = s->grid.mixed; s->run->rank == 0 && i < s->grid.count; i++)
        if (s->measures[i].nanoseconds)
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
    struct tpv_sweep s = { .run = run, .res = res, .stream = FIRST_STREAM };
    const char *no_fp8 = NULL;

    if (open_comms(&s, err) < 0 || (run->settings->level > TPV_QUICK &&
                                    tpv_comm_offers(s.world, TPV_FEATURE_FP8, &no_fp8, err) < 0))
        return -1;
    tpv_sweep_plan(run, !no_fp8, &s.grid);
    if (no_fp8)
        tpv_result_note(res, "%s", no_fp8);
    if (run->any_shared)
        tpv_result_note(res, "ranks share a GPU, so NCCL goes through sockets");

    bool long_calls;
    const int first_wrong = run_first_group(&s, &long_calls, err);
    if (first_wrong < 0 || run_sizes(&s, long_calls && !first_wrong && may_group(run), err) < 0 ||
        (tpv_sweep_at_full_speed(run) && tpv_sweep_time_again(&s, err) < 0) ||
        tpv_sweep_find_first_wrong(&s, first_wrong, err) < 0)
        return -1;
    res->cases = (unsigned)s.grid.count;
    return report_bandwidth(&s, err);
}

static size_t scratch(const struct tpv_run *run)
{
    struct tpv_sweep_grid grid;
    size_t together = 0, single = 0;

    tpv_sweep_plan(run, true, &grid);
    for (int i = 0; i < grid.count; i++) {
        const size_t bytes = tpv_sweep_scratch(grid.cases[i].bytes, run->size);

        if (i < grid.mixed || (may_group(run) && grid.cases[i].bytes <= TPV_MIB))
            together += bytes;
        single = TPV_MAX(single, bytes);
    }
    return TPV_MAX(together, single);
}

const struct tpv_check tpv_check_collectives = { .scratch = scratch, .run = run };
