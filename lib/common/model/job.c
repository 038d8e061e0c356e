#include "common/model/job.h"

#include <stdlib.h>

void tpv_outcome_clear(struct tpv_outcome *outcome)
{
    for (int check = 0; check < TPV_CHECK_COUNT; check++) {
        if (outcome->results[check])
            tpv_result_clear(outcome->results[check]);
        free(outcome->results[check]);
        outcome->results[check] = NULL;
    }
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
