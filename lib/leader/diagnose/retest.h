/* A search for culprits in a real job: it runs the locator's rounds as trials, in the time left. */
#ifndef TPV_DIAGNOSE_RETEST_H
#define TPV_DIAGNOSE_RETEST_H

#include "leader/diagnose/symptom.h"
#include "leader/locate/locator.h"

/* The changes that ask for sockets, in place of NCCL's own verbs and of a plugin. */
#define TPV_NO_INFINIBAND "NCCL_IB_DISABLE=1"
#define TPV_NO_PLUGIN_NETWORK "NCCL_NET=Socket"

struct tpv_note;

struct tpv_retests {
    struct tpv_job *job;
    struct tpv_report *report;
    const struct tpv_trial *first;
    int check;           /* which a group must get through to pass */
    tpv_check_set probe; /* what retests run: that, and perhaps more */

    /* For retests of speed: finds fault with a trial that finished with right data. */
    enum tpv_group_result (*judge)(const struct tpv_retests *retests, const struct tpv_trial *trial,
                                   struct tpv_symptom *symptom);
    void *standard; /* for judge */

    /* The locator's rank i is the job's ranks[i]. A failed group's note is a struct tpv_symptom. */
    struct tpv_locator *locator;
    int *ranks;
    int size;

    bool traces_start; /* the first trial's start never ended */
    bool broke;        /* a retest of speed has failed outright, and that is reported */
    struct tpv_note *notes;
    double longest_stall, longest_pass; /* of the retests that have passed */
    double round_seconds;               /* of the last round */
};

/* Takes the ranks of the first trial that can still be reached, less those left out, which is NULL
 * or has a flag for each rank of the job. False where there are none, or memory is short. */
bool tpv_retests_open(struct tpv_retests *retests, const bool *left_out);

/* It may then be opened again, to start afresh. */
void tpv_retests_close(struct tpv_retests *retests);

/* The locator's number for a rank of the job, or -1. */
int tpv_retests_index(const struct tpv_retests *retests, int rank);

/* How a round differs from the first trial. */
struct tpv_variation {
    const char *const *const *environments; /* one for each group, as a trial takes it; or NULL */
    bool own_gpu_only;
    bool patient;
    bool recurs; /* as in a trial */
};

/* Sets the groups' results. how may be NULL. False, with nothing run, when time is up. */
bool tpv_retests_run(struct tpv_retests *retests, struct tpv_group *groups, int count,
                     const struct tpv_variation *how);

/* Belongs in every environment of a variation: see TPV_CLOSER_LOOK. */
const char *tpv_closer_look(const struct tpv_retests *retests);

/* Runs the locator's rounds until it is satisfied, or only the time to confirm a culprit is left.
 */
void tpv_retests_search(struct tpv_retests *retests);

/* A flag for each rank of the job: a hardware finding names it, or its whole node. The caller frees
 * them. */
bool *tpv_list_broken(const struct tpv_job *job, const struct tpv_report *report);

/* Runs trials, and has the report take what they find. False, with nothing run, when time is up. */
bool tpv_retest(struct tpv_job *job, struct tpv_report *report, struct tpv_trial *trials, int count,
                double patience);

/* Whether a trial could still give a result. */
bool tpv_has_time(const struct tpv_job *job);

#endif
