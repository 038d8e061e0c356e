/* multicast: the node's GPUs make a multicast object, store through it and sum through it, as NVLS
 * and the serving stacks' own kernels do. It tells one that is broken from one that is absent. */
#include "kernels/multicast.h"
#include "common/base/clock.h"
#include "common/base/trace.h"
#include "rank/checks/check.h"
#include "rank/checks/verify.h"
#include "rank/device/multicast.h"

#define SHARE (16 * TPV_KIB) /* words from each rank */
#define STREAM 0x900000

/* A healthy Fabric Manager has been seen to stall for 7 s. */
#define FABRIC_SECONDS 15.0
#define PAUSE_SECONDS 0.1

static const struct tpv_kernel store_kernel = { "multicast", "tpv_multicast_store",
                                                sizeof(struct tpv_multicast_args) };
static const struct tpv_kernel sum_kernel = { "multicast", "tpv_multicast_sum",
                                              sizeof(struct tpv_multicast_args) };

static const char *why_absent(const struct tpv_run *run)
{
    if (run->node_team.size < 2 || run->any_shared)
        return "it needs two GPUs or more, with one rank on each";
    if (tpv_nccl_number(run->nccl, "NCCL_NVLS_ENABLE", 1) == 0 ||
        tpv_nccl_number(run->nccl, "NCCL_CUMEM_ENABLE", 1) == 0)
        return "NCCL's settings keep the job from multicast";
    return run->dev->multicast ? NULL : "the driver offers no multicast on this GPU";
}

static int take_patiently(struct tpv_run *run, struct tpv_multicast *m,
                          enum tpv_multicast_step step, struct tpv_error *err)
{
    const double deadline = tpv_now() + TPV_MIN(FABRIC_SECONDS, (run->deadline - tpv_now()) / 4);
    int rc;

    tpv_trace_starting(1);
    while ((rc = tpv_multicast_take(run->dev, m, step, err)) < 0 &&
           err->id == TPV_ID_FABRIC_NOT_READY && tpv_now() < deadline) {
        tpv_sleep(PAUSE_SECONDS);
        tpv_trace_tick();
    }
    tpv_trace_starting(-1);
    return rc;
}

/* A job whose NCCL has got this far goes on without multicast, and so must not be stopped. */
static void report_refusal(const struct tpv_run *run, enum tpv_multicast_step step,
                           const struct tpv_error *why, struct tpv_result *res)
{
    const bool nccl_coped =
        run->settings->checks & TPV_CHECK_BIT(tpv_catalog_with_role(TPV_PROBES_ANY_GROUP));

    if ((why->id == TPV_ID_UNSUPPORTED && step == TPV_MULTICAST_CREATE) ||
        why->id == TPV_ID_GPU_MEMORY_SHORT || why->id == TPV_ID_PEER_MAPPING)
        tpv_result_note(res, "multicast cannot be tried: %s", why->message);
    else
        tpv_result_add(res,
                       TPV_FINDING(TPV_ID_NVLS, .verdict = nccl_coped ? TPV_WARN : TPV_SETUP,
                                   .scope = TPV_SCOPE_NODE),
                       "the driver offers multicast, but %s", why->message);
}

/* Returns 1, or 0 in all ranks where any could not take a step, or -1. A rank that went on alone
 * would wait in the driver for the others. */
static int set_up(struct tpv_run *run, struct tpv_multicast *m, struct tpv_result *res,
                  struct tpv_error *err)
{
    const struct tpv_team *team = &run->node_team;

    for (enum tpv_multicast_step step = TPV_MULTICAST_CREATE; step <= TPV_MULTICAST_MAP; step++) {
        const bool idle = step == (team->rank == 0 ? TPV_MULTICAST_IMPORT : TPV_MULTICAST_CREATE);
        const bool failed = !idle && take_patiently(run, m, step, err) < 0;

        if (failed)
            report_refusal(run, step, err, res);

        const int any_failed = tpv_team_any(team, failed, err);
        if (any_failed)
            return TPV_MIN(any_failed, 0);
        if (step == TPV_MULTICAST_CREATE &&
            tpv_team_broadcast(team, 0, &m->offer, sizeof m->offer, err) < 0)
            return -1;
    }
    return 1;
}

