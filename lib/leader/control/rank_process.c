#include "leader/control/rank_process.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "leader/control/oom.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAM "tpv-rank"

static char folder[PATH_MAX]; /* this library's */

/* At load time: the loader's name for the library can be relative, and the caller may move. */
__attribute__((constructor)) static void find_folder(void)
{
    Dl_info self;

    if (dladdr(folder, &self) && realpath(self.dli_fname, folder))
        *strrchr(folder, '/') = '\0';
}

/* The program lies beside this library once installed, and above it in a build tree. */
static int find_program(char *path, size_t size, struct tpv_error *err)
{
    static const char *const places[] = { "tp-validate/" PROGRAM, "../" PROGRAM };

    for (size_t i = 0; folder[0] && i < TPV_COUNT(places); i++) {
        snprintf(path, size, "%s/%s", folder, places[i]);
        if (access(path, X_OK) == 0)
            return 0;
    }
    return tpv_fail(err, TPV_ID_RANK_PROGRAM, "the program %s/%s is missing", folder, places[0]);
}

static bool is_changed(const char *variable, struct tpv_names changes)
{
    const size_t length = strcspn(variable, "=");

    TPV_FOR (change, changes)
        if (strcspn(*change, "=") == length && strncmp(*change, variable, length) == 0)
            return true;
    return false;
}

static char **changed_environment(struct tpv_names changes)
{
    size_t inherited = 0, count = 0;

    while (environ && environ[inherited])
        inherited++;

    char **variables = calloc(inherited + (size_t)changes.count + 1, sizeof *variables);
    for (size_t i = 0; variables && i < inherited; i++)
        if (!is_changed(environ[i], changes))
            variables[count++] = environ[i];
    TPV_FOR (change, changes)
        if (variables && strchr(*change, '='))
            variables[count++] = (char *)*change;
    return variables;
}

/* Moves a descriptor clear of those that the child's will be copied onto. */
static int raised(int fd)
{
    if (fd < 0 || fd > TPV_LOG_FD)
        return fd;

    const int higher = fcntl(fd, F_DUPFD_CLOEXEC, TPV_LOG_FD + 1);
    close(fd);
    return higher;
}

/* Returns an error number. */
static int spawn(struct tpv_rank_process *child, const char *program, int socket_fd, int page_fd,
                 struct tpv_names changes)
{
    char name[32];
    char *const argv[] = { name, NULL };
    char **variables = changed_environment(changes);
    const int fds[] = { [TPV_SOCKET_FD - 3] = socket_fd,
                        [TPV_PAGE_FD - 3] = page_fd,
                        [TPV_LOG_FD - 3] = child->log };

    if (!variables)
        return ENOMEM;
    snprintf(name, sizeof name, PROGRAM "-%d", child->page->start.job_rank);

    const int problem =
        tpv_process_spawn(&child->process, program, argv, variables, fds, TPV_COUNT(fds));
    free(variables);
    return problem;
}

/* Returns the page's descriptor, or -1. */
static int share_page(struct tpv_rank_process *child, const struct tpv_start *start)
{
    const int fd = raised(memfd_create("tpv-page", MFD_CLOEXEC));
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
    tpv_wire_close(&child->wire);
    *child = (struct tpv_rank_process){ .wire = child->wire, .log = -1, .account = child->account };
}

int tpv_rank_process_start(struct tpv_rank_process *child, const struct tpv_start *start,
                           struct tpv_names changes, struct tpv_error *err)
{
    char program[TPV_MAX_PATH + 32];
    int pair[2] = { -1, -1 }, problem;

    *child = (struct tpv_rank_process){ .wire = { .fd = -1, .broken = true }, .log = -1 };
    if (find_program(program, sizeof program, err) < 0)
        return -1;

    child->oom_kills = tpv_oom_kills(start->settings.sysroot);
    child->showing = start->settings.verbose ? tpv_nccl_log_wanted() : NULL;
    child->log = raised(memfd_create("tpv-nccl-log", MFD_CLOEXEC));

    const int page_fd = child->log < 0 ? -1 : share_page(child, start);
    if (page_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        problem = errno;
    } else {
        tpv_wire_open(&child->wire, raised(pair[0]));
        pair[1] = raised(pair[1]);
        problem = spawn(child, program, pair[1], page_fd, changes);
        close(pair[1]);
    }
    if (page_fd >= 0)
        close(page_fd);
    if (problem == 0)
        return 0;
    forget(child);
    return tpv_fail(err, TPV_ID_SYSTEM_LIMIT, "cannot start %s: %s", program, strerror(problem));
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
    tpv_process_has_ended(&child->process);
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
    out->clean = child->process.ended && child->process.status == 0;
    if (!child->process.ended)
        tpv_error_set(&out->how, TPV_ID_ERROR, "its process is stuck in the kernel");
    else if (child->process.vanished)
        tpv_error_set(&out->how, TPV_ID_ERROR, "its process ended");
    else if (WIFSIGNALED(child->process.status))
        describe_signal(child, out);
    else if (!child->spoke)
        tpv_error_set_with(
            &out->how, TPV_ID_RANK_PROGRAM,
            "Read the loader's complaint in the job's output, and build tp-validate for "
            "this node's system.",
            PROGRAM " could not be loaded: it exited with status %d before its first message",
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
    if (!child->process.ended)
        kill(child->process.pid, SIGKILL);
    tpv_process_ends_by(&child->process, deadline);
    tpv_nccl_log_read(child->log, &child->log_read, take_log_line, child);
    describe_end(child, out);
    forget(child);
}
