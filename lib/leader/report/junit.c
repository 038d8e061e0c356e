/* JUnit XML: a test case for each check, and for each other source of findings. */
#include "leader/report/formats.h"

#include "common/base/map.h"

#include <string.h>

enum outcome { PASSED, SKIPPED, ERROR, FAILURE, OUTCOMES };

void tpv_write_escaped(FILE *out, const char *text)
{
    for (; *text; text++)
        if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
}

static void write_attribute(FILE *out, const char *name, const char *value)
{
    fprintf(out, " %s=\"", name);
    tpv_write_escaped(out, value);
    fputc('"', out);
}

static const struct tpv_finding *gravest_finding(const struct tpv_report *report, const char *check)
{
    TPV_FOR (finding, report->findings)
        if (strcmp(finding->check, check) == 0)
            return finding;
    return NULL;
}

static enum outcome outcome_of(const struct tpv_report *report,
                               const struct tpv_report_check *check)
{
    const struct tpv_finding *finding = gravest_finding(report, check->name);
    const enum tpv_verdict verdict = finding ? finding->verdict : TPV_PASS;

    if (verdict >= TPV_FAIL || check->status == TPV_STATUS_FAIL)
        return FAILURE;
    if (verdict == TPV_UNTESTED || check->status == TPV_STATUS_ERROR)
        return ERROR;
    return check->status == TPV_STATUS_SKIP ? SKIPPED : PASSED;
}

static void write_findings(FILE *out, const struct tpv_report *report, const char *check)
{
    TPV_FOR (finding, report->findings) {
        if (strcmp(finding->check, check) != 0)
            continue;
        fprintf(out, "%s: ", tpv_verdict_name(finding->verdict));
        tpv_write_escaped(out, finding->message);
        fputs("\nRemedy: ", out);
        tpv_write_escaped(out, finding->remedy);
        fputc('\n', out);
    }
}

static void write_case(FILE *out, const struct tpv_report *report,
                       const struct tpv_report_check *check)
{
    const struct tpv_finding *finding = gravest_finding(report, check->name);
    const enum outcome outcome = outcome_of(report, check);
    const char *element = outcome == FAILURE ? "failure" : "error";

    fputs("    <testcase classname=\"tp-validate\"", out);
    write_attribute(out, "name", check->name);
    fprintf(out, " time=\"%.3f\">\n", check->seconds);
    if (outcome == SKIPPED) {
        fputs("      <skipped", out);
        write_attribute(out, "message", check->detail);
        fputs("/>\n", out);
    } else if (outcome == PASSED) {
        fputs("      <system-out>", out);
        write_findings(out, report, check->name);
        tpv_write_escaped(out, check->detail);
        fputs("</system-out>\n", out);
    } else {
        fprintf(out, "      <%s", element);
        write_attribute(out, "type",
                        tpv_verdict_name(finding ? finding->verdict : report->verdict));
        write_attribute(out, "message", finding ? finding->message : check->detail);
        fputc('>', out);
        write_findings(out, report, check->name);
        fprintf(out, "</%s>\n", element);
    }
    fputs("    </testcase>\n", out);
}

static void write_properties(FILE *out, const struct tpv_report *report)
{
    const struct tpv_coverage_text coverage = tpv_report_coverage(report);
    char world[24], seed[24], job[24] = "";
    const char *const properties[][2] = {
        { "verdict", tpv_verdict_name(report->verdict) },
        { "level", tpv_level_name(report->level) },
        { "backend", tpv_backend_word(report->backend) },
        { "world", world },
        { "seed", seed },
        { "job", job },
        { "drill", report->drill ? "true" : "false" },
        { "shared", report->shared ? "true" : "false" },
        { "coverage", coverage.text },
        { "version", report->version },
    };

    snprintf(world, sizeof world, "%d", report->world);
    snprintf(seed, sizeof seed, "%lld", report->seed);
    if (report->job)
        snprintf(job, sizeof job, "%lld", report->job);
    fputs("    <properties>\n", out);
    for (size_t i = 0; i < TPV_COUNT(properties); i++) {
        fprintf(out, "      <property name=\"%s\"", properties[i][0]);
        write_attribute(out, "value", properties[i][1]);
        fputs("/>\n", out);
    }
    fputs("    </properties>\n", out);
}

void tpv_write_junit(FILE *out, const struct tpv_report *report)
{
    TPV_ARRAY(struct tpv_report_check) cases = { 0 };
    struct tpv_map names = { 0 };
    int counts[OUTCOMES] = { 0 };
    char totals[160];

    /* The checks, and a stand-in for each of "launch", "bootstrap" and so on that has a finding. */
    TPV_FOR (check, report->checks) {
        tpv_map_at(&names, check->name)->value++;
        TPV_PUSH(&names.pool, cases, *check);
    }
    TPV_FOR (finding, report->findings)
        if (tpv_map_at(&names, finding->check)->value++ == 0)
            TPV_PUSH(&names.pool, cases, { finding->check, TPV_STATUS_PASS, .detail = "" });

    TPV_FOR (check, cases)
        counts[outcome_of(report, check)]++;
    snprintf(totals, sizeof totals,
             "name=\"tp-validate\" tests=\"%d\" failures=\"%d\" errors=\"%d\" time=\"%.3f\"",
             cases.count, counts[FAILURE], counts[ERROR], report->seconds);
    fprintf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n", totals);
    fprintf(out, "  <testsuite %s skipped=\"%d\">\n", totals, counts[SKIPPED]);
    write_properties(out, report);
    TPV_FOR (check, cases)
        write_case(out, report, check);
    fputs("  </testsuite>\n</testsuites>\n", out);
    tpv_map_free(&names);
}
