#include "leader/control/local_agents.h"

#include "leader/control/agent.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct tpv_agent_thread {
    pthread_t thread;
    int fd, job_size;
    struct tpv_start start;
    struct tpv_endpoint hub;
    struct tpv_agent agent;
};

static void *work(void *arg)
{
    struct tpv_agent_thread *local = arg;

    tpv_agent_open(&local->agent, &local->start, local->job_size);
    json_decref(tpv_agent_serve(&local->agent, local->fd, &local->hub));
    tpv_agent_close(&local->agent);
    return NULL;
}

/* Signals are left to the caller's own threads. Returns an error number. */
static int start_thread(struct tpv_agent_thread *local)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int problem = pthread_create(&local->thread, NULL, work, local);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return problem;
}

static int cannot_start(int problem, struct tpv_error *err)
{
    return tpv_fail_with(err, TPV_ID_SYSTEM_LIMIT, "Check the limits on processes and open files.",
                         "cannot start a rank's agent: %s", strerror(problem));
}

static int start_agent(struct tpv_agent_thread *local, struct tpv_hub *hub, struct tpv_error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return cannot_start(errno, err);
    local->fd = pair[1];
    local->hub = hub->endpoint;

    int rc = tpv_hub_attach(hub, pair[0], err);
    const int problem = rc < 0 ? 0 : start_thread(local);
    if (problem)
        rc = cannot_start(problem, err);
    if (rc < 0)
        close(pair[1]);
    return rc;
}

int tpv_local_agents_grow(struct tpv_local_agents *agents, int size, struct tpv_hub *hub,
                          const struct tpv_start *start, int job_size, struct tpv_error *err)
{
    while (agents->size < size) {
        struct tpv_agent_thread *local = calloc(1, sizeof *local);

        if (!local)
            return tpv_fail_memory(err);
        local->job_size = job_size;
        local->start = *start;
        local->start.job_rank += agents->size;
        local->start.local_rank += agents->size;
        if (start_agent(local, hub, err) < 0) {
            free(local);
            return -1;
        }
        agents->threads[agents->size++] = local;
    }
    return 0;
}

void tpv_local_agents_join(struct tpv_local_agents *agents)
{
    while (agents->size > 0) {
        struct tpv_agent_thread *local = agents->threads[--agents->size];

        pthread_join(local->thread, NULL);
        free(local);
    }
}
