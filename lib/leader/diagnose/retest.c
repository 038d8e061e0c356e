#include "leader/diagnose/retest.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/tiles.h"
#include "common/model/merge.h"
#include "common/model/names.h"
#include "leader/diagnose/fabric.h"
#include "leader/diagnose/proof.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SHORTEST_TRIAL_SECONDS 0.3

/* A search waits for less than the first trial did, since its conclusion is then confirmed with
 * the whole patience. NCCL's first collective makes its connections, which takes a while. */
#define LEAST_PATIENCE 2.0
#define LEAST_PATIENCE_ONCE_TIMED 1.0 /* in one node, whose paths are all alike in that */
#define LEAST_PATIENCE_ON_HOST 0.5
#define LEAST_START_PATIENCE 10.0
#define PATIENCE_PER_STALLED_SECOND 4.0
#define RANKS_PER_SECOND_OF_PATIENCE 4096.0 /* the agents of a large job report less often */

/* With this, a dead InfiniBand path is an error that names its adapter after 2 s, and not 30. */
#define SHORT_IB_TIMEOUT 16
#define SHORT_IB_TIMEOUT_SETTING "NCCL_IB_TIMEOUT=16"

struct tpv_note {
    struct tpv_symptom symptom;
    struct tpv_note *next;
};

bool tpv_has_time(const struct tpv_job *job)
{
    return tpv_now() + SHORTEST_TRIAL_SECONDS < job->deadline;
}

bool tpv_retest(struct tpv_job *job, struct tpv_report *report, struct tpv_trial *trials, int count,
                double patience)
{
    struct tpv_error err;

    if (!tpv_has_time(job) || job->run_trials(job, trials, count, patience, &err) < 0)
        return false;
    for (int i = 0; i < count; i++) {
        tpv_weigh_slowness(job, &trials[i], report);
        tpv_report_take_findings(report, &trials[i]);
    }
    return true;
}

/* The host back end has one network, and no rails. */
static bool place_ranks(struct tpv_retests *retests)
{
    const struct tpv_job *job = retests->job;
    struct tpv_position *places = calloc((size_t)retests->size, sizeof *places);
    const bool placed = places && tpv_fabric_places(job, retests->ranks, retests->size, places) &&
                        tpv_locator_place(retests->locator, places);

    if (job->settings.backend == TPV_BACKEND_HOST)
        tpv_locator_assume_rails(retests->locator, true);
    else if (tpv_nccl_number(job->members[retests->ranks[0]].facts.nccl_settings, "NCCL_CROSS_NIC",
                             2) == 0)
        tpv_locator_assume_rails(retests->locator, false);
    free(places);
    return placed;
}

bool tpv_retests_open(struct tpv_retests *retests, const bool *left_out)
{
    const struct tpv_job *job = retests->job;
    const struct tpv_trial *first = retests->first;
    int *node_of = calloc((size_t)first->size, sizeof(int));
    int *numbers = calloc((size_t)job->nodes + 1, sizeof(int)), nodes = 0;

    retests->ranks = calloc((size_t)first->size, sizeof(int));
    for (int i = 0; node_of && numbers && retests->ranks && i < first->size; i++) {
        const int rank = first->ranks[i], node = job->members[rank].node;

        if (!job->members[rank].reachable || node < 0 || (left_out && left_out[rank]))
            continue;
        if (!numbers[node])
            numbers[node] = ++nodes;
        node_of[retests->size] = numbers[node] - 1;
        retests->ranks[retests->size++] = rank;
    }
    if (retests->size)
        retests->locator = tpv_locator_new(node_of, retests->size);
    free(node_of);
    free(numbers);
    return retests->size && retests->ranks && retests->locator && place_ranks(retests);
}

void tpv_retests_close(struct tpv_retests *retests)
{
    for (struct tpv_note *next; retests->notes; retests->notes = next) {
        next = retests->notes->next;
        free(retests->notes);
    }
    tpv_locator_free(retests->locator);
    free(retests->ranks);
    retests->locator = NULL;
    retests->ranks = NULL;
    retests->size = 0;
}

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int tpv_retests_index(const struct tpv_retests *retests, int rank)
{
    const int *found =
        bsearch(&rank, retests->ranks, (size_t)retests->size, sizeof rank, compare_ints);

    return found ? (int)(found - retests->ranks) : -1;
}

/* Never shortened to fit the deadline: a trial that this cuts off counts for nothing. A retest
 * of speed gets it all, since a hang there is news, and stops the job. */
static double patience_for(const struct tpv_retests *retests, const struct tpv_variation *how)
{
    const struct tpv_job *job = retests->job;
    const double stall = fmax(retests->longest_stall, retests->first->longest_stall);
    const double least = (job->settings.backend == TPV_BACKEND_HOST  ? LEAST_PATIENCE_ON_HOST
                          : job->nodes == 1 && retests->longest_pass ? LEAST_PATIENCE_ONCE_TIMED
                                                                     : LEAST_PATIENCE) +
                         job->size / RANKS_PER_SECOND_OF_PATIENCE;

    if (retests->judge || how->patient)
        return job->patience;
    return fmin(fmax(PATIENCE_PER_STALLED_SECOND * stall, least), job->patience);
}

