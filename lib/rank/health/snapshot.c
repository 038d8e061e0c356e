#include "rank/health/snapshot.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "rank/health/bus.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

int tpv_trouble_explain(const struct tpv_trouble *trouble, struct tpv_error *err)
{
    const char *call = trouble->call;

    switch (trouble->answer) {
    case TPV_LOST:
        return tpv_fail(err, TPV_ID_GPU_LOST, "the GPU is lost: it has fallen off the bus (%s)",
                        call);
    case TPV_NEEDS_RESET:
        return tpv_fail(err, TPV_ID_GPU_NEEDS_RESET,
                        "the GPU requires a reset before it can be used (%s)", call);
    case TPV_UNPOWERED:
        return tpv_fail(err, TPV_ID_GPU_POWER, "the GPU has insufficient power (%s)", call);
    case TPV_BLOCKED:
    case TPV_DENIED:
        return tpv_fail_with(err, TPV_ID_GPU_SELECTION,
                             "Request GPUs for the job, and check its cgroup and /dev/nvidia*.",
                             "the operating system blocks access to the GPU (%s)", call);
    case TPV_MISSING:
        return tpv_fail_with(err, TPV_ID_NVML_MISSING, "Update the NVIDIA driver.", "NVML lacks %s",
                             call);
    default:
        return tpv_fail(err,
                        trouble->code == TPV_NVML_UNKNOWN ? TPV_ID_DRIVER_ERROR : TPV_ID_NVML_ERROR,
                        "%s fails with NVML error %d", call, trouble->code);
    }
}

/* CUDA gives an instance's UUID as bare bytes, so the prefix in front of it proves nothing. */
static bool same_uuid(const char *a, const char *b)
{
    return strlen(a) > 4 && strlen(b) > 4 && strcasecmp(a + 4, b + 4) == 0;
}

const struct tpv_instance *tpv_inventory_instance(const struct tpv_inventory *inventory,
                                                  const char *uuid)
{
    for (int i = 0; i < inventory->ninstances; i++)
        if (same_uuid(inventory->instances[i].uuid, uuid))
            return &inventory->instances[i];
    return NULL;
}

static const struct tpv_card *card_at(const struct tpv_inventory *inventory, const char *pci)
{
    for (int i = 0; *pci && i < inventory->count; i++)
        if (strcasecmp(inventory->cards[i].gpu.pci, pci) == 0)
            return &inventory->cards[i];
    return NULL;
}

const struct tpv_card *tpv_inventory_card(const struct tpv_inventory *inventory,
                                          const struct tpv_gpu *gpu)
{
    const struct tpv_instance *instance = tpv_inventory_instance(inventory, gpu->uuid);

    if (instance)
        return &inventory->cards[instance->card];
    for (int i = 0; i < inventory->count; i++)
        if (same_uuid(inventory->cards[i].gpu.uuid, gpu->uuid))
            return &inventory->cards[i];
    return card_at(inventory, gpu->pci);
}

bool tpv_card_undivided(const struct tpv_inventory *inventory, const struct tpv_card *card)
{
    for (int i = 0; i < inventory->ninstances; i++)
        if (&inventory->cards[inventory->instances[i].card] == card)
            return false;
    return card->mig;
}

bool tpv_card_hidden(const struct tpv_card *card)
{
    return card->trouble.answer == TPV_DENIED || card->trouble.answer == TPV_BLOCKED;
}

static void name_from_module(struct tpv_card *card, const char *folder)
{
    char text[2048], value[96];
    uint64_t minor;

    tpv_text_copy(card->gpu.pci, sizeof card->gpu.pci, strrchr(folder, '/') + 1);
    if (!tpv_file_text(text, sizeof text, "%s/information", folder))
        return;
    tpv_file_field(text, "Model:", card->gpu.name, sizeof card->gpu.name);
    /* The module prints question marks for what it has forgotten. */
    if (tpv_file_field(text, "GPU UUID:", value, sizeof value) && !strchr(value, '?'))
        tpv_text_copy(card->gpu.uuid, sizeof card->gpu.uuid, value);
    if (tpv_file_field(text, "Device Minor:", value, sizeof value) && tpv_number(value, 10, &minor))
        card->minor = (int)minor;
}

void tpv_inventory_name_silent(struct tpv_inventory *inventory, const char *sysroot)
{
    glob_t found;
    bool aligned = true;

    tpv_file_list(&found, sysroot, "/proc/driver/nvidia/gpus/*");
    /* Both lists are in bus order, but a cgroup shortens only NVML's. */
    for (int i = 0; i < inventory->count && aligned; i++) {
        const char *pci = inventory->cards[i].gpu.pci;

        aligned = found.gl_pathc == (size_t)inventory->count &&
                  (!*pci || strcasecmp(pci, strrchr(found.gl_pathv[i], '/') + 1) == 0);
    }
    for (int i = 0; i < inventory->count && aligned; i++)
        if (!*inventory->cards[i].gpu.pci)
            name_from_module(&inventory->cards[i], found.gl_pathv[i]);
    globfree(&found);
}

void tpv_inventory_of_module(struct tpv_inventory *inventory, const char *sysroot)
{
    glob_t found;

    tpv_file_list(&found, sysroot, "/proc/driver/nvidia/gpus/*");
    inventory->count = (int)TPV_MIN(found.gl_pathc, TPV_MAX_NODE_GPUS);
    inventory->ninstances = 0;
    for (int i = 0; i < inventory->count; i++) {
        inventory->cards[i] = (struct tpv_card){ .minor = -1 };
        name_from_module(&inventory->cards[i], found.gl_pathv[i]);
    }
    globfree(&found);
}

struct tpv_reading tpv_uptime(const char *sysroot)
{
    return tpv_file_reading(sysroot, "proc/uptime");
}

void tpv_take_snapshot(const char *sysroot, const struct tpv_inventory *inventory,
                       const struct tpv_card *card, struct tpv_snapshot *out)
{
    tpv_collect_snapshot(inventory, card, out);
    out->uptime = tpv_uptime(sysroot);
    out->form = tpv_model_form(card->gpu.name);
    out->capped_nvlinks = tpv_model_capped_nvlinks(card->gpu.name);
    tpv_pcie_allow_for_slot(sysroot, card->gpu.pci, &out->pcie);
    tpv_bus_errors(tpv_bus_folder(sysroot, card->gpu.pci).text, &out->pcie.kernel_errors);
}

struct tpv_reading tpv_file_reading(const char *folder, const char *name)
{
    uint64_t value;
    char text[32];

    return tpv_file_text(text, sizeof text, "%s/%s", folder, name) && tpv_number(text, 10, &value)
               ? (struct tpv_reading){ TPV_KNOWN, value }
               : (struct tpv_reading){ 0 };
}

double tpv_pcie_gts(unsigned generation)
{
    static const double rates[] = { 0, 2.5, 5, 8, 16, 32, 64, 128 };

    return generation < TPV_COUNT(rates) ? rates[generation] : 0;
}
