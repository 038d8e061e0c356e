#include "common/base/clock.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

/* The watcher looks at the time this often, so a much longer gap means that nothing ran. */
#define TICK_MS 100
#define PAUSE_SECONDS 1.0

static pthread_mutex_t gap_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t watcher_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t watcher;
static int watchers, stop_watcher;
static atomic_bool watched;
static _Atomic double last_seen, paused, shift;

static double monotonic(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Whichever thread wakes first after a pause accounts for it. */
static double look(void)
{
    pthread_mutex_lock(&gap_lock);
    const double now = monotonic();

    if (watched && now - last_seen > PAUSE_SECONDS)
        paused = paused + (now - last_seen - PAUSE_SECONDS);
    last_seen = now;

    const double running = now - paused;
    pthread_mutex_unlock(&gap_lock);
    return running;
}

double tpv_now(void)
{
    const double seen = last_seen, skipped = paused, now = monotonic();

    return (watched && now - seen > PAUSE_SECONDS ? look() : now - skipped) + shift;
}

static void *watch(void *unused)
{
    struct pollfd stop = { .fd = stop_watcher, .events = POLLIN };

    while (poll(&stop, 1, TICK_MS) <= 0)
        look();
    return unused;
}

void tpv_clock_skip_pauses(void)
{
    sigset_t all, before;

    pthread_mutex_lock(&watcher_lock);
    if (watchers++ == 0) {
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        look();
        stop_watcher = eventfd(0, EFD_CLOEXEC);
        watched = stop_watcher >= 0 && pthread_create(&watcher, NULL, watch, NULL) == 0;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    pthread_mutex_unlock(&watcher_lock);
}

void tpv_clock_count_pauses(void)
{
    pthread_mutex_lock(&watcher_lock);
    if (--watchers == 0) {
        if (atomic_exchange(&watched, false) && eventfd_write(stop_watcher, 1) == 0)
            pthread_join(watcher, NULL);
        if (stop_watcher >= 0)
            close(stop_watcher);
    }
    pthread_mutex_unlock(&watcher_lock);
}

double tpv_clock_paused(void)
{
    tpv_now();
    return paused;
}

void tpv_clock_set(double now)
{
    shift = shift + (now - tpv_now());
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
