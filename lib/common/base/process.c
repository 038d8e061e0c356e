#include "common/base/process.h"

#include "common/base/clock.h"
#include "common/base/notices.h"
#include "common/base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_SECONDS 250e-6

static bool is_named_in(const char *variable, const char *const *changes, int count)
{
    const size_t length = strcspn(variable, "=");

    for (int i = 0; i < count; i++)
        if (strcspn(changes[i], "=") == length && strncmp(changes[i], variable, length) == 0)
            return true;
    return false;
}

static char **changed_environment(const char *const *changes, int count)
{
    size_t inherited = 0, kept = 0;

    while (environ && environ[inherited])
        inherited++;

    char **variables = calloc(inherited + (size_t)count + 1, sizeof *variables);
    for (size_t i = 0; variables && i < inherited; i++)
        if (!is_named_in(environ[i], changes, count))
            variables[kept++] = environ[i];
    for (int i = 0; variables && i < count; i++)
        if (strchr(changes[i], '=') && !is_named_in(changes[i], changes + i + 1, count - i - 1))
            variables[kept++] = (char *)changes[i];
    return variables;
}

int tpv_process_spawn(struct tpv_process *process, const struct tpv_program *program)
{
    const int first = STDERR_FILENO + 1;
    char **variables = changed_environment(program->changes, program->change_count);
    int raised[TPV_MAX_CHILD_FDS], count = 0, problem = variables ? 0 : ENOMEM;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;

    *process = (struct tpv_process){ 0 };
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);
    for (int fd = STDOUT_FILENO; program->output > 0 && fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_adddup2(&files, program->output, fd);

    /* Each is first moved clear of those that it and the others will be copied onto. */
    while (!problem && count < TPV_MIN(program->fd_count, TPV_MAX_CHILD_FDS)) {
        raised[count] = fcntl(program->fds[count], F_DUPFD_CLOEXEC, first + program->fd_count);
        if (raised[count] < 0) {
            problem = errno;
            break;
        }
        problem = posix_spawn_file_actions_adddup2(&files, raised[count], first + count);
        count++;
    }
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!problem)
        problem = posix_spawnp(&process->pid, program->file ? program->file : program->argv[0],
                               &files, &attributes, (char *const *)program->argv, variables);
    while (count > 0)
        close(raised[--count]);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    free(variables);
    return problem;
}

pid_t tpv_process_fork(struct tpv_process *process)
{
    const pid_t parent = getpid();
    sigset_t none;

    *process = (struct tpv_process){ .pid = fork() };
    if (process->pid != 0)
        return process->pid;
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int number = 1; number < NSIG; number++)
        if (!tpv_is_notice(number))
            signal(number, SIG_DFL);
    tpv_notices_ignore(NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (getppid() != parent)
        _exit(127);
    return 0;
}

void tpv_close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (int fd = first; fd < 4096; fd++)
        close(fd);
}

void tpv_process_note(struct tpv_process *process, int status)
{
    process->ended = process->vanished || WIFEXITED(status) || WIFSIGNALED(status);
    process->stopped = !process->vanished && WIFSTOPPED(status);
    process->status = status;
}

bool tpv_process_has_ended(struct tpv_process *process)
{
    while (!process->ended) {
        int status = 0;
        const pid_t changed = waitpid(process->pid, &status, WNOHANG | WUNTRACED | WCONTINUED);

        if (changed == 0)
            break;
        /* Where the caller ignores SIGCHLD, a child that ends just disappears. */
        process->vanished = changed < 0;
        tpv_process_note(process, status);
    }
    return process->ended;
}

bool tpv_process_ends_by(struct tpv_process *process, double deadline)
{
    while (!tpv_process_has_ended(process) && tpv_now() < deadline)
        tpv_sleep(POLL_SECONDS);
    return process->ended;
}