/* One rank that is slow to start must not hold up every round. A group that this cuts short tells
 * nothing. */
static double start_patience_for(const struct tpv_retests *retests, const struct tpv_variation *how,
                                 int size)
{
    if (retests->traces_start || how->patient || !retests->longest_pass ||
        size > TPV_ALLTOALL_RANKS)
        return 0;
    return fmin(LEAST_START_PATIENCE + 2 * retests->longest_pass, retests->job->start_patience);
}

/* A pass over sockets says nothing of the network that the job would use. */
static bool fell_back_unasked(const struct tpv_retests *retests, const struct tpv_trial *trial)
{
    const struct tpv_nccl_account *before = tpv_trial_account(retests->first, trial->ranks[0]);

    for (const char *const *change = trial->environment; *change; change++)
        if (strcmp(*change, TPV_NO_INFINIBAND) == 0 || strcmp(*change, TPV_NO_PLUGIN_NETWORK) == 0)
            return false;
    return trial->outcomes->nccl && tpv_nccl_uses_sockets(trial->outcomes->nccl) &&
           before->network[0] && !tpv_nccl_uses_sockets(before);
}

/* A check that does not apply to a group says nothing about it. */
static bool was_exercised(const struct tpv_retests *retests, const struct tpv_trial *trial)
{
    TPV_FOR_RESULT (result, i, trial)
        if (result->check == retests->check && result->cases)
            return true;
    return false;
}

static bool lost_a_task(const struct tpv_trial *trial)
{
    for (int i = 0; i < trial->size; i++)
        if (trial->outcomes[i].state == TPV_RANK_UNREACHABLE || trial->outcomes[i].unkillable)
            return true;
    return false;
}

static enum tpv_group_result result_of(const struct tpv_retests *retests,
                                       const struct tpv_trial *trial, struct tpv_symptom *symptom)
{
    *symptom = tpv_symptom_of_data(trial);
    if (symptom->kind == TPV_SYMPTOM_NONE)
        *symptom = tpv_symptom_of_ending(trial);

    /* Ranks that never reached the probe failed for some other reason, such as a slow file system.
     */
    if (symptom->kind != TPV_SYMPTOM_NONE)
        return symptom->check < 0 || symptom->from_outside ||
                       (symptom->starting && trial->start_patience) || lost_a_task(trial)
                   ? TPV_GROUP_UNKNOWN
                   : TPV_GROUP_FAILED;
    if (trial->ending != TPV_ENDING_FINISHED || !was_exercised(retests, trial) ||
        fell_back_unasked(retests, trial))
        return TPV_GROUP_UNKNOWN;
    return retests->judge ? retests->judge(retests, trial, symptom) : TPV_GROUP_PASSED;
}

/* Most groups of a round fail alike, and share a note. */
static void *keep_note(struct tpv_retests *retests, const struct tpv_symptom *symptom)
{
    struct tpv_note *note = retests->notes;

    if (note && note->symptom.kind == symptom->kind && note->symptom.check == symptom->check &&
        note->symptom.starting == symptom->starting &&
        strcmp(note->symptom.detail, symptom->detail) == 0)
        return &note->symptom;
    note = malloc(sizeof *note);
    if (!note)
        return NULL;
    *note = (struct tpv_note){ *symptom, retests->notes };
    retests->notes = note;
    return &note->symptom;
}

/* What was merely slow has now hung, died or given wrong data. */
static void report_breakdown(struct tpv_retests *retests, const struct tpv_trial *trial,
                             const struct tpv_symptom *symptom)
{
    const struct tpv_ranks ranks = { trial->ranks, trial->size };
    char seen[1400];

    if (retests->broke)
        return;
    retests->broke = true;
    tpv_symptom_tell(symptom, trial, retests->report, seen, sizeof seen);
    tpv_report_add(retests->report,
                   TPV_FINDING(tpv_untraced_id(symptom), .check = tpv_catalog_name(retests->check),
                               .suspects = ranks),
                   "in a retest of the speed of %s, %s",
                   tpv_name_ranks(retests->report, ranks).text, seen);
}

static void learn(struct tpv_retests *retests, const struct tpv_trial *trial,
                  struct tpv_group *group)
{
    struct tpv_symptom symptom;

