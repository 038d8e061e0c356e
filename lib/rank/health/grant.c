/* What this process's environment says of the job's GPUs. */
#include "rank/health/host.h"
#include "rank/health/identity.h"

#include <stdlib.h>
#include <string.h>

static void read_grant(const struct tpv_settings *settings, struct tpv_grant *grant)
{
    const char *order = getenv("CUDA_DEVICE_ORDER");
    const char *step = settings->prolog ? NULL : getenv("SLURM_STEP_GPUS");

    *grant = (struct tpv_grant){
        .visible = getenv("CUDA_VISIBLE_DEVICES"),
        .slurm = step ? step : getenv("SLURM_JOB_GPUS"),
        .bus_order = order && strcmp(order, "PCI_BUS_ID") == 0,
        .prolog = settings->prolog,
        .in_step = settings->prolog && tpv_host_in_step(settings->sysroot),
    };
    if (grant->slurm)
        tpv_gres_read(settings->sysroot, &grant->gres);
}

int tpv_identity_of_job(const struct tpv_settings *settings, const struct tpv_inventory *inventory,
                        struct tpv_choices *out, struct tpv_error *err)
{
    struct tpv_grant grant;

    read_grant(settings, &grant);
    return tpv_identity_choose(inventory, &grant, out, err);
}

bool tpv_identity_job_has(const struct tpv_settings *settings, const char *address)
{
    struct tpv_inventory inventory;
    struct tpv_choices choices;
    struct tpv_grant grant;
    struct tpv_error ignored;

    read_grant(settings, &grant);
    if (!grant.slurm && !grant.visible)
        return true;

    /* No cgroup shortens the module's list, so only Slurm's own numbers apply to it. */
    if (grant.slurm)
        grant = (struct tpv_grant){ .slurm = grant.slurm, .prolog = true, .gres = grant.gres };
    tpv_inventory_of_module(&inventory, settings->sysroot);
    if (tpv_identity_choose(&inventory, &grant, &choices, &ignored) < 0 || *choices.doubt)
        return false;
    for (int i = 0; i < choices.count; i++)
        if (strncmp(choices.gpus[i].card->gpu.pci, address, strlen(address)) == 0)
            return true;
    return false;
}
