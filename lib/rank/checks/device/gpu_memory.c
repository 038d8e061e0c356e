/* gpu-memory: nearly all free memory holds a pattern and its complement, at full speed. */
#include "common/base/text.h"
#include "rank/checks/check.h"
#include "rank/checks/device/region.h"
#include "rank/checks/device/speed.h"
#include "rank/checks/device/turns.h"
#include "rank/health/survey.h"

#define LEAST_COVERAGE 95

/* What the context of a rank that shares the card may take of it. */
#define CONTEXT_BYTES TPV_GIB

/* Far more than any cache, yet done within one time slice, so that the best of several bursts is
 * right even if another process has begun to use the GPU. */
#define BURST_BYTES (2 * TPV_GIB)
#define BURSTS 16

struct memory_test {
    struct tpv_run *run;
    struct tpv_result *res;
    struct tpv_region region;
};

/* Each round writes and verifies; every other one does the complement. Gives the best one's rate.
 */
static int sweep(struct memory_test *t, size_t bytes, int rounds, double *gbps,
                 struct tpv_error *err)
{
    struct tpv_device *dev = t->run->dev;
    struct tpv_memory_pattern pattern = { TPV_MEMORY_UNIQUE,
                                          tpv_hash(t->run->seed, 0, (uint64_t)t->run->rank) };
    double seconds[BURSTS];

    for (int i = 0; i < rounds; i++, pattern.invert = ~pattern.invert)
        if (tpv_device_mark(dev, 2 * i, err) < 0 ||
            tpv_region_pass_part(&t->region, TPV_MEMORY_WRITE, pattern, bytes, err) < 0 ||
            tpv_region_pass_part(&t->region, TPV_MEMORY_VERIFY, pattern, bytes, err) < 0 ||
            tpv_device_mark(dev, 2 * i + 1, err) < 0)
            return -1;
    if (tpv_speed_timings(dev, rounds, seconds, err) < 0)
        return -1;
    *gbps = 2e-9 * (double)bytes / seconds[0];
    return 0;
}

static bool crowded(const struct tpv_region *region)
{
    return region->card_free < region->card_bytes / 2;
}

/* Beside a Grace CPU the kernel may fill the GPU's memory with its page cache, which it gives up to
 * a job. */
static void report_shortfall(const struct memory_test *t, size_t tested)
{
    const struct tpv_region *region = &t->region;
    const size_t contexts = (size_t)(t->run->card_team.size - 1) * CONTEXT_BYTES;
    const bool little = tested + contexts < region->card_bytes / 2;
    struct tpv_ceilings ceilings;

    tpv_survey_ceilings(t->run->settings, &t->run->gpu, &ceilings);

    const bool cached = ceilings.c2c_gbps > 0 && crowded(region);
    tpv_result_add(
        t->res,
        TPV_FINDING(TPV_ID_MEMORY_COVERAGE, .verdict = little && !cached ? TPV_UNTESTED : TPV_WARN,
                    .remedy = cached ? "If no process holds the memory, have the epilog write 1 to "
                                       "/proc/sys/vm/drop_caches."
                                     : NULL,
                    .evidence = { TPV_FIGURE("tested_bytes", tested),
                                  TPV_FIGURE("total_bytes", region->card_bytes),
                                  TPV_FIGURE("free_bytes", region->card_free) }),
        "only %s of its %s could be tested; %s was free%s", TPV_SIZE(tested),
        TPV_SIZE(region->card_bytes), TPV_SIZE(region->card_free),
        cached ? ", and the host's page cache may hold the rest" : "");
}

static void report_coverage(const struct memory_test *t)
{
    const struct tpv_region *region = &t->region;
    const size_t tested = region->bytes * (size_t)t->run->card_team.size;
    const double percent = 100 * (double)tested / (double)region->card_free;

    if (!t->run->dev->integrated)
        tpv_result_metric(t->res, "coverage_percent", percent, TPV_FOLD_MIN);
    tpv_result_metric(t->res, "tested_gib", (double)region->bytes / TPV_GIB, TPV_FOLD_SUM);
    if (t->run->card_team.size > 1)
        tpv_result_note(t->res, "ranks that share a GPU each tested a part of it");
    if (t->run->dev->integrated)
        tpv_result_note(t->res, "the GPU uses the host's memory, so only %s of it was tested",
                        TPV_SIZE(tested));
    if (percent < LEAST_COVERAGE || crowded(region))
        report_shortfall(t, tested);
}

