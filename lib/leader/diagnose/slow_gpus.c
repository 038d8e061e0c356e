/* Compares the rates of the device checks among GPUs of one model. */
#include "leader/diagnose/stragglers.h"

#include "common/config/rules.h"
#include "common/model/names.h"
#include "leader/diagnose/retest.h"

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

static json_t *rates_of(const struct tpv_outcome *outcome, int check)
{
    return json_object_get(json_object_get(outcome->records, tpv_catalog[check].name), "rates");
}

/* Counts them where out is NULL. */
static int list_measures(const struct tpv_job *job, const struct tpv_trial *first, int check,
                         struct measure *out)
{
    const char *rate;
    json_t *value;
    int count = 0;

    for (int i = 0; i < first->size; i++) {
        const struct tpv_member *member = &job->members[first->ranks[i]];

        json_object_foreach (rates_of(&first->outcomes[i], check), rate, value) {
            if (member->sharers > 1 || !member->gpu.name[0] || !json_is_number(value))
                continue;
            if (out)
                out[count] = (struct measure){ rate, member->gpu.name, json_number_value(value),
                                               first->ranks[i] };
            count++;
        }
    }
    return count;
}

static enum tpv_group_result judge(const struct tpv_retests *retests, const struct tpv_trial *trial,
                                   struct tpv_symptom *symptom)
{
    const struct rate_norm *c = retests->standard;
    const double value = tpv_json_get_number(rates_of(trial->outcomes, retests->check), c->rate);
    double *best = &c->best[trial->ranks[0]];

    *symptom = (struct tpv_symptom){ TPV_SYMPTOM_SLOW, .check = retests->check };
    *best = TPV_MAX(*best, value);
    return value <= 0 ? TPV_GROUP_UNKNOWN : value < c->floor ? TPV_GROUP_FAILED : TPV_GROUP_PASSED;
}

static void report_slow(const struct rate_norm *c, int rank, bool confirmed)
{
    const struct tpv_job *job = c->retests.job;
    const char *handicap = tpv_json_get_text(job->members[rank].facts, "handicap");
    const char *check = tpv_catalog[c->retests.check].name;
    const char *excuse = !confirmed                        ? "no retest could confirm it"
                         : handicap[0]                     ? handicap
                         : strcmp(check, "host-copy") == 0 ? "the host's load may be the cause"
                                                           : "";
    const struct tpv_name remedy =
        tpv_name_remedy(job, &rank, 1, "The GPU's cooling, power and clocks need checking.");
    const struct tpv_finding finding = {
        .check = check,
        .verdict = excuse[0] ? TPV_WARN : TPV_HARDWARE,
        .ranks = &rank,
        .nranks = 1,
        .remedy = excuse[0] ? "Expect it to hold the other GPUs back." : remedy.text,
    };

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
    const int count = list_measures(model->job, model->first, model->check, NULL);
    struct measure *all = calloc((size_t)count + 1, sizeof *all);

    if (!all)
        return;
    list_measures(model->job, model->first, model->check, all);
    qsort(all, (size_t)count, sizeof *all, compare_measures);
    for (int begin = 0, end = 0; begin < count; begin = end) {
        while (end < count && strcmp(all[end].rate, all[begin].rate) == 0 &&
               strcmp(all[end].model, all[begin].model) == 0)
            end++;
        compare(model, all + begin, end - begin);
    }
    free(all);
}

void tpv_find_slow_gpus(struct tpv_job *job, const struct tpv_trial *first,
                        struct tpv_report *report)
{
    const tpv_check_set checks = first->checks & tpv_catalog_of_kind(TPV_DEVICE);

    if (tpv_rule_waived(&job->settings, TPV_RULE_STRAGGLER))
        return;
    for (int check = 0; check < tpv_catalog_size; check++) {
        const struct tpv_retests model = {
            job, report, first, check, TPV_CHECK_BIT(check), .judge = judge,
        };

        if (checks & model.probe)
            compare_check(&model);
    }
}
