/* The report for people: findings first, then what was tested, then the checks. */
#include "leader/report/formats.h"

#include "common/base/text.h"
#include "leader/report/page.h"

#include <limits.h>
#include <string.h>

#define SCREEN_ROWS 23 /* of 24, which leaves one for the prompt */
#define UNEXPLAINED_ROWS 3
#define MAX_FINDINGS 6
#define MAX_LIST 48

static enum tpv_ink ink_of(const char *verdict_or_status)
{
    if (strcmp(verdict_or_status, "pass") == 0)
        return TPV_INK_GOOD;
    if (strcmp(verdict_or_status, "skip") == 0)
        return TPV_INK_PLAIN;
    if (strcmp(verdict_or_status, "warn") == 0 || strcmp(verdict_or_status, "untested") == 0)
        return TPV_INK_DOUBT;
    return TPV_INK_BAD;
}

static const char *plural(long long count)
{
    return count == 1 ? "" : "s";
}

static void write_finding(struct tpv_page *page, const json_t *finding)
{
    static const char *const labels[] = { "PASS", "WARN", "UNTESTED", "FAIL", "SETUP", "HARDWARE" };
    const enum tpv_verdict verdict = tpv_view_verdict(finding);
    const json_t *suspects = json_object_get(finding, "suspects");
    const json_t *gpus = json_object_get(finding, "gpus");
    const struct tpv_field message = tpv_field(finding, "message");

    tpv_page_item(page, ink_of(tpv_verdict_name(verdict)), labels[verdict], "%s%s [%s]",
                  message.text, tpv_full_stop(message.text), TPV_FIELD(finding, "check"));
    if (!tpv_view_is(finding, "remedy", ""))
        tpv_page_item(page, TPV_INK_BOLD, "  remedy", "%s", TPV_FIELD(finding, "remedy"));
    if (json_array_size(suspects))
        tpv_page_item(page, TPV_INK_PLAIN, "  suspect", "rank%s %s",
                      plural((long long)json_array_size(suspects)), TPV_LIST(suspects, MAX_LIST));
    if (verdict == TPV_HARDWARE && json_array_size(gpus) == 1)
        tpv_page_item(page, TPV_INK_PLAIN, "  GPU", "%s", TPV_LIST(gpus, MAX_LIST));
}

static void write_findings(struct tpv_page *page)
{
    const json_t *findings = json_object_get(page->json, "findings");
    const size_t count = json_array_size(findings);
    const size_t shown = page->verbose ? count : TPV_MIN(count, MAX_FINDINGS);

    for (size_t i = 0; i < shown; i++)
        write_finding(page, json_array_get(findings, i));
    if (shown < count)
        tpv_page_item(page, TPV_INK_PLAIN, "", "and %zu more, which --verbose shows",
                      count - shown);
    if (count)
        tpv_page_end_line(page);
}

static void write_verdict(struct tpv_page *page)
{
    const char *verdict = tpv_verdict_name(tpv_view_verdict(page->json));

    tpv_page_put(page, TPV_INK_BOLD, "%-*s", TPV_PAGE_MARGIN, "Verdict");
    tpv_page_put(page, ink_of(verdict), "%s", verdict);
    tpv_page_put(page, TPV_INK_PLAIN, " in %.2f s, level %s, seed %s",
                 tpv_json_get_number(page->json, "seconds"), TPV_FIELD(page->json, "level"),
                 TPV_FIELD(page->json, "seed"));
    tpv_page_end_line(page);
    if (tpv_view_flag(page->json, "drill"))
        tpv_page_item(page, TPV_INK_DOUBT, "Drill", "a fault was planted with --inject");
}

/* "8 x NVIDIA H100", or "12 GPUs of 2 models". */
static struct tpv_field describe_gpus(const json_t *json)
{
    json_t *uuids = json_object(), *models = json_object();
    struct tpv_field out = { "" }, model = { "" };
    const json_t *rank;
    size_t i;

