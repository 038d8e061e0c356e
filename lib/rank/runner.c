#include "rank/runner.h"

#include "common/base/background.h"
#include "common/base/clock.h"
#include "common/base/trace.h"
#include "rank/checks/run_private.h"
#include "rank/comm/faults.h"

/* gpu-memory leaves about this share of the free memory, and NCCL must fit into that. */
#define SPARE_PERCENT 4
#define NCCL_BYTES (2 * TPV_GIB)

static const struct tpv_check *const checks[] = {
#define TPV_CHECK(symbol, name, level, kind, role, summary) &tpv_check_##symbol,
#include "common/catalog/checks.def"
#undef TPV_CHECK
};

struct runner {
    struct tpv_run *run;
    int ordinal;
    void (*deliver)(void *arg, const struct tpv_result *result);
    void *arg;
    tpv_check_set to_finish;
    struct tpv_background opening;
    struct tpv_device *opened;
    struct tpv_result results[TPV_CHECK_COUNT];
};

static int hand_in(const struct runner *r, int index, struct tpv_error *err)
{
    r->deliver(r->arg, &r->results[index]);
    return r->results[index].pool.exhausted ? tpv_fail_memory(err) : 0;
}

static int open_device(void *arg, struct tpv_error *err)
{
    struct runner *r = arg;

    return tpv_device_open(r->run->settings->backend, r->ordinal, r->run->deadline, &r->opened,
                           err);
}

static int adopt_device(struct runner *r, struct tpv_error *err)
{
    struct tpv_run *run = r->run;

    if (run->dev)
        return 0;
    /* An error ends the trial, so every rank's passive findings are sent first. */
    if (tpv_team_barrier(&run->team, err) < 0 || tpv_background_join(&r->opening, err) < 0)
        return -1;
    run->dev = r->opened;
    tpv_faults_weaken(run->faults, run->team.seats[run->rank], run->dev);
    return tpv_device_bind(run->dev, err);
}

/* Between real GPUs NCCL starts after the checks that load them. Any sooner, it might want more
 * memory than the memory test leaves, its many driver calls would slow the copies by which links
 * are judged, and a hang of the peer checks would hold it up and pass for a slow start. */
static int start_nccl_early(const struct runner *r, int index, struct tpv_error *err)
{
    struct tpv_run *run = r->run;
    const int memory_test = tpv_catalog_with_role(TPV_FILLS_MEMORY);
    size_t free_bytes, total_bytes;

    if (run->settings->backend == TPV_BACKEND_HOST ||
        !(r->run->checks & tpv_catalog_of_kind(TPV_COLLECTIVE)))
        return 0;
    if (tpv_catalog[index].role == TPV_RUNS_BESIDE_START)
        return tpv_run_start_world(run, err);
    if (run->size > 1 && !run->any_shared)
        return 0;
    if (memory_test < index || !(r->run->checks & TPV_CHECK_BIT(memory_test)))
        return tpv_run_start_world(run, err);
    if (run->private->world)
        return 0;
    if (tpv_device_memory(run->dev, &free_bytes, &total_bytes, err) < 0)
        return -1;

    const size_t spare = free_bytes / 100 * SPARE_PERCENT / (size_t)run->card_team.size;
    const int tight = tpv_team_any(&run->team, spare < NCCL_BYTES, err);
    if (tight)
        return TPV_MIN(tight, 0);
    run->keep_memory =
        !(r->run->checks & ~tpv_catalog_of_level(TPV_QUICK)) && run->settings->level == TPV_QUICK;
    return tpv_run_start_world(run, err);
}

/* The most that any remaining check wants, below a limit. */
static size_t largest_scratch(const struct runner *r, int first, size_t below)
{
    size_t largest = 0;

    for (int i = first; i < TPV_CHECK_COUNT; i++) {
        const bool wants = (r->run->checks & TPV_CHECK_BIT(i)) && checks[i]->scratch;
        const size_t bytes = wants ? checks[i]->scratch(r->run) : 0;

        if (bytes < below)
            largest = TPV_MAX(largest, bytes);
    }
    return largest;
}

/* One allocation serves the whole run: where the largest does not fit, smaller checks still run. */
static int reserve_scratch(const struct runner *r, int index, struct tpv_error *err)
{
    if (!checks[index]->scratch || r->run->private->scratch)
        return 0;
    for (size_t bytes = SIZE_MAX; (bytes = largest_scratch(r, index, bytes)) > 0;) {
        if (tpv_run_reserve(r->run, bytes, err) == 0)
            return 0;
        if (err->verdict != TPV_UNTESTED)
            return -1;
    }
    return 0;
}

