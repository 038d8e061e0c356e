/* The plugin's work in each of Slurm's contexts. No hook returns a failure to Slurm, except the
 * prolog's once it has drained its node: most would drain the node or lose the step. */
#ifndef TPV_PLUGIN_HOOKS_H
#define TPV_PLUGIN_HOOKS_H

#include "plugin/request.h"

#include <slurm/spank.h>

/* Slurm hands the options of sbatch and salloc to every srun below them in these. */
#define TPV_OPTION_VARIABLE "_SLURM_SPANK_OPTION_tp_validate_tp_validate"
#define TPV_INHERITED_OPTION "SLURM_SPANK_" TPV_OPTION_VARIABLE

/* Of an option that is given twice, Slurm hands on only the last value. This has them joined. */
#define TPV_ENV_ALL_ARGS "SLURM_TP_VALIDATE_ALL_ARGS"

/* How Slurm spells an option without a value. */
#define TPV_NO_VALUE "(null)"

/* srun, sbatch and salloc */
void tpv_srun_init(void);
void tpv_srun_options_read(const struct tpv_site *site, const struct tpv_user_options *user);
void tpv_srun_before_launch(spank_t spank, const struct tpv_site *site);
void tpv_allocator_options_read(const struct tpv_site *site, const struct tpv_user_options *user);

/* slurmstepd */
void tpv_step_init(spank_t spank, const struct tpv_site *site);
void tpv_step_user_init(spank_t spank);
void tpv_step_task_init_privileged(spank_t spank, const struct tpv_site *site,
                                   struct tpv_user_options *user);
void tpv_step_task_init(spank_t spank);
void tpv_step_task_exit(spank_t spank, const struct tpv_site *site);

/* slurmd, as it starts */
void tpv_slurmd_init(const struct tpv_site *site);

/* The job's prolog and epilog, as root. -1 keeps the job off the node. */
int tpv_job_prolog(spank_t spank, const struct tpv_site *site);
void tpv_job_epilog(spank_t spank, const struct tpv_site *site);

#endif
