/* Searches for the setting or the path that makes a large all-reduce slow. */
#include "leader/diagnose/stragglers.h"

#include "common/base/text.h"
#include "common/model/names.h"
#include "leader/diagnose/workaround.h"

#include <stdlib.h>

/* A change has helped if the rate grows by this much, which noise does not. */
#define GAIN 1.5

struct bus_rates {
    double first, best;
};

static double bus_rate(const struct tpv_trial *trial, int check)
{
    const struct tpv_result *result = trial->outcomes->results[check];
    const struct tpv_metric *rate =
        result ? tpv_metric_named(&result->metrics, "busbw_gbps") : NULL;

    return rate ? rate->value : 0;
}

static enum tpv_group_result rate_retest(const struct tpv_retests *retests,
                                         const struct tpv_trial *trial, struct tpv_symptom *symptom)
{
    struct bus_rates *rates = retests->standard;
    const double gbps = bus_rate(trial, retests->check);

    *symptom = (struct tpv_symptom){ TPV_SYMPTOM_SLOW, .check = retests->check };
    rates->best = TPV_MAX(rates->best, gbps);
    return gbps < GAIN * rates->first ? TPV_GROUP_FAILED : TPV_GROUP_PASSED;
}

void tpv_explain_slow_collective(struct tpv_job *job, const struct tpv_trial *first,
                                 struct tpv_report *report)
{
    const int check = tpv_catalog_with_role(TPV_PROBES_ANY_GROUP);
    const struct tpv_finding slow = { TPV_ID_BUS_BANDWIDTH, TPV_WARN,
                                      .check = tpv_catalog_name(check) };
    struct bus_rates rates = { bus_rate(first, check) };
    struct tpv_retests retests = { job,         report, first, check, TPV_CHECK_BIT(check),
                                   rate_retest, &rates };
    struct tpv_workaround found = { 0 };

    if (report->verdict > TPV_WARN || !tpv_report_has(report, &slow, -1) ||
        tpv_is_waived(&job->settings.waivers, TPV_ID_SLOW_PATH))
        return;

    int *all = calloc((size_t)first->size, sizeof *all);
    if (all && tpv_retests_open(&retests, NULL)) {
        const struct tpv_group whole = { all, retests.size, .spans = job->nodes > 1,
                                         .note = &(struct tpv_symptom){ TPV_SYMPTOM_SLOW } };

        for (int i = 0; i < retests.size; i++)
            all[i] = i;
        tpv_workarounds_find(&retests, &(const struct tpv_group *){ &whole }, 1, &found);
    }
    if (found.setting[0]) {
        struct tpv_name remedy = { "" };

        tpv_text_append(remedy.text, sizeof remedy.text, "Run the job %s.", found.setting);
        tpv_report_add(
            report,
            TPV_FINDING(
                TPV_ID_SLOW_PATH, .check = slow.check, .remedy = remedy.text,
                .evidence = { { "busbw_gbps", rates.first }, { "best_busbw_gbps", rates.best } }),
            "a large all-reduce reaches %.0f GB/s %s, and only %.0f GB/s as the job is set up",
            rates.best, found.setting, rates.first);
    }
    tpv_retests_close(&retests);
    free(all);
}
