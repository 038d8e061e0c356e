#include "common/model/report.h"

#include "common/base/map.h"
#include "common/base/text.h"

#include <string.h>

const char *tpv_status_word(size_t status)
{
    static const char *const words[] = { "skip", "pass", "warn", "error", "fail" };

    return status < TPV_COUNT(words) ? words[status] : NULL;
}

const struct tpv_report_rank *tpv_report_rank(const struct tpv_report *report, int rank)
{
    static const struct tpv_report_rank unlisted = { .node = "" };

    return rank >= 0 && rank < report->ranks.count ? &report->ranks.at[rank] : &unlisted;
}

static void add_once(struct tpv_pool *pool, struct tpv_map *seen, struct tpv_names *names,
                     const char *name)
{
    if (*name && tpv_map_at(seen, name)->value++ == 0)
        TPV_PUSH(pool, *names, name);
}

/* Puts the ranks' nodes and GPUs in front of those that were given, and drops repeats. */
static void name_culprits(struct tpv_report *report, struct tpv_finding *finding)
{
    struct tpv_names nodes = { 0 }, gpus = { 0 };
    struct tpv_map seen = { 0 };

    TPV_FOR (rank, finding->ranks) {
        add_once(&report->pool, &seen, &nodes, tpv_report_rank(report, *rank)->node);
        add_once(&report->pool, &seen, &gpus, tpv_report_rank(report, *rank)->gpu.uuid);
    }
    TPV_FOR (node, finding->nodes)
        add_once(&report->pool, &seen, &nodes, *node);
    TPV_FOR (gpu, finding->gpus)
        add_once(&report->pool, &seen, &gpus, *gpu);
    finding->nodes = nodes;
    finding->gpus = gpus;
    tpv_map_free(&seen);
}

static bool is_like(const struct tpv_finding *a, const struct tpv_finding *b)
{
    return a->id == b->id && a->verdict == b->verdict && strcmp(a->check, b->check) == 0;
}

static bool is_repeat(const struct tpv_finding *a, const struct tpv_finding *b)
{
    return is_like(a, b) && strcmp(a->message, b->message) == 0;
}

void tpv_report_add(struct tpv_report *report, const struct tpv_finding *draft, const char *format,
                    ...)
{
    const bool waived = tpv_is_waived(&report->waivers, draft->id);
    struct tpv_findings *list = waived ? &report->waived : &report->findings;
    va_list args;

    va_start(args, format);
    struct tpv_finding finding = tpv_finding_emit(&report->pool, draft, format, args);
    va_end(args);
    if (!waived) {
        const enum tpv_status status = TPV_MIN(TPV_STATUS_PASS + finding.verdict, TPV_STATUS_FAIL);

        report->verdict = TPV_MAX(report->verdict, finding.verdict);
        TPV_FOR (check, report->checks)
            if (strcmp(check->name, finding.check) == 0)
                check->status = TPV_MAX(check->status, status);
    }

    TPV_FOR (earlier, *list)
        if (is_repeat(earlier, &finding))
            return;
    name_culprits(report, &finding);
    if (!TPV_PUSH(&report->pool, *list, finding))
        return;
    for (int i = list->count - 1; i > 0 && list->at[i - 1].verdict < finding.verdict; i--) {
        list->at[i] = list->at[i - 1];
        list->at[i - 1] = finding;
    }
}

bool tpv_report_has(const struct tpv_report *report, const struct tpv_finding *like, int rank)
{
    const struct tpv_findings *list =
        tpv_is_waived(&report->waivers, like->id) ? &report->waived : &report->findings;

    TPV_FOR (finding, *list)
        if (is_like(finding, like) &&
            (rank < 0 || tpv_ranks_have(finding->ranks, rank) ||
             (!finding->ranks.count &&
              tpv_names_have(finding->nodes, tpv_report_rank(report, rank)->node))))
            return true;
    return false;
}

const char *tpv_report_answer(const struct tpv_report *report)
{
    if (report->when != TPV_WHEN_AFTER)
        return NULL;
    if (report->verdict >= TPV_FAIL)
        return "fault";
    TPV_FOR (finding, report->findings)
        if (finding->id == TPV_ID_PROGRAM_FAULT)
            return "program";
    return report->verdict == TPV_UNTESTED ? "unknown" : "none";
}

struct tpv_coverage_text tpv_report_coverage(const struct tpv_report *report)
{
    const struct tpv_coverage *c = &report->coverage;
    struct tpv_coverage_text out = { "" };

    if (c->node_pairs)
        tpv_text_append(out.text, sizeof out.text, "%lld of %lld pair%s of nodes timed",
                        c->timed_pairs, c->node_pairs, c->node_pairs == 1 ? "" : "s");
    if (c->ports)
        tpv_text_append(out.text, sizeof out.text, "%s%d RDMA port%s tested", *out.text ? ", " : "",
                        c->ports, c->ports == 1 ? "" : "s");
    return out;
}

struct tpv_names tpv_report_nodes(const struct tpv_report *report, struct tpv_pool *pool)
{
    struct tpv_names nodes = { 0 };
    struct tpv_map seen = { 0 };

    TPV_FOR (rank, report->ranks)
        add_once(pool, &seen, &nodes, rank->node);
    tpv_map_free(&seen);
    return nodes;
}

const struct tpv_metrics *tpv_report_timings(const struct tpv_report *report)
{
    static const struct tpv_metrics none;

    TPV_FOR (check, report->checks)
        if (check->metrics.sizes.count)
            return &check->metrics;
    return &none;
}
