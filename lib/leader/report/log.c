/* The lines for Slurm's log: one summary, and one for each finding. */
#include "leader/report/formats.h"

#include "common/base/text.h"

#include <string.h>

#define MAX_FINDINGS 20
#define MAX_WORD 120
#define MAX_MESSAGE 900
#define MAX_REMEDY 400

/* Writes " key=value" as one word, or nothing for an empty value. */
static void write_word(FILE *out, const char *key, const char *value)
{
    char word[2 * MAX_WORD];

    tpv_text_copy(word, sizeof word, value);
    tpv_shorten(word, MAX_WORD);
    for (char *at = word; (at = strpbrk(at, " =\"'"));)
        *at = '_';
    if (*word)
        fprintf(out, " %s=%s", key, word);
}

static void write_sentence(FILE *out, const json_t *finding, const char *key, size_t width)
{
    struct tpv_field field = tpv_field(finding, key);

    tpv_shorten(field.text, width);
    tpv_text_disarm(field.text);
    if (*field.text)
        fprintf(out, " %s%s", field.text, tpv_full_stop(field.text));
}

static void begin_line(FILE *out, const json_t *json)
{
    const struct tpv_field job = tpv_field(json, "job");

    fputs("tp-validate:", out);
    write_word(out, "job", *job.text ? job.text : "none");
}

static void write_culprits(FILE *out, const json_t *json)
{
    json_t *nodes = json_array();
    const json_t *finding;
    size_t i;

    json_array_foreach (json_object_get(json, "findings"), i, finding)
        if (tpv_view_verdict(finding) >= TPV_FAIL)
            json_array_extend(nodes, json_object_get(finding, "nodes"));
    write_word(out, "culprits", TPV_LIST(nodes, MAX_WORD));
    json_decref(nodes);
}

static void write_site(FILE *out, const json_t *site)
{
    static const char *const keys[] = { "waive", "threshold" };

    for (size_t i = 0; i < TPV_COUNT(keys); i++)
        write_word(out, keys[i], TPV_FIELD(site, keys[i]));
}

static void write_summary(FILE *out, const json_t *json)
{
    json_t *nodes = tpv_view_nodes(json);

    begin_line(out, json);
    write_word(out, "verdict", tpv_verdict_name(tpv_view_verdict(json)));
    write_word(out, "level", TPV_FIELD(json, "level"));
    write_word(out, "backend", TPV_FIELD(json, "backend"));
    fprintf(out, " ranks=%" JSON_INTEGER_FORMAT " seconds=%.2f", tpv_view_world(json),
            tpv_json_get_number(json, "seconds"));
    write_word(out, "seed", TPV_FIELD(json, "seed"));
    write_word(out, "nodes", TPV_LIST(nodes, MAX_WORD));
    write_word(out, "nccl", TPV_FIELD(json_object_get(json, "nccl"), "version"));
    write_word(out, "shared", tpv_view_flag(json, "shared") ? "yes" : "");
    write_word(out, "drill", tpv_view_flag(json, "drill") ? "yes" : "");
    write_culprits(out, json);
    write_site(out, json_object_get(json, "site"));
    write_word(out, "when", tpv_view_is(json, "when", "before") ? "" : TPV_FIELD(json, "when"));
    fputc('\n', out);
    json_decref(nodes);
}

static void write_finding(FILE *out, const json_t *json, const json_t *finding)
{
    const json_t *gpus = json_object_get(finding, "gpus");

    begin_line(out, json);
    write_word(out, "finding", tpv_verdict_name(tpv_view_verdict(finding)));
    write_word(out, "check", TPV_FIELD(finding, "check"));
    write_word(out, "node", TPV_LIST(json_object_get(finding, "nodes"), MAX_WORD));
    write_word(out, "rank", TPV_LIST(json_object_get(finding, "ranks"), MAX_WORD));
    if (json_array_size(gpus) == 1)
        write_word(out, "gpu", TPV_LIST(gpus, MAX_WORD));
    write_word(out, "suspects", TPV_LIST(json_object_get(finding, "suspects"), MAX_WORD));
    write_word(out, "id", TPV_FIELD(finding, "id"));
    fputs(" -", out);
    write_sentence(out, finding, "message", MAX_MESSAGE);
    write_sentence(out, finding, "remedy", MAX_REMEDY);
    fputc('\n', out);
}

void tpv_write_log(FILE *out, const struct tpv_report *report)
{
    const json_t *findings = json_object_get(report->json, "findings");
    const size_t count = json_array_size(findings);

    write_summary(out, report->json);
    for (size_t i = 0; i < TPV_MIN(count, MAX_FINDINGS); i++)
        write_finding(out, report->json, json_array_get(findings, i));
    if (count > MAX_FINDINGS) {
        begin_line(out, report->json);
        fprintf(out, " omitted=%zu - --report=FILE keeps every finding.\n", count - MAX_FINDINGS);
    }
}
