/* Runs trials, and decides when each is over. */
#include "leader/control/trial.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "leader/control/agent.h"
#include "leader/control/hub.h"
#include "leader/control/orders.h"

#include <stdlib.h>
#include <string.h>

#define TICK_SECONDS 0.02

/* A look at the trials visits every rank. One for each message would grow with the job's square. */
#define SECONDS_BETWEEN_LOOKS_PER_RANK 2e-6

/* After one rank's mishap others soon follow, and the first to speak need not be the cause. */
#define AFTERMATH_SECONDS 0.25

/* Debuggers and Slurm's suspend stop a process for a moment. */
#define STOPPED_SECONDS 5.0

#define LONGEST_KILL_SECONDS 10.0
#define SHORTEST_KILL_SECONDS 0.5

struct watch {
    struct tpv_job *job;
    struct tpv_trial *trial;
    double patience;
    enum { STARTING, RUNNING, ENDING, OVER } phase;
    double began;      /* on the hub's clock */
    double ending;     /* real time by which the processes must be gone */
    double progressed; /* as last seen... */
    bool starting;     /* ...and whether a rank has been starting since */
};

/* What the ranks of a trial add up to. */
struct tally {
    int ready, finished, alive;
    bool starting, broken;
    double progressed, broke;
};

static struct tpv_connection *connection_of(const struct watch *watch, int index)
{
    return watch->job->hub->connections[watch->trial->ranks[index]];
}

static void notice_silence(const struct watch *watch, struct tpv_connection *conn)
{
    const struct tpv_job *job = watch->job;
    struct tpv_hub *hub = job->hub;
    struct tpv_error why;

    if (!conn->alive)
        return;
    if (conn->pulse.stopped &&
        hub->clock - conn->stopped_since > TPV_MIN(job->patience / 2, STOPPED_SECONDS)) {
        tpv_error_set(&why, TPV_ID_ERROR, "its process was stopped by a signal");
        tpv_connection_settle(hub, conn, TPV_RANK_STOPPED, &why);
    }
    /* An agent is busy, not silent, while it waits for its process to end. */
    if (conn->now.state == TPV_RANK_RUNNING && !conn->stopping &&
        hub->clock - conn->heard > TPV_MAX(job->patience / 2, 4 * tpv_agent_heartbeat(job->size)))
        tpv_hub_hang_up(hub, conn);
}

static struct tally count_up(const struct watch *watch)
{
    struct tally tally = { .progressed = watch->began, .broke = watch->job->hub->clock };

    for (int i = 0; i < watch->trial->size; i++) {
        struct tpv_connection *conn = connection_of(watch, i);

        notice_silence(watch, conn);
        tally.ready += conn->now.facts != NULL;
        tally.finished += conn->now.state == TPV_RANK_FINISHED;
        tally.alive += conn->alive;
        tally.starting |= conn->alive && (conn->pulse.starting || !conn->now.facts);
        tally.progressed = TPV_MAX(tally.progressed, conn->progressed);
        if (conn->now.state > TPV_RANK_FINISHED) {
            tally.broken = true;
            tally.broke = TPV_MIN(tally.broke, conn->now.at);
        }
    }
    return tally;
}

static void end(struct watch *watch, enum tpv_ending ending)
{
    const double left = watch->job->hub->verdict_due - tpv_now();
    const double seconds = TPV_MAX(TPV_MIN(left / 2, LONGEST_KILL_SECONDS), SHORTEST_KILL_SECONDS);

    watch->trial->ending = ending;
    watch->phase = ENDING;
    watch->ending = tpv_now() + 1.5 * seconds;
    for (int i = 0; i < watch->trial->size; i++)
        tpv_order_stop(watch->job, watch->trial->ranks[i], seconds);
}

