#include "core/clock.h"

#include <errno.h>
#include <limits.h>
#include <time.h>

double tpv_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void tpv_sleep(double seconds)
{
    struct timespec left = { .tv_sec = (time_t)seconds };

    if (seconds <= 0)
        return;
    left.tv_nsec = (long)((seconds - (double)left.tv_sec) * 1e9);
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

int tpv_poll_ms(double deadline)
{
    const double ms = (deadline - tpv_now()) * 1e3;

    if (ms <= 0)
        return 0;
    return ms >= INT_MAX - 1 ? INT_MAX : (int)ms + 1;
}
