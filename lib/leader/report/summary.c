/* The report for people: findings first, then what was tested, then the checks. */
#include "leader/report/formats.h"

#include "common/base/map.h"
#include "common/base/text.h"
#include "leader/report/page.h"

#include <limits.h>
#include <string.h>

#define SCREEN_ROWS 23 /* of 24, which leaves one for the prompt */
#define UNEXPLAINED_ROWS 3
#define MAX_FINDINGS 6
#define MAX_LIST 48
#define MAX_LINE 2048

static enum tpv_ink ink_of(enum tpv_verdict verdict)
{
    return verdict == TPV_PASS ? TPV_INK_GOOD : verdict < TPV_FAIL ? TPV_INK_DOUBT : TPV_INK_BAD;
}

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

static void write_finding(struct tpv_page *page, const struct tpv_finding *finding)
{
    static const char *const labels[] = { "PASS", "WARN", "UNTESTED", "FAIL", "SETUP", "HARDWARE" };

    tpv_page_item(page, ink_of(finding->verdict), labels[finding->verdict], "%s%s [%s]",
                  finding->message, tpv_text_full_stop(finding->message), finding->check);
    if (*finding->remedy)
        tpv_page_item(page, TPV_INK_BOLD, "  remedy", "%s", finding->remedy);
    if (finding->suspects.count)
        tpv_page_item(page, TPV_INK_PLAIN, "  suspect", "rank%s %s",
                      plural(finding->suspects.count),
                      tpv_list_ranks(finding->suspects, MAX_LIST).text);
    if (finding->verdict == TPV_HARDWARE && finding->gpus.count == 1)
        tpv_page_item(page, TPV_INK_PLAIN, "  GPU", "%s", finding->gpus.at[0]);
    if (finding->id)
        tpv_page_item(page, TPV_INK_PLAIN, "  id", "%s", tpv_ids[finding->id].name);
}

static void write_findings(struct tpv_page *page)
{
    const struct tpv_findings findings = page->report->findings;
    const int shown =
        page->report->verbose ? findings.count : TPV_MIN(findings.count, MAX_FINDINGS);

    for (int i = 0; i < shown; i++)
        write_finding(page, &findings.at[i]);
    if (shown < findings.count)
        tpv_page_item(page, TPV_INK_PLAIN, "", "and %d more, which --verbose shows",
                      findings.count - shown);
    if (findings.count)
        tpv_page_end_line(page);
}

static void write_verdict(struct tpv_page *page)
{
    const struct tpv_report *report = page->report;

    tpv_page_put(page, TPV_INK_BOLD, "%-*s", TPV_PAGE_MARGIN, "Verdict");
    tpv_page_put(page, ink_of(report->verdict), "%s", tpv_verdict_name(report->verdict));
    tpv_page_put(page, TPV_INK_PLAIN, " in %.2f s, level %s, seed %lld", report->seconds,
                 tpv_level_name(report->level), report->seed);
    tpv_page_end_line(page);
    if (report->drill)
        tpv_page_item(page, TPV_INK_DOUBT, "Drill", "a fault was planted with --inject");
}

/* ", 8 x NVIDIA H100", or ", 12 GPUs of 2 models". */
static struct tpv_name describe_gpus(const struct tpv_report *report)
{
    struct tpv_map uuids = { 0 }, models = { 0 };
    struct tpv_name out = { "" };

    TPV_FOR (rank, report->ranks) {
        if (!tpv_gpu_exists(&rank->gpu))
            continue;
        tpv_map_at(&uuids, rank->gpu.uuid);
        tpv_map_at(&models, rank->gpu.name);
    }
    if (models.count == 1)
        snprintf(out.text, sizeof out.text, ", %d x %s", uuids.count, models.first->key);
    else if (models.count)
        snprintf(out.text, sizeof out.text, ", %d GPUs of %d models", uuids.count, models.count);
    tpv_map_free(&uuids);
    tpv_map_free(&models);
    return out;
}

