/* The tp-validate command: arguments in, exit status out. */
#include "cli/progress.h"
#include "core/verdict.h"
#include "tpvalidate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_flag(int argc, char **argv, const char *flag)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], flag) == 0)
            return true;
    return false;
}

static void list_checks(void)
{
    for (size_t i = 0; tpv_check_name(i); i++)
        printf("%-22s %-9s %s\n", tpv_check_name(i), tpv_check_level(i), tpv_check_summary(i));
}

static void print_report(tpv_config *config, const tpv_report *report)
{
    const char *format = tpv_config_get(config, "format");
    const char *no_color = getenv("NO_COLOR");

    if (strcmp(format, "text") == 0 && isatty(STDOUT_FILENO) && !(no_color && *no_color))
        format = "color";
    char *text = tpv_report_format(report, format);
    fputs(text ? text : "", stdout);
    free(text);
}

static int run(tpv_config *config, int argc, char **argv)
{
    struct tpv_meter meter = { 0 };
    tpv_report *report = NULL;

    tpv_config_on_progress(config, tpv_meter_show, &meter);
    if (tpv_config_parse(config, argc - 1, (const char *const *)argv + 1) == 0)
        report = tpv_validate(config);
    tpv_meter_clear(&meter);
    if (!report) {
        fprintf(stderr, "tp-validate: %s\n", tpv_config_error(config));
        return TPV_EXIT_USAGE;
    }
    if (tpv_report_is_leader(report))
        print_report(config, report);
    const int status = tpv_report_status(report);
    tpv_report_free(report);
    return status;
}

int main(int argc, char **argv)
{
    if (has_flag(argc, argv, "--help"))
        return puts("Usage: tp-validate [OPTION]...") < 0;
    if (has_flag(argc, argv, "--version"))
        return printf("tp-validate %s\n", tpv_version()) < 0;
    if (has_flag(argc, argv, "--list")) {
        list_checks();
        return 0;
    }

    tpv_config *config = tpv_config_new();
    if (!config)
        return tpv_verdict_status(TPV_UNTESTED);
    const int status = run(config, argc, argv);
    tpv_config_free(config);
    return status;
}
