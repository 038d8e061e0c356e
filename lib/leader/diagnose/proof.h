/* The one place that decides whether what the diagnosis has seen proves a part broken.
 *
 * Proof is the device's own fatal state, which the passive rules judge; wrong data or a hang that
 * follows one part, beside healthy controls; or slowness with a witness. A signal, a limit, a
 * setting or a service is never hardware, so each is ruled out first. */
#ifndef TPV_DIAGNOSE_PROOF_H
#define TPV_DIAGNOSE_PROOF_H

#include "leader/diagnose/workaround.h"

struct tpv_ruling {
    enum tpv_verdict verdict;
    enum tpv_id id;
    char reason[900];       /* why it is not hardware, as a clause; or "" */
    const char *remedy;     /* NULL for that of the culprit's kind */
    struct tpv_names nodes; /* the culprits, where a known cause tells them better than retests */
    bool names_sample;      /* or the ranks of the failing group are */
};

/* What the retests of a failure or of slowness have found. */
struct tpv_case {
    const struct tpv_retests *retests;
    const struct tpv_culprit *culprit; /* NULL where the group's failure is unexplained */
    const struct tpv_group *sample;
    struct tpv_ranks ranks; /* the culprit's, in the job */
    const struct tpv_workaround *workaround;
    bool network_shared; /* see struct tpv_conclusion */
};
struct tpv_ruling tpv_rule_on(const struct tpv_case *c);

/* Why an adapter that alone fails along its rail is not proven broken, or NULL. */
const char *tpv_doubt_about_adapter(const struct tpv_job *job, const struct tpv_report *report,
                                    int rank);

/* Whether its slowness has a witness. */
bool tpv_adapter_counts_errors(const struct tpv_report *report, int rank, const char *adapter);

/* For a GPU that retests alone have found far slower than its like. */
struct tpv_ruling tpv_rule_on_slow_gpu(const struct tpv_retests *retests, int rank, bool confirmed);

/* A rank that finds a rate too low knows of no witness. Before its findings enter the report, this
 * makes a warning of each that has none. */
void tpv_weigh_slowness(const struct tpv_job *job, const struct tpv_trial *trial,
                        const struct tpv_report *report);

#endif
