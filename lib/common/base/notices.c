#include "common/base/notices.h"

#include <stddef.h>

bool tpv_is_notice(int number)
{
    return number == SIGUSR1 || number == SIGUSR2 || number == SIGALRM || number == SIGXCPU ||
           (number >= SIGRTMIN && number <= SIGRTMAX);
}

void tpv_notices_ignore(struct tpv_notices *before)
{
    const struct sigaction ignore = { .sa_handler = SIG_IGN };

    for (int number = 1; number < NSIG; number++)
        if (tpv_is_notice(number))
            sigaction(number, &ignore, before ? &before->actions[number] : NULL);
}

void tpv_notices_restore(const struct tpv_notices *before)
{
    for (int number = 1; number < NSIG; number++)
        if (tpv_is_notice(number))
            sigaction(number, &before->actions[number], NULL);
}
