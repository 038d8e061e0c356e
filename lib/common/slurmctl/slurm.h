/* Slurm's own commands, which look the same in every release. */
#ifndef TPV_SLURMCTL_SLURM_H
#define TPV_SLURMCTL_SLURM_H

#include "common/base/error.h"

#include <limits.h>
#include <stdbool.h>

struct tpv_slurm {
    char bin[PATH_MAX];  /* the folder of srun, scontrol and scancel */
    const char *cluster; /* for scontrol, where it is not this host's own; else NULL */
    double deadline;     /* until when a call that finds no answer is made again */
};

/* Inside one of Slurm's programs: the commands that were installed with it. */
int tpv_slurm_find_own(struct tpv_slurm *slurm, struct tpv_error *err);

/* In the command: where the plugin says, on PATH, with a slurmd above this process, or in the usual
 * places. */
int tpv_slurm_find(struct tpv_slurm *slurm, struct tpv_error *err);

/* Runs the command that words[0] names; words ends with NULL. With output, the caller gets and
 * frees its standard output, less the last newline. An order may arrive twice. */
int tpv_slurm_call(const struct tpv_slurm *slurm, const char *const *words, char **output,
                   struct tpv_error *err);

#define TPV_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* A value in the output of `scontrol show config`, which holds only the site's own text. */
bool tpv_slurm_setting(const char *config, const char *key, char *value, size_t size);

#endif
