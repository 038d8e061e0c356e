#include "plugin/signals.h"

#include "core/util.h"

#include <signal.h>

static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

static volatile sig_atomic_t caught;
static struct sigaction saved[TPV_COUNT(endings)], saved_child;
static sigset_t saved_mask;

static void remember(int number)
{
    if (!caught)
        caught = number;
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
}

int tpv_signal_caught(void)
{
    return caught;
}

void tpv_signals_restore(void)
{
    pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
    sigaction(SIGCHLD, &saved_child, NULL);
    for (size_t i = 0; i < TPV_COUNT(endings); i++)
        sigaction(endings[i], &saved[i], NULL);
}
