#include "rank/checks/passive/host_faults.h"

#include "common/base/clock.h"
#include "rank/checks/passive/log.h"
#include "rank/checks/passive/passive.h"
#include "rank/health/bridges.h"
#include "rank/health/edac.h"
#include "rank/health/folders.h"
#include "rank/health/ports.h"

static const char watch_key;

struct host_watch {
    struct tpv_judge judge, memory_judge;
    struct tpv_bridges bridges;
    struct tpv_edac edac;
    struct tpv_folders folders;
    struct tpv_ports ports;
};

static void close_watch(void *object)
{
    tpv_folders_close(&((struct host_watch *)object)->folders);
    free(object);
}

static void add_gpus(const struct tpv_run *run, const struct tpv_gpu *held,
                     struct tpv_bridges *bridges)
{
    struct tpv_gpu_list list;
    struct tpv_error ignored;

    for (int r = 0; r < run->node_team.size; r++)
        tpv_bridges_add_gpu(bridges, run->settings->sysroot, held[r].pci);
    if (!tpv_answers_for_unranked(run) || tpv_survey_job_gpus(run->settings, &list, &ignored) < 0 ||
        *list.doubt || list.count <= run->node_team.size)
        return;
    for (int i = 0; i < list.count; i++)
        tpv_bridges_add_gpu(bridges, run->settings->sysroot, list.gpus[i].pci);
}

static void add_adapters(const struct tpv_run *run, struct host_watch *watch)
{
    const struct tpv_port_use use = tpv_port_use(run->settings, run->nccl, run->nodes);
    const char *sysroot = run->settings->sysroot;
    const struct tpv_ports *ports = &watch->ports;
    char pci[sizeof ports->ports->pci];

    tpv_ports_collect(sysroot, &watch->ports);
    for (const struct tpv_port *p = ports->ports; p < ports->ports + ports->count; p++)
        if (p->state == TPV_PORT_ACTIVE && tpv_port_in_service(&use, p) &&
            tpv_port_pci(sysroot, p, pci, sizeof pci))
            tpv_bridges_add_adapter(&watch->bridges, sysroot, pci, p->device);
}

static int judge_log(struct tpv_run *run, struct tpv_judge *judge, struct tpv_error *err)
{
    struct tpv_run_log *log = tpv_run_log(run, err);

    if (!log)
        return -1;
    if (tpv_run_log_readable(log, judge->res))
        tpv_judge_count(judge, TPV_ID_KERNEL);
    tpv_judge_incidents(judge, &log->read.incidents, false, tpv_uptime(run->settings->sysroot));
    return 0;
}

/* The site's own runs are root's, which a job must not be able to lead into a mount of its choice.
 */
static bool is_the_jobs_own(const struct tpv_settings *settings)
{
    return !settings->prolog && settings->when != TPV_WHEN_PROLOG &&
           settings->when != TPV_WHEN_EPILOG && settings->when != TPV_WHEN_HEALTH;
}

int tpv_host_faults_begin(struct tpv_run *run, const struct tpv_gpu *held, bool is_virtual,
                          struct tpv_result *res, struct tpv_error *err)
{
    struct host_watch *watch = tpv_keep(run, &watch_key, sizeof *watch, close_watch, err);

    if (!watch)
        return -1;
    watch->judge = watch->memory_judge = tpv_judge_for(run, res, TPV_SCOPE_NODE);

    /* A slow file server answers while the other checks run. */
    if (is_the_jobs_own(run->settings) && !run->retest &&
        !tpv_is_waived(&run->settings->waivers, TPV_ID_FOLDER))
        tpv_folders_ask(&watch->folders, run->node, run->settings->in_container);
    add_gpus(run, held, &watch->bridges);
    add_adapters(run, watch);
    if (is_virtual)
        tpv_result_note(res, "pcie-path skipped (a virtual machine invents its bridges)");
    else
        tpv_judge_bridges(&watch->judge, &watch->bridges);
    tpv_edac_collect(run->settings->sysroot, &watch->edac);
    tpv_judge_edac(&watch->memory_judge, &watch->edac, &watch->edac);
    return judge_log(run, &watch->judge, err);
}

int tpv_host_faults_finish(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct host_watch *watch = tpv_run_kept(run, &watch_key);
    struct tpv_edac edac;

    if (!watch)
        return 0;
    watch->judge.res = watch->memory_judge.res = res;

    /* Half of the time that is left is for the verdict. */
    tpv_folders_await(&watch->folders,
                      tpv_judge_threshold(&watch->judge, TPV_THRESHOLD_FOLDER_WAIT),
                      (tpv_now() + run->deadline) / 2);
    tpv_judge_folders(&watch->judge, &watch->folders);
    tpv_bridges_review(&watch->judge, &watch->bridges);
    tpv_edac_collect(run->settings->sysroot, &edac);
    tpv_judge_again(&watch->memory_judge);
    tpv_judge_edac(&watch->memory_judge, &watch->edac, &edac);
    return judge_log(run, &watch->judge, err);
}
