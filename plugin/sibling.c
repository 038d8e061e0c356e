#include "plugin/sibling.h"

#include "common/base/text.h"

#include <errno.h>
#include <slurm/slurmdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

static bool starts(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* srun takes options from these variables, and those of plugins too: the sibling would inherit the
 * user's shape, enter their container, and validate itself. */
static bool passes(const char *variable)
{
    static const char *const kept[] = { "SLURM_CONF=", "SLURM_CONF_SERVER=", "SLURM_SACK_SOCKET=",
                                        "SLURM_JWT=",  "SLURM_NETWORK=",     "SLURM_PMIX_",
                                        "PMIX_MCA_" };
    static const char *const dropped[] = {
        "SLURM_", "_SLURM_", "SLURMD_",          "SRUN_",
        "PMIX_",  "PMI_",    "PYXIS_CONTAINER_", "TP_VALIDATE_PLUGIN_"
    };

    for (size_t i = 0; i < TPV_COUNT(kept); i++)
        if (starts(variable, kept[i]))
            return true;
    for (size_t i = 0; i < TPV_COUNT(dropped); i++)
        if (starts(variable, dropped[i]))
            return false;
    return true;
}

const char *tpv_sibling_cluster(void)
{
    return working_cluster_rec ? working_cluster_rec->name : NULL;
}

static void make_environment(struct tpv_strings *env, const struct tpv_strings *variables)
{
    for (char **variable = environ; *variable; variable++)
        if (passes(*variable))
            tpv_strings_add(env, "%s", *variable);
    for (int i = 0; i < variables->count; i++)
        tpv_strings_add(env, "%s", variables->list[i]);
    if (working_cluster_rec) {
        const bool v6 = strchr(working_cluster_rec->control_host, ':');

        tpv_strings_add(env, "SLURM_WORKING_CLUSTER=%s:%s%s%s:%u:%u", working_cluster_rec->name,
                        v6 ? "[" : "", working_cluster_rec->control_host, v6 ? "]" : "",
                        working_cluster_rec->control_port, working_cluster_rec->rpc_version);
    }
    env->incomplete |= variables->incomplete;
}

/* The ranks get what the user's tasks get, and the validator's own variables in any case. */
static void add_export(struct tpv_strings *argv, const char *export, const struct tpv_strings *env)
{
    const bool nothing = strcasecmp(export, "NONE") == 0 || strcasecmp(export, "NIL") == 0;
    char own[4096] = "";

    for (int i = 0; i < env->count; i++)
        if (starts(env->list[i], "TP_VALIDATE_"))
            tpv_text_append(own, sizeof own, ",%.*s", (int)strcspn(env->list[i], "="),
                            env->list[i]);
    tpv_strings_add(argv, "--export=%s%s", nothing ? "SLURM_CONF" : export, own);
}

static void add_options(struct tpv_strings *argv, const struct tpv_sibling *sibling,
                        const struct tpv_strings *env)
{
    /* A task that dies must not take the others with it, whatever the site's KillOnBadExit and
     * WaitTime: they are the ones to report it. Each rank chooses its own CPUs. */
    static const char *const fixed[] = { "--overlap", "--kill-on-bad-exit=0", "--wait=0",
                                         "--cpu-bind=none" };
    const struct tpv_subject *subject = sibling->subject;

    tpv_strings_add(argv, "--jobid=%u", subject->job);
    tpv_strings_add(argv, "--job-name=%s", sibling->name);
    tpv_strings_add(argv, "--mpi=%s", sibling->pmix ? "pmix" : "none");
    tpv_strings_add(argv, "--input=%s", sibling->validates ? "all" : "none");
    for (size_t i = 0; i < TPV_COUNT(fixed); i++)
        tpv_strings_add(argv, "%s", fixed[i]);
    if (sibling->overcommit)
        tpv_strings_add(argv, "--overcommit");
    if (!sibling->validates) {
        tpv_strings_add(argv, "--chdir=/");
        return;
    }
    if (subject->task_prolog)
        tpv_strings_add(argv, "--task-prolog=%s", subject->task_prolog);
    if (subject->network)
        tpv_strings_add(argv, "--network=%s", subject->network);
    if (subject->export)
        add_export(argv, subject->export, env);
    if (subject->propagate)
        tpv_strings_add(argv, "--propagate%s%s", *subject->propagate ? "=" : "",
                        subject->propagate);
    if (subject->chdir)
        tpv_strings_add(argv, "--chdir=%s", subject->chdir);
}

/* srun passes its own limits on. The user's are in these variables: srun has raised some of its
 * own by now, and a batch job's first task gets them only after the plugin has run. */
static void adopt_limits(void)
{
    static const struct {
        const char *variable;
        int resource;
    } limits[] = {
        { "SLURM_RLIMIT_MEMLOCK", RLIMIT_MEMLOCK }, { "SLURM_RLIMIT_NOFILE", RLIMIT_NOFILE },
        { "SLURM_RLIMIT_STACK", RLIMIT_STACK },     { "SLURM_RLIMIT_NPROC", RLIMIT_NPROC },
        { "SLURM_RLIMIT_DATA", RLIMIT_DATA },       { "SLURM_RLIMIT_AS", RLIMIT_AS },
        { "SLURM_RLIMIT_CORE", RLIMIT_CORE },       { "SLURM_RLIMIT_FSIZE", RLIMIT_FSIZE },
    };

    for (size_t i = 0; i < TPV_COUNT(limits); i++) {
        const char *value = getenv(limits[i].variable);
        struct rlimit limit;

        if (!value || getrlimit(limits[i].resource, &limit) < 0)
            continue;
        const rlim_t wanted = strtoull(value + (*value == 'U'), NULL, 10);
        limit.rlim_cur = TPV_MIN(wanted, limit.rlim_max);
        setrlimit(limits[i].resource, &limit);
    }
}

int tpv_sibling_start(const struct tpv_sibling *sibling, struct tpv_child *srun,
                      struct tpv_error *err)
{
    struct tpv_strings argv = { 0 }, env = { 0 };
    int result = 0;

    make_environment(&env, sibling->variables);
    tpv_strings_add(&argv, "%s/srun", sibling->slurm->bin);
    add_options(&argv, sibling, &env);
    char *hosts = tpv_shape_options(sibling->shape, &argv);
    for (int i = 0; i < sibling->program->count; i++)
        tpv_strings_add(&argv, "%s", sibling->program->list[i]);

    const struct tpv_command command = { argv.list, env.list, hosts, adopt_limits,
                                         .has_input = sibling->validates };
    if (!hosts || argv.incomplete || env.incomplete || sibling->program->incomplete)
        result = tpv_fail_memory(err);
    else if (tpv_child_start(srun, &command) < 0)
        result =
            tpv_fail_with(err, TPV_ID_SYSTEM_LIMIT, "Raise the limits on processes and open files.",
                          "cannot start srun: %s", strerror(errno));
    free(hosts);
    tpv_strings_clear(&argv);
    tpv_strings_clear(&env);
    return result;
}
