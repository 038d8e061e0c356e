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
    int ours; /* nodes that hold a reason of ours */
    bool has_reason, has_our_reason;
};

static int take_census(const struct tpv_slurm *slurm, const char *node, struct census *census,
                       struct tpv_error *err)
{
    char *nodes;

    *census = (struct census){ 0 };
    if (tpv_slurm_call(slurm, TPV_WORDS("scontrol", "show", "nodes", "--all"), &nodes, err) < 0)
        return -1;
    for (const char *at = nodes; (at = strstr(at, OUR_REASON)); at++)
        census->ours++;

    char *own = tpv_record_find(nodes, "NodeName", node);
    census->has_reason = own && strstr(own, REASON);
    census->has_our_reason = own && strstr(own, OUR_REASON);
    free(own);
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
        TPV_WORDS("scontrol", "update", name, reason ? "State=DRAIN" : "State=UNDRAIN", reason),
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
    *outcome = census.has_reason ? TPV_DRAINED_BEFORE : TPV_DRAINED_NOT;
    if (census.has_reason || census.ours >= most)
        return 0;
    if (set_state(slurm, node, reason, err) < 0)
        return -1;
    *outcome = TPV_DRAINED_NOW;
    if (take_census(slurm, node, &census, err) < 0 || census.ours <= most ||
        !census.has_our_reason || set_state(slurm, node, NULL, err) < 0)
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
                 bool *requeued, struct tpv_error *err)
{
    const struct tpv_field state = tpv_field(job->record, "JobState");

    *requeued = tpv_field_number(tpv_field(job->record, "BatchFlag")) &&
                tpv_field_number(tpv_field(job->record, "Requeue"));
    if (!tpv_field_is(state, "RUNNING") && !tpv_field_is(state, "CONFIGURING"))
        return 0; /* another node of the job was first */
    if (*requeued)
        return tpv_slurm_call(slurm, TPV_WORDS("scontrol", "requeue", job->name), NULL, err);

    /* Slurm would fail only the first step, and let the next one onto the node. */
    tpv_slurm_call(slurm, TPV_WORDS("scontrol", "notify", job->id, why), NULL, err);
    return tpv_slurm_call(slurm, TPV_WORDS("scancel", job->name), NULL, err);
}

int tpv_evict(const struct tpv_slurm *slurm, const char *job_id, const char *why, bool *requeued,
              struct tpv_error *err)
{
    struct tpv_slurm_job job;

    if (tpv_slurm_job_load(slurm, job_id, &job, err) < 0)
        return -1;
    const int result = evict(slurm, &job, why, requeued, err);
    tpv_slurm_job_clear(&job);
    return result;
}
