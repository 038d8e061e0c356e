/* caller SIZE RANK OPTION...: a program with a launcher of its own, whose tasks meet through the
 * file ./address. It lives in its user's locale, and prints the report. */
#include "tpvalidate.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *node_of(void *unused, int rank)
{
    (void)unused, (void)rank;
    return NULL;
}

static int publish(void *unused, const char *line)
{
    FILE *file = fopen("draft", "w");

    (void)unused;
    if (!file)
        return -1;
    fputs(line, file);
    return fclose(file) == 0 ? rename("draft", "address") : -1;
}

static const char *lookup(void *unused, double seconds)
{
    static char line[256];
    FILE *file;

    (void)unused;
    for (int tries = 0; !(file = fopen("address", "r")) && tries < seconds * 100; tries++)
        usleep(10000);
    if (!file)
        return NULL;

    const char *got = fgets(line, sizeof line, file);
    fclose(file);
    return got;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;

    const int size = (int)strtol(argv[1], NULL, 10), rank = (int)strtol(argv[2], NULL, 10);
    const tpv_bootstrap files = { "files", rank, size, rank, NULL, NULL, node_of, publish, lookup };
    tpv_config *config = tpv_config_new();
    tpv_report *report = NULL;

    setlocale(LC_ALL, "");
    tpv_config_set_bootstrap(config, &files);
    if (tpv_config_parse(config, argc - 3, (const char *const *)argv + 3) == 0 &&
        tpv_config_set_occasion(config, "health", 0) == 0)
        report = tpv_validate(config);

    char *text = report ? tpv_report_format(report, "json") : NULL;
    const int status = report ? tpv_report_status(report) : 2;
    puts(text ? text : tpv_config_error(config));
    free(text);
    tpv_report_free(report);
    tpv_config_free(config);
    return status;
}
