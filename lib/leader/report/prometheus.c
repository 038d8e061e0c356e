/* Prometheus's text format, without timestamps, as node_exporter's textfile collector wants. */
#include "leader/report/formats.h"

#include "common/base/map.h"
#include "common/base/text.h"

#include <math.h>
#include <string.h>

#define MAX_LABEL 200

/* The series of one metric, by their labels: one repeated series would void the whole file. */
typedef void collector(const struct tpv_report *report, struct tpv_map *series);

struct labels {
    char text[2048];
};

static void add_label(struct labels *labels, const char *name, const char *value)
{
    char plain[2 * MAX_LABEL], escaped[2 * MAX_LABEL + 1], *end = escaped;

    tpv_text_copy(plain, sizeof plain, value);
    tpv_text_shorten(plain, MAX_LABEL);
    for (const char *c = plain; *c; c++) {
        if (*c == '"' || *c == '\\')
            *end++ = '\\';
        *end++ = *c;
    }
    *end = '\0';
    tpv_text_append(labels->text, sizeof labels->text, "%s%s=\"%s\"", *labels->text ? "," : "",
                    name, escaped);
}

static struct labels label(const char *name, const char *value)
{
    struct labels labels = { "" };

    add_label(&labels, name, value);
    return labels;
}

/* Of two values for one series, the larger stays. */
static void put(struct tpv_map *series, const char *labels, double value)
{
    const struct tpv_entry *earlier = tpv_map_find(series, labels);

    if (isfinite(value) && (!earlier || earlier->value < value))
        tpv_map_at(series, labels)->value = value;
}

static void info(const struct tpv_report *report, struct tpv_map *series)
{
    struct labels labels = label("version", report->version);

    add_label(&labels, "level", tpv_level_name(report->level));
    add_label(&labels, "backend", tpv_backend_word(report->backend));
    add_label(&labels, "nccl", report->nccl.version);
    put(series, labels.text, 1);
}

static void verdicts(const struct tpv_report *report, struct tpv_map *series)
{
    for (enum tpv_verdict v = TPV_PASS; v <= TPV_HARDWARE; v++)
        put(series, label("verdict", tpv_verdict_name(v)).text, v == report->verdict);
}

static void exit_status(const struct tpv_report *report, struct tpv_map *series)
{
    put(series, "", tpv_verdict_status(report->verdict));
}

static void drill(const struct tpv_report *report, struct tpv_map *series)
{
    put(series, "", report->drill);
}

static void world(const struct tpv_report *report, struct tpv_map *series)
{
    put(series, "", report->world);
}

static void duration(const struct tpv_report *report, struct tpv_map *series)
{
    put(series, "", report->seconds);
}

static void check_statuses(const struct tpv_report *report, struct tpv_map *series)
{
    TPV_FOR (check, report->checks) {
        struct labels labels = label("check", check->name);

        add_label(&labels, "status", tpv_status_word(check->status));
        put(series, labels.text, 1);
    }
}

static void check_durations(const struct tpv_report *report, struct tpv_map *series)
{
    TPV_FOR (check, report->checks)
        put(series, label("check", check->name).text, check->seconds);
}

static void findings(const struct tpv_report *report, struct tpv_map *series)
{
    double counts[TPV_HARDWARE + 1] = { 0 };

    TPV_FOR (finding, report->findings)
        counts[finding->verdict]++;
    for (enum tpv_verdict v = TPV_WARN; v <= TPV_HARDWARE; v++)
        put(series, label("verdict", tpv_verdict_name(v)).text, counts[v]);
}

static void put_culprits(struct tpv_map *series, const struct tpv_finding *finding,
                         const char *kind, struct tpv_names culprits)
{
    TPV_FOR (culprit, culprits) {
        struct labels labels = label(kind, *culprit);

        add_label(&labels, "check", finding->check);
        add_label(&labels, "verdict", tpv_verdict_name(finding->verdict));
        put(series, labels.text, 1);
    }
}

static void culprit_nodes(const struct tpv_report *report, struct tpv_map *series)
{
    TPV_FOR (finding, report->findings)
        put_culprits(series, finding, "node", finding->nodes);
}

static void culprit_gpus(const struct tpv_report *report, struct tpv_map *series)
{
    TPV_FOR (finding, report->findings)
        put_culprits(series, finding, "gpu", finding->gpus);
}

/* Adds the label for a rate whose name ends in unit; false for any other. */
static bool add_rate(struct labels *labels, const char *name, const char *unit)
{
    const char *end = strrchr(name, '_');
    char stem[MAX_LABEL];

    if (!end || strcmp(end + 1, unit) != 0)
        return false;
    snprintf(stem, sizeof stem, "%.*s", (int)(end - name), name);
    add_label(labels, "rate", stem);
    return true;
}

