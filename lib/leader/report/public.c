/* What callers of the library read from a report. */
#include "common/base/node_name.h"
#include "common/model/json.h"
#include "leader/report/formats.h"
#include "tpvalidate.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

void tpv_report_free(tpv_report *report)
{
    if (!report)
        return;
    tpv_pool_free(&report->pool);
    free(report);
}

tpv_report *tpv_report_parse(const char *text)
{
    struct tpv_report *report = calloc(1, sizeof *report);
    json_t *json = report ? json_loads(text, 0, NULL) : NULL;
    struct tpv_reader reader = { report ? &report->pool : NULL, .failed = !json };

    if (json) {
        report->leader = report->node_leader = true;
        tpv_report_from_json(&reader, json, report);
    }
    json_decref(json);
    if (!reader.failed)
        return report;
    tpv_report_free(report);
    return NULL;
}

const char *tpv_report_verdict(const tpv_report *report)
{
    return tpv_verdict_name(report->verdict);
}

int tpv_report_status(const tpv_report *report)
{
    return tpv_verdict_status(report->verdict);
}

int tpv_report_is_leader(const tpv_report *report)
{
    return report->leader;
}

int tpv_report_is_node_leader(const tpv_report *report)
{
    return report->node_leader;
}

size_t tpv_report_findings(const tpv_report *report)
{
    return (size_t)report->findings.count;
}

/* Closes a stream of open_memstream, and frees what it held if any write failed. */
static char *finish(FILE *out, char **text)
{
    const bool failed = ferror(out);

    if (fclose(out) == 0 && !failed)
        return *text;
    free(*text);
    return NULL;
}

/* Of ranks or of names. */
static const char *joined(struct tpv_pool *pool, struct tpv_ranks ranks, struct tpv_names names)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return NULL;
    TPV_FOR (rank, ranks)
        fprintf(out, "%s%d", rank > ranks.at ? "," : "", *rank);
    TPV_FOR (name, names)
        fprintf(out, "%s%s", name > names.at ? "," : "", *name);
    text = finish(out, &text);

    const char *kept = text ? tpv_pool_text(pool, text) : NULL;
    free(text);
    return kept;
}

const char *tpv_report_finding(tpv_report *report, size_t index, const char *field)
{
    if (index >= (size_t)report->findings.count || !field)
        return NULL;

    const struct tpv_finding *finding = &report->findings.at[index];
    const struct {
        const char *name, *text;
        struct tpv_ranks ranks;
        struct tpv_names names;
    } fields[] = {
        { "id", tpv_ids[finding->id].name },
        { "check", finding->check },
        { "verdict", tpv_verdict_name(finding->verdict) },
        { "message", finding->message },
        { "remedy", finding->remedy },
        { "ranks", .ranks = finding->ranks },
        { "nodes", .names = finding->nodes },
        { "gpus", .names = finding->gpus },
        { "adapters", .names = finding->adapters },
        { "switches", .names = finding->switches },
    };

    for (size_t i = 0; i < TPV_COUNT(fields); i++) {
        if (strcmp(field, fields[i].name) != 0)
            continue;
        if (fields[i].text)
            return fields[i].text;
        if (!report->handed_out)
            report->handed_out = tpv_pool_alloc(&report->pool, (size_t)report->findings.count,
                                                TPV_COUNT(fields) * sizeof(char *));
        if (!report->handed_out)
            return NULL;

        const char **text = &report->handed_out[index * TPV_COUNT(fields) + i];
        if (!*text)
            *text = joined(&report->pool, fields[i].ranks, fields[i].names);
        return *text;
    }
    return NULL;
}

static void write_json(FILE *out, const struct tpv_report *report)
{
    json_t *json = tpv_report_to_json(report);

    if (json_dumpf(json, out, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) == 0)
        fputc('\n', out);
    json_decref(json);
}

static void write_counters(FILE *out, const struct tpv_report *report)
{
    char node[TPV_MAX_NAME];

    tpv_node_own_name(node, sizeof node);
    tpv_counters_write(out, report->counters, node);
}

typedef void writer(FILE *out, const struct tpv_report *report);

static writer *writer_of(const char *format)
{
    static const struct {
        const char *name;
        writer *write;
    } formats[] = {
        { "text", tpv_write_text },   { "color", tpv_write_color },
        { "json", write_json },       { "junit", tpv_write_junit },
        { "log", tpv_write_log },     { "prometheus", tpv_write_prometheus },
        { "notes", tpv_write_notes }, { "counters", write_counters },
        { "brief", tpv_write_brief }, { "nodes", tpv_write_nodes },
        { "csv", tpv_write_csv },     { "html", tpv_write_html },
    };

    for (size_t i = 0; format && i < TPV_COUNT(formats); i++)
        if (strcmp(format, formats[i].name) == 0)
            return formats[i].write;
    return NULL;
}

char *tpv_report_format(const tpv_report *report, const char *format)
{
    writer *write = writer_of(format);
    const locale_t plain = write ? newlocale(LC_ALL_MASK, "C", NULL) : NULL;
    char *text = NULL;
    size_t length = 0;

    if (!plain)
        return NULL;

    /* The caller's locale might write a decimal comma, which no monitor reads. */
    const locale_t callers = uselocale(plain);
    FILE *out = open_memstream(&text, &length);
    if (out) {
        write(out, report);
        text = finish(out, &text);
    }
    uselocale(callers);
    freelocale(plain);
    if (text && length > 0)
        return text;
    free(text); /* there was nothing to write, or memory ran out */
    return NULL;
}