static void write_machine(struct tpv_page *page)
{
    const struct tpv_report *report = page->report;
    struct tpv_pool pool = { 0 };
    const struct tpv_names nodes = tpv_report_nodes(report, &pool);

    if (nodes.count)
        tpv_page_item(page, TPV_INK_BOLD, "Job", "%d rank%s on %d node%s: %s", report->world,
                      plural(report->world), nodes.count, plural(nodes.count),
                      tpv_list_names(nodes, 40).text);
    else
        tpv_page_item(page, TPV_INK_BOLD, "Job", "%d rank%s", report->world, plural(report->world));
    tpv_pool_free(&pool);
    if (*tpv_report_coverage(report).text)
        tpv_page_item(page, TPV_INK_BOLD, "Coverage", "%s", tpv_report_coverage(report).text);
    if (report->backend == TPV_BACKEND_HOST)
        tpv_page_item(page, TPV_INK_DOUBT, "Back end", "host: CPUs only, no GPU was tested");
    else
        tpv_page_item(page, TPV_INK_BOLD, "Back end", "%s%s%s", tpv_backend_word(report->backend),
                      describe_gpus(report).text, report->shared ? ", shared among ranks" : "");
    if (*report->nccl.version)
        tpv_page_item(page, TPV_INK_BOLD, "NCCL", "%s from %s%s%s", report->nccl.version,
                      report->nccl.path, tpv_nccl_whose(report),
                      tpv_nccl_is_guess(report->nccl.origin) ? ". " TPV_NAME_ANOTHER_NCCL : "");
}

static void write_site(struct tpv_page *page)
{
    const struct tpv_report *report = page->report;
    char text[MAX_LINE] = "";

    TPV_FOR (option, report->site)
        tpv_text_append(text, sizeof text, "%s%s=%s", *text ? " " : "", option->name,
                        option->value);
    tpv_text_clean(text);
    if (*text)
        tpv_page_item(page, TPV_INK_BOLD, "Site", "%s", text);
    for (int i = 0; i < report->waived.count && (i < MAX_FINDINGS || report->verbose); i++)
        tpv_page_item(page, TPV_INK_DOUBT, i ? "" : "Waived", "%s: %s",
                      tpv_ids[report->waived.at[i].id].name, report->waived.at[i].message);
    if (report->baseline.given)
        tpv_page_item(page, TPV_INK_BOLD, "Baseline", "%d of %d rates dropped",
                      report->baseline.dropped, report->baseline.compared);
}

static void write_check(struct tpv_page *page, const struct tpv_report_check *check)
{
    static const enum tpv_ink inks[] = { TPV_INK_PLAIN, TPV_INK_GOOD, TPV_INK_DOUBT, TPV_INK_BAD,
                                         TPV_INK_BAD };

    tpv_page_put(page, inks[check->status], "%-6s", tpv_status_word(check->status));
    tpv_page_put(page, TPV_INK_PLAIN, "%-20s%5lld%7.2f", check->name, check->cases, check->seconds);
}

static void write_heading(struct tpv_page *page, const char *before)
{
    tpv_page_put(page, TPV_INK_BOLD, "%s%-6s%-20s%5s%7s", before, "", "check", "cases", "secs");
}

/* ran holds indices of the report's checks. Down the left column, then the right. */
static void write_table(struct tpv_page *page, const int *ran, int count)
{
    const int rows = (count + 1) / 2;

    if (!count)
        return;
    write_heading(page, "");
    if (count > 1)
        write_heading(page, "   ");
    tpv_page_end_line(page);
    for (int i = 0; i < rows; i++) {
        write_check(page, &page->report->checks.at[ran[i]]);
        if (i + rows < count) {
            tpv_page_put(page, TPV_INK_PLAIN, "   ");
            write_check(page, &page->report->checks.at[ran[i + rows]]);
        }
        tpv_page_end_line(page);
    }
}

static void append_names(char *out, const struct tpv_report *report, const int *checks, int count)
{
    for (int i = 0; i < count; i++)
        tpv_text_append(out, MAX_LINE, "%s%s", *out ? ", " : "", report->checks.at[checks[i]].name);
}

/* Errs on the high side, since rows break between words. */
static int rows_of_skipped(const struct tpv_report *report, const struct tpv_entry *reason)
{
    char names[MAX_LINE] = "";

    append_names(names, report, reason->members.at, reason->members.count);
    return 1 + (int)(strlen(reason->key) + strlen(names)) / 64;
}

