/* The tp-validate command: arguments in, exit status out. */
#include "cmd/about.h"
#include "cmd/gate_task.h"
#include "cmd/node_test.h"
#include "cmd/subcommand.h"
#include "common/base/notices.h"
#include "common/catalog/verdict.h"
#include "common/config/options.h"
#include "common/handoff/progress.h"
#include "common/handoff/protocol.h"
#include "tpvalidate.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct arguments {
    int count;
    const char *const *list;
};

static struct tpv_meter meter;

TPV_VOCABULARY(switched_off, "off", "no", "false", "0")

static bool is_prolog(tpv_config *config)
{
    return strcmp(tpv_config_get(config, "prolog"), "on") == 0;
}

static const char *choose_format(tpv_config *config)
{
    if (is_prolog(config) && getenv(TPV_ENV_CONTEXT))
        return "log";
    const char *format = tpv_config_get(config, "format");
    return tpv_shows_color(STDOUT_FILENO) && strcmp(format, "text") == 0 ? "color" : format;
}

static void print_report(tpv_config *config, const tpv_report *report)
{
    char *text = tpv_report_format(report, choose_format(config));

    tpv_meter_clear(&meter);
    if (!text || fputs(text, stdout) < 0 || fflush(stdout) != 0)
        fprintf(stderr, TPV_LOG_PREFIX "the verdict is %s, but the report cannot be printed: %s\n",
                tpv_report_verdict(report), strerror(errno));
    free(text);
}

/* In any spelling, or near one, and whatever else is wrong with the arguments. */
static bool is_meant_for_a_node(struct arguments args)
{
    if (tpv_node_occasion() == TPV_WHEN_PROLOG || tpv_node_occasion() == TPV_WHEN_EPILOG)
        return true;
    for (int i = 0; i < args.count; i++) {
        const char *word = args.list[i] + strspn(args.list[i], "-"), *equals = strchr(word, '=');
        const char *value = equals ? equals + 1 : args.list[i + 1];
        char key[32];
        size_t slips;

        snprintf(key, sizeof key, "%.*s", (int)strcspn(word, "="), word);
        if (word > args.list[i] &&
            strcmp(tpv_word_nearest(tpv_option_name, key, &slips), "prolog") == 0 && slips <= 2 &&
            !(value && tpv_word_find(switched_off, value) >= 0))
            return true;
    }
    return false;
}

/* A prolog that fails drains its node, and a mistake in the options is no fault of the node's. */
static int refuse(const tpv_config *config, struct arguments args)
{
    fprintf(stderr, TPV_LOG_PREFIX "%s\n", tpv_config_error(config));
    return is_meant_for_a_node(args) ? 0 : TPV_EXIT_USAGE;
}

static bool is_first_task(void)
{
    const char *rank = getenv("PMIX_RANK");

    return !rank || strcmp(rank, "0") == 0;
}

static int run(tpv_config *config, struct arguments args)
{
    if (tpv_config_parse(config, args.count, args.list) < 0) {
        if (is_prolog(config))
            tpv_node_test_refused(config);
        return refuse(config, args);
    }
    tpv_config_on_progress(config, tpv_meter_show, &meter);
    tpv_config_on_activity(config, tpv_meter_tell, &meter);
    if (is_prolog(config))
        return tpv_node_test_run(config, print_report);

    tpv_report *report = tpv_validate(config);
    if (!report && !is_first_task())
        return TPV_EXIT_USAGE; /* every task was given the same reason */
    if (!report)
        return refuse(config, args);
    if (tpv_report_is_leader(report))
        print_report(config, report);

    const int status = tpv_report_status(report);
    tpv_report_free(report);
    return status;
}

int main(int argc, char **argv)
{
    const struct arguments args = { argc - 1, (const char *const *)argv + 1 };

    if (tpv_about(args.list))
        return fflush(stdout) != 0;

    tpv_notices_ignore(NULL);
    signal(SIGCHLD, SIG_DFL); /* were it ignored, no child would have a status */

    tpv_config *config = tpv_config_new();
    if (!config) {
        fputs(TPV_LOG_PREFIX "out of host memory\n", stderr);
        return is_meant_for_a_node(args) ? 0 : tpv_verdict_status(TPV_UNTESTED);
    }
    int status = tpv_subcommand_run(config, args.count, args.list);
    if (status < 0 && getenv(TPV_ENV_ATTEMPT))
        status = tpv_gate_task_run(config, args.count, args.list);
    else if (status < 0)
        status = run(config, args);
    tpv_config_free(config);
    return status;
}
