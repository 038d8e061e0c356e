#include "plugin/memory.h"

#include "plugin/tres.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum enforcement { NONE, BY_CGROUP, BY_POLLING };

/* MiB that a rank and its task need, by back end and for `quick` or more. Polling also counts the
 * pages of libraries, which a cgroup can reclaim. docs/performance.md has the measurements. */
static int need_of_a_rank(const struct tpv_settings *settings, enum enforcement how)
{
    static const int needs[][2][2] = {
        [TPV_BACKEND_CUDA] = { { 350, 520 }, { 520, 820 } },
        [TPV_BACKEND_HOST] = { { 12, 24 }, { 60, 80 } },
    };
    const bool more = settings->checks & ~tpv_catalog_of_level(TPV_QUICK);

    if (!(settings->checks & ~tpv_catalog_of_kind(TPV_PASSIVE)))
        return needs[TPV_BACKEND_HOST][false][how == BY_POLLING];
    return needs[settings->backend][more][how == BY_POLLING];
}

static enum enforcement enforcement(const struct tpv_slurm *slurm)
{
    char *config, gather[256], tasks[256], constrain[16];
    struct tpv_error ignored;

    if (tpv_slurm_call(slurm, TPV_WORDS("scontrol", "show", "config"), &config, &ignored) < 0)
        return NONE;
    tpv_slurm_setting(config, "JobAcctGatherParams", gather, sizeof gather);
    tpv_slurm_setting(config, "TaskPlugin", tasks, sizeof tasks);
    tpv_slurm_setting(config, "ConstrainRAMSpace", constrain, sizeof constrain);
    free(config);
    if (strcasestr(gather, "OverMemoryKill"))
        return BY_POLLING;
    return strstr(tasks, "cgroup") && strcasecmp(constrain, "yes") == 0 ? BY_CGROUP : NONE;
}

int tpv_memory_check(const struct tpv_gate *gate, struct tpv_error *err)
{
    const slurm_job_info_t *job = gate->job.info;
    const struct tpv_settings *settings = &gate->request.settings;

    /* Slurm's library gives only the job's total, so this is the mean of the nodes. */
    const double memory = tpv_tres_memory(job->tres_alloc_str) / TPV_MAX(job->num_nodes, 1);
    const double ranks = (double)gate->shape.total / gate->shape.nodes.count;

    if (memory <= 0 || memory >= ranks * need_of_a_rank(settings, BY_POLLING))
        return 0;

    const enum enforcement how = enforcement(&gate->slurm);
    const double need = ranks * need_of_a_rank(settings, how);
    if (how == NONE || memory >= need)
        return 0;
    (void)tpv_fail_with(
        err, TPV_ID_OUT_OF_MEMORY, "",
        "the job has %.0f MiB of host memory on a node, and its validation needs %.0f", memory,
        need);
    snprintf(err->remedy, sizeof err->remedy,
             "Ask for --mem=%.0fM, or go on with --tp-validate-args=--on-untested=continue.", need);
    return -1;
}