    json_array_foreach (json_object_get(json, "ranks"), i, rank) {
        const json_t *gpu = json_object_get(rank, "gpu");

        if (!json_is_object(gpu))
            continue;
        model = tpv_field(gpu, "name");
        json_object_set_new(uuids, tpv_json_get_text(gpu, "uuid"), json_true());
        json_object_set_new(models, model.text, json_true());
    }
    if (json_object_size(models) == 1)
        tpv_text_append(out.text, sizeof out.text, ", %zu x %s", json_object_size(uuids),
                        model.text);
    else if (json_object_size(models))
        tpv_text_append(out.text, sizeof out.text, ", %zu GPUs of %zu models",
                        json_object_size(uuids), json_object_size(models));
    json_decref(uuids);
    json_decref(models);
    return out;
}

static void write_machine(struct tpv_page *page)
{
    const json_t *json = page->json, *nccl = json_object_get(json, "nccl");
    json_t *nodes = tpv_view_nodes(json);
    const long long world = tpv_view_world(json), count = (long long)json_array_size(nodes);

    if (count)
        tpv_page_item(page, TPV_INK_BOLD, "Job", "%lld rank%s on %lld node%s: %s", world,
                      plural(world), count, plural(count), TPV_LIST(nodes, 40));
    else
        tpv_page_item(page, TPV_INK_BOLD, "Job", "%lld rank%s", world, plural(world));
    json_decref(nodes);
    if (tpv_view_is(json, "backend", "host"))
        tpv_page_item(page, TPV_INK_DOUBT, "Back end", "host: CPUs only, no GPU was tested");
    else
        tpv_page_item(page, TPV_INK_BOLD, "Back end", "%s%s%s", TPV_FIELD(json, "backend"),
                      describe_gpus(json).text,
                      tpv_view_flag(json, "shared") ? ", shared among ranks" : "");
    if (json_is_object(nccl))
        tpv_page_item(page, TPV_INK_BOLD, "NCCL", "%s from %s", TPV_FIELD(nccl, "version"),
                      TPV_FIELD(nccl, "path"));
}

static void write_site(struct tpv_page *page)
{
    const json_t *baseline = json_object_get(page->json, "baseline");
    json_t *site = json_object_get(page->json, "site"), *value;
    char text[sizeof(struct tpv_field)] = "";
    const char *key;

    json_object_foreach (site, key, value)
        tpv_text_append(text, sizeof text, "%s%s=%s", *text ? " " : "", key, TPV_FIELD(site, key));
    tpv_text_clean(text);
    if (*text)
        tpv_page_item(page, TPV_INK_BOLD, "Site", "%s", text);
    if (baseline)
        tpv_page_item(page, TPV_INK_BOLD, "Baseline", "%s of %s rates dropped",
                      TPV_FIELD(baseline, "dropped"), TPV_FIELD(baseline, "compared"));
}

static void write_check(struct tpv_page *page, const json_t *check)
{
    tpv_page_put(page, ink_of(tpv_json_get_text(check, "status")), "%-6s",
                 TPV_FIELD(check, "status"));
    tpv_page_put(page, TPV_INK_PLAIN, "%-20s%5lld%7.2f", TPV_FIELD(check, "name"),
                 (long long)tpv_json_get_int(check, "cases"),
                 tpv_json_get_number(check, "seconds"));
}

static void write_heading(struct tpv_page *page, const char *before)
{
    tpv_page_put(page, TPV_INK_BOLD, "%s%-6s%-20s%5s%7s", before, "", "check", "cases", "secs");
}

/* Down the left column, then the right. */
static void write_table(struct tpv_page *page, const json_t *checks)
{
    const size_t count = json_array_size(checks), rows = (count + 1) / 2;

    if (!count)
        return;
    write_heading(page, "");
    if (count > 1)
        write_heading(page, "   ");
    tpv_page_end_line(page);
    for (size_t i = 0; i < rows; i++) {
        write_check(page, json_array_get(checks, i));
        if (i + rows < count) {
            tpv_page_put(page, TPV_INK_PLAIN, "   ");
            write_check(page, json_array_get(checks, i + rows));
        }
        tpv_page_end_line(page);
    }
}

