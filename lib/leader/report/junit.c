/* JUnit XML: a test case for each check, and for each other source of findings. */
#include "leader/report/formats.h"

#include <string.h>

enum outcome { PASSED, SKIPPED, ERROR, FAILURE, OUTCOMES };

static void write_escaped(FILE *out, const char *text)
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
    write_escaped(out, value);
    fputc('"', out);
}

static const json_t *gravest_finding(const json_t *json, const json_t *check)
{
    const json_t *finding;
    size_t i;

    json_array_foreach (json_object_get(json, "findings"), i, finding)
        if (tpv_view_is(finding, "check", tpv_json_get_text(check, "name")))
            return finding;
    return NULL;
}

static enum outcome outcome_of(const json_t *json, const json_t *check)
{
    const json_t *finding = gravest_finding(json, check);
    const enum tpv_verdict verdict = finding ? tpv_view_verdict(finding) : TPV_PASS;

    if (verdict >= TPV_FAIL || tpv_view_is(check, "status", "fail"))
        return FAILURE;
    if (verdict == TPV_UNTESTED || tpv_view_is(check, "status", "error"))
        return ERROR;
    return tpv_view_is(check, "status", "skip") ? SKIPPED : PASSED;
}

/* The checks, and a stand-in for each of "launch", "bootstrap" and so on that has a finding. */
static json_t *list_cases(const json_t *json)
{
    json_t *cases = json_array(), *names = json_object(), *item;
    size_t i;

    json_array_foreach (json_object_get(json, "checks"), i, item) {
        json_array_append(cases, item);
        json_object_set_new(names, tpv_json_get_text(item, "name"), json_true());
    }
    json_array_foreach (json_object_get(json, "findings"), i, item) {
        const char *name = tpv_json_get_text(item, "check");

        if (!json_object_get(names, name))
            json_array_append_new(cases, json_pack("{ss}", "name", name));
        json_object_set_new(names, name, json_true());
    }
    json_decref(names);
    return cases;
}

static void write_findings(FILE *out, const json_t *json, const json_t *check)
{
    const json_t *finding;
    size_t i;

    json_array_foreach (json_object_get(json, "findings"), i, finding) {
        if (!tpv_view_is(finding, "check", tpv_json_get_text(check, "name")))
            continue;
        fprintf(out, "%s: ", tpv_verdict_name(tpv_view_verdict(finding)));
        write_escaped(out, TPV_FIELD(finding, "message"));
        fputs("\nRemedy: ", out);
        write_escaped(out, TPV_FIELD(finding, "remedy"));
        fputc('\n', out);
    }
}

static void write_trouble(FILE *out, const json_t *json, const json_t *check, const char *element)
{
    const json_t *finding = gravest_finding(json, check);

    fprintf(out, "      <%s", element);
    write_attribute(out, "type", tpv_verdict_name(tpv_view_verdict(finding ? finding : json)));
    write_attribute(out, "message",
                    finding ? TPV_FIELD(finding, "message") : TPV_FIELD(check, "detail"));
    fputc('>', out);
    write_findings(out, json, check);
    fprintf(out, "</%s>\n", element);
}

static void write_case(FILE *out, const json_t *json, const json_t *check)
{
    const enum outcome outcome = outcome_of(json, check);

    fputs("    <testcase classname=\"tp-validate\"", out);
    write_attribute(out, "name", TPV_FIELD(check, "name"));
    fprintf(out, " time=\"%.3f\">\n", tpv_json_get_number(check, "seconds"));
    if (outcome == SKIPPED) {
        fputs("      <skipped", out);
        write_attribute(out, "message", TPV_FIELD(check, "detail"));
        fputs("/>\n", out);
    } else if (outcome == PASSED) {
        fputs("      <system-out>", out);
        write_findings(out, json, check);
        write_escaped(out, TPV_FIELD(check, "detail"));
        fputs("</system-out>\n", out);
    } else {
        write_trouble(out, json, check, outcome == FAILURE ? "failure" : "error");
    }
    fputs("    </testcase>\n", out);
}

static void write_properties(FILE *out, const json_t *json)
{
    static const char *const keys[] = { "verdict", "level", "backend", "world",  "seed",
                                        "job",     "drill", "shared",  "version" };

    fputs("    <properties>\n", out);
    for (size_t i = 0; i < TPV_COUNT(keys); i++) {
        fprintf(out, "      <property name=\"%s\"", keys[i]);
        write_attribute(out, "value", TPV_FIELD(json, keys[i]));
        fputs("/>\n", out);
    }
    fputs("    </properties>\n", out);
}

void tpv_write_junit(FILE *out, const struct tpv_report *report)
{
    json_t *cases = list_cases(report->json), *check;
    size_t counts[OUTCOMES] = { 0 }, i;
    char totals[160];

    json_array_foreach (cases, i, check)
        counts[outcome_of(report->json, check)]++;
    snprintf(totals, sizeof totals,
             "name=\"tp-validate\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" time=\"%.3f\"",
             json_array_size(cases), counts[FAILURE], counts[ERROR],
             tpv_json_get_number(report->json, "seconds"));
    fprintf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n", totals);
    fprintf(out, "  <testsuite %s skipped=\"%zu\">\n", totals, counts[SKIPPED]);
    write_properties(out, report->json);
    json_array_foreach (cases, i, check)
        write_case(out, report->json, check);
    fputs("  </testsuite>\n</testsuites>\n", out);
    json_decref(cases);
}