/* A MIG slice may have too few SMs to load its memory, an integrated GPU shares its own with the
 * CPU, and a small part is timed in the cache. */
static double ceiling(const struct memory_test *t)
{
    if (strncmp(t->run->gpu.uuid, "MIG-", 4) == 0 || t->run->dev->integrated ||
        t->region.bytes < t->region.card_bytes / 16)
        return 0;
    return t->run->dev->memory_gbps;
}

static const char *find_cause(const struct memory_test *t, struct tpv_ceilings *ceilings)
{
    if (t->run->card_team.size > 1)
        return "ranks share the GPU";
    tpv_survey_ceilings(t->run->settings, &t->run->gpu, ceilings);
    if (crowded(&t->region))
        return ceilings->c2c_gbps > 0 ? "the page cache or another process holds the GPU's memory"
                                      : "another process uses the GPU";
    return ceilings->handicap;
}

static int rate_bandwidth(struct memory_test *t, double gbps, struct tpv_error *err)
{
    const struct tpv_settings *settings = t->run->settings;
    const struct tpv_device *dev = t->run->dev;
    struct tpv_ceilings ceilings;
    struct tpv_speed speed = {
        .rule = TPV_ID_MEMORY_BANDWIDTH,
        .ceiling_gbps = ceiling(t),
        .unfamiliar = dev->capability != 80 && dev->capability != 90, /* those all have HBM */
    };

    while (tpv_speed_again(settings, &speed, gbps))
        if (sweep(t, TPV_MIN(BURST_BYTES, t->region.bytes), BURSTS, &gbps, err) < 0)
            return -1;
    if (speed.attempts > 1 && tpv_region_report_damage(&t->region, "a pattern", t->res, err) < 0)
        return -1;
    if (tpv_speed_verdict(settings, &speed) != TPV_PASS)
        speed.cause = find_cause(t, &ceilings);
    tpv_speed_report(settings, &speed, TPV_SPEED_NO_PEER, "memory bandwidth", t->res);
    tpv_result_metric(t->res, "memory_gbps", speed.gbps, TPV_FOLD_MIN);
    if (speed.ceiling_gbps > 0) {
        tpv_result_metric(t->res, "of_peak_percent", 100 * speed.gbps / speed.ceiling_gbps,
                          TPV_FOLD_MIN);
        tpv_result_rate(t->res, "memory_gbps", speed.gbps, TPV_MEMORY_SHARE * speed.ceiling_gbps);
    }
    return 0;
}

static int test_share(void *arg, struct tpv_error *err)
{
    struct memory_test *t = arg;
    double gbps = 0;

    if (sweep(t, t->region.bytes, 2, &gbps, err) < 0)
        return -1;

    const int damaged = tpv_region_report_damage(&t->region, "a pattern", t->res, err);

    if (damaged < 0)
        return -1;
    t->res->cases += 2;
    report_coverage(t);
    return damaged ? 0 : rate_bandwidth(t, gbps, err); /* counting damage takes time */
}

/* The quick checks need far less than TPV_REGION_ROOM. Not so NCCL between real GPUs, whose buffers
 * grow with peers, channels and NCCL_BUFFSIZE. */
static bool little_follows(const struct tpv_run *run)
{
    return run->settings->level == TPV_QUICK && !run->retest &&
           (run->size == 1 || run->any_shared) &&
           !(run->settings->checks & ~tpv_catalog_of_level(TPV_QUICK));
}

/* All ranks of a card hold their shares at once, so that no two are given the same memory. */
static int run_check(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct memory_test t = { run, res };
    const int claimed = tpv_region_claim(&t.region, run, err);
    const int tested = tpv_take_turns(&run->card_team, claimed < 0 ? NULL : test_share, &t, err);

    if (run->keep_memory || little_follows(run))
        tpv_region_release_late(&t.region, run->keep_memory ? 0 : TPV_REGION_ROOM, run);
    else
        tpv_region_release(&t.region);
    return claimed < 0 ? -1 : tested;
}

const struct tpv_check tpv_check_gpu_memory = { .run = run_check };