static void collect_outcomes(struct watch *watch)
{
    struct tpv_trial *trial = watch->trial;

    for (int i = 0; i < trial->size; i++) {
        struct tpv_connection *conn = connection_of(watch, i);
        struct tpv_outcome *outcome = &trial->outcomes[i];

        if (conn->alive && conn->stopping)
            tpv_hub_hang_up(watch->job->hub, conn);
        watch->job->members[conn->rank].reachable = conn->wire.fd >= 0;

        *outcome = conn->now;
        memset(conn->now.results, 0, sizeof conn->now.results); /* they are the trial's now */
        conn->now.nccl = NULL;
        outcome->starting = conn->pulse.starting || !outcome->facts;
        outcome->from_outside |= outcome->state == TPV_RANK_STOPPED || conn->pulse.stopped;
        outcome->at = TPV_MAX(outcome->at - watch->began, 0);
        outcome->meeting |= outcome->facts && !conn->planned;
        outcome->collectives = conn->pulse.collectives;
        outcome->check = conn->pulse.check - 1;
        outcome->call_kind = (enum tpv_call_kind)conn->pulse.call_kind;
        tpv_text_copy(outcome->step, sizeof outcome->step, conn->pulse.step);
        tpv_text_copy(outcome->call, sizeof outcome->call, conn->pulse.call);
    }
    trial->seconds = watch->job->hub->clock - watch->began;
    watch->phase = OVER;
}

static bool is_past_soft_limit(const struct watch *watch, const struct tally *tally)
{
    const struct tpv_job *job = watch->job;
    const double limit = job->settings.soft_limit;

    return watch->trial->first && tpv_now() > job->started + limit &&
           job->hub->clock - tally->progressed < limit / 2;
}

static void end_if_over(struct watch *watch, const struct tally *tally)
{
    const double clock = watch->job->hub->clock;
    const double to_start =
        watch->trial->start_patience ? watch->trial->start_patience : watch->job->start_patience;
    const double patience = tally->starting ? to_start : watch->patience;
    const bool late = tpv_now() > watch->job->deadline;

    if (tally->broken) {
        if (tally->alive == 0 || late || clock - tally->broke > AFTERMATH_SECONDS)
            end(watch, TPV_ENDING_BROKEN);
    } else if (tally->finished == watch->trial->size) {
        if (tally->alive == 0 || late || clock - tally->progressed > LONGEST_KILL_SECONDS)
            end(watch, TPV_ENDING_FINISHED);
    } else if (clock - tally->progressed > patience) {
        end(watch, TPV_ENDING_HUNG);
    } else if (late || is_past_soft_limit(watch, tally)) {
        end(watch, TPV_ENDING_TIMED_OUT);
    }
}

static void step(struct watch *watch)
{
    const struct tally tally = count_up(watch);
    struct tpv_error err;

    watch->starting |= tally.starting || watch->phase != RUNNING;
    if (tally.progressed > watch->progressed) {
        if (!watch->starting)
            watch->trial->longest_stall =
                TPV_MAX(watch->trial->longest_stall, tally.progressed - watch->progressed);
        watch->progressed = tally.progressed;
        watch->starting = tally.starting;
    }
    if (watch->phase == STARTING && !tally.broken && tally.ready == watch->trial->size) {
        /* A trial without checks only starts the ranks: its processes live on for the first real
         * one. */
        if (!watch->trial->checks) {
            collect_outcomes(watch);
            return;
        }
        if (tpv_order_plans(watch->job, watch->trial, watch->job->deadline, &err) < 0)
            tpv_connection_settle(watch->job->hub, connection_of(watch, 0), TPV_RANK_ERROR, &err);
        watch->phase = RUNNING;
        return;
    }
    if (watch->phase != ENDING)
        end_if_over(watch, &tally);
    if (watch->phase == ENDING && (tally.alive == 0 || tpv_now() > watch->ending))
        collect_outcomes(watch);
}

static void begin(struct watch *watch)
{
    struct tpv_hub *hub = watch->job->hub;
    struct tpv_error why;

    watch->trial->ending = TPV_ENDING_FINISHED;
    watch->began = hub->clock;
    for (int i = 0; i < watch->trial->size; i++) {
        struct tpv_connection *conn = connection_of(watch, i);
        const bool used = conn->planned || conn->stopping;

        if (used && conn->wire.fd >= 0) {
            tpv_order_spawn(watch->job, watch->trial, conn->rank);
        } else if (used) {
            tpv_connection_reset(hub, conn);
            tpv_error_set(&why, TPV_ID_ERROR, "its task is gone");
            tpv_connection_settle(hub, conn, TPV_RANK_UNREACHABLE, &why);
        }
    }
}

