/* --baseline: each rate against the same GPU's or link's in an earlier report. */
#include "leader/report/files.h"

#include "common/base/map.h"
#include "common/base/text.h"
#include "common/model/names.h"

#include <math.h>
#include <string.h>

#define MAX_FINDINGS 16
#define LARGEST_SIZES 3
#define LONG_MESSAGE (16 * TPV_MIB)

/* The share of its old value that a rate may fall to. Where ranks share a GPU or run on CPUs, the
 * scheduler alone moves rates several times over. */
#define STEADY_FLOOR 0.85
#define NOISY_FLOOR 0.2

struct comparison {
    struct tpv_report *report;
    const struct tpv_report *baseline;
    struct tpv_map old; /* the baseline's rates, and an entry for each of its ranks */
    bool noisy;
};

struct rate_key {
    char text[512];
};

/* Rank numbers differ between jobs, so they name only what has no GPU. */
static struct rate_key key_of(const struct tpv_report *report, const char *name,
                              struct tpv_ranks ranks)
{
    struct rate_key key;

    tpv_text_copy(key.text, sizeof key.text, name);
    TPV_FOR (number, ranks) {
        const struct tpv_report_rank *rank = tpv_report_rank(report, *number);

        if (*rank->gpu.uuid)
            tpv_text_append(key.text, sizeof key.text, "|%s", rank->gpu.uuid);
        else
            tpv_text_append(key.text, sizeof key.text, "|%s/%d", rank->node, *number);
    }
    return key;
}

typedef void visitor(struct comparison *c, const char *name, struct tpv_ranks ranks, double value);

static void visit_rates(struct comparison *c, const struct tpv_report *report, visitor *visit)
{
    for (int rank = 0; rank < report->ranks.count; rank++)
        TPV_FOR (rate, report->ranks.at[rank].rates)
            if (rate->value > 0)
                visit(c, rate->name, (struct tpv_ranks){ &rank, 1 }, rate->value);

    /* The quick level times links with shorter messages, which are slower. */
    if ((c->baseline->level == TPV_QUICK) != (c->report->level == TPV_QUICK))
        return;
    TPV_FOR (link, report->links)
        if (link->from != link->to && link->value > 0)
            visit(c, link->name, (struct tpv_ranks){ (int[]){ link->from, link->to }, 2 },
                  link->value);
}

/* Ranks that share a GPU each give its rate, and none has dropped unless below the least. */
static void remember(struct comparison *c, const char *name, struct tpv_ranks ranks, double value)
{
    double *least = &tpv_map_at(&c->old, key_of(c->baseline, name, ranks).text)->value;

    if (*least <= 0 || value < *least)
        *least = value;
}

static bool has_dropped(const struct comparison *c, double old, double value)
{
    return value < old * (c->noisy ? NOISY_FLOOR : STEADY_FLOOR);
}

static void warn(struct comparison *c, const char *what, const char *rate, struct tpv_ranks ranks,
                 double old, double value)
{
    char old_rate[128] = "baseline_";

    tpv_text_append(old_rate, sizeof old_rate, "%s", rate);
    if (c->report->baseline.dropped++ < MAX_FINDINGS)
        tpv_report_add(c->report,
                       TPV_FINDING(TPV_ID_BASELINE_DROP, .check = "baseline", .ranks = ranks,
                                   .evidence = { { rate, value }, { old_rate, old } }),
                       "%s fell by %.0f%% since the baseline, from %.4g to %.4g", what,
                       100 * (1 - value / old), old, value);
}

static void compare_rate(struct comparison *c, const char *name, struct tpv_ranks ranks,
                         double value)
{
    const struct tpv_entry *old = tpv_map_find(&c->old, key_of(c->report, name, ranks).text);

    c->report->baseline.compared += old != NULL;
    if (!old || !has_dropped(c, old->value, value))
        return;

    struct tpv_name what =
        tpv_name_subject(c->report, ranks.count > 1 ? TPV_SCOPE_LINK : TPV_SCOPE_GPU, ranks);
    tpv_text_append(what.text, sizeof what.text, ": %s", name);
    warn(c, what.text, name, ranks, old->value, value);
}

/* The baseline's least bus bandwidth for the row's collective and size, or 0. */
static double old_bandwidth(const struct tpv_report *baseline, const struct tpv_timing *row)
{
    double least = INFINITY;

    TPV_FOR (other, tpv_report_timings(baseline)->sizes)
        if (strcmp(other->collective, row->collective) == 0 && other->bytes == row->bytes)
            least = fmin(least, other->busbw_gbps);
    return isfinite(least) ? least : 0;
}

/* A short message is timed only roughly, so its drop counts where the next smaller show it too. */
static void compare_allreduce(struct comparison *c)
{
    const struct tpv_metrics *timings = tpv_report_timings(c->report);
    const struct tpv_timing *largest = NULL;
    int seen = 0, lower = 0;
    char what[80] = "";

    for (int i = timings->sizes.count; i-- > 0 && seen < LARGEST_SIZES;) {
        const struct tpv_timing *row = &timings->sizes.at[i];
        const double before = old_bandwidth(c->baseline, row);

        if (before <= 0 || strcmp(row->collective, "allreduce") != 0)
            continue;
        lower += has_dropped(c, before, row->busbw_gbps);
        if (!seen++)
            largest = row;
        if (!c->noisy && row->bytes >= LONG_MESSAGE)
            break;
    }
    if (!seen || (seen < LARGEST_SIZES && largest->bytes < LONG_MESSAGE && !c->noisy))
        return;
    c->report->baseline.compared++;
    if (lower < seen)
        return;
    tpv_text_append(what, sizeof what, "the bus bandwidth (GB/s) of an all-reduce of %s",
                    TPV_SIZE(largest->bytes));
    warn(c, what, "busbw_gbps", (struct tpv_ranks){ 0 }, old_bandwidth(c->baseline, largest),
         largest->busbw_gbps);
}

void tpv_baseline_compare(struct tpv_report *report, const struct tpv_report *baseline)
{
    struct comparison c = { report, baseline,
                            .noisy = report->shared || report->backend == TPV_BACKEND_HOST };
    int known = 0;

    report->baseline.given = true;
    report->baseline.compared = report->baseline.dropped = 0;
    for (int rank = 0; rank < baseline->ranks.count; rank++)
        remember(&c, "\n", (struct tpv_ranks){ &rank, 1 }, 1);
    for (int rank = 0; rank < report->ranks.count; rank++)
        known +=
            tpv_map_find(&c.old, key_of(report, "\n", (struct tpv_ranks){ &rank, 1 }).text) != NULL;

    const char *mismatch = baseline->backend != report->backend ? "is of another back end"
                           : !known                             ? "holds none of this run's GPUs"
                           : baseline->shared != report->shared
                               ? "differs from this run in whether ranks share a GPU"
                               : NULL;
    if (!mismatch) {
        visit_rates(&c, baseline, remember);
        visit_rates(&c, report, compare_rate);
        if (known == report->ranks.count && known == baseline->ranks.count)
            compare_allreduce(&c);
    } else if (report->verdict <= TPV_WARN) { /* a run that found no GPU has said so already */
        tpv_report_add(
            report,
            TPV_FINDING(TPV_ID_BASELINE_UNUSABLE, .check = "baseline",
                        .remedy = "Save a baseline from the same GPUs and options with --report."),
            "the baseline %s, so nothing was compared", mismatch);
    }
    tpv_map_free(&c.old);
}
