#include "plugin/step_log.h"

#include "common/base/clock.h"
#include "common/handoff/marker.h"
#include "common/handoff/protocol.h"
#include "common/handoff/relay.h"
#include "plugin/gate.h"
#include "plugin/hosts.h"
#include "plugin/job_items.h"
#include "plugin/slurm_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    int file; /* unlike a pipe, it cannot fill up and block a task */
    bool validating, accounted_for, spans_nodes;
    unsigned tasks_ended;
    double began;
    struct tpv_settings settings; /* only the level, the back end, when and since */
} step = { .file = -1 };

static void log_line(const char *line)
{
    step.accounted_for |= strstr(line, " verdict=") || strstr(line, TPV_LOG_REFUSED);
    tpv_log_line(line);
}

void tpv_step_log_note(spank_t spank)
{
    const char *note = tpv_job_variable(spank, TPV_ENV_NOTE);
    const char *nodes = tpv_job_variable(spank, TPV_ENV_NOTE_NODES);
    const char *here = getenv("SLURMD_NODENAME");

    if (!note)
        return;
    if (!nodes || !here || tpv_hosts_include(nodes, here))
        tpv_relay(note, strlen(note), tpv_job_number(spank, S_JOB_ID), log_line);
    spank_unsetenv(spank, TPV_ENV_NOTE);
    spank_unsetenv(spank, TPV_ENV_NOTE_NODES);
}

static int open_file(void)
{
    const int fd = memfd_create("tp-validate-log", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 &&
        (ftruncate(fd, TPV_RELAY_MAX_BYTES) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* The text is the user's to choose, and the level is an index. */
static void read_kind(const char *text)
{
    char *rest;
    const unsigned long level = strtoul(text, &rest, 10);

    step.settings.level = level <= TPV_READ_ONLY ? (enum tpv_level)level : TPV_STANDARD;
    step.settings.backend =
        strtoul(rest, NULL, 10) == TPV_BACKEND_HOST ? TPV_BACKEND_HOST : TPV_BACKEND_CUDA;
}

void tpv_step_log_open(spank_t spank, const struct tpv_site *site)
{
    const char *kind = tpv_job_variable(spank, TPV_ENV_KIND);

    step.validating = true;
    step.spans_nodes = tpv_job_number(spank, S_JOB_NNODES) > 1;
    step.began = tpv_now();
    step.file = open_file();
    read_kind(kind ? kind : "");
    step.settings.when = tpv_job_variable(spank, TPV_ENV_AFTER)    ? TPV_WHEN_AFTER
                         : tpv_job_variable(spank, TPV_ENV_ERRAND) ? TPV_WHEN_COMMAND
                                                                   : TPV_WHEN_BEFORE;
    if (step.settings.when == TPV_WHEN_AFTER) {
        const struct tpv_marker since =
            tpv_marker(site->state, TPV_MARKER_SINCE, tpv_job_number(spank, S_JOB_ID));
        const int fd = tpv_marker_open(&since, step.settings.since, sizeof step.settings.since);

        if (fd >= 0)
            close(fd);
    }
}

void tpv_step_log_lend(spank_t spank)
{
    char text[16];

    snprintf(text, sizeof text, "%d", fcntl(step.file, F_DUPFD, STDERR_FILENO + 1));
    spank_setenv(spank, TPV_ENV_LOG_FD, text, 1);
    spank_setenv(spank, TPV_ENV_SINCE, step.settings.since, 1);
}

static void leave_marker(const struct tpv_site *site, enum tpv_marker_kind kind, unsigned job,
                         const char *text)
{
    const struct tpv_marker marker = tpv_marker(site->state, kind, job);

    if (tpv_marker_leave(&marker, text) < 0)
        slurm_info(TPV_LOG_PREFIX "job=%u action=failed - the epilog will not find %s/%s: %s", job,
                   marker.folder, marker.name, strerror(errno));
}

static void relay_file(const struct tpv_site *site, unsigned job)
{
    static char bytes[TPV_RELAY_MAX_BYTES + 1];
    const ssize_t got = pread(step.file, bytes, sizeof bytes - 1, 0);
    char *counters = bytes + strlen(TPV_RELAY_SINCE);

    if (got > 0 && tpv_relay(bytes, (size_t)got, job, log_line))
        leave_marker(site, TPV_MARKER_RETEST, job, step.spans_nodes ? "between" : "");

    /* The counters are the user's text, and go only to the same job. */
    counters[TPV_MIN(strcspn(counters, "\n"), TPV_MAX_SINCE)] = '\0';
    if (step.settings.when == TPV_WHEN_AFTER)
        leave_marker(site, TPV_MARKER_AFTER, job, "");
    else if (step.settings.when == TPV_WHEN_BEFORE && *counters &&
             strncmp(bytes, TPV_RELAY_SINCE, strlen(TPV_RELAY_SINCE)) == 0)
        leave_marker(site, TPV_MARKER_SINCE, job, counters);
    close(step.file);
    step.file = -1;
}

/* A second try or a note may yet bring the summary, but not in a job that has been cancelled. */
static void leave_to_epilog(const struct tpv_site *site, unsigned job, unsigned ranks)
{
    struct tpv_error why;
    char lines[1024];

    tpv_error_set(&why, TPV_ID_NO_VERDICT,
                  "the validating step was ended before it gave a verdict");
    tpv_untested_lines(lines, sizeof lines, job, &step.settings, (int)ranks, tpv_now() - step.began,
                       &why);
    leave_marker(site, TPV_MARKER_UNLOGGED, job, lines);
}

/* This comes before srun hears of the last task's end, so the lines are there when it returns. */
void tpv_step_log_task_ended(spank_t spank, const struct tpv_site *site)
{
    if (++step.tasks_ended < tpv_job_number(spank, S_JOB_LOCAL_TASK_COUNT))
        return;

    const unsigned job = tpv_job_number(spank, S_JOB_ID);
    const struct tpv_marker unlogged = tpv_marker(site->state, TPV_MARKER_UNLOGGED, job);
    if (step.file >= 0)
        relay_file(site, job);
    if (step.accounted_for)
        tpv_marker_take(&unlogged, NULL, 0);
    else if (step.validating)
        leave_to_epilog(site, job, tpv_job_number(spank, S_JOB_TOTAL_TASK_COUNT));
}
