#include "plugin/signals.h"

#include "common/base/notices.h"
#include "common/base/util.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <termios.h>
#include <ucontext.h>
#include <unistd.h>

static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

static atomic_int caught;
static atomic_bool handed_back;
static struct sigaction saved[TPV_COUNT(endings)], saved_child;
static struct tpv_notices saved_notices;
static sigset_t saved_mask;
static struct termios raw_terminal;
static bool terminal_watched, terminal_changed;

/* No thread can change another's mask. So after the hand-back, each thread that a signal finds open
 * blocks it for good and sends it on, until only the one that waits for it is left. */
static void remember(int number, siginfo_t *info, void *context)
{
    const int error = errno;
    int none = 0;

    (void)info;
    if (handed_back) {
        sigaddset(&((ucontext_t *)context)->uc_sigmask, number);
        kill(getpid(), number);
    } else {
        atomic_compare_exchange_strong(&caught, &none, number);
    }
    errno = error;
}

/* Under --pty srun makes the terminal raw: Ctrl-C would be a mere byte, and each of our lines would
 * start where the last one ended. */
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
    const struct sigaction ours = { .sa_sigaction = remember, .sa_flags = SA_SIGINFO | SA_RESTART };
    const struct sigaction usual = { .sa_handler = SIG_DFL };
    sigset_t set;

    handed_back = false;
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
    if (!sigismember(&saved_mask, SIGUSR1)) /* an older srun does, and passes them on */
        tpv_notices_ignore(&saved_notices);
    terminal_watched = true;
    tpv_signals_watch_terminal();
}

void tpv_signals_watch_terminal(void)
{
    if (terminal_watched && !terminal_changed)
        terminal_changed = change_raw_terminal();
}

int tpv_signal_caught(void)
{
    return caught;
}

void tpv_signal_pretend(int number)
{
    int none = 0;

    atomic_compare_exchange_strong(&caught, &none, number);
}

void tpv_signals_restore_terminal(void)
{
    struct termios now;

    /* Unless srun, on its way out, has already made it as the shell had it. */
    if (terminal_changed && tcgetattr(STDIN_FILENO, &now) == 0 &&
        now.c_lflag == (raw_terminal.c_lflag | ISIG))
        tcsetattr(STDIN_FILENO, TCSANOW, &raw_terminal);
    terminal_watched = terminal_changed = false;
}

static void restore_others(void)
{
    tpv_signals_restore_terminal();
    if (!sigismember(&saved_mask, SIGUSR1))
        tpv_notices_restore(&saved_notices);
    sigaction(SIGCHLD, &saved_child, NULL);
}

/* An older srun blocks its signals and waits for them in a thread. That of 26.05 has handlers. */
void tpv_signals_hand_back(void)
{
    restore_others();
    for (size_t i = 0; i < TPV_COUNT(endings); i++)
        if (!sigismember(&saved_mask, endings[i]))
            sigaction(endings[i], &saved[i], NULL);
    handed_back = true;
}

void tpv_signals_restore(void)
{
    restore_others();
    pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
    for (size_t i = 0; i < TPV_COUNT(endings); i++)
        sigaction(endings[i], &saved[i], NULL);
}