/* No other rank waits for a passive check, so its failure need not end the run. */
static bool run_passive(struct runner *r, int index,
                        int (*stage)(struct tpv_run *, struct tpv_result *, struct tpv_error *))
{
    struct tpv_error err;

    if (stage(r->run, &r->results[index], &err) == 0)
        return true;
    tpv_result_add(&r->results[index],
                   TPV_FINDING(err.id,
                               .verdict = err.verdict == TPV_FAIL ? TPV_UNTESTED : err.verdict,
                               .remedy = err.remedy, .scope = TPV_SCOPE_NODE),
                   "%s", err.message);
    return false;
}

static int run_active(struct runner *r, int index, struct tpv_error *err)
{
    if (adopt_device(r, err) < 0 || start_nccl_early(r, index, err) < 0 ||
        reserve_scratch(r, index, err) < 0)
        return -1;
    return tpv_run_check(r->run, checks[index], &r->results[index], err);
}

static int run_one(struct runner *r, int index, struct tpv_error *err)
{
    const double began = tpv_now();
    bool ran = false;
    int rc = 0;

    tpv_trace_check(index);
    tpv_result_init(&r->results[index], index, &r->run->settings->waivers);
    if (!(r->run->checks & TPV_CHECK_BIT(index)))
        tpv_result_note(&r->results[index], "the host back end does not examine the machine");
    else if (tpv_catalog[index].kind == TPV_PASSIVE)
        ran = run_passive(r, index, checks[index]->run);
    else
        ran = (rc = run_active(r, index, err)) == 0;
    if (ran && checks[index]->finish)
        r->to_finish |= TPV_CHECK_BIT(index);
    r->results[index].seconds = tpv_now() - began;

    /* What a check saw before it broke off is evidence too, but it has not passed. */
    if (rc < 0)
        r->results[index].cases = 0;
    if (rc == 0 || r->results[index].wrong || r->results[index].findings.count)
        rc = hand_in(r, index, err) < 0 ? -1 : rc;
    return rc;
}

static int finish_one(struct runner *r, int index, struct tpv_error *err)
{
    const double began = tpv_now();

    tpv_trace_check(index);
    if (tpv_catalog[index].kind == TPV_PASSIVE)
        run_passive(r, index, checks[index]->finish);
    else if (checks[index]->finish(r->run, &r->results[index], err) < 0)
        return -1;
    r->results[index].seconds += tpv_now() - began;
    return hand_in(r, index, err);
}

static int run_all(struct runner *r, struct tpv_error *err)
{
    const struct tpv_run *run = r->run;

    for (int i = 0; i < TPV_CHECK_COUNT; i++)
        if ((run->settings->checks & TPV_CHECK_BIT(i)) &&
            !(checks[i]->machine && run->settings->backend == TPV_BACKEND_HOST))
            r->run->checks |= TPV_CHECK_BIT(i);
    if (r->run->checks & ~tpv_catalog_of_kind(TPV_PASSIVE))
        tpv_background_start(&r->opening, open_device, r);

    for (int i = 0; i < TPV_CHECK_COUNT; i++)
        if ((run->settings->checks & TPV_CHECK_BIT(i)) && run_one(r, i, err) < 0)
            return -1;
    for (int i = 0; i < TPV_CHECK_COUNT; i++)
        if ((r->to_finish & TPV_CHECK_BIT(i)) && finish_one(r, i, err) < 0)
            return -1;

    /* A rank that left now could still owe a peer data, through NCCL's proxy thread. */
    return tpv_team_barrier(&run->team, err);
}

int tpv_runner_run(struct tpv_run *run, int ordinal,
                   void (*deliver)(void *arg, const struct tpv_result *result), void *arg,
                   struct tpv_error *err)
{
    /* Static, since after an error the opening thread may outlive this call. */
    static struct runner r;

    r = (struct runner){ .run = run, .ordinal = ordinal, .deliver = deliver, .arg = arg };
    const int rc = run_all(&r, err);
    for (int i = 0; i < TPV_CHECK_COUNT; i++)
        tpv_result_clear(&r.results[i]);
    return rc;
}
