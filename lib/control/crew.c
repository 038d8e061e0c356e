#include "control/crew.h"

#include "control/agent.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct tpv_hand {
    pthread_t thread;
    int fd, job_size;
    struct tpv_start start;
    struct tpv_endpoint hub;
    struct tpv_agent agent;
};

static void *work(void *arg)
{
    struct tpv_hand *hand = arg;

    tpv_agent_open(&hand->agent, &hand->start, hand->job_size);
    json_decref(tpv_agent_serve(&hand->agent, hand->fd, &hand->hub));
    tpv_agent_close(&hand->agent);
    return NULL;
}

/* Signals are left to the caller's own threads. Returns an error number. */
static int start_thread(struct tpv_hand *hand)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int problem = pthread_create(&hand->thread, NULL, work, hand);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return problem;
}

static int cannot_start(int problem, struct tpv_error *err)
{
    return tpv_fail(err, TPV_UNTESTED, "Check the limits on processes and open files.",
                    "cannot start a rank's agent: %s", strerror(problem));
}

static int hire(struct tpv_hand *hand, struct tpv_hub *hub, struct tpv_error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return cannot_start(errno, err);
    hand->fd = pair[1];
    hand->hub = hub->endpoint;

    int rc = tpv_hub_attach(hub, pair[0], err);
    const int problem = rc < 0 ? 0 : start_thread(hand);
    if (problem)
        rc = cannot_start(problem, err);
    if (rc < 0)
        close(pair[1]);
    return rc;
}

int tpv_crew_grow(struct tpv_crew *crew, int size, struct tpv_hub *hub,
                  const struct tpv_start *start, int job_size, struct tpv_error *err)
{
    while (crew->size < size) {
        struct tpv_hand *hand = calloc(1, sizeof *hand);

        if (!hand)
            return tpv_fail_memory(err);
        hand->job_size = job_size;
        hand->start = *start;
        hand->start.job_rank += crew->size;
        hand->start.local_rank += crew->size;
        if (hire(hand, hub, err) < 0) {
            free(hand);
            return -1;
        }
        crew->hands[crew->size++] = hand;
    }
    return 0;
}

void tpv_crew_dismiss(struct tpv_crew *crew)
{
    while (crew->size > 0) {
        struct tpv_hand *hand = crew->hands[--crew->size];

        pthread_join(hand->thread, NULL);
        free(hand);
    }
}
