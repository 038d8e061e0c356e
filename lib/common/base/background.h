/* One job in a thread of its own, so that slow start-ups overlap. */
#ifndef TPV_BASE_BACKGROUND_H
#define TPV_BASE_BACKGROUND_H

#include "common/base/error.h"

#include <pthread.h>
#include <stdbool.h>

struct tpv_background {
    int (*job)(void *arg, struct tpv_error *err);
    void *arg;
    pthread_t thread;
    bool running;
    int result;
    struct tpv_error error;
};

/* Where no thread can be had, the job runs before this returns. */
void tpv_background_start(struct tpv_background *task, int (*job)(void *arg, struct tpv_error *err),
                          void *arg);

/* The job's result, as often as asked; 0 for a zeroed task that never started. A job that is stuck
 * in a vendor's call blocks this until the leader's deadline ends the process. */
int tpv_background_join(struct tpv_background *task, struct tpv_error *err);

#endif