static void gpu_rates(const struct tpv_report *report, struct tpv_map *series, const char *unit,
                      double factor)
{
    TPV_FOR (rank, report->ranks)
        TPV_FOR (rate, rank->rates) {
            struct labels labels = label("node", rank->node);

            add_label(&labels, "gpu", rank->gpu.uuid);
            if (add_rate(&labels, rate->name, unit))
                put(series, labels.text, rate->value * factor);
        }
}

static void gpu_bandwidths(const struct tpv_report *report, struct tpv_map *series)
{
    gpu_rates(report, series, "gbps", 1e9);
}

static void gpu_flops(const struct tpv_report *report, struct tpv_map *series)
{
    gpu_rates(report, series, "tflops", 1e12);
}

/* Rank numbers change from job to job, so an end is named by its GPU where it has one. */
static void add_end(struct labels *labels, const struct tpv_report *report, const char *end,
                    int rank)
{
    const struct tpv_gpu *gpu = &tpv_report_rank(report, rank)->gpu;
    char number[16];

    snprintf(number, sizeof number, "%d", rank);
    add_label(labels, end, tpv_gpu_exists(gpu) ? gpu->uuid : number);
}

static void link_bandwidths(const struct tpv_report *report, struct tpv_map *series)
{
    TPV_FOR (link, report->links) {
        struct labels labels = { "" };

        add_end(&labels, report, "from", link->from);
        add_end(&labels, report, "to", link->to);
        if (add_rate(&labels, link->name, "gbps"))
            put(series, labels.text, link->value * 1e9);
    }
}

static void bus_bandwidths(const struct tpv_report *report, struct tpv_map *series)
{
    TPV_FOR (row, tpv_report_timings(report)->sizes)
        put(series, label("collective", row->collective).text, row->busbw_gbps * 1e9);
}

static void node_pairs(const struct tpv_report *report, struct tpv_map *series)
{
    if (!report->coverage.node_pairs)
        return;
    put(series, label("pairs", "all").text, (double)report->coverage.node_pairs);
    put(series, label("pairs", "timed").text, (double)report->coverage.timed_pairs);
}

static void port_bandwidths(const struct tpv_report *report, struct tpv_map *series)
{
    TPV_FOR (transfer, report->transfers) {
        struct labels labels = label("node", tpv_report_rank(report, transfer->rank)->node);

        add_label(&labels, "adapter", transfer->adapter);
        add_label(&labels, "route", tpv_route_word(transfer->route));
        put(series, labels.text, transfer->gbps * 1e9);
    }
}

static const struct metric {
    const char *name;
    collector *collect;
    const char *help;
} metrics[] = {
    { "info", info, "What ran." },
    { "verdict", verdicts, "1 for the verdict of the run, 0 for the others." },
    { "exit_status", exit_status, "0 lets a job go on." },
    { "drill", drill, "1 if a fault was planted." },
    { "ranks", world, "Ranks in the run." },
    { "duration_seconds", duration, "Time to the verdict." },
    { "check_status", check_statuses, "1 for the status of each check." },
    { "check_duration_seconds", check_durations, "Time that each check took." },
    { "findings", findings, "Findings of each verdict." },
    { "culprit_node", culprit_nodes, "1 for each node that a finding names." },
    { "culprit_gpu", culprit_gpus, "1 for each GPU that a finding names." },
    { "gpu_bytes_per_second", gpu_bandwidths, "Measured bandwidths of each GPU." },
    { "gpu_flops", gpu_flops, "Measured floating-point operations a second of each GPU." },
    { "link_bytes_per_second", link_bandwidths, "Measured bandwidth from one GPU to another." },
    { "rdma_bytes_per_second", port_bandwidths, "Measured bandwidth of each RDMA adapter." },
    { "node_pairs", node_pairs, "Pairs of nodes in the run, and those that were timed." },
    { "bus_bytes_per_second", bus_bandwidths,
      "Bus bandwidth of each collective at its best size." },
};

void tpv_write_prometheus(FILE *out, const struct tpv_report *report)
{
    for (const struct metric *metric = metrics; metric < metrics + TPV_COUNT(metrics); metric++) {
        struct tpv_map series = { 0 };

        metric->collect(report, &series);
        if (series.count)
            fprintf(out, "# HELP tp_validate_%s %s\n# TYPE tp_validate_%s gauge\n", metric->name,
                    metric->help, metric->name);
        TPV_FOR_ENTRY (each, series)
            fprintf(out, "tp_validate_%s%s%s%s %.6g\n", metric->name, *each->key ? "{" : "",
                    each->key, *each->key ? "}" : "", each->value);
        tpv_map_free(&series);
    }
}
