#include "plugin/signals.h"

#include "core/util.h"

#include <signal.h>
#include <stdbool.h>
#include <termios.h>
#include <unistd.h>

static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

static volatile sig_atomic_t caught;
static struct sigaction saved[TPV_COUNT(endings)], saved_child;
static sigset_t saved_mask;
static struct termios raw_terminal;
static bool terminal_changed;

static void remember(int number)
{
    if (!caught)
        caught = number;
}

/* Under --pty srun has made the terminal raw by now: Ctrl-C would be a mere byte, and each of our
 * lines would start where the last one ended. */
static bool change_raw_terminal(void)
{
    if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &raw_terminal) < 0 ||
        (raw_terminal.c_lflag & ISIG))
        return false;

    struct termios ours = raw_terminal;
    ours.c_lflag |= ISIG;
    ours.c_oflag |= OPOST;
    ours.c_cc[VSUSP] = _POSIX_VDISABLE;
    return tcsetattr(STDIN_FILENO, TCSANOW, &ours) == 0;
}

void tpv_signals_catch(void)
{
    const struct sigaction ours = { .sa_handler = remember }, usual = { .sa_handler = SIG_DFL };
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < TPV_COUNT(endings); i++) {
        sigaction(endings[i], NULL, &saved[i]);
        if (endings[i] == SIGHUP && saved[i].sa_handler == SIG_IGN)
            continue; /* nohup */
        sigaction(endings[i], &ours, NULL);
        sigaddset(&set, endings[i]);
    }
    /* Where SIGCHLD is ignored, children leave no exit status. */
    sigaction(SIGCHLD, &usual, &saved_child);
    pthread_sigmask(SIG_UNBLOCK, &set, &saved_mask);
    terminal_changed = change_raw_terminal();
}

int tpv_signal_caught(void)
{
    return caught;
}

void tpv_signals_restore(void)
{
    if (terminal_changed)
        tcsetattr(STDIN_FILENO, TCSANOW, &raw_terminal);
    pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
    sigaction(SIGCHLD, &saved_child, NULL);
    for (size_t i = 0; i < TPV_COUNT(endings); i++)
        sigaction(endings[i], &saved[i], NULL);
}
