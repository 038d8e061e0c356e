#include "leader/control/rank_process.h"

#include "common/base/clock.h"
#include "common/base/oom.h"
#include "common/base/text.h"
#include "common/handoff/protocol.h"
#include "leader/control/container.h"
#include "leader/control/own_files.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* For a rank in a container, whose own number means nothing here. No process has this one. */
#define PID_IN_CONTAINER INT_MAX

/* Those of a leading env in the user's command, and then the trial's. */
static int list_changes(struct tpv_strings *list, const struct tpv_settings *settings,
                        struct tpv_names changes, struct tpv_error *err)
{
    const char *users = settings->prolog ? NULL : getenv(TPV_ENV_CHANGES);

    if (users && tpv_strings_split(list, users, "the leading env", err) < 0)
        return -1;
    TPV_FOR (change, changes)
        tpv_strings_add(list, "%s", *change);
    return list->incomplete ? tpv_fail_memory(err) : 0;
}

static int spawn(struct tpv_rank_process *child, const int fds[static 3],
                 const struct tpv_strings *changes, struct tpv_error *err)
{
    const struct tpv_start *start = &child->page->start;
    char path[PATH_MAX], name[32];
    const char *const argv[] = { name, NULL };
    const struct tpv_program program = { path, argv, changes->list, changes->count, fds, 3 };

    if (start->container[0]) {
        child->container = tpv_container_start_rank(start, fds, changes, err);
        child->process.pid = child->container < 0 ? 0 : PID_IN_CONTAINER;
        return child->container < 0 ? -1 : 0;
    }
    if (tpv_own_program(TPV_RANK_PROGRAM, path, err) < 0)
        return -1;
    snprintf(name, sizeof name, TPV_RANK_PROGRAM "-%d", start->job_rank);

    const int problem = tpv_process_spawn(&child->process, &program);
    return problem
               ? tpv_fail(err, TPV_ID_SYSTEM_LIMIT, "cannot start %s: %s", path, strerror(problem))
               : 0;
}

static void watch(struct tpv_rank_process *child, double deadline)
{
    if (child->container >= 0)
        tpv_container_watch_rank(child->container, &child->process, deadline);
    else
        tpv_process_ends_by(&child->process, deadline);
}

/* Returns the page's descriptor, or -1. */
static int share_page(struct tpv_rank_process *child, const struct tpv_start *start)
{
    const int fd = memfd_create("tpv-page", MFD_CLOEXEC);
    void *page = MAP_FAILED;

    if (fd >= 0 && ftruncate(fd, sizeof *child->page) == 0)
        page = mmap(NULL, sizeof *child->page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED) {
        if (fd >= 0)
            close(fd);
        return -1;
    }
    child->page = page;
    child->page->protocol = TPV_PROTOCOL;
    child->page->size = sizeof *child->page;
    child->page->now = tpv_now();
    child->page->start = *start;
    child->page->trace.permille = -1;
    return fd;
}

static void forget(struct tpv_rank_process *child)
{
    if (child->page)
        munmap(child->page, sizeof *child->page);
    if (child->log >= 0)
        close(child->log);
    if (child->container >= 0)
        close(child->container);
    tpv_wire_close(&child->wire);
    *child = (struct tpv_rank_process){
        .wire = child->wire, .container = -1, .log = -1, .account = child->account
    };
}

int tpv_rank_process_start(struct tpv_rank_process *child, const struct tpv_start *start,
                           struct tpv_names changes, struct tpv_error *err)
{
    struct tpv_strings list = { 0 };
    int pair[2] = { -1, -1 }, rc;

    *child = (struct tpv_rank_process){ .wire = { .fd = -1, .broken = true }, .container = -1 };
    child->oom_kills = tpv_oom_kills(start->settings.sysroot);
    child->showing = start->settings.verbose ? tpv_nccl_log_wanted() : NULL;
    child->log = memfd_create("tpv-nccl-log", MFD_CLOEXEC);

    const int page_fd = child->log < 0 ? -1 : share_page(child, start);
    if (page_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        rc = tpv_fail(err, TPV_ID_SYSTEM_LIMIT, "cannot start a rank: %s", strerror(errno));
    } else {
        const int fds[] = { [TPV_SOCKET_FD - 3] = pair[1],
                            [TPV_PAGE_FD - 3] = page_fd,
                            [TPV_LOG_FD - 3] = child->log };

        tpv_wire_open(&child->wire, pair[0]);
        rc = list_changes(&list, &start->settings, changes, err);
        if (rc == 0)
            rc = spawn(child, fds, &list, err);
        close(pair[1]);
    }
    if (page_fd >= 0)
        close(page_fd);
    tpv_strings_clear(&list);
    if (rc < 0)
        forget(child);
    return rc;
}