    for (int i = 0; i < trial->size; i++) {
        const struct tpv_facts *closer = trial->outcomes[i].facts;
        const struct tpv_nccl_account *nccl = trial->outcomes[i].nccl;
        struct tpv_member *member = &retests->job->members[trial->ranks[i]];
        struct tpv_facts *known = &member->facts;

        /* In a larger group, a neighbour may relay for it. */
        if (nccl && trial->size == 2 && !member->adapter[0])
            tpv_text_copy(member->adapter, sizeof member->adapter, nccl->own_adapter);
        if (closer && !known->obstacles)
            known->obstacles = closer->obstacles;
        if (closer && !known->handicap)
            known->handicap = closer->handicap;
    }
    group->result = result_of(retests, trial, &symptom);
    if (group->result == TPV_GROUP_FAILED && retests->judge && symptom.kind != TPV_SYMPTOM_SLOW)
        report_breakdown(retests, trial, &symptom);
    if (group->result == TPV_GROUP_FAILED && !(group->note = keep_note(retests, &symptom)))
        group->result = TPV_GROUP_UNKNOWN;
    if (group->result == TPV_GROUP_PASSED) {
        retests->longest_stall = fmax(retests->longest_stall, trial->longest_stall);
        retests->longest_pass = fmax(retests->longest_pass, trial->seconds);
    }
}

static bool run_round(struct tpv_retests *retests, struct tpv_group *groups, int count,
                      const struct tpv_variation *how, const char *const *environment)
{
    struct tpv_trial *trials = calloc((size_t)count + 1, sizeof *trials);
    int *ranks = calloc((size_t)retests->size, sizeof *ranks), used = 0;
    const double began = tpv_now();

    for (int i = 0; trials && ranks && i < count; i++) {
        trials[i] = (struct tpv_trial){
            .ranks = ranks + used,
            .size = groups[i].size,
            .checks = retests->probe,
            .environment = how->environments ? how->environments[i] : environment,
            .own_gpu_only = how->own_gpu_only,
            .recurs = how->recurs,
            .start_patience = start_patience_for(retests, how, groups[i].size),
        };
        for (int k = 0; k < groups[i].size; k++)
            ranks[used++] = retests->ranks[groups[i].ranks[k]];
    }

    const bool ran =
        trials && ranks &&
        tpv_retest(retests->job, retests->report, trials, count, patience_for(retests, how));
    for (int i = 0; ran && i < count; i++) {
        learn(retests, &trials[i], &groups[i]);
        tpv_trial_clear(&trials[i]);
    }
    retests->round_seconds = tpv_now() - began;
    free(trials);
    free(ranks);
    return ran;
}

const char *tpv_closer_look(const struct tpv_retests *retests)
{
    return retests->judge ? TPV_CLOSER_LOOK "=speed" : TPV_CLOSER_LOOK "=pcie";
}

bool tpv_retests_run(struct tpv_retests *retests, struct tpv_group *groups, int count,
                     const struct tpv_variation *how)
{
    const char *const environment[] = { tpv_closer_look(retests), NULL };

    return run_round(retests, groups, count, how ? how : &(struct tpv_variation){ 0 }, environment);
}

void tpv_retests_search(struct tpv_retests *retests)
{
    const struct tpv_job *job = retests->job;
    const long ib_timeout = tpv_nccl_number(job->members[retests->ranks[0]].facts.nccl_settings,
                                            "NCCL_IB_TIMEOUT", SHORT_IB_TIMEOUT + 1);
    const bool hurry = !retests->judge && ib_timeout > SHORT_IB_TIMEOUT;
    const char *const environment[] = { tpv_closer_look(retests),
                                        hurry ? SHORT_IB_TIMEOUT_SETTING : NULL, NULL };
    const double half = (job->deadline - tpv_now()) / 2;
    const int rounds_wanted = 1 + (job->members[retests->ranks[0]].facts.nccl_settings.count > 0);
    const double waiting = retests->first->ending == TPV_ENDING_HUNG ? job->patience : 0;

    /* Nothing may start beside a retest of speed. */
    const struct tpv_variation how = { .recurs = !retests->judge };

    /* Time is kept for this round, one without the job's settings, and the one that confirms. */
    for (struct tpv_round *round; (round = tpv_locator_plan(retests->locator));) {
        const double wanted = rounds_wanted * retests->round_seconds +
                              fmax(retests->round_seconds, retests->longest_pass + waiting);

        if (tpv_now() + fmin(wanted, half) > job->deadline ||
            !run_round(retests, round->groups, round->count, &how, environment))
            return;
        tpv_locator_record(retests->locator);
    }
}

bool *tpv_list_broken(const struct tpv_job *job, const struct tpv_report *report)
{
    bool *broken = calloc((size_t)job->size, sizeof *broken);

    TPV_FOR (finding, report->findings) {
        if (!broken || finding->verdict != TPV_HARDWARE)
            continue;
        TPV_FOR (rank, finding->ranks)
            if (*rank >= 0 && *rank < job->size)
                broken[*rank] = true;
        for (int rank = 0; !finding->ranks.count && rank < job->size; rank++)
            broken[rank] |= tpv_names_have(finding->nodes, tpv_report_rank(report, rank)->node);
    }
    return broken;
}
