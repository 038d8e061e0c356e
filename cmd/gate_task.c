#include "cmd/gate_task.h"

#include "cmd/act.h"
#include "cmd/plugin_link.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/catalog/findings.h"
#include "common/handoff/container.h"
#include "common/handoff/hold.h"
#include "common/handoff/protocol.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Slurm ends a step's tasks one after another, and to the last the first look like lost ranks. */
#define CANCEL_SECONDS 1.0

/* For the plugin's word, and then for the user's tasks. If they are later, another step comes. */
#define RELEASE_SECONDS 2.0

#define DRAIN_SECONDS 30.0

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "";
}

static void say_progress(void *unused, const char *check, double done)
{
    char text[96];

    (void)unused;
    snprintf(text, sizeof text, "%.3f %s", done, check);
    tpv_say(TPV_SAY_PROGRESS, text);
}

static void say_activity(void *unused, const char *what)
{
    (void)unused;
    tpv_say(TPV_SAY_ACTIVITY, what);
}

static void say_assembled(void *unused)
{
    (void)unused;
    tpv_say(TPV_SAY_ASSEMBLED, "");
}

/* Nodes fetch an image in very different times, and ranks must arrive together. */
static void meet_at_container(void *unused, int done)
{
    (void)unused;
    tpv_say(done ? TPV_SAY_ENTERED : TPV_SAY_ENTERING, "");
    if (done)
        tpv_await(TPV_TELL_GO, tpv_now() + TPV_CONTAINER_SECONDS);
}

static void say_formatted(const char *kind, const tpv_report *report, const char *format)
{
    char *text = tpv_report_format(report, format);

    if (text)
        tpv_say(kind, text);
    free(text);
}

static bool finding_is(tpv_report *report, size_t index, const char *field, const char *value)
{
    const char *text = tpv_report_finding(report, index, field);

    return text && tpv_text_lists(text, value);
}

static bool has_stalled(tpv_report *report)
{
    for (size_t i = 0; i < tpv_report_findings(report); i++)
        if (tpv_ids[tpv_id_from_name(tpv_report_finding(report, i, "id"))].traits &
            TPV_TRAIT_RETRIED)
            return tpv_report_status(report) != 0;
    return false;
}

static bool blames_hardware_of(tpv_report *report, const char *node)
{
    for (size_t i = 0; i < tpv_report_findings(report); i++)
        if (finding_is(report, i, "verdict", "hardware") && finding_is(report, i, "nodes", node))
            return true;
    return false;
}

/* -1 where the node's slurmstepd offers none. The ranks have no business with it. */
static int take_descriptor(const char *name)
{
    const int fd = (int)strtol(variable(name), NULL, 10);

    return fd > STDERR_FILENO && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? fd : -1;
}

static void write_log(int log, tpv_report *report)
{
    const char *node = variable("SLURMD_NODENAME");
    const char *retest = blames_hardware_of(report, node) ? TPV_RELAY_RETEST "\n" : "";
    char *lines = tpv_report_format(report, "log"),
         *counters = tpv_report_format(report, "counters");

    if (lines &&
        dprintf(log, TPV_RELAY_SINCE "%s\n%s%s", counters ? counters : "", retest, lines) > 0)
        tpv_say(TPV_SAY_LOGGED, node);
    free(counters);
    free(lines);
}

static void say_verdict(tpv_config *config, tpv_report *report)
{
    const char *format = tpv_config_get(config, "format");

    if (getenv(TPV_ENV_REPORT))
        say_formatted(TPV_SAY_REPORT, report,
                      getenv(TPV_ENV_COLOR) && strcmp(format, "text") == 0 ? "color" : format);
    say_formatted(TPV_SAY_LINE, report, "log");
    if (getenv(TPV_ENV_TERMINAL) && !getenv(TPV_ENV_REPORT))
        say_formatted(TPV_SAY_BRIEF, report, "brief");
    if (!getenv(TPV_ENV_REPORT))
        say_formatted(TPV_SAY_NOTE, report, "notes");
    for (size_t i = 0; i < tpv_report_findings(report); i++) {
        const char *nodes = tpv_report_finding(report, i, "nodes");

        if (nodes && *nodes && !finding_is(report, i, "verdict", "warn") &&
            !finding_is(report, i, "verdict", "untested"))
            tpv_say(TPV_SAY_CULPRITS, nodes);
    }
    tpv_say(TPV_SAY_VERDICT, tpv_report_verdict(report));
}