static void show_activity(const struct watch *watch, const char *check)
{
    const struct tpv_hub *hub = watch->job->hub;
    const double still = hub->clock - watch->progressed;
    char what[96];

    if (!watch->trial->first)
        snprintf(what, sizeof what, "retesting groups of ranks to find the culprit");
    else if (watch->phase != RUNNING)
        snprintf(what, sizeof what, "%s the ranks",
                 watch->phase == STARTING ? "starting" : "ending");
    else if (still > TPV_QUIET_SECONDS)
        snprintf(what, sizeof what, "waiting for %s, which has stood still for %.0f s", check,
                 still);
    else
        snprintf(what, sizeof what, "running %s", check);
    hub->progress.activity(hub->progress.activity_arg, what);
}

static void show_progress(const struct watch *watch, double *shown)
{
    const struct tpv_progress *progress = &watch->job->hub->progress;
    const struct tpv_pulse *pulse = &connection_of(watch, 0)->pulse;
    const char *check = tpv_catalog_name(pulse->check - 1);

    if (tpv_now() < *shown + 1)
        return;
    if (progress->fn && watch->phase == RUNNING && pulse->permille >= 0)
        progress->fn(progress->arg, check, pulse->permille / 1000.0);
    else if (progress->activity && tpv_now() > watch->job->started + TPV_QUIET_SECONDS)
        show_activity(watch, check);
    else
        return;
    *shown = tpv_now();
}

static void listen_to_ranks(const struct tpv_job *job)
{
    const double next_look = tpv_now() + job->size * SECONDS_BETWEEN_LOOKS_PER_RANK;

    tpv_hub_poll(job->hub, TICK_SECONDS);
    while (next_look - tpv_now() > 1e-3)
        tpv_hub_poll(job->hub, next_look - tpv_now());
}

static void watch_all(struct tpv_job *job, struct watch *watches, int count)
{
    double shown = 0;

    tpv_hub_poll(job->hub, 0);
    for (int i = 0; i < count; i++)
        begin(&watches[i]);
    for (;;) {
        int open = 0;

        for (int i = 0; i < count; i++) {
            if (watches[i].phase != OVER)
                step(&watches[i]);
            open += watches[i].phase != OVER;
        }
        if (open == 0)
            return;
        show_progress(&watches[0], &shown);
        listen_to_ranks(job);
    }
}

static int run_once(struct tpv_job *job, struct tpv_trial *trials, int count, double patience,
                    struct tpv_error *err)
{
    struct watch *watches = calloc((size_t)count + 1, sizeof *watches);
    bool allocated = watches != NULL;

    for (int i = 0; i < count; i++) {
        trials[i].outcomes = calloc((size_t)trials[i].size, sizeof *trials[i].outcomes);
        allocated = allocated && trials[i].outcomes;
        if (allocated)
            watches[i] = (struct watch){ .job = job, .trial = &trials[i], .patience = patience };
    }
    if (allocated)
        watch_all(job, watches, count);
    for (int i = 0; !allocated && i < count; i++)
        tpv_trial_clear(&trials[i]);
    free(watches);
    return allocated ? 0 : tpv_fail_memory(err);
}

static bool saw_fault(const struct tpv_trial *trial)
{
    TPV_FOR_RESULT (result, i, trial)
        TPV_FOR (finding, result->findings)
            if (finding->verdict >= TPV_FAIL)
                return true;
    return false;
}

/* Wrong data and faults stand, whatever else has happened. */
static bool could_be_pause(const struct tpv_trial *trials, int count)
{
    bool unfinished = false;

    for (const struct tpv_trial *trial = trials; trial < trials + count; trial++) {
        if (tpv_trial_saw_wrong(trial) || saw_fault(trial))
            return false;
        unfinished |= trial->ending == TPV_ENDING_BROKEN || trial->ending == TPV_ENDING_HUNG;
    }
    return unfinished;
}

int tpv_trials_run(struct tpv_job *job, struct tpv_trial *trials, int count, double patience,
                   struct tpv_error *err)
{
    for (;;) {
        const double paused = tpv_clock_paused();

        if (run_once(job, trials, count, patience, err) < 0)
            return -1;
        if (tpv_clock_paused() == paused || !could_be_pause(trials, count))
            return 0;
        for (int i = 0; i < count; i++)
            tpv_trial_clear(&trials[i]);
    }
}
