#include "leader/report/fold.h"

#include "common/base/text.h"
#include "common/model/result.h"

#include <string.h>

/* One check over all ranks. */
struct sum {
    const char *name;
    bool planned, begun;
    int missing; /* ranks that were to run it and gave no record */
    json_int_t cases, wrong;
    double seconds;
    char symptom[640], detail[1024];
    json_t *metrics;
};

static void fold_metrics(json_t *metrics, const json_t *record)
{
    const char *name;
    json_t *metric;

    json_object_foreach (json_object_get(record, "metrics"), name, metric) {
        const json_t *so_far = json_object_get(metrics, name);
        const double kept = json_number_value(so_far);
        const json_int_t fold = json_integer_value(json_array_get(metric, 1));
        double value = json_number_value(json_array_get(metric, 0));

        if (so_far && fold == TPV_FOLD_SUM)
            value += kept;
        else if (so_far)
            value = fold == TPV_FOLD_MIN ? TPV_MIN(kept, value) : TPV_MAX(kept, value);
        json_object_set_new(metrics, name, json_real(value));
    }
    json_object_update_missing(metrics, json_object_get(record, "extra"));
}

/* Counts stay whole; other figures lose the digits that mean nothing. */
static void tidy_metrics(json_t *metrics)
{
    const char *name;
    json_t *metric;

    json_object_foreach (metrics, name, metric) {
        const double value = json_real_value(metric);
        const bool whole = value > -0x1p62 && value < 0x1p62 && value == (double)(json_int_t)value;

        if (json_is_real(metric))
            json_object_set_new(metrics, name,
                                whole ? json_integer((json_int_t)value) : tpv_json_number(value));
    }
}

static void keep_rates(struct tpv_report *report, int rank, const json_t *record)
{
    json_t *entry = json_array_get(json_object_get(report->json, "ranks"), (size_t)rank), *link;
    size_t i;

    json_object_update(json_object_get(entry, "rates"), json_object_get(record, "rates"));
    json_array_foreach (json_object_get(record, "links"), i, link)
        json_array_append_new(json_object_get(report->json, "links"),
                              json_pack("{s:i, s:O, s:O, s:O}", "from", rank, "to",
                                        json_object_get(link, "peer"), "name",
                                        json_object_get(link, "name"), "value",
                                        json_object_get(link, "value")));
}

/* Ranks mostly say the same, so each clause is kept once, while there is room. */
static void merge_detail(struct sum *sum, const char *detail)
{
    while (*detail) {
        const char *end = strstr(detail, "; ");
        const size_t length = end ? (size_t)(end - detail) : strlen(detail);
        const size_t used = strlen(sum->detail);

        if (!memmem(sum->detail, used, detail, length) && used + length + 3 <= sizeof sum->detail)
            tpv_text_append(sum->detail, sizeof sum->detail, "%s%.*s", used ? "; " : "",
                            (int)length, detail);
        detail += length + (end ? 2 : 0);
    }
}

static void add_record(struct sum *sum, int rank, const json_t *record)
{
    const json_int_t wrong = tpv_json_get_int(record, "wrong");

    if (wrong && !sum->wrong)
        tpv_text_append(sum->symptom, sizeof sum->symptom, "seen by rank %d: %s", rank,
                        tpv_json_get_text(record, "symptom"));
    sum->wrong += wrong;
    sum->cases = TPV_MAX(sum->cases, tpv_json_get_int(record, "cases"));
    sum->seconds = TPV_MAX(sum->seconds, tpv_json_get_number(record, "seconds"));
    merge_detail(sum, tpv_json_get_text(record, "detail"));
    fold_metrics(sum->metrics, record);
}

static void add_trial(struct sum *sum, struct tpv_report *report, const struct tpv_trial *trial)
{
    sum->planned = true;
    for (int i = 0; i < trial->size; i++) {
        const json_t *record = json_object_get(trial->outcomes[i].records, sum->name);

        sum->begun |= record || strcmp(trial->outcomes[i].check, sum->name) == 0;
        sum->missing += !record;
        if (record) {
            add_record(sum, trial->ranks[i], record);
            keep_rates(report, trial->ranks[i], record);
        }
    }
}

static const char *status_of(struct sum *sum, const char *why_not_run)
{
    if (sum->wrong)
        return "fail";
    if (!sum->planned || !sum->begun) {
        tpv_text_append(sum->detail, sizeof sum->detail, "not run: %s",
                        sum->planned ? "the run ended before it" : why_not_run);
        return "skip";
    }
    if (sum->missing) {
        merge_detail(sum, "it did not finish");
        return "error";
    }
    return sum->cases ? "pass" : "skip";
}

static json_t *fold_check(struct tpv_report *report, int index, const struct tpv_trial *trials,
                          int count, const char *why_not_run)
{
    struct sum sum = { .name = tpv_catalog[index].name, .metrics = json_object() };
    char detail[sizeof sum.symptom + sizeof sum.detail + 2] = "";

    for (int t = 0; t < count; t++)
        if (trials[t].outcomes && (trials[t].checks & TPV_CHECK_BIT(index)))
            add_trial(&sum, report, &trials[t]);
    tidy_metrics(sum.metrics);

    const char *status = status_of(&sum, why_not_run);
    tpv_text_append(detail, sizeof detail, "%s%s%s", sum.symptom,
                    sum.symptom[0] && sum.detail[0] ? "; " : "", sum.detail);
    return json_pack("{s:s, s:s, s:I, s:o, s:o, s:o}", "name", sum.name, "status", status, "cases",
                     sum.cases, "seconds", tpv_json_number(sum.seconds), "detail",
                     tpv_json_text(detail), "metrics", sum.metrics);
}

void tpv_fold_checks(struct tpv_report *report, const struct tpv_job *job,
                     const struct tpv_trial *trials, int count, const char *why_not_run)
{
    for (int index = 0; index < tpv_catalog_size; index++)
        if (job->settings.checks & TPV_CHECK_BIT(index))
            json_array_append_new(json_object_get(report->json, "checks"),
                                  fold_check(report, index, trials, count, why_not_run));
}
