#include "leader/diagnose/retest.h"

#include "common/base/clock.h"
#include "common/model/merge.h"
#include "common/model/names.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SHORTEST_TRIAL_SECONDS 0.3

/* A loaded machine stalls a healthy group for less than this. */
#define LEAST_PATIENCE 2.0
#define PATIENCE_PER_HEALTHY_SECOND 2.0

/* What optional rounds may take together. */
#define FIRMING_SHARE_OF_TIMEOUT 0.1
#define LONGEST_FIRMING_SECONDS 10.0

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
    for (int i = 0; i < count; i++)
        tpv_report_take_findings(report, &trials[i]);
    return true;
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
    return retests->locator != NULL;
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
    retests->size = retests->healthy_size = 0;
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

/* How long the probe took while things went well, or as far as they did. */
static double healthy_seconds(const struct tpv_retests *retests, int size)
{
    const struct tpv_trial *first = retests->first;
    const bool hung = first->ending == TPV_ENDING_HUNG;
    bool connected = false;

    if (size <= retests->healthy_size)
        return retests->healthy_seconds;
    for (int i = 0; i < first->size; i++)
        connected |= first->outcomes[i].collectives > 0;
    if (!connected && retests->job->settings.backend == TPV_BACKEND_CUDA)
        return INFINITY; /* nothing tells how long NCCL takes to start here */
    return fmax(retests->healthy_seconds, first->seconds - (hung ? retests->job->patience : 0));
}

/* Never shortened to fit the deadline: a trial that this cuts off counts for nothing. A retest
 * of speed gets it all, since a hang there is news, and stops the job. */
static double patience_for(const struct tpv_retests *retests, int size)
{
    const double wanted = PATIENCE_PER_HEALTHY_SECOND * healthy_seconds(retests, size);

    return retests->judge ? retests->job->patience
                          : fmin(fmax(wanted, LEAST_PATIENCE), retests->job->patience);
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
        return symptom->check < 0 || lost_a_task(trial) ? TPV_GROUP_UNKNOWN : TPV_GROUP_FAILED;
    if (trial->ending != TPV_ENDING_FINISHED || !was_exercised(retests, trial))
        return TPV_GROUP_UNKNOWN;
    return retests->judge ? retests->judge(retests, trial, symptom) : TPV_GROUP_PASSED;
}

/* Most groups of a round fail alike, and share a note. */
static void *keep_note(struct tpv_retests *retests, const struct tpv_symptom *symptom)
{
    struct tpv_note *note = retests->notes;

    if (note && note->symptom.kind == symptom->kind && note->symptom.check == symptom->check &&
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
        struct tpv_facts *known = &retests->job->members[trial->ranks[i]].facts;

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
        retests->healthy_seconds = fmax(retests->healthy_seconds, trial->seconds);
        retests->healthy_size = TPV_MAX(retests->healthy_size, trial->size);
    }
}

/* Returns the size of the largest. */
static int fill_trials(const struct tpv_retests *retests, const struct tpv_group *groups, int count,
                       const struct tpv_trial *model, struct tpv_trial *trials, int *ranks)
{
    int largest = 0;

    for (int i = 0; i < count; i++) {
        trials[i] = *model;
        trials[i].ranks = ranks;
        trials[i].size = groups[i].size;
        for (int k = 0; k < groups[i].size; k++)
            *ranks++ = retests->ranks[groups[i].ranks[k]];
        largest = TPV_MAX(largest, groups[i].size);
    }
    return largest;
}

bool tpv_retests_run(struct tpv_retests *retests, struct tpv_group *groups, int count,
                     const struct tpv_trial *how)
{
    const char *const closer_look[] = { retests->judge ? TPV_CLOSER_LOOK "=speed"
                                                       : TPV_CLOSER_LOOK "=pcie",
                                        NULL };
    const struct tpv_trial model = {
        .checks = retests->probe,
        .environment = how && how->environment ? how->environment : closer_look,
        .own_gpu_only = how && how->own_gpu_only,
    };
    struct tpv_job *job = retests->job;
    struct tpv_trial *trials = calloc((size_t)count + 1, sizeof *trials);
    int *ranks = calloc((size_t)retests->size, sizeof *ranks);
    const double began = tpv_now();
    bool ran = trials && ranks;

    if (ran) {
        const int largest = fill_trials(retests, groups, count, &model, trials, ranks);

        ran = tpv_retest(job, retests->report, trials, count, patience_for(retests, largest));
    }
    for (int i = 0; ran && i < count; i++) {
        learn(retests, &trials[i], &groups[i]);
        tpv_trial_clear(&trials[i]);
    }
    retests->round_seconds = tpv_now() - began;
    free(trials);
    free(ranks);
    return ran;
}

void tpv_retests_search(struct tpv_retests *retests)
{
    const struct tpv_job *job = retests->job;
    double spare = fmin(FIRMING_SHARE_OF_TIMEOUT * job->settings.timeout, LONGEST_FIRMING_SECONDS);

    for (struct tpv_round *round; (round = tpv_locator_plan(retests->locator));) {
        /* Time is kept for the rounds that look for a workaround. */
        const bool affordable = retests->round_seconds < spare &&
                                tpv_now() + 4 * retests->round_seconds < job->deadline;

        if ((round->optional && !affordable) ||
            !tpv_retests_run(retests, round->groups, round->count, NULL))
            return;
        if (round->optional)
            spare -= retests->round_seconds;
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
