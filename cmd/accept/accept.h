/* The parts of tp-validate accept. */
#ifndef TPV_CMD_ACCEPT_ACCEPT_H
#define TPV_CMD_ACCEPT_ACCEPT_H

#include "cmd/subcommand.h"
#include "common/base/map.h"
#include "common/config/settings.h"
#include "common/slurmctl/slurm.h"

/* The value of a node's entry. Its data is why Slurm has it out of service, where that is so. */
enum tpv_fate { TPV_NODE_UNKNOWN, TPV_NODE_IN_TEST, TPV_NODE_UNUSABLE, TPV_NODE_CULPRIT };

struct tpv_acceptance {
    const struct tpv_call *call;
    struct tpv_slurm slurm;
    struct tpv_map nodes; /* in the order given */
    char partition[TPV_MAX_NAME];
    char reservation[64]; /* "" for a user, who cannot make one */
};

/* Calls Slurm with a fresh deadline. */
int tpv_accept_ask(struct tpv_acceptance *a, const char *const *words, char **text,
                   struct tpv_error *err);

/* Asks Slurm which nodes it can run a job on, and in which partition. The error is
 * TPV_ID_BAD_OPTION for a node that it lacks, and where no partition has them all. */
int tpv_accept_survey(struct tpv_acceptance *a, struct tpv_error *err);

/* A host list of the nodes of that fate, which the caller frees; NULL without memory. */
char *tpv_accept_list(const struct tpv_acceptance *a, enum tpv_fate fate, int *count);

/* Runs work while the nodes are reserved, and returns its exit status. */
int tpv_accept_reserved(struct tpv_acceptance *a, int (*work)(struct tpv_acceptance *a));

/* Makes the reservation last for one more test. */
void tpv_accept_renew(struct tpv_acceptance *a);

#endif
