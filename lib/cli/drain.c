#include "cli/drain.h"

#include "cli/fields.h"
#include "cli/protocol.h"
#include "core/clock.h"
#include "core/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define REASON "\n   Reason="
#define OUR_REASON REASON TPV_LOG_PREFIX
#define MAX_REASON 240
#define MAX_ROUNDS 5

struct census {
    int ours;       /* nodes that a reason of ours keeps out of service */
    bool is_out;    /* this node is out of service */
    bool can_leave; /* ...for nothing but our drain */
};

static bool state_has(const char *record, const char *flag)
{
    const struct tpv_field state = tpv_field(record, "State");

    return memmem(state.text, (size_t)state.length, flag, strlen(flag));
}

/* Slurm can leave an old reason on a node that is back in service. */
static void count_node(struct census *census, const char *record, const char *node)
{
    const bool down = state_has(record, "DOWN") || state_has(record, "FAIL");
    const bool out = (down || state_has(record, "DRAIN")) && strstr(record, REASON);
    const bool ours = out && strstr(record, OUR_REASON);

    census->ours += ours;
    if (tpv_field_is(tpv_field(record, "NodeName"), node)) {
        census->is_out = out;
        census->can_leave = ours && !down;
    }
}

static int take_census(const struct tpv_slurm *slurm, const char *node, struct census *census,
                       struct tpv_error *err)
{
    char *nodes;

    *census = (struct census){ 0 };
    if (tpv_slurm_call(slurm, TPV_WORDS("scontrol", "show", "nodes", "--all"), &nodes, err) < 0)
        return -1;
    for (char *record = nodes, *end; record; record = end ? end + 1 : NULL) {
        end = strstr(record, "\nNodeName=");
        if (end)
            *end = '\0';
        count_node(census, record, node);
    }
    free(nodes);
    return 0;
}

/* reason is NULL to undo a drain. */
static int set_state(const struct tpv_slurm *slurm, const char *node, const char *reason,
                     struct tpv_error *err)
{
    char name[256];

    snprintf(name, sizeof name, "NodeName=%s", node);
    return tpv_slurm_call(
        slurm,
        TPV_WORDS("scontrol", "update", name, reason ? "State=DRAIN" : "State=RESUME", reason),
        NULL, err);
}

static void stand_back(int round)
{
    unsigned char chance = 0;

    if (getrandom(&chance, 1, GRND_NONBLOCK) == 1)
        tpv_sleep(chance / 512.0 * (round + 1));
}

/* Slurm has no test-and-set, and all nodes of a job get here at once. So each counts again after
 * draining, and takes its drain back if the count is too high. Returns 1 to try again. */
static int try_drain(const struct tpv_slurm *slurm, const char *node, const char *reason, int most,
                     enum tpv_drained *outcome, struct tpv_error *err)
{
    struct census census;

    if (take_census(slurm, node, &census, err) < 0)
        return -1;
    *outcome = census.is_out ? TPV_DRAINED_BEFORE : TPV_DRAINED_NOT;
    if (census.is_out || census.ours >= most)
        return 0;
    if (set_state(slurm, node, reason, err) < 0)
        return -1;
    *outcome = TPV_DRAINED_NOW;
    if (take_census(slurm, node, &census, err) < 0 || census.ours <= most || !census.can_leave ||
        set_state(slurm, node, NULL, err) < 0)
        return 0;
    *outcome = TPV_DRAINED_NOT;
    return 1;
}

int tpv_drain(const struct tpv_slurm *slurm, const char *node, const char *fault, int most,
              enum tpv_drained *outcome, struct tpv_error *err)
{
    const double deadline = tpv_now() + slurm->seconds;
    char reason[MAX_REASON];
    int result, round = 0;

    snprintf(reason, sizeof reason, "Reason=" TPV_LOG_PREFIX "%s", fault);
    tpv_text_clean(reason);
    while ((result = try_drain(slurm, node, reason, most, outcome, err)) > 0 &&
           round < MAX_ROUNDS && tpv_now() < deadline)
        stand_back(round++);
    return result < 0 ? -1 : 0;
}

static int evict(const struct tpv_slurm *slurm, const struct tpv_slurm_job *job, const char *why,
                 bool requeue, struct tpv_error *err)
{
    const struct tpv_field state = tpv_field(job->record, "JobState");

    if (!tpv_field_is(state, "RUNNING") && !tpv_field_is(state, "CONFIGURING"))
        return 0; /* another node of the job was first */
    if (requeue)
        return tpv_slurm_call(slurm, TPV_WORDS("scontrol", "requeue", job->name), NULL, err);

    /* Slurm would fail only the first step, and let the next one onto the node. */
    tpv_slurm_call(slurm, TPV_WORDS("scontrol", "notify", job->id, why), NULL, err);
    return tpv_slurm_call(slurm, TPV_WORDS("scancel", job->name), NULL, err);
}

/* Whether slurmctld launches nothing of a job until all its prologs have ended. */
static bool launch_awaits_prologs(const struct tpv_slurm *slurm, bool batch)
{
    struct tpv_error err;
    char *config, flags[256] = "";

    if (tpv_slurm_call(slurm, TPV_WORDS("scontrol", "show", "config"), &config, &err) < 0)
        return false;
    const char *line = strstr(config, "\nPrologFlags ");
    if (line)
        sscanf(line, " PrologFlags = %255s", flags);
    free(config);
    return tpv_list_has(flags, "Alloc") && !tpv_list_has(flags, "NoHold") &&
           (!batch || tpv_list_has(flags, "DeferBatch"));
}

int tpv_evict(const struct tpv_slurm *slurm, const char *job_id, const char *why,
              enum tpv_evicted *outcome, struct tpv_error *err)
{
    struct tpv_slurm_job job;

    if (tpv_slurm_job_load(slurm, job_id, &job, err) < 0)
        return -1;
    const bool batch = tpv_field_number(tpv_field(job.record, "BatchFlag"));
    const bool requeue = batch && tpv_field_number(tpv_field(job.record, "Requeue"));
    const int result = evict(slurm, &job, why, requeue, err);

    *outcome = requeue ? TPV_EVICTED_REQUEUED : TPV_EVICTED_CANCELLED;
    if (result == 0 && !requeue && launch_awaits_prologs(slurm, batch))
        *outcome = TPV_EVICTED_BARRED;
    tpv_slurm_job_clear(&job);
    return result;
}