static void add_skipped(json_t *skipped, const json_t *check)
{
    const struct tpv_field reason = tpv_field(check, "detail");
    const char *earlier = tpv_json_get_text(skipped, reason.text);

    json_object_set_new(
        skipped, reason.text,
        json_sprintf("%s%s%s", earlier, *earlier ? ", " : "", TPV_FIELD(check, "name")));
}

/* Errs on the high side, since rows break between words. */
static int rows_of_skipped(const char *reason, const json_t *names)
{
    return 1 + (int)(strlen(reason) + json_string_length(names)) / 64;
}

/* skipped is {reason: names}. What would not fit in limit rows is named without its reason. */
static void write_skipped(struct tpv_page *page, json_t *skipped, int limit)
{
    char unexplained[sizeof(struct tpv_field)] = "";
    const char *reason, *label = "Skipped";
    size_t left = json_object_size(skipped);
    const json_t *names;

    json_object_foreach (skipped, reason, names) {
        const int kept = --left || *unexplained ? UNEXPLAINED_ROWS : 0;

        if (page->rows + rows_of_skipped(reason, names) + kept > limit) {
            tpv_text_append(unexplained, sizeof unexplained, "%s%s", *unexplained ? ", " : "",
                            json_string_value(names));
            continue;
        }
        tpv_page_item(page, TPV_INK_BOLD, label, "%s: %s", json_string_value(names), reason);
        label = "";
    }
    if (*unexplained)
        tpv_page_item(page, TPV_INK_BOLD, label, "%s: see --verbose", unexplained);
}

static int rows_with_table(const struct tpv_page *page, const json_t *ran, json_t *skipped)
{
    int rows = page->rows + 1 + (int)(json_array_size(ran) + 1) / 2;
    const json_t *names;
    const char *reason;

    json_object_foreach (skipped, reason, names)
        rows += rows_of_skipped(reason, names);
    return rows;
}

static void write_passed(struct tpv_page *page, const json_t *checks)
{
    char names[sizeof(struct tpv_field)] = "";
    const json_t *check;
    size_t i;

    json_array_foreach (checks, i, check)
        tpv_text_append(names, sizeof names, "%s%s", i ? ", " : "", TPV_FIELD(check, "name"));
    tpv_page_item(page, TPV_INK_GOOD, "Passed", "%s", names);
}

/* To keep a healthy job on one screen the table gives way first, as what was not tested matters
 * more than how long the rest took. */
static void write_checks_briefly(struct tpv_page *page)
{
    const int limit = tpv_view_verdict(page->json) == TPV_PASS ? SCREEN_ROWS : INT_MAX;
    json_t *ran = json_array(), *skipped = json_object(), *check;
    size_t i;

    json_array_foreach (json_object_get(page->json, "checks"), i, check)
        if (tpv_view_is(check, "status", "skip"))
            add_skipped(skipped, check);
        else
            json_array_append(ran, check);
    if (rows_with_table(page, ran, skipped) <= limit)
        write_table(page, ran);
    else
        write_passed(page, ran);
    write_skipped(page, skipped, limit);
    json_decref(ran);
    json_decref(skipped);
}

static void write_checks_fully(struct tpv_page *page)
{
    const json_t *check;
    size_t i;

    write_heading(page, "");
    tpv_page_end_line(page);
    json_array_foreach (json_object_get(page->json, "checks"), i, check) {
        write_check(page, check);
        tpv_page_end_line(page);
        if (!tpv_view_is(check, "detail", ""))
            tpv_page_item(page, TPV_INK_PLAIN, "", "%s", TPV_FIELD(check, "detail"));
    }
    tpv_page_sizes(page);
    tpv_page_rates(page);
    tpv_page_matrix(page);
}

static void write_page(FILE *out, const struct tpv_report *report, bool terminal)
{
    struct tpv_page page = { out, report->json, terminal, report->verbose, 0 };

    write_findings(&page);
    write_verdict(&page);
    write_machine(&page);
    write_site(&page);
    if (!json_array_size(json_object_get(page.json, "checks")))
        return;
    tpv_page_end_line(&page);
    if (page.verbose)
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
