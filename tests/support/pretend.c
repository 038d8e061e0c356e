#include "tests/support/pretend.h"

#include "common/base/text.h"
#include "rank/device/ops.h"

#include <check.h>
#include <stdio.h>

struct pretend pretend;

static _Thread_local const struct tpv_device_ops *real;
static _Thread_local struct tpv_device_ops interposed;
static _Thread_local int this_rank;

void fake_ceilings(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                   struct tpv_ceilings *out) __asm__("__wrap_tpv_survey_ceilings");
double fake_nvlink(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                   const struct tpv_gpu *peer) __asm__("__wrap_tpv_survey_nvlink_gbps");
bool fake_sample(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                 struct tpv_load_sample *out) __asm__("__wrap_tpv_survey_sample");
bool fake_obstacles(const struct tpv_settings *settings, const struct tpv_gpu *gpu, char *text,
                    size_t size) __asm__("__wrap_tpv_survey_pcie_obstacles");

void fake_ceilings(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                   struct tpv_ceilings *out)
{
    (void)settings, (void)gpu;
    *out = pretend.ceilings;
}

double fake_nvlink(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                   const struct tpv_gpu *peer)
{
    (void)settings, (void)gpu, (void)peer;
    return pretend.ceilings.nvlink_gbps;
}

bool fake_sample(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                 struct tpv_load_sample *out)
{
    (void)settings, (void)gpu;
    *out = pretend.sample;
    return out->max_sm_mhz > 0;
}

bool fake_obstacles(const struct tpv_settings *settings, const struct tpv_gpu *gpu, char *text,
                    size_t size)
{
    (void)settings, (void)gpu;
    tpv_text_copy(text, size, pretend.obstacles);
    return pretend.obstacles != NULL;
}

static int launch(struct tpv_device *dev, const struct tpv_kernel *kernel, struct tpv_grid grid,
                  const void *args, struct tpv_error *err)
{
    const int status = real->launch(dev, kernel, grid, args, err);

    if (pretend.launched)
        pretend.launched(this_rank, kernel->name, args);
    return status;
}

static int copy(struct tpv_device *dev, void *to, const void *from, size_t bytes,
                struct tpv_error *err)
{
    if (pretend.drops_copy && pretend.drops_copy(this_rank, to, from, bytes))
        return 0;
    return real->copy(dev, to, from, bytes, err);
}

static int alloc(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err)
{
    if (pretend.refuses_alloc && pretend.refuses_alloc(bytes))
        return tpv_fail(err, TPV_ID_GPU_MEMORY_SHORT, "out of memory");
    return real->alloc(dev, bytes, out, err);
}

static int memory(struct tpv_device *dev, size_t *free_bytes, size_t *total_bytes,
                  struct tpv_error *err)
{
    if (pretend.total_bytes == 0)
        return real->memory(dev, free_bytes, total_bytes, err);
    *free_bytes = pretend.free_bytes;
    *total_bytes = pretend.total_bytes;
    return 0;
}

static int elapsed(struct tpv_device *dev, int from, int to, double *seconds, struct tpv_error *err)
{
    if (!pretend.seconds)
        return real->elapsed(dev, from, to, seconds, err);
    *seconds = pretend.seconds(this_rank);
    return 0;
}

static enum tpv_reach reach(struct tpv_device *dev, const struct tpv_gpu *peer)
{
    return pretend.no_peer_access ? TPV_REACH_NO : real->reach(dev, peer);
}

static void share_card(struct tpv_run *run)
{
    static const int everyone[PRETEND_RANKS] = { 0, 1, 2, 3 };
    struct tpv_error err;

    tpv_team_close(&run->card_team);
    ck_assert_int_eq(tpv_team_subset(&run->card_team, &run->team, everyone, run->size, &err), 0);
    run->any_shared = true;
}

static void prepare(struct tpv_run *run, void *arg)
{
    (void)arg;
    this_rank = run->rank;
    real = run->dev->ops;
    interposed = *real;
    interposed.launch = launch;
    interposed.copy = copy;
    interposed.alloc = alloc;
    interposed.memory = memory;
    interposed.elapsed = elapsed;
    interposed.reach = reach;
    run->dev->ops = &interposed;
    snprintf(run->gpu.uuid, sizeof run->gpu.uuid, "GPU-%d", pretend.one_card ? 0 : run->rank);
    if (pretend.one_card)
        share_card(run);
    if (pretend.prepare)
        pretend.prepare(run);
}

int pretend_run(const struct tpv_check *check)
{
    pretend.harness.ranks = TPV_MAX(pretend.harness.ranks, 1);
    pretend.harness.prepare = prepare;
    return harness_run(&pretend.harness, check, pretend.results, &pretend.err);
}

double pretend_metric(int rank, const char *name)
{
    const struct tpv_metric *metric = tpv_metric_named(&pretend.results[rank].metrics, name);

    ck_assert_msg(metric, "no metric %s", name);
    return metric->value;
}

static const struct tpv_finding *expect_findings(int rank, int count)
{
    const struct tpv_result *res = &pretend.results[rank];

    ck_assert_msg(res->wrong == 0, "rank %d: %s", rank, res->symptom);
    ck_assert_msg(res->findings.count == count, "rank %d: %s", rank,
                  res->findings.count ? res->findings.at->message : "no finding");
    return res->findings.at;
}

void expect_no_finding(int rank)
{
    expect_findings(rank, 0);
}

const struct tpv_finding *expect_finding(int rank, enum tpv_verdict verdict, const char *text)
{
    const struct tpv_finding *finding = expect_findings(rank, 1);
    const char *message = finding->message;

    ck_assert_msg(strstr(message, text), "\"%s\" lacks \"%s\"", message, text);
    ck_assert_str_eq(tpv_verdict_name(finding->verdict), tpv_verdict_name(verdict));
    return finding;
}
