/* Slurm's entry points. */
#include "plugin/hooks.h"

#include "plugin/no_program.h"
#include "plugin/restart.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

SPANK_PLUGIN(tp_validate, 1)

enum { OPTION_LEVEL, OPTION_ARGS };

static struct tpv_site site;
static struct tpv_user_options user;

/* Slurm reads the variable of the job around us first, and then the command line. */
static int take_args(const char *value, bool remote)
{
    static bool read_variable;
    const char *inherited = getenv(TPV_INHERITED_OPTION "_args"), *all = getenv(TPV_ENV_ALL_ARGS);
    const bool inherits = !remote && !read_variable && inherited && strcmp(value, inherited) == 0;
    const bool joins = !remote && user.args && !user.inherits_args;
    char *args;

    read_variable = true;
    if (asprintf(&args, "%s%s%s", joins ? user.args : "", joins ? " " : "",
                 inherits && all ? all : value) < 0)
        return -1;
    free(user.args);
    user.args = args;
    user.inherits_args = inherits;
    if (joins)
        setenv(TPV_ENV_ALL_ARGS, args, 1);
    else if (!remote && !inherits)
        unsetenv(TPV_ENV_ALL_ARGS);
    return 0;
}

static int take_option(int which, const char *value, int remote)
{
    if (!value || strcmp(value, TPV_NO_VALUE) == 0)
        value = "";
    if (which == OPTION_ARGS)
        return take_args(value, remote);
    free(user.level);
    user.level = strdup(value);
    if (spank_context() == S_CTX_LOCAL && !tpv_user_turned_off(&user))
        tpv_no_program_watch(site.command);
    return user.level ? 0 : -1;
}

static struct spank_option options[] = {
    { "tp-validate", "LEVEL",
      "prove that the job's GPUs and collectives work before the program starts: quick, standard "
      "(the default), deep, passive or off",
      2, OPTION_LEVEL, take_option },
    { "tp-validate-args", "OPTIONS", "options for that validation: see tp-validate(1)", 1,
      OPTION_ARGS, take_option },
};

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    site = tpv_site_read(argc, argv);
    if (spank_context() == S_CTX_SLURMD) {
        tpv_slurmd_init(&site);
        return 0;
    }
    for (size_t i = 0; i < TPV_COUNT(options); i++)
        spank_option_register(spank, &options[i]);
    if (spank_context() != S_CTX_REMOTE)
        tpv_restart_prepare();
    if (spank_context() == S_CTX_LOCAL)
        tpv_srun_init();
    else if (spank_context() == S_CTX_REMOTE)
        tpv_step_init(spank, &site);
    return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
    (void)spank, (void)argc, (void)argv;
    if (spank_context() == S_CTX_LOCAL)
        tpv_srun_options_read(&site, &user);
    else if (spank_context() == S_CTX_ALLOCATOR)
        tpv_allocator_options_read(&site, &user);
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
    tpv_step_user_init(spank);
    return 0;
}

int slurm_spank_task_init_privileged(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    tpv_step_task_init_privileged(spank, &site, &user);
    return 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    tpv_step_task_init(spank);
    return 0;
}

int slurm_spank_task_exit(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    tpv_step_task_exit(spank, &site);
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
