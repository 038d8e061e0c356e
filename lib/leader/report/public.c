/* What callers of the library read from a report. */
#include "leader/report/formats.h"
#include "tpvalidate.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

const char *tpv_report_verdict(const tpv_report *report)
{
    return tpv_verdict_name(tpv_view_verdict(report->json));
}

int tpv_report_status(const tpv_report *report)
{
    return tpv_verdict_status(tpv_view_verdict(report->json));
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
    return json_array_size(json_object_get(report->json, "findings"));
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

static json_t *joined(const json_t *list)
{
    char *text = NULL;
    size_t length, i;
    FILE *out = open_memstream(&text, &length);
    const json_t *item;

    if (!out)
        return NULL;
    json_array_foreach (list, i, item) {
        fputs(i ? "," : "", out);
        if (json_is_string(item))
            fputs(json_string_value(item), out);
        else
            fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(item));
    }
    text = finish(out, &text);

    json_t *value = json_string(text);
    free(text);
    return value;
}

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && strcmp(word, *words) != 0)
        words++;
    return *words != NULL;
}

const char *tpv_report_finding(tpv_report *report, size_t index, const char *field)
{
    static const char *const texts[] = { "id", "check", "verdict", "message", "remedy", NULL };
    static const char *const lists[] = { "ranks", "nodes", "gpus", NULL };
    const json_t *finding = json_array_get(json_object_get(report->json, "findings"), index);
    char key[40];

    if (!finding || !field)
        return NULL;
    if (is_one_of(field, texts))
        return tpv_json_get_text(finding, field);
    if (!is_one_of(field, lists))
        return NULL;
    if (!json_is_object(report->texts)) {
        json_decref(report->texts);
        report->texts = json_object();
    }
    snprintf(key, sizeof key, "%zu %s", index, field);
    if (!json_object_get(report->texts, key))
        json_object_set_new(report->texts, key, joined(json_object_get(finding, field)));
    return json_string_value(json_object_get(report->texts, key));
}

static void write_json(FILE *out, const struct tpv_report *report)
{
    json_dumpf(report->json, out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    fputc('\n', out);
}

typedef void writer(FILE *out, const struct tpv_report *report);

static writer *writer_of(const char *format)
{
    static const struct {
        const char *name;
        writer *write;
    } formats[] = {
        { "text", tpv_write_text }, { "color", tpv_write_color },
        { "json", write_json },     { "junit", tpv_write_junit },
        { "log", tpv_write_log },   { "prometheus", tpv_write_prometheus },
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
    size_t length;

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
    return text;
}
