/* render FORMAT REPORT [BASELINE]: prints a stored report, for tests of machines that are not here.
 * FORMAT is one of tpv_report_format's, after "verbose-" if need be, or "fields". */
#include "leader/report/files.h"
#include "tpvalidate.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VERBOSE "verbose-"

static void print_fields(tpv_report *report)
{
    static const char *const fields[] = { "check", "verdict", "ranks", "nodes", "gpus", "other" };

    printf("%s %d\n", tpv_report_verdict(report), tpv_report_status(report));
    for (size_t i = 0; i <= tpv_report_findings(report); i++)
        for (size_t f = 0; f < TPV_COUNT(fields); f++)
            if (tpv_report_finding(report, i, fields[f]))
                printf("%zu %s=%s\n", i, fields[f], tpv_report_finding(report, i, fields[f]));
}

static int print(tpv_report *report, const char *format)
{
    if (strcmp(format, "fields") == 0) {
        print_fields(report);
        return EXIT_SUCCESS;
    }
    report->verbose = strncmp(format, VERBOSE, strlen(VERBOSE)) == 0;

    char *text = tpv_report_format(report, format + (report->verbose ? strlen(VERBOSE) : 0));
    const bool printed = text && fputs(text, stdout) >= 0;
    free(text);
    return printed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct tpv_report report = { .leader = true };
    struct tpv_error err = { .message = "usage: render FORMAT REPORT [BASELINE]" };
    struct tpv_report baseline = { 0 };
    int status = TPV_EXIT_USAGE;

    setlocale(LC_ALL, "");
    if (argc < 3 || tpv_report_load(argv[2], &report, &err) < 0 ||
        (argc > 3 && tpv_report_load(argv[3], &baseline, &err) < 0)) {
        fprintf(stderr, "%s\n", err.message);
    } else {
        if (argc > 3)
            tpv_baseline_compare(&report, &baseline);
        status = print(&report, argv[1]);
    }
    tpv_pool_free(&baseline.pool);
    tpv_pool_free(&report.pool);
    return status;
}
