#include "rank/checks/device/clocks.h"

#include "common/base/clock.h"
#include "rank/health/judge.h"

/* A healthy GPU flashes TPV_CLOCKS_SLOWDOWN while it changes its clocks. */
#define HELD_SAMPLES 3
#define HELD_SECONDS 1.0

void tpv_clocks_add(struct tpv_clocks *clocks, const struct tpv_load_sample *sample, double now)
{
    clocks->samples++;
    clocks->latest = *sample;
    clocks->most_celsius = TPV_MAX(clocks->most_celsius, sample->celsius);
    clocks->most_watts = TPV_MAX(clocks->most_watts, sample->watts);
    clocks->reasons |= sample->clock_reasons;
    if (!(sample->clock_reasons & TPV_CLOCKS_HARDWARE)) {
        clocks->slowed_in_a_row = 0;
        return;
    }
    if (clocks->slowed_in_a_row++ == 0)
        clocks->slowed_since = now;
    if (clocks->slowed_in_a_row >= HELD_SAMPLES && now - clocks->slowed_since >= HELD_SECONDS)
        clocks->held = *sample;
}

void tpv_clocks_sample(struct tpv_clocks *clocks, const struct tpv_run *run)
{
    struct tpv_load_sample sample;

    if (run->gpu.uuid[0] && tpv_survey_sample(run->settings, &run->gpu, &sample))
        tpv_clocks_add(clocks, &sample, tpv_now());
    else
        clocks->slowed_in_a_row = 0;
}

bool tpv_clocks_in_doubt(const struct tpv_clocks *clocks)
{
    return clocks->slowed_in_a_row > 0 && !clocks->held.clock_reasons;
}

static const char *reason_name(uint64_t reasons)
{
    if (reasons & TPV_CLOCKS_BRAKE)
        return "the power brake";
    if (reasons & TPV_CLOCKS_THERMAL)
        return "thermal slowdown";
    return reasons & TPV_CLOCKS_SLOWDOWN ? "hardware slowdown" : "the driver's thermal limit";
}

static void find_slowdown(const struct tpv_clocks *clocks, struct tpv_result *res)
{
    const struct tpv_load_sample *held = &clocks->held;

    if (held->clock_reasons)
        tpv_result_add(
            res,
            TPV_FINDING(TPV_ID_SLOWDOWN, .remedy = tpv_slowdown_remedy(held->clock_reasons, false),
                        .evidence = { TPV_FIGURE("sm_clock_mhz", held->sm_mhz),
                                      TPV_FIGURE("max_sm_clock_mhz", held->max_sm_mhz),
                                      TPV_FIGURE("temperature_celsius", held->celsius) }),
            "under load %s holds it at %u of %u MHz, at %u C", reason_name(held->clock_reasons),
            held->sm_mhz, held->max_sm_mhz, held->celsius);
    else if (clocks->reasons & (TPV_CLOCKS_HARDWARE | TPV_CLOCKS_SOFT_THERMAL))
        tpv_result_add(
            res,
            TPV_FINDING(TPV_ID_SLOWDOWN, .verdict = TPV_WARN,
                        .remedy = tpv_slowdown_remedy(clocks->reasons, false),
                        .evidence = { TPV_FIGURE("temperature_celsius", clocks->most_celsius) }),
            "under load %s lowered its clock at times; it reached %u C",
            reason_name(clocks->reasons), clocks->most_celsius);
}

void tpv_clocks_report(const struct tpv_clocks *clocks, const struct tpv_settings *settings,
                       struct tpv_result *res)
{
    if (clocks->samples == 0) {
        tpv_result_note(res, "clocks were not read, for want of NVML or a GPU");
        return;
    }
    tpv_result_metric(res, "sm_clock_mhz", clocks->latest.sm_mhz, TPV_FOLD_MIN);
    tpv_result_metric(res, "temperature_celsius", clocks->most_celsius, TPV_FOLD_MAX);
    if (clocks->reasons & TPV_CLOCKS_POWER_CAP)
        tpv_result_note(res, "the power limit set the clock, as is normal under load");
    if (tpv_is_waived(&settings->waivers, TPV_ID_SLOWDOWN))
        tpv_result_note(res, "the rule %s is waived", tpv_ids[TPV_ID_SLOWDOWN].name);
    else
        find_slowdown(clocks, res);
}
