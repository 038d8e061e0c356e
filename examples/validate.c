/* Validates the GPUs before a program's own work. It takes the options of tp-validate(1).
 *
 *     cc validate.c $(pkg-config --cflags --libs tpvalidate) -o validate */
#include <stdio.h>
#include <tpvalidate.h>

static void show(tpv_report *report)
{
    printf("verdict: %s\n", tpv_report_verdict(report));
    for (size_t i = 0; i < tpv_report_findings(report); i++)
        printf("%s\n    %s\n", tpv_report_finding(report, i, "message"),
               tpv_report_finding(report, i, "remedy"));
}

int main(int argc, char **argv)
{
    tpv_config *config = tpv_config_new();
    tpv_report *report = NULL;
    int status = 2;

    if (!config)
        return status;
    if (tpv_config_parse(config, argc - 1, (const char *const *)argv + 1) == 0)
        report = tpv_validate(config);
    if (report) {
        if (tpv_report_is_leader(report))
            show(report);
        status = tpv_report_status(report);
    } else {
        fprintf(stderr, "%s\n", tpv_config_error(config));
    }
    tpv_report_free(report);
    tpv_config_free(config);
    return status;
}
