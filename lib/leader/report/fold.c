#include "leader/report/fold.h"

#include "common/base/text.h"
#include "common/model/pairs.h"

#include <math.h>
#include <string.h>

#define MOST_WARNINGS 32

/* One check over all ranks. */
struct sum {
    struct tpv_report_check entry;
    bool planned, begun, wrong;
    int missing; /* ranks that were to run it and gave no result */
    char symptom[640], detail[1024];
};

static void fold_metrics(struct tpv_pool *pool, struct tpv_metrics *sum,
                         const struct tpv_metrics *own)
{
    const struct tpv_first_wrong *wrong = &own->first_wrong;
    const bool has_sizes = sum->sizes.count > 0;

    TPV_FOR (metric, own->numbers) {
        struct tpv_metric *kept = tpv_metric_named(sum, metric->name);

        if (!kept)
            TPV_PUSH(pool, sum->numbers, { tpv_pool_text(pool, metric->name), metric->value });
        else if (metric->fold == TPV_FOLD_SUM)
            kept->value += metric->value;
        else if ((metric->fold == TPV_FOLD_MIN) == (metric->value < kept->value))
            kept->value = metric->value;
    }
    for (int i = 0; !has_sizes && i < own->sizes.count; i++) {
        struct tpv_timing row = own->sizes.at[i];

        row.collective = tpv_pool_text(pool, row.collective);
        TPV_PUSH(pool, sum->sizes, row);
    }
    if (wrong->collective && !sum->first_wrong.collective)
        sum->first_wrong = (struct tpv_first_wrong){ tpv_pool_text(pool, wrong->collective),
                                                     tpv_pool_text(pool, wrong->reduction),
                                                     tpv_pool_text(pool, wrong->type),
                                                     wrong->bytes,
                                                     wrong->smaller_pass,
                                                     wrong->everywhere };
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

static void add_result(struct sum *sum, struct tpv_report *report, int rank,
                       const struct tpv_result *result)
{
    struct tpv_pool *pool = &report->pool;

    if (result->wrong && !sum->wrong)
        tpv_text_append(sum->symptom, sizeof sum->symptom, "seen by rank %d: %s", rank,
                        result->symptom);
    sum->wrong |= result->wrong > 0;
    sum->entry.cases = TPV_MAX(sum->entry.cases, result->cases);
    sum->entry.seconds = TPV_MAX(sum->entry.seconds, result->seconds);
    merge_detail(sum, result->detail);
    fold_metrics(pool, &sum->entry.metrics, &result->metrics);
    TPV_FOR (rate, result->rates)
        if (rank < report->ranks.count)
            tpv_rate_set(pool, &report->ranks.at[rank].rates, rate->name, rate->value);
    TPV_FOR (rate, result->expected)
        if (rank < report->ranks.count)
            tpv_rate_set(pool, &report->ranks.at[rank].expected, rate->name, rate->value);
    TPV_FOR (transfer, result->transfers) {
        transfer->rank = rank;
        tpv_transfers_add(pool, &report->transfers, *transfer);
    }
    TPV_FOR (counter, result->counters)
        TPV_PUSH(pool, report->counters,
                 { tpv_report_rank(report, rank)->node, tpv_pool_text(pool, counter->part),
                   tpv_pool_text(pool, counter->name), counter->value });
    TPV_FOR (link, result->links)
        TPV_PUSH(pool, report->links,
                 { rank, link->to, tpv_pool_text(pool, link->name), link->value, link->expected });
}

static enum tpv_status status_of(struct sum *sum, const char *why_not_run)
{
    if (sum->wrong)
        return TPV_STATUS_FAIL;
    if (!sum->planned || !sum->begun) {
        tpv_text_append(sum->detail, sizeof sum->detail, "not run: %s",
                        sum->planned ? "the run ended before it" : why_not_run);
        return TPV_STATUS_SKIP;
    }
    if (sum->missing) {
        merge_detail(sum, "it did not finish");
        return TPV_STATUS_ERROR;
    }
    return sum->entry.cases ? TPV_STATUS_PASS : TPV_STATUS_SKIP;
}

static void fold_account(struct tpv_report *report, const struct tpv_nccl_account *own)
{
    struct tpv_report_nccl *sum = &report->nccl;
    struct tpv_pool *pool = &report->pool;

    if (!sum->network && own->network[0]) {
        sum->network = tpv_pool_text(pool, own->network);
        sum->plugin = tpv_pool_text(pool, own->plugin);
        for (int i = 0; i < own->nadapters; i++)
            if (own->adapters[i].name[0])
                tpv_rate_set(pool, &sum->adapters, own->adapters[i].name,
                             own->adapters[i].mbps ? own->adapters[i].mbps / 1e3 : NAN);
    }
    sum->gpudirect = TPV_MAX(sum->gpudirect, tpv_nccl_gpudirect(own));
    sum->nvls = TPV_MAX(sum->nvls, own->nvls == TPV_USE_FAILED ? TPV_USE_OFF : own->nvls);
    sum->mnnvl = TPV_MAX(sum->mnnvl, own->mnnvl);
    sum->clique = TPV_MAX(sum->clique, own->clique);
    sum->connections.peer += own->connections.peer;
    sum->connections.shared_memory += own->connections.shared_memory;
    sum->connections.network += own->connections.network;
    sum->connections.direct += own->connections.direct;
    for (int i = 0; i < own->nwarnings && sum->warnings.count < MOST_WARNINGS; i++)
        if (!tpv_names_have(sum->warnings, own->warnings[i]))
            TPV_PUSH(pool, sum->warnings, tpv_pool_text(pool, own->warnings[i]));
}

static long long total_of(const struct tpv_report *report, const char *metric)
{
    TPV_FOR (check, report->checks)
        if (tpv_metric_named(&check->metrics, metric))
            return (long long)tpv_metric_named(&check->metrics, metric)->value;
    return 0;
}

void tpv_fold_checks(struct tpv_report *report, const struct tpv_job *job,
                     const struct tpv_trial *trials, int count, const char *why_not_run)
{
    for (const struct tpv_trial *trial = trials; trial && trial < trials + count; trial++)
        for (int i = 0; trial->outcomes && i < trial->size; i++)
            if (trial->outcomes[i].nccl)
                fold_account(report, trial->outcomes[i].nccl);

    for (int check = 0; check < TPV_CHECK_COUNT; check++) {
        struct sum sum = { .entry.name = tpv_catalog[check].name };
        char detail[sizeof sum.symptom + sizeof sum.detail + 2] = "";

        if (!(job->settings.checks & TPV_CHECK_BIT(check)))
            continue;
        for (const struct tpv_trial *trial = trials; trial && trial < trials + count; trial++) {
            if (!trial->outcomes || !(trial->checks & TPV_CHECK_BIT(check)))
                continue;
            sum.planned = true;
            for (int i = 0; i < trial->size; i++) {
                const struct tpv_result *result = trial->outcomes[i].results[check];

                sum.begun |= result || trial->outcomes[i].check == check;
                sum.missing += !result;
                if (result)
                    add_result(&sum, report, trial->ranks[i], result);
            }
        }
        if (tpv_catalog[check].role == TPV_PROBES_ANY_GROUP && sum.begun)
            sum.entry.metrics.network = report->nccl.network;
        sum.entry.status = status_of(&sum, why_not_run);
        tpv_text_append(detail, sizeof detail, "%s%s%s", sum.symptom,
                        sum.symptom[0] && sum.detail[0] ? "; " : "", sum.detail);
        sum.entry.detail = tpv_pool_text(&report->pool, detail);
        TPV_PUSH(&report->pool, report->checks, sum.entry);
    }
    report->coverage = (struct tpv_coverage){ true, (long long)job->nodes * (job->nodes - 1) / 2,
                                              total_of(report, TPV_TIMED_PAIRS),
                                              (int)total_of(report, TPV_TESTED_PORTS) };
}