static int settle(struct tpv_run *run, struct tpv_error *err)
{
    return tpv_device_wait(run->dev, err) < 0 ? -1 : tpv_team_barrier(&run->node_team, err);
}

/* The switch chooses the order of a sum, so the data are integers. */
static int store_and_sum(struct tpv_run *run, const struct tpv_multicast *m, struct tpv_error *err)
{
    const struct tpv_team *team = &run->node_team;
    const size_t all = SHARE * (size_t)team->size;
    const struct tpv_grid grid = tpv_grid_for(run->dev, SHARE);
    struct tpv_pattern data = { TPV_PATTERN_BITS, TPV_I32, TPV_SUM,   team->size,
                                team->rank,       STREAM,  run->seed, .share = SHARE };
    void *mine, *sums;

    if (tpv_scratch(run, 4 * SHARE, &mine, err) < 0 ||
        tpv_output(run, TPV_I32, SHARE, &sums, err) < 0)
        return -1;

    const struct tpv_multicast_args store = { SHARE,
                                              (uint32_t *)m->all + SHARE * (size_t)team->rank,
                                              mine };
    if (tpv_poison(run->dev, TPV_I32, m->own, all, err) < 0 ||
        tpv_pattern_fill(run->dev, &data, mine, SHARE, err) < 0 || settle(run, err) < 0 ||
        tpv_device_launch(run->dev, &store_kernel, grid, &store, err) < 0 || settle(run, err) < 0)
        return -1;
    data.owner = TPV_GATHERED;
    if (tpv_expect_pattern(run, &data, m->own, all, err, "stores through it") < 0)
        return -1;

    const struct tpv_multicast_args sum = { SHARE, sums, m->all };
    data.kind = TPV_PATTERN_EXACT;
    data.owner = team->rank;
    if (tpv_pattern_fill(run->dev, &data, m->own, SHARE, err) < 0 || settle(run, err) < 0 ||
        tpv_device_launch(run->dev, &sum_kernel, grid, &sum, err) < 0 || settle(run, err) < 0)
        return -1;
    data.owner = TPV_REDUCED;
    return tpv_expect_pattern(run, &data, sums, SHARE, err, "sums through it");
}

/* What goes wrong here is the node's set-up as far as anybody has seen, and starts no retests. */
static int run_check(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    static struct tpv_multicast m; /* its loan lasts as long as the process */
    const char *absent = why_absent(run);
    struct tpv_result seen;
    int rc = tpv_team_any(&run->node_team, absent != NULL, err);

    if (absent)
        tpv_result_note(res, "%s", absent);
    if (rc)
        return TPV_MIN(rc, 0);
    m = (struct tpv_multicast){ run->node_team.size, { 4 * SHARE * (size_t)run->node_team.size } };
    rc = set_up(run, &m, res, err);
    if (rc <= 0)
        return rc;

    tpv_result_init(&seen, res->check, res->waivers);
    rc = store_and_sum(run, &m, err) < 0 ? -1 : tpv_verify_collect(run, &seen, err);
    if (rc > 0)
        tpv_result_add(res, TPV_FINDING(TPV_ID_NVLS, .scope = TPV_SCOPE_NODE),
                       "multicast gives wrong data in %s", seen.symptom);
    tpv_result_clear(&seen);
    res->cases = 2;
    if (rc >= 0)
        return 0;

    const struct tpv_error why = *err;
    return why.verdict == TPV_FAIL ? tpv_fail(err, TPV_ID_NVLS, "with multicast, %s", why.message)
                                   : -1;
}

static size_t scratch(const struct tpv_run *run)
{
    (void)run;
    return 2 * (4 * SHARE + TPV_OUTPUT_OVERHEAD);
}

const struct tpv_check tpv_check_multicast = { .machine = true,
                                               .scratch = scratch,
                                               .run = run_check };
