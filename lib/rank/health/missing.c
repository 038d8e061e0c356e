#include "rank/health/missing.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "rank/health/bus.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* With one that works, neither the driver nor its firmware files can be the cause. */
static bool any_card_answers(const struct tpv_inventory *inventory)
{
    for (int i = 0; i < inventory->count; i++)
        if (!inventory->cards[i].trouble.call)
            return true;
    return false;
}

/* A card without a name may be any. */
static bool may_be_listed(const struct tpv_inventory *inventory, const char *pci)
{
    for (int i = 0; i < inventory->count; i++)
        if (!*inventory->cards[i].gpu.pci ||
            strncasecmp(inventory->cards[i].gpu.pci, pci, strcspn(pci, ".")) == 0)
            return true;
    return false;
}

/* The site has excluded it or given it to another driver, or this process may not have it. */
static bool is_withheld(const char *sysroot, const char *pci)
{
    char text[2048], value[32], path[PATH_MAX];

    if (tpv_file_text(text, sizeof text, "%s/uevent", tpv_bus_folder(sysroot, pci).text) &&
        tpv_file_field(text, "DRIVER=", value, sizeof value) && strcmp(value, "nvidia") != 0)
        return true;
    tpv_file_text(text, sizeof text, "%s/proc/driver/nvidia/gpus/%s/information", sysroot, pci);
    if (tpv_file_field(text, "GPU Excluded:", value, sizeof value) && *value == 'Y')
        return true;
    if (!tpv_file_field(text, "Device Minor:", value, sizeof value))
        return false;
    snprintf(path, sizeof path, "%s/dev/nvidia%s", sysroot, value);
    if (access(path, R_OK) == 0)
        return false;
    if (errno != ENOENT)
        return true;

    /* A container is given the files of its own GPUs only. */
    snprintf(path, sizeof path, "%s/dev/nvidiactl", sysroot);
    return access(path, F_OK) == 0;
}

static const char *find_proof(const char *sysroot, const struct tpv_kernel_log *log,
                              const char *pci)
{
    const struct tpv_xid *xid = tpv_xid_gravest(&log->xids, pci);

    if (tpv_bus_presence(tpv_bus_folder(sysroot, pci).text) == TPV_BUS_SILENT)
        return "it does not answer on the bus";
    if (tpv_incidents_start_failed(&log->incidents, pci))
        return "the driver failed to start it";
    return xid && xid->class == TPV_XID_FATAL ? tpv_xid_meaning(xid->code) : NULL;
}

static void consider(const char *sysroot, const struct tpv_inventory *inventory,
                     const struct tpv_kernel_log *log, const char *pci,
                     struct tpv_missing_gpus *out)
{
    for (int i = 0; i < out->count; i++)
        if (strcasecmp(out->each[i].pci, pci) == 0)
            return;
    if (out->count == TPV_MAX_NODE_GPUS || may_be_listed(inventory, pci) ||
        is_withheld(sysroot, pci))
        return;

    struct tpv_missing_gpu *gpu = &out->each[out->count++];
    tpv_text_copy(gpu->pci, sizeof gpu->pci, pci);
    gpu->proof = find_proof(sysroot, log, pci);
}

void tpv_missing_find(const char *sysroot, const struct tpv_inventory *inventory,
                      const struct tpv_kernel_log *log, struct tpv_missing_gpus *out)
{
    glob_t found;

    out->count = 0;
    if (!any_card_answers(inventory))
        return;
    tpv_file_list(&found, sysroot, "/proc/driver/nvidia/gpus/*");

    /* Where the two lists have nothing in common, a layer stands between the driver and NVML, and
     * its addresses are its own. */
    bool overlap = false;
    for (size_t i = 0; i < found.gl_pathc; i++)
        overlap |= may_be_listed(inventory, strrchr(found.gl_pathv[i], '/') + 1);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *pci = strrchr(found.gl_pathv[i], '/') + 1;

        if (overlap || find_proof(sysroot, log, pci))
            consider(sysroot, inventory, log, pci, out);
    }
    globfree(&found);

    /* The module does not list one that was gone when it loaded. */
    for (const struct tpv_xid *x = log->xids.xids; x < log->xids.xids + log->xids.count; x++) {
        char pci[sizeof out->each->pci];

        snprintf(pci, sizeof pci, "%s.0", x->address);
        if (x->class == TPV_XID_FATAL)
            consider(sysroot, inventory, log, pci, out);
    }
}

int tpv_missing_explain(const char *sysroot, const struct tpv_inventory *inventory,
                        const struct tpv_card *card, const struct tpv_trouble *trouble,
                        struct tpv_error *err)
{
    if (trouble->code != TPV_NVML_UNKNOWN || !*card->gpu.pci)
        return tpv_trouble_explain(trouble, err);

    /* Without its entry in sysfs, a GPU that works shows that the rest of the system does. */
    const enum tpv_presence presence =
        tpv_bus_presence(tpv_bus_folder(sysroot, card->gpu.pci).text);
    if (presence == TPV_BUS_SILENT || (presence == TPV_BUS_UNLISTED && any_card_answers(inventory)))
        return tpv_fail(err, TPV_ID_GPU_LOST,
                        "the GPU is lost: %s fails with NVML error %d, and %s", trouble->call,
                        trouble->code,
                        presence == TPV_BUS_SILENT ? "it does not answer on the bus"
                                                   : "the bus does not show it");
    return tpv_trouble_explain(trouble, err);
}
