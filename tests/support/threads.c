#include "tests/support/threads.h"

#include "common/net/meeting.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct room;

struct guest {
    struct tpv_team_link link;
    struct room *room;
    int rank;
    pthread_t thread;
    void *awaited; /* where its result goes */
    bool answered;
};

struct room {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct timespec deadline;
    struct tpv_meeting *meetings;
    struct guest *guests;
    struct tpv_seat *seats;
    int size;
    bool failed;
    struct tpv_error first_error;
    int (*body)(const struct tpv_team *team, void *arg, struct tpv_error *err);
    void *arg;
};

static void answer(struct room *room, struct tpv_meeting *meeting)
{
    const size_t bytes = tpv_meeting_result(&meeting->call);

    for (uint32_t i = 0; i < meeting->arrived; i++) {
        struct guest *guest = &room->guests[meeting->guests[i]];

        if (guest->awaited && bytes > 0)
            memcpy(guest->awaited, meeting->result, bytes);
        guest->answered = true;
    }
    tpv_meetings_free(meeting);
    pthread_cond_broadcast(&room->changed);
}

static int meet(struct tpv_team_link *link, const struct tpv_meeting_call *call, const void *mine,
                void *result, struct tpv_error *err)
{
    struct guest *guest = (struct guest *)link;
    struct room *room = guest->room;
    struct tpv_meeting *complete;

    pthread_mutex_lock(&room->lock);
    guest->awaited = result;
    guest->answered = false;
    int rc = tpv_meeting_join(&room->meetings, call, mine, guest->rank, &complete, err);
    if (complete)
        answer(room, complete);
    while (rc == 0 && !guest->answered) {
        if (room->failed)
            rc = tpv_fail(err, TPV_ID_ERROR, "another rank failed");
        else if (pthread_cond_timedwait(&room->changed, &room->lock, &room->deadline) != 0)
            rc = tpv_fail(err, TPV_ID_ERROR, "the other ranks did not arrive in time");
    }
    guest->awaited = NULL;
    pthread_mutex_unlock(&room->lock);
    return rc;
}

static void give_up(struct room *room, const struct tpv_error *why)
{
    pthread_mutex_lock(&room->lock);
    if (!room->failed)
        room->first_error = *why;
    room->failed = true;
    pthread_cond_broadcast(&room->changed);
    pthread_mutex_unlock(&room->lock);
}

static void *visit(void *arg)
{
    struct guest *guest = arg;
    struct room *room = guest->room;
    struct tpv_error err = { 0 };
    struct tpv_team team;

    if (tpv_team_open(&team, &guest->link, room->seats, room->size, guest->rank, &err) < 0 ||
        room->body(&team, room->arg, &err) < 0)
        give_up(room, &err);
    tpv_team_close(&team);
    return NULL;
}

static void host(struct room *room)
{
    struct tpv_error err;
    int started = 0;

    for (; started < room->size; started++) {
        struct guest *guest = &room->guests[started];

        *guest = (struct guest){ .link.meet = meet, .room = room, .rank = started };
        if (pthread_create(&guest->thread, NULL, visit, guest) != 0) {
            tpv_error_set_with(&err, TPV_ID_SYSTEM_LIMIT, "Raise ulimit -u.",
                               "cannot start a thread");
            give_up(room, &err);
            break;
        }
    }
    while (started > 0)
        pthread_join(room->guests[--started].thread, NULL);
}

int tpv_threads_run(int size, int per_node, double deadline,
                    int (*body)(const struct tpv_team *team, void *arg, struct tpv_error *err),
                    void *arg, struct tpv_error *err)
{
    struct room room = {
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .deadline.tv_sec = (time_t)deadline + 1,
        .guests = calloc((size_t)size, sizeof *room.guests),
        .seats = calloc((size_t)size, sizeof *room.seats),
        .size = size,
        .body = body,
        .arg = arg,
    };
    pthread_condattr_t monotonic;
    int rc = 0;

    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&room.changed, &monotonic);
    if (room.guests && room.seats) {
        for (int i = 0; i < size; i++)
            room.seats[i] = (struct tpv_seat){ .job_rank = i, .node = per_node ? i / per_node : 0 };
        host(&room);
    } else {
        rc = tpv_fail_memory(err);
    }
    if (room.failed) {
        *err = room.first_error;
        rc = -1;
    }
    pthread_cond_destroy(&room.changed);
    tpv_meetings_free(room.meetings);
    free(room.guests);
    free(room.seats);
    return rc;
}
