/* A search for culprits in a real job: it runs the locator's rounds as trials, in the time left. */
#ifndef TPV_DIAGNOSE_RETEST_H
#define TPV_DIAGNOSE_RETEST_H

#include "leader/diagnose/symptom.h"
#include "leader/locate/locator.h"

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
    const void *standard; /* for judge */

    /* The locator's rank i is the job's ranks[i]. A failed group's note is a struct tpv_symptom. */
    struct tpv_locator *locator;
    int *ranks;
    int size;

    bool broke; /* a retest of speed has failed outright, and that is reported */
    struct tpv_note *notes;
    double healthy_seconds; /* the longest that a passing retest took... */
    int healthy_size;       /* ...and the largest of them */
    double round_seconds;   /* of the last round */
};

/* Takes the ranks of the first trial that can still be reached, less those left out, which is NULL
 * or has a flag for each rank of the job. False where there are none, or memory is short. */
bool tpv_retests_open(struct tpv_retests *retests, const bool *left_out);

/* It may then be opened again, to start afresh. */
void tpv_retests_close(struct tpv_retests *retests);

/* The locator's number for a rank of the job, or -1. */
int tpv_retests_index(const struct tpv_retests *retests, int rank);

/* Sets the groups' results. how gives the trials' environment and binding, or is NULL. False,
 * with nothing run, when time is up. */
bool tpv_retests_run(struct tpv_retests *retests, struct tpv_group *groups, int count,
                     const struct tpv_trial *how);

/* Runs the locator's rounds until it is satisfied or time is up. */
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
