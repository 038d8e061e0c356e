#include "common/base/process.h"

#include "common/base/clock.h"
#include "common/base/notices.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_SECONDS 250e-6

int tpv_process_spawn(struct tpv_process *process, const char *program, char *const argv[],
                      char *const env[], const int *fds, int count)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;

    *process = (struct tpv_process){ 0 };
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(&files, fds[i], STDERR_FILENO + 1 + i);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    const int problem = posix_spawn(&process->pid, program, &files, &attributes, argv, env);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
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

bool tpv_process_has_ended(struct tpv_process *process)
{
    while (!process->ended) {
        int status = 0;
        const pid_t changed = waitpid(process->pid, &status, WNOHANG | WUNTRACED | WCONTINUED);

        if (changed == 0)
            break;
        /* Where the caller ignores SIGCHLD, a child that ends just disappears. */
        process->vanished = changed < 0;
        process->ended = process->vanished || WIFEXITED(status) || WIFSIGNALED(status);
        process->stopped = changed > 0 && WIFSTOPPED(status);
        process->status = status;
    }
    return process->ended;
}

bool tpv_process_ends_by(struct tpv_process *process, double deadline)
{
    while (!tpv_process_has_ended(process) && tpv_now() < deadline)
        tpv_sleep(POLL_SECONDS);
    return process->ended;
}
