/* Signals with which Slurm and users warn a program, as before a checkpoint. They reach every
 * process of a job, and none of ours is meant. */
#ifndef TPV_BASE_NOTICES_H
#define TPV_BASE_NOTICES_H

#include <signal.h>
#include <stdbool.h>

struct tpv_notices {
    struct sigaction actions[NSIG];
};

bool tpv_is_notice(int number);

/* Programs that this process starts inherit that. before may be NULL. */
void tpv_notices_ignore(struct tpv_notices *before);
void tpv_notices_restore(const struct tpv_notices *before);

#endif
