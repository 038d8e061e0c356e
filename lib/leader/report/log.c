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
    tpv_text_shorten(word, MAX_WORD);
    for (char *at = word; (at = strpbrk(at, " =\"'"));)
        *at = '_';
    if (*word)
        fprintf(out, " %s=%s", key, word);
}

static void write_sentence(FILE *out, const char *sentence, size_t width)
{
    char text[2 * MAX_MESSAGE];

    tpv_text_copy(text, sizeof text, sentence);
    tpv_text_shorten(text, width);
    tpv_text_disarm(text);
    if (*text)
        fprintf(out, " %s%s", text, tpv_text_full_stop(text));
}

static void begin_line(FILE *out, const struct tpv_report *report)
{
    if (report->job)
        fprintf(out, "tp-validate: job=%lld", report->job);
    else
        fputs("tp-validate: job=none", out);
}

static void write_summary(FILE *out, const struct tpv_report *report)
{
    static const char *const site_keys[] = { "waive", "threshold" };
    struct tpv_pool pool = { 0 };
    struct tpv_names culprits = { 0 };

    TPV_FOR (finding, report->findings)
        for (int i = 0; finding->verdict >= TPV_FAIL && i < finding->nodes.count; i++)
            TPV_PUSH(&pool, culprits, finding->nodes.at[i]);

    begin_line(out, report);
    fprintf(out, " verdict=%s level=%s backend=%s ranks=%d seconds=%.2f seed=%lld",
            tpv_verdict_name(report->verdict), tpv_level_name(report->level),
            tpv_backend_word(report->backend), report->world, report->seconds, report->seed);
    write_word(out, "nodes", tpv_list_names(tpv_report_nodes(report, &pool), MAX_WORD).text);
    write_word(out, "nccl", report->nccl.version);
    write_word(out, "shared", report->shared ? "yes" : "");
    write_word(out, "drill", report->drill ? "yes" : "");
    write_word(out, "culprits", tpv_list_names(culprits, MAX_WORD).text);
    for (size_t i = 0; i < TPV_COUNT(site_keys); i++)
        TPV_FOR (option, report->site)
            if (strcmp(option->name, site_keys[i]) == 0)
                write_word(out, option->name, option->value);
    if (report->coverage.node_pairs)
        fprintf(out, " pairs=%lld/%lld", report->coverage.timed_pairs, report->coverage.node_pairs);
    write_word(out, "answer", tpv_report_answer(report));
    write_word(out, "when", report->when == TPV_WHEN_BEFORE ? "" : tpv_when_word(report->when));
    fputc('\n', out);
    tpv_pool_free(&pool);
}

static void write_finding(FILE *out, const struct tpv_report *report,
                          const struct tpv_finding *finding)
{
    begin_line(out, report);
    write_word(out, "finding", tpv_verdict_name(finding->verdict));
    write_word(out, "check", finding->check);
    write_word(out, "node", tpv_list_names(finding->nodes, MAX_WORD).text);
    write_word(out, "rank", tpv_list_ranks(finding->ranks, MAX_WORD).text);
    write_word(out, "gpu", finding->gpus.count == 1 ? finding->gpus.at[0] : "");
    write_word(out, "suspects", tpv_list_ranks(finding->suspects, MAX_WORD).text);
    write_word(out, "adapter", tpv_list_names(finding->adapters, MAX_WORD).text);
    write_word(out, "switch", tpv_list_names(finding->switches, MAX_WORD).text);
    write_word(out, "id", tpv_ids[finding->id].name);
    fputs(" -", out);
    write_sentence(out, finding->message, MAX_MESSAGE);
    write_sentence(out, finding->remedy, MAX_REMEDY);
    fputc('\n', out);
}

void tpv_write_log(FILE *out, const struct tpv_report *report)
{
    const int count = report->findings.count;

    write_summary(out, report);
    for (int i = 0; i < TPV_MIN(count, MAX_FINDINGS); i++)
        write_finding(out, report, &report->findings.at[i]);
    if (count > MAX_FINDINGS) {
        begin_line(out, report);
        fprintf(out, " omitted=%d - --report=FILE keeps every finding.\n", count - MAX_FINDINGS);
    }
}