static void release_program(const tpv_report *report)
{
    const char *node = variable("SLURMD_NODENAME");

    if (tpv_await(TPV_TELL_RELEASE, tpv_now() + RELEASE_SECONDS) &&
        tpv_hold_release(variable(TPV_ENV_KEY), node, TPV_START_PROGRAM, tpv_report_verdict(report),
                         RELEASE_SECONDS))
        tpv_say(TPV_SAY_RELEASED, node);
}

/* Root has sent this job to test the node with partners, and no user has had a say in it. */
static void act_for_site(tpv_config *config, tpv_report *report)
{
    static struct tpv_settings settings;
    const char *node = variable("SLURMD_NODENAME");
    const long proof = tpv_gravest_proof(report, node);
    struct tpv_fault fault = { .drains = true };

    if (geteuid() != 0 || strcmp(variable(TPV_ENV_SITE_JOB), node) != 0 || proof < 0)
        return;
    tpv_fault_settings(config, &settings);
    tpv_fault_describe(&fault, config, report, (size_t)proof, true);
    tpv_act(&settings, &fault, tpv_now() + DRAIN_SECONDS);
}

static void deliver(tpv_config *config, tpv_report *report, int log)
{
    if (strcmp(variable(TPV_ENV_ATTEMPT), TPV_ATTEMPT_FIRST) == 0 && has_stalled(report)) {
        tpv_say(TPV_SAY_STALLED, "");
        return;
    }
    if (strcmp(tpv_report_verdict(report), "fail") == 0)
        tpv_sleep(CANCEL_SECONDS);
    if (log >= 0 && tpv_report_is_node_leader(report))
        write_log(log, report);
    if (tpv_report_is_node_leader(report))
        act_for_site(config, report);
    if (tpv_report_is_leader(report))
        say_verdict(config, report);
    if (getenv(TPV_ENV_HELD) && tpv_report_is_node_leader(report) && tpv_report_status(report) == 0)
        release_program(report);
}

static void refuse(const tpv_config *config, int log)
{
    if (log >= 0 && strcmp(variable("SLURM_LOCALID"), "0") == 0)
        dprintf(log, TPV_LOG_PREFIX TPV_LOG_REFUSED "%s\n", tpv_config_error(config));
    tpv_say(TPV_SAY_REFUSED, tpv_config_error(config));
}

int tpv_gate_task_run(tpv_config *config, int argc, const char *const argv[])
{
    const int log = take_descriptor(TPV_ENV_LOG_FD), out = take_descriptor(TPV_ENV_OUT_FD);
    tpv_report *report = NULL;

    if (out >= 0)
        dup2(out, STDOUT_FILENO);
    tpv_clock_skip_pauses();
    if (getenv(TPV_ENV_NO_PMIX))
        tpv_config_set_bootstrap(config, tpv_srun_bootstrap());
    tpv_config_set_occasion(
        config, strcmp(variable(TPV_ENV_ERRAND), TPV_ERRAND_LOOK) == 0 ? "command" : "before", 0);
    if (getenv(TPV_ENV_AFTER))
        tpv_config_set_aftermath(config, (int)strtol(variable(TPV_ENV_AFTER), NULL, 10),
                                 getenv(TPV_ENV_SINCE));
    if (getenv(TPV_ENV_TERMINAL))
        tpv_config_on_activity(config, say_activity, NULL);
    tpv_config_on_progress(config, say_progress, NULL);
    tpv_config_on_container(config, TPV_CONTAINER_SECONDS, meet_at_container, NULL);
    tpv_config_on_assembly(config, say_assembled, NULL);
    if (tpv_config_parse(config, argc, argv) == 0)
        report = tpv_validate(config);
    if (report)
        deliver(config, report, log);
    else
        refuse(config, log);
    tpv_report_free(report);
    tpv_clock_count_pauses();
    return 0;
}
