#include "common/base/background.h"

static void *work(void *arg)
{
    struct tpv_background *task = arg;

    task->result = task->job(task->arg, &task->error);
    return NULL;
}

void tpv_background_start(struct tpv_background *task, int (*job)(void *arg, struct tpv_error *err),
                          void *arg)
{
    *task = (struct tpv_background){ .job = job, .arg = arg };
    task->running = pthread_create(&task->thread, NULL, work, task) == 0;
    if (!task->running)
        work(task);
}

int tpv_background_join(struct tpv_background *task, struct tpv_error *err)
{
    if (task->running)
        pthread_join(task->thread, NULL);
    task->running = false;
    if (task->result < 0)
        *err = task->error;
    return task->result;
}
