/* The parts of a run that checks do not see. */
#ifndef TPV_RANK_CHECKS_RUN_PRIVATE_H
#define TPV_RANK_CHECKS_RUN_PRIVATE_H

#include "rank/checks/check.h"

struct tpv_split_comm;
struct tpv_kept;
struct tpv_verifier;

struct tpv_run_private {
    struct tpv_pool pool;
    struct tpv_comm *world;
    struct tpv_split_comm *groups;
    struct tpv_kept *kept;
    char *scratch;
    size_t scratch_size, scratch_used;
    struct tpv_verifier *verifier;
    struct tpv_result *result; /* of the running check */
};

/* Completes a run whose settings, team, transport and description the caller has set. card lists
 * the ranks on this rank's GPU; NULL stands for the rank alone. */
int tpv_run_open(struct tpv_run *run, const int *card, int card_size, struct tpv_error *err);

/* Closes all that the run has opened, and its device and team. */
void tpv_run_close(struct tpv_run *run);

/* Lets the world's communicator form in the background. */
int tpv_run_start_world(struct tpv_run *run, struct tpv_error *err);

/* Allocates the scratch, where there is none yet. */
int tpv_run_reserve(struct tpv_run *run, size_t bytes, struct tpv_error *err);

/* Runs a check that is not passive, once all ranks are there and have its scratch. */
int tpv_run_check(struct tpv_run *run, const struct tpv_check *check, struct tpv_result *res,
                  struct tpv_error *err);

void tpv_verifier_free(struct tpv_run *run);

#endif
