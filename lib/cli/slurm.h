/* Slurm's own commands. They, unlike its library, look the same in every release, can be given a
 * deadline, and are safe in the forked child of a daemon. */
#ifndef TPV_CLI_SLURM_H
#define TPV_CLI_SLURM_H

#include "core/error.h"

#include <limits.h>
#include <stdbool.h>

struct tpv_slurm {
    char bin[PATH_MAX]; /* the folder of srun, scontrol and scancel */
    double seconds;     /* the limit of each call */
};

/* Inside one of Slurm's programs: the commands that were installed with it. */
int tpv_slurm_find_own(struct tpv_slurm *slurm, struct tpv_error *err);

/* In the command: where the plugin says, on PATH, with a slurmd above this process, or in the usual
 * places. */
int tpv_slurm_find(struct tpv_slurm *slurm, struct tpv_error *err);

/* Runs the command that words[0] names; words ends with NULL. With output, the caller gets and
 * frees what it printed. */
int tpv_slurm_call(const struct tpv_slurm *slurm, const char *const *words, char **output,
                   struct tpv_error *err);

#define TPV_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* What `scontrol -d show job` says of one job. */
struct tpv_slurm_job {
    char id[16];
    char name[32]; /* as commands take it: a plain id can also mean a whole array */
    char *record;
};

int tpv_slurm_job_load(const struct tpv_slurm *slurm, const char *id, struct tpv_slurm_job *job,
                       struct tpv_error *err);
void tpv_slurm_job_clear(struct tpv_slurm_job *job);

#endif
