#include "common/model/result.h"

#include "common/base/text.h"

#include <stdio.h>
#include <string.h>

#define LONGEST_DETAIL 1024

void tpv_result_init(struct tpv_result *res, int check, const struct tpv_waivers *waivers)
{
    *res = (struct tpv_result){ .waivers = waivers, .check = check, .symptom = "", .detail = "" };
}

void tpv_result_clear(struct tpv_result *res)
{
    tpv_pool_free(&res->pool);
    *res = (struct tpv_result){ 0 };
}

void tpv_result_note(struct tpv_result *res, const char *format, ...)
{
    char clause[LONGEST_DETAIL], detail[LONGEST_DETAIL] = "";
    va_list args;

    va_start(args, format);
    vsnprintf(clause, sizeof clause, format, args);
    va_end(args);
    tpv_text_clean(clause);
    if (strstr(res->detail, clause) || strlen(res->detail) + 1 == sizeof detail)
        return;
    tpv_text_append(detail, sizeof detail, "%s%s%s", res->detail, *res->detail ? "; " : "", clause);
    res->detail = tpv_pool_text(&res->pool, detail);
}

void tpv_result_wrong(struct tpv_result *res, const char *format, ...)
{
    char symptom[512];
    va_list args;

    if (res->wrong++ > 0)
        return;
    va_start(args, format);
    vsnprintf(symptom, sizeof symptom, format, args);
    va_end(args);
    res->symptom = tpv_pool_text(&res->pool, symptom);
}

void tpv_result_add(struct tpv_result *res, const struct tpv_finding *draft, const char *format,
                    ...)
{
    va_list args;

    va_start(args, format);
    struct tpv_finding finding = tpv_finding_emit(&res->pool, draft, format, args);
    va_end(args);
    finding.check = tpv_catalog_name(res->check);
    if (res->waivers && tpv_is_waived(res->waivers, finding.id))
        tpv_result_note(res, "waived %s: %s", tpv_ids[finding.id].name, finding.message);
    else
        TPV_PUSH(&res->pool, res->findings, finding);
}

struct tpv_metric *tpv_metric_named(const struct tpv_metrics *metrics, const char *name)
{
    TPV_FOR (metric, metrics->numbers)
        if (strcmp(metric->name, name) == 0)
            return metric;
    return NULL;
}

void tpv_result_metric(struct tpv_result *res, const char *name, double value, enum tpv_fold fold)
{
    struct tpv_metric *known = tpv_metric_named(&res->metrics, name);

    if (known)
        known->value = value;
    else
        TPV_PUSH(&res->pool, res->metrics.numbers,
                 { tpv_pool_text(&res->pool, name), value, fold });
}

struct tpv_figure *tpv_rate_named(struct tpv_rates rates, const char *name)
{
    TPV_FOR (rate, rates)
        if (strcmp(rate->name, name) == 0)
            return rate;
    return NULL;
}

void tpv_rate_set(struct tpv_pool *pool, struct tpv_rates *rates, const char *name, double value)
{
    struct tpv_figure *known = tpv_rate_named(*rates, name);

    if (known)
        known->value = value;
    else
        TPV_PUSH(pool, *rates, { tpv_pool_text(pool, name), value });
}

void tpv_result_rate(struct tpv_result *res, const char *name, double value, double expected)
{
    tpv_rate_set(&res->pool, &res->rates, name, value);
    if (expected > 0)
        tpv_rate_set(&res->pool, &res->expected, name, expected);
}

void tpv_result_link_rate(struct tpv_result *res, int peer_job_rank, const char *name, double value,
                          double expected)
{
    TPV_PUSH(&res->pool, res->links,
             { 0, peer_job_rank, tpv_pool_text(&res->pool, name), value, expected });
}
