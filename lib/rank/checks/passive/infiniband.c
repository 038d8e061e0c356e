/* The node's RDMA ports: their state before the other checks, and their errors across them. */
#include "rank/checks/passive/passive.h"
#include "rank/health/changes.h"

struct port_watch {
    struct tpv_judge judge;
    struct tpv_port_use use;
    struct tpv_ports before, after;
};

static int run_infiniband(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    if (run->node_team.rank != 0)
        return 0;

    struct port_watch *watch = tpv_keep(run, &tpv_check_infiniband, sizeof *watch, free, err);
    if (!watch)
        return -1;
    watch->judge = tpv_judge_for(run, res, TPV_SCOPE_NODE);
    watch->use = tpv_port_use(run->settings, run->nccl, run->nodes);
    tpv_ports_collect(run->settings->sysroot, &watch->before);
    if (watch->before.count == 0 && !*watch->use.declared) {
        tpv_result_note(res, "no RDMA adapter");
        return 0;
    }
    tpv_ports_count(run->settings->sysroot, &watch->before);
    tpv_judge_ports(&watch->judge, &watch->use, &watch->before);
    return 0;
}

static int finish_infiniband(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct port_watch *watch = tpv_run_kept(run, &tpv_check_infiniband);

    (void)err;
    if (!watch)
        return 0;
    watch->judge.res = res;
    tpv_ports_recount(run->settings->sysroot, &watch->before, &watch->after);
    tpv_judge_port_growth(&watch->judge, &watch->use, &watch->before, &watch->after);
    for (int i = 0; i < watch->before.count; i++) {
        const struct tpv_port *port = &watch->before.ports[i];

        if (port->state == TPV_PORT_ACTIVE && tpv_port_in_service(&watch->use, port))
            tpv_port_changes(&watch->judge, &watch->use, port, &watch->after.ports[i]);
    }
    return 0;
}

const struct tpv_check tpv_check_infiniband = {
    .machine = true,
    .run = run_infiniband,
    .finish = finish_infiniband,
};
