/* Why CUDA did not start, as far as the machine's state tells. CUDA itself says little more than
 * "no device" or "unknown error". */
#include "common/base/text.h"
#include "rank/health/identity.h"
#include "rank/health/judge.h"
#include "rank/health/missing.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static bool exists(const char *sysroot, const char *file)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s%s", sysroot, file);
    return access(path, F_OK) == 0;
}

/* CUDA starts with all of its GPUs or with none. */
static int find_sick_card(const char *sysroot, const struct tpv_inventory *inventory,
                          const struct tpv_choices *choices, struct tpv_error *cause)
{
    for (const struct tpv_choice *c = choices->gpus; c < choices->gpus + choices->count; c++) {
        struct tpv_snapshot now;

        if (!c->card)
            continue;
        tpv_take_snapshot(sysroot, inventory, c->card, &now);
        if (now.trouble.call)
            tpv_missing_explain(sysroot, inventory, c->card, &now.trouble, cause);
        else if (tpv_snapshot_ailing(&now))
            tpv_error_set(cause, TPV_ID_GPU_NEEDS_RESET, "it shows damage, or awaits a reset");
        else if (tpv_fabric_pending(&now.fabric) || now.fabric.status != 0)
            tpv_error_set(cause, TPV_ID_FABRIC_REGISTRATION, "it has not joined its NVLink fabric");
        else
            continue;
        return tpv_fail_with(cause, cause->id, cause->remedy, "GPU %s: %s",
                             *c->card->gpu.pci ? c->card->gpu.pci : c->label, cause->message);
    }
    return 0;
}

/* One such card among those in view can keep CUDA from all the others. */
static int find_undivided(const struct tpv_inventory *inventory, struct tpv_error *cause)
{
    char cards[400] = "";
    int count = 0;

    for (const struct tpv_card *c = inventory->cards; c < inventory->cards + inventory->count; c++)
        if (tpv_card_undivided(inventory, c))
            tpv_text_append(cards, sizeof cards, "%s%s", count++ ? ", " : "", c->gpu.pci);
    if (count == 0)
        return 0;
    return tpv_fail(cause, TPV_ID_MIG_EMPTY, "MIG is on without instances on the GPU%s at %s",
                    count == 1 ? "" : "s", cards);
}

/* NVML works without this module, so nvidia-smi shows nothing wrong. */
static int find_no_uvm(const char *sysroot, struct tpv_error *cause)
{
    if (exists(sysroot, "/sys/module/nvidia") && !exists(sysroot, "/sys/module/nvidia_uvm"))
        return tpv_fail_with(cause, TPV_ID_DRIVER_ERROR, "Load it with nvidia-modprobe -u -c 0.",
                             "the module nvidia_uvm is not loaded");
    if (exists(sysroot, "/dev/nvidiactl") && !exists(sysroot, "/dev/nvidia-uvm"))
        return tpv_fail_with(cause, TPV_ID_DRIVER_ERROR,
                             "Create it with nvidia-modprobe -u -c 0, or give it to the container.",
                             "/dev/nvidia-uvm is missing");
    return 0;
}

static bool find_cause(const struct tpv_settings *settings, bool no_device, struct tpv_error *cause)
{
    const struct tpv_inventory *inventory = tpv_inventory(settings, cause);
    struct tpv_choices choices;

    if (!inventory)
        return cause->id == TPV_ID_DRIVER_ABSENT || cause->id == TPV_ID_DRIVER_MISMATCH;
    return tpv_identity_of_job(settings, inventory, &choices, cause) < 0 ||
           (no_device && find_undivided(inventory, cause) < 0) ||
           find_sick_card(settings->sysroot, inventory, &choices, cause) < 0 ||
           (!no_device && find_no_uvm(settings->sysroot, cause) < 0);
}

void tpv_survey_explain_cuda(const struct tpv_settings *settings, struct tpv_error *err)
{
    const bool no_device = err->id == TPV_ID_GPU_SELECTION || err->id == TPV_ID_GPU_UNIDENTIFIED;
    struct tpv_error cause;

    if ((!no_device && err->id != TPV_ID_DRIVER_ERROR) || !find_cause(settings, no_device, &cause))
        return;

    /* It is for gpu-state to convict a GPU, or to wait for its fabric. */
    const bool decides = cause.id == TPV_ID_MIG_EMPTY || cause.id == TPV_ID_DRIVER_ABSENT ||
                         cause.id == TPV_ID_DRIVER_MISMATCH;
    tpv_error_set_with(err, decides ? cause.id : err->id, cause.remedy, "%s; %s", err->message,
                       cause.message);
}
