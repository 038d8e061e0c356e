/* Slurm's entry points. */
#include "plugin/hooks.h"

#include "plugin/no_program.h"
#include "plugin/step_log.h"

#include <stdlib.h>
#include <string.h>

SPANK_PLUGIN(tp_validate, 1)

enum { OPTION_LEVEL, OPTION_ARGS };

static struct tpv_site site;
static struct tpv_wish wish;

static int take_option(int which, const char *value, int remote)
{
    char **slot = which == OPTION_LEVEL ? &wish.level : &wish.args;

    (void)remote;
    free(*slot);
    *slot = strdup(value && strcmp(value, TPV_NO_VALUE) != 0 ? value : "");
    if (which == OPTION_LEVEL && spank_context() == S_CTX_LOCAL && !tpv_wish_is_off(&wish))
        tpv_no_program_watch(site.command);
    return *slot ? 0 : -1;
}

static struct spank_option options[] = {
    { "tp-validate", "LEVEL",
      "prove that the job's GPUs and collectives work before the program starts: quick, standard "
      "(the default), deep or off",
      2, OPTION_LEVEL, take_option },
    { "tp-validate-args", "OPTIONS", "options for that validation: see tp-validate(1)", 1,
      OPTION_ARGS, take_option },
};

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    site = tpv_site_read(argc, argv);
    if (spank_context() == S_CTX_SLURMD) {
        if (site.mistake)
            slurm_error(TPV_SITE_MISTAKE, site.mistake);
        return 0;
    }
    for (size_t i = 0; i < TPV_COUNT(options); i++)
        spank_option_register(spank, &options[i]);
    if (spank_context() == S_CTX_LOCAL)
        tpv_srun_init();
    return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
    (void)spank, (void)argc, (void)argv;
    if (spank_context() == S_CTX_LOCAL)
        tpv_srun_options_read(&site, &wish);
    else if (spank_context() == S_CTX_ALLOCATOR)
        tpv_allocator_options_read(&site, &wish);
    return 0;
}

int slurm_spank_local_user_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    tpv_srun_before_launch(spank, &site);
    return 0;
}

int slurm_spank_user_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    tpv_step_init(spank);
    return 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    tpv_step_task_init(spank, &site, &wish);
    return 0;
}

int slurm_spank_task_exit(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    tpv_step_log_task_ended(spank, &site);
    return 0;
}

/* The prolog and the epilog each run in a process of their own, without slurm_spank_init. */
int slurm_spank_job_prolog(spank_t spank, int argc, char **argv)
{
    site = tpv_site_read(argc, argv);
    return tpv_job_prolog(spank, &site);
}

int slurm_spank_job_epilog(spank_t spank, int argc, char **argv)
{
    site = tpv_site_read(argc, argv);
    tpv_job_epilog(spank, &site);
    return 0;
}
