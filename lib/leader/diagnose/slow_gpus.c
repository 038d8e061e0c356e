/* Compares the rates of the device checks among GPUs of one model. */
#include "leader/diagnose/stragglers.h"

#include "common/base/text.h"
#include "leader/diagnose/culprit.h"
#include "leader/diagnose/proof.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RETESTS 2

struct measure {
    const char *rate, *model;
    double value;
    int rank;
};

struct rate_norm {
    struct tpv_retests retests;
    const char *rate;
    double median, floor;
    double *best; /* for each rank of the job */
};

static int compare_measures(const void *untyped_a, const void *untyped_b)
{
    const struct measure *a = untyped_a, *b = untyped_b;
    const int order =
        strcmp(a->rate, b->rate) ? strcmp(a->rate, b->rate) : strcmp(a->model, b->model);

    return order ? order : (a->value > b->value) - (a->value < b->value);
}

static enum tpv_group_result rate_retest(const struct tpv_retests *retests,
                                         const struct tpv_trial *trial, struct tpv_symptom *symptom)
{
    const struct rate_norm *c = retests->standard;
    const struct tpv_result *result = trial->outcomes->results[retests->check];
    const struct tpv_figure *rate = result ? tpv_rate_named(result->rates, c->rate) : NULL;
    double *best = &c->best[trial->ranks[0]];

    *symptom = (struct tpv_symptom){ TPV_SYMPTOM_SLOW, .check = retests->check };
    if (!rate || !(rate->value > 0))
        return TPV_GROUP_UNKNOWN;
    *best = TPV_MAX(*best, rate->value);
    return rate->value < c->floor ? TPV_GROUP_FAILED : TPV_GROUP_PASSED;
}

static void report_slow(const struct rate_norm *c, int rank, bool confirmed)
{
    const struct tpv_ruling ruling = tpv_rule_on_slow_gpu(&c->retests, rank, confirmed);
    const char *excuse = ruling.reason;
    const struct tpv_ranks ranks = { &rank, 1 };
    const struct tpv_name remedy = tpv_hardware_remedy(c->retests.job, c->retests.report, ranks,
                                                       tpv_ids[TPV_ID_STRAGGLER].remedy);
    char median[128] = "median_";
    const struct tpv_finding finding = {
        TPV_ID_STRAGGLER,
        .verdict = ruling.verdict,
        .remedy = ruling.remedy ? ruling.remedy : remedy.text,
        .check = tpv_catalog_name(c->retests.check),
        .evidence = { { c->rate, c->best[rank] }, { median, c->median } },
        .ranks = ranks,
    };

    tpv_text_append(median, sizeof median, "%s", c->rate);
    tpv_report_add(c->retests.report, &finding,
                   "%s is slow: its %s is at best %.4g, where the median of its model is %.4g%s%s",
                   TPV_RANK(c->retests.report, rank), c->rate, c->best[rank], c->median,
                   excuse[0] ? "; " : "", excuse);
}

static bool is_slow(const struct tpv_group *group)
{
    return group->result == TPV_GROUP_FAILED &&
           ((const struct tpv_symptom *)group->note)->kind == TPV_SYMPTOM_SLOW;
}

/* slow holds the measures below the floor. */
static void confirm(struct rate_norm *c, const struct measure *slow, int count)
{
    struct tpv_group *groups = calloc((size_t)count, sizeof *groups);
    int *indices = calloc((size_t)count, sizeof *indices), open = 0;

    for (int i = 0; groups && indices && i < count; i++) {
        c->best[slow[i].rank] = slow[i].value;
        indices[i] = tpv_retests_index(&c->retests, slow[i].rank);
        if (indices[i] >= 0)
            groups[open++] = (struct tpv_group){ &indices[i], .size = 1 };
    }
    for (int retest = 1; retest <= RETESTS && open; retest++) {
        const int tested = open;

        tpv_retests_run(&c->retests, groups, tested, NULL);
        open = 0;
        for (int i = 0; i < tested; i++) {
            if (is_slow(&groups[i]) && retest < RETESTS)
                groups[open++] = (struct tpv_group){ groups[i].ranks, .size = 1 };
            else if (groups[i].result != TPV_GROUP_PASSED)
                report_slow(c, c->retests.ranks[groups[i].ranks[0]], is_slow(&groups[i]));
        }
    }
    free(groups);
    free(indices);
}

/* alike holds one rate of one model, slowest first. */
static void compare(const struct tpv_retests *model, const struct measure *alike, int count)
{
    const double percent = tpv_threshold(&model->job->settings, TPV_THRESHOLD_STRAGGLER);
    struct rate_norm c = { *model, alike->rate, .median = alike[count / 2].value };
    int slow = 0;

    c.floor = c.median * percent / 100;
    while (slow < count && alike[slow].value < c.floor)
        slow++;
    if (!slow)
        return;
    c.retests.standard = &c;
    c.best = calloc((size_t)model->job->size, sizeof *c.best);
    if (c.best && tpv_retests_open(&c.retests, NULL))
        confirm(&c, alike, slow);
    tpv_retests_close(&c.retests);
    free(c.best);
}

static void compare_check(const struct tpv_retests *model)
{
    TPV_ARRAY(struct measure) all = { 0 };
    struct tpv_pool pool = { 0 };

    TPV_FOR_RESULT (result, i, model->first) {
        const int rank = model->first->ranks[i];
        const struct tpv_member *member = &model->job->members[rank];

        if (result->check != model->check || member->sharers > 1 || !member->facts.gpu.name[0])
            continue;
        TPV_FOR (rate, result->rates)
            if (isfinite(rate->value))
                TPV_PUSH(&pool, all, { rate->name, member->facts.gpu.name, rate->value, rank });
    }
    if (pool.exhausted)
        tpv_report_add(model->report, TPV_FINDING(TPV_ID_HOST_MEMORY),
                       "the GPUs' rates could not be compared");
    if (all.count)
        qsort(all.at, (size_t)all.count, sizeof *all.at, compare_measures);
    for (int begin = 0, end = 0; begin < all.count; begin = end) {
        while (end < all.count && strcmp(all.at[end].rate, all.at[begin].rate) == 0 &&
               strcmp(all.at[end].model, all.at[begin].model) == 0)
            end++;
        compare(model, all.at + begin, end - begin);
    }
    tpv_pool_free(&pool);
}

void tpv_find_slow_gpus(struct tpv_job *job, const struct tpv_trial *first,
                        struct tpv_report *report)
{
    const tpv_check_set checks = first->checks & tpv_catalog_of_kind(TPV_DEVICE);

    if (tpv_is_waived(&job->settings.waivers, TPV_ID_STRAGGLER))
        return;
    for (int check = 0; check < TPV_CHECK_COUNT; check++) {
        const struct tpv_retests model = {
            job, report, first, check, TPV_CHECK_BIT(check), .judge = rate_retest,
        };

        if (checks & model.probe)
            compare_check(&model);
    }
}
