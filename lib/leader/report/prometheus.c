/* Prometheus's text format, without timestamps, as node_exporter's textfile collector wants. */
#include "leader/report/formats.h"

#include "common/base/text.h"

#include <string.h>

#define MAX_LABEL 200

/* The series of one metric, as {labels: value}: one repeated series would void the whole file. */
typedef void collector(const json_t *report, json_t *series);

struct labels {
    char text[2048];
};

static void add_label(struct labels *labels, const char *name, const char *value)
{
    char plain[2 * MAX_LABEL], escaped[2 * MAX_LABEL + 1], *end = escaped;

    tpv_text_copy(plain, sizeof plain, value);
    tpv_text_clean(plain);
    tpv_shorten(plain, MAX_LABEL);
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
static void put(json_t *series, const char *labels, double value)
{
    const json_t *earlier = json_object_get(series, labels);

    if (!earlier || json_number_value(earlier) < value)
        json_object_set_new(series, labels, json_real(value));
}

static void info(const json_t *report, json_t *series)
{
    struct labels labels = label("version", TPV_FIELD(report, "version"));

    add_label(&labels, "level", TPV_FIELD(report, "level"));
    add_label(&labels, "backend", TPV_FIELD(report, "backend"));
    add_label(&labels, "nccl", TPV_FIELD(json_object_get(report, "nccl"), "version"));
    put(series, labels.text, 1);
}

static void verdicts(const json_t *report, json_t *series)
{
    for (enum tpv_verdict v = TPV_PASS; v <= TPV_HARDWARE; v++)
        put(series, label("verdict", tpv_verdict_name(v)).text, v == tpv_view_verdict(report));
}

static void exit_status(const json_t *report, json_t *series)
{
    put(series, "", tpv_verdict_status(tpv_view_verdict(report)));
}

static void drill(const json_t *report, json_t *series)
{
    put(series, "", tpv_view_flag(report, "drill"));
}

static void world(const json_t *report, json_t *series)
{
    put(series, "", (double)tpv_view_world(report));
}

static void duration(const json_t *report, json_t *series)
{
    put(series, "", tpv_json_get_number(report, "seconds"));
}

static void check_statuses(const json_t *report, json_t *series)
{
    const json_t *check;
    size_t i;

    json_array_foreach (json_object_get(report, "checks"), i, check) {
        struct labels labels = label("check", TPV_FIELD(check, "name"));

        add_label(&labels, "status", TPV_FIELD(check, "status"));
        put(series, labels.text, 1);
    }
}

static void check_durations(const json_t *report, json_t *series)
{
    const json_t *check;
    size_t i;

    json_array_foreach (json_object_get(report, "checks"), i, check)
        put(series, label("check", TPV_FIELD(check, "name")).text,
            tpv_json_get_number(check, "seconds"));
}

static void findings(const json_t *report, json_t *series)
{
    double counts[TPV_HARDWARE + 1] = { 0 };
    const json_t *finding;
    size_t i;

    json_array_foreach (json_object_get(report, "findings"), i, finding)
        counts[tpv_view_verdict(finding)]++;
    for (enum tpv_verdict v = TPV_WARN; v <= TPV_HARDWARE; v++)
        put(series, label("verdict", tpv_verdict_name(v)).text, counts[v]);
}

static void culprits(const json_t *report, json_t *series, const char *list, const char *name)
{
    const json_t *finding, *culprit;
    size_t i, j;

    json_array_foreach (json_object_get(report, "findings"), i, finding)
        json_array_foreach (json_object_get(finding, list), j, culprit) {
            struct labels labels = label(name, json_string_value(culprit));

            add_label(&labels, "check", TPV_FIELD(finding, "check"));
            add_label(&labels, "verdict", TPV_FIELD(finding, "verdict"));
            put(series, labels.text, 1);
        }
}

static void culprit_nodes(const json_t *report, json_t *series)
{
    culprits(report, series, "nodes", "node");
}

static void culprit_gpus(const json_t *report, json_t *series)
{
    culprits(report, series, "gpus", "gpu");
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

static void gpu_rates(const json_t *report, json_t *series, const char *unit, double factor)
{
    json_t *rank, *value;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(report, "ranks"), i, rank)
        json_object_foreach (json_object_get(rank, "rates"), name, value) {
            struct labels labels = label("node", TPV_FIELD(rank, "node"));

            add_label(&labels, "gpu", TPV_FIELD(json_object_get(rank, "gpu"), "uuid"));
            if (json_is_number(value) && add_rate(&labels, name, unit))
                put(series, labels.text, json_number_value(value) * factor);
        }
}

static void gpu_bandwidths(const json_t *report, json_t *series)
{
    gpu_rates(report, series, "gbps", 1e9);
}

static void gpu_flops(const json_t *report, json_t *series)
{
    gpu_rates(report, series, "tflops", 1e12);
}

/* Rank numbers change from job to job, so an end is named by its GPU where it has one. */
static void add_end(struct labels *labels, const json_t *report, const json_t *link,
                    const char *end)
{
    const json_t *gpu = json_object_get(tpv_view_rank(report, tpv_json_get_int(link, end)), "gpu");

    add_label(labels, end, json_is_object(gpu) ? TPV_FIELD(gpu, "uuid") : TPV_FIELD(link, end));
}

static void link_bandwidths(const json_t *report, json_t *series)
{
    const json_t *link;
    size_t i;

    json_array_foreach (json_object_get(report, "links"), i, link) {
        struct labels labels = { "" };

        add_end(&labels, report, link, "from");
        add_end(&labels, report, link, "to");
        if (add_rate(&labels, tpv_json_get_text(link, "name"), "gbps"))
            put(series, labels.text, tpv_json_get_number(link, "value") * 1e9);
    }
}

static void bus_bandwidths(const json_t *report, json_t *series)
{
    const json_t *row;
    size_t i;

    json_array_foreach (tpv_view_sizes(report), i, row)
        put(series, label("collective", TPV_FIELD(row, "collective")).text,
            tpv_json_get_number(row, "busbw_gbps") * 1e9);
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
    { "bus_bytes_per_second", bus_bandwidths,
      "Bus bandwidth of each collective at its best size." },
};

static void write_metric(FILE *out, const struct metric *metric, const json_t *report)
{
    json_t *series = json_object(), *value;
    const char *labels;

    metric->collect(report, series);
    if (json_object_size(series))
        fprintf(out, "# HELP tp_validate_%s %s\n# TYPE tp_validate_%s gauge\n", metric->name,
                metric->help, metric->name);
    json_object_foreach (series, labels, value)
        fprintf(out, "tp_validate_%s%s%s%s %.6g\n", metric->name, *labels ? "{" : "", labels,
                *labels ? "}" : "", json_number_value(value));
    json_decref(series);
}

void tpv_write_prometheus(FILE *out, const struct tpv_report *report)
{
    for (size_t i = 0; i < TPV_COUNT(metrics); i++)
        write_metric(out, &metrics[i], report->json);
}
