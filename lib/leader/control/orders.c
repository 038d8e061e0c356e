#include "leader/control/orders.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/net/plan.h"
#include "leader/control/hub.h"

#include <stdlib.h>
#include <string.h>

/* So that it is the leader who ends a late trial, and sees where each rank was. */
#define RANK_GRACE_SECONDS 1.0

void tpv_order_spawn(struct tpv_job *job, const struct tpv_trial *trial, int rank)
{
    struct tpv_spawn spawn = { trial->checks ? trial->checks : job->settings.checks, !trial->first,
                               trial->recurs, job->members[rank].facts.gpu };
    struct tpv_connection *conn = job->hub->connections[rank];
    char own_gpu[sizeof spawn.gpu.uuid + 32] = "CUDA_VISIBLE_DEVICES=";
    struct tpv_pool pool = { 0 };

    for (const char *const *change = trial->environment; change && *change; change++)
        TPV_PUSH(&pool, spawn.environment, *change);
    tpv_text_append(own_gpu, sizeof own_gpu, "%s", spawn.gpu.uuid);
    if (trial->own_gpu_only && spawn.gpu.uuid[0])
        TPV_PUSH(&pool, spawn.environment, own_gpu);

    tpv_connection_reset(job->hub, conn);
    conn->alive = true;
    tpv_wire_put_json(&conn->wire, TPV_SPAWN, pool.exhausted ? NULL : tpv_spawn_to_json(&spawn));
    tpv_hub_sent(job->hub, conn);
    tpv_pool_free(&pool);
}

void tpv_order_stop(struct tpv_job *job, int rank, double seconds)
{
    struct tpv_connection *conn = job->hub->connections[rank];

    conn->stopping = true;
    if (!conn->alive)
        return;
    tpv_wire_put_json(&conn->wire, TPV_STOP, json_pack("{s:f}", "seconds", seconds));
    tpv_hub_sent(job->hub, conn);
}

/* Returns how many runs there are, or -1 without memory. */
static int32_t list_seats(const struct tpv_job *job, const struct tpv_trial *trial,
                          struct tpv_seat_run *runs)
{
    struct tpv_seat *seats = calloc((size_t)trial->size, sizeof *seats);

    if (!seats)
        return -1;
    for (int i = 0; i < trial->size; i++)
        seats[i] = (struct tpv_seat){ trial->ranks[i], job->members[trial->ranks[i]].node };

    const int32_t count = tpv_seats_pack(seats, trial->size, runs);
    free(seats);
    return count;
}

static int32_t list_card(const struct tpv_job *job, const struct tpv_trial *trial, int index,
                         int32_t *card)
{
    const struct tpv_member *member = &job->members[trial->ranks[index]];
    int32_t count = 0;

    if (member->sharers <= 1) {
        card[0] = index;
        return 1;
    }
    for (int i = 0; i < trial->size; i++)
        if (strcmp(job->members[trial->ranks[i]].facts.gpu.uuid, member->facts.gpu.uuid) == 0)
            card[count++] = i;
    return count;
}

static void fill_common(struct tpv_plan *plan, const struct tpv_job *job,
                        const struct tpv_trial *trial, double deadline)
{
    memset(plan, 0, sizeof *plan);
    plan->checks = trial->checks;
    plan->seed = job->settings.seed;
    plan->duration = job->settings.duration;
    plan->seconds = deadline - tpv_now() + RANK_GRACE_SECONDS;
    plan->level = (int32_t)job->settings.level;
    plan->pairs = (int32_t)job->settings.pairs;
    plan->expect_busbw = job->settings.expect_busbw;
    plan->tp = job->settings.tp;
    plan->pp = job->settings.pp;
    plan->size = trial->size;
    plan->job_size = job->size;
    plan->any_shared = job->hub->any_shared;
    plan->one_host = job->hub->one_host;
    memcpy(plan->drill_nodes, job->hub->drill_nodes, sizeof plan->drill_nodes);
}

int tpv_order_plans(struct tpv_job *job, const struct tpv_trial *trial, double deadline,
                    struct tpv_error *err)
{
    /* Each rank's card goes right in front of the seats, which all have in common. */
    const size_t size = (size_t)trial->size;
    int32_t *card = malloc(size * (2 * sizeof(int32_t) + sizeof(struct tpv_seat_run)));
    struct tpv_plan plan;

    if (!card)
        return tpv_fail_memory(err);
    int32_t *seats = card + 2 * size;
    fill_common(&plan, job, trial, deadline);
    plan.seat_runs = list_seats(job, trial, (struct tpv_seat_run *)seats);

    for (plan.rank = 0; plan.seat_runs > 0 && plan.rank < trial->size; plan.rank++) {
        struct tpv_connection *conn = job->hub->connections[trial->ranks[plan.rank]];

        plan.card_size = list_card(job, trial, plan.rank, card);
        plan.crowded = conn->crowded;
        plan.short_of_cpus = job->members[conn->rank].short_of_cpus;
        tpv_text_copy(plan.address, sizeof plan.address, conn->hello.address);

        const size_t card_bytes = (size_t)plan.card_size * sizeof *card;
        memcpy(seats - plan.card_size, card, card_bytes);
        tpv_wire_put_parts(&conn->wire, TPV_PLAN, &plan, sizeof plan, seats - plan.card_size,
                           card_bytes + (size_t)plan.seat_runs * sizeof(struct tpv_seat_run));
        tpv_hub_sent(job->hub, conn);
        conn->planned = true;
        conn->progressed = job->hub->clock;
    }
    free(card);
    return plan.seat_runs < 0 ? tpv_fail_memory(err) : 0;
}