/* What would not fit in limit rows is named without its reason. */
static void write_skipped(struct tpv_page *page, const struct tpv_map *reasons, int limit)
{
    char unexplained[MAX_LINE] = "";
    const char *label = "Skipped";

    TPV_FOR_ENTRY (reason, *reasons) {
        const int kept = reason->next || *unexplained ? UNEXPLAINED_ROWS : 0;
        const bool fits = page->rows + rows_of_skipped(page->report, reason) + kept <= limit;
        char names[MAX_LINE] = "";

        append_names(fits ? names : unexplained, page->report, reason->members.at,
                     reason->members.count);
        if (!fits)
            continue;
        tpv_page_item(page, TPV_INK_BOLD, label, "%s: %s", names, reason->key);
        label = "";
    }
    if (*unexplained)
        tpv_page_item(page, TPV_INK_BOLD, label, "%s: see --verbose", unexplained);
}

/* To keep a healthy job on one screen the table gives way first, as what was not tested matters
 * more than how long the rest took. */
static void write_checks_briefly(struct tpv_page *page)
{
    const struct tpv_report *report = page->report;
    const int limit = report->verdict == TPV_PASS ? SCREEN_ROWS : INT_MAX;
    struct tpv_map reasons = { 0 };
    struct tpv_entry ran = { 0 };
    char names[MAX_LINE] = "";

    for (int i = 0; i < report->checks.count; i++) {
        const struct tpv_report_check *check = &report->checks.at[i];
        struct tpv_entry *group =
            check->status == TPV_STATUS_SKIP ? tpv_map_at(&reasons, check->detail) : &ran;

        TPV_PUSH(&reasons.pool, group->members, i);
    }

    int rows = page->rows + 1 + (ran.members.count + 1) / 2;
    TPV_FOR_ENTRY (reason, reasons)
        rows += rows_of_skipped(report, reason);
    if (rows <= limit) {
        write_table(page, ran.members.at, ran.members.count);
    } else {
        append_names(names, report, ran.members.at, ran.members.count);
        tpv_page_item(page, TPV_INK_GOOD, "Passed", "%s", names);
    }
    write_skipped(page, &reasons, limit);
    tpv_map_free(&reasons);
}

static void write_checks_fully(struct tpv_page *page)
{
    write_heading(page, "");
    tpv_page_end_line(page);
    TPV_FOR (check, page->report->checks) {
        write_check(page, check);
        tpv_page_end_line(page);
        if (*check->detail)
            tpv_page_item(page, TPV_INK_PLAIN, "", "%s", check->detail);
    }
    tpv_page_sizes(page);
    tpv_page_rates(page);
    tpv_page_ports(page);
    tpv_page_matrix(page);
}

static void write_page(FILE *out, const struct tpv_report *report, bool terminal)
{
    struct tpv_page page = { out, report, terminal, terminal };

    write_findings(&page);
    write_verdict(&page);
    write_machine(&page);
    write_site(&page);
    if (!report->checks.count)
        return;
    tpv_page_end_line(&page);
    if (report->verbose)
        write_checks_fully(&page);
    else
        write_checks_briefly(&page);
}

void tpv_write_text(FILE *out, const struct tpv_report *report)
{
    write_page(out, report, false);
}

void tpv_write_color(FILE *out, const struct tpv_report *report)
{
    write_page(out, report, true);
}

void tpv_write_brief(FILE *out, const struct tpv_report *report)
{
    struct tpv_page page = { out, report, .terminal = true };
    struct tpv_pool pool = { 0 };
    const struct tpv_names nodes = tpv_report_nodes(report, &pool);

    write_findings(&page);
    tpv_page_item(&page, TPV_INK_BOLD, "Verdict",
                  "%s: tp-validate tested %d rank%s%s%s%s at level %s in %.1f s%s%s%s",
                  tpv_verdict_name(report->verdict), report->world, plural(report->world),
                  nodes.count ? " on " : "", tpv_list_names(nodes, 40).text,
                  report->backend == TPV_BACKEND_HOST ? ", on CPUs only," : "",
                  tpv_level_name(report->level), report->seconds,
                  report->drill ? ", with a planted fault" : "",
                  *tpv_report_coverage(report).text ? "; " : "", tpv_report_coverage(report).text);
    tpv_pool_free(&pool);
}
