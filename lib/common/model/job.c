#include "common/model/job.h"

#include <stdlib.h>
#include <string.h>

void tpv_outcome_clear(struct tpv_outcome *outcome)
{
    for (int check = 0; check < TPV_CHECK_COUNT; check++) {
        if (outcome->results[check])
            tpv_result_clear(outcome->results[check]);
        free(outcome->results[check]);
        outcome->results[check] = NULL;
    }
    free(outcome->nccl);
    outcome->nccl = NULL;
}

void tpv_trial_clear(struct tpv_trial *trial)
{
    for (int i = 0; trial->outcomes && i < trial->size; i++)
        tpv_outcome_clear(&trial->outcomes[i]);
    free(trial->outcomes);
    trial->outcomes = NULL;
}

bool tpv_trial_saw_wrong(const struct tpv_trial *trial)
{
    TPV_FOR_RESULT (result, i, trial)
        if (result->wrong)
            return true;
    return false;
}

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

const struct tpv_nccl_account *tpv_trial_account(const struct tpv_trial *trial, int rank)
{
    static const struct tpv_nccl_account none;
    const int *at = bsearch(&rank, trial->ranks, (size_t)trial->size, sizeof rank, compare_ranks);

    return at && trial->outcomes[at - trial->ranks].nccl ? trial->outcomes[at - trial->ranks].nccl
                                                         : &none;
}

bool tpv_job_spans_hosts(const struct tpv_job *job)
{
    for (int rank = 1; rank < job->size; rank++)
        if (strcmp(job->members[0].facts.host, job->members[rank].facts.host) != 0)
            return true;
    return false;
}

bool tpv_share_a_leaf(const struct tpv_member *a, const struct tpv_member *b)
{
    return a->facts.leaf && b->facts.leaf && strcmp(a->facts.leaf, b->facts.leaf) == 0;
}