static void read_text(char *out, const char *shared)
{
    snprintf(out, TPV_TRACE_TEXT, "%.*s", TPV_TRACE_TEXT - 1, shared);
}

static void take_log_line(void *arg, const char *text)
{
    struct tpv_rank_process *child = arg;
    const struct tpv_nccl_line line = tpv_nccl_line(text);

    tpv_nccl_account_add(&child->account, line);
    if (line.text && !line.warning && !strstr(line.text, "retry") &&
        child->page->trace.starting > 0)
        child->log_steps++;
    if (child->showing && (line.warning || strcasecmp(child->showing, "WARN") != 0))
        fprintf(stderr, "%s\n", text);
}

void tpv_rank_process_pulse(struct tpv_rank_process *child, struct tpv_pulse *out)
{
    memset(out, 0, sizeof *out);
    out->permille = -1;
    if (!child->process.pid)
        return;

    const struct tpv_trace *trace = &child->page->trace;
    watch(child, 0);
    tpv_nccl_log_read(child->log, &child->log_read, take_log_line, child);
    out->progress = trace->progress + child->log_steps;
    out->collectives = trace->collectives;
    out->permille = trace->permille;
    out->starting = trace->starting > 0;
    out->stopped = child->process.stopped;
    out->check = trace->check;
    read_text(out->step, trace->step);
    for (int thread = 0; thread < TPV_TRACE_THREADS && !out->call[0]; thread++) {
        read_text(out->call, trace->call[thread]);
        out->call_kind = out->call[0] ? trace->call_kind[thread] : TPV_CALL_OTHER;
    }
}

/* All others are sent by a person, by Slurm, or by the kernel at a limit. */
static bool is_crash(int signal_number)
{
    return signal_number == SIGABRT || signal_number == SIGSEGV || signal_number == SIGILL ||
           signal_number == SIGFPE || signal_number == SIGTRAP;
}

static void describe_signal(const struct tpv_rank_process *child, struct tpv_gone *out)
{
    const struct tpv_start *start = &child->page->start;
    const int number = WTERMSIG(child->process.status);
    const size_t limit = tpv_memory_limit(start->settings.sysroot);

    if (number == SIGKILL && tpv_oom_kills(start->settings.sysroot) > child->oom_kills) {
        tpv_error_set(&out->how, TPV_ID_OUT_OF_MEMORY,
                      "a rank on %s was killed by signal 9 at the job's memory limit", start->node);
        return;
    }
    out->from_outside = !is_crash(number);
    tpv_error_set(&out->how, TPV_ID_ERROR, "its process was ended by signal %d (%s)", number,
                  strsignal(number));
    if (number == SIGKILL)
        tpv_text_append(out->how.message, sizeof out->how.message,
                        ", as when memory runs out; the job's memory limit is %s",
                        limit ? TPV_SIZE(limit) : "the node's memory");
}

static void describe_end(const struct tpv_rank_process *child, struct tpv_gone *out)
{
    out->unkillable = !child->process.ended;
    out->clean = child->process.ended && child->process.status == 0 &&
                 !(child->process.vanished && child->container >= 0);
    if (!child->process.ended)
        tpv_error_set(&out->how, TPV_ID_ERROR, "its process is stuck in the kernel");
    else if (child->process.vanished && child->container >= 0)
        tpv_error_set(&out->how, TPV_ID_LAUNCHER, "the container ended while a rank ran in it");
    else if (child->process.vanished)
        tpv_error_set(&out->how, TPV_ID_ERROR, "its process ended");
    else if (WIFSIGNALED(child->process.status))
        describe_signal(child, out);
    else if (!child->spoke)
        tpv_error_set_with(
            &out->how, TPV_ID_RANK_PROGRAM,
            "Read the loader's complaint in the job's output, and build tp-validate for "
            "this node's system.",
            TPV_RANK_PROGRAM
            " could not be loaded: it exited with status %d before its first message",
            WEXITSTATUS(child->process.status));
    else
        tpv_error_set(&out->how, TPV_ID_ERROR, "its process exited with status %d",
                      WEXITSTATUS(child->process.status));
}

void tpv_rank_process_end(struct tpv_rank_process *child, double deadline, struct tpv_gone *out)
{
    memset(out, 0, sizeof *out);
    tpv_rank_process_pulse(child, &out->last);
    if (!child->process.pid)
        return;

    /* A process that is already on its way out keeps its own exit status. */
    if (child->container >= 0)
        tpv_container_kill_rank(child->container);
    else if (!child->process.ended)
        kill(child->process.pid, SIGKILL);
    watch(child, deadline);
    tpv_nccl_log_read(child->log, &child->log_read, take_log_line, child);
    describe_end(child, out);
    forget(child);
}
