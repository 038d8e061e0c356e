#include "rank/health/bridges.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "rank/health/bus.h"

#include <stdio.h>
#include <string.h>

static bool is_known(const struct tpv_bridges *bridges, const char *pci)
{
    for (int i = 0; i < bridges->count; i++)
        if (strcmp(bridges->hops[i].pci, pci) == 0)
            return true;
    return false;
}

static void read_link(const char *folder, struct tpv_hop *hop)
{
    hop->width = (unsigned)tpv_file_reading(folder, "current_link_width").value;
    hop->max_width = (unsigned)tpv_file_reading(folder, "max_link_width").value;
    hop->generation = tpv_bus_generation(folder, "current_link_speed");
    hop->max_generation = tpv_bus_generation(folder, "max_link_speed");
    if (hop->width < hop->max_width) {
        const unsigned slot = (unsigned)tpv_file_reading(folder, "../max_link_width").value;

        hop->max_width = TPV_MIN(hop->max_width, slot);
    }
    if (hop->generation < hop->max_generation) {
        const unsigned slot = tpv_bus_generation(folder, "../max_link_speed");

        hop->max_generation = TPV_MIN(hop->max_generation, slot);
    }
}

/* From a device upwards, a real link and the inside of a switch take turns. */
static void add_path(struct tpv_bridges *bridges, const char *sysroot, const char *pci,
                     const char *user, bool own_link)
{
    char folder[PATH_MAX];

    if (!tpv_bus_locate(sysroot, pci, folder) || (!own_link && !tpv_bus_climb(folder)))
        return;
    bridges->taken = tpv_now();
    for (int depth = !own_link; bridges->count < TPV_MAX_HOPS; depth++) {
        const char *name = strrchr(folder, '/') + 1;

        if (is_known(bridges, name))
            return;

        struct tpv_hop *hop = &bridges->hops[bridges->count++];
        tpv_text_copy(hop->pci, sizeof hop->pci, name);
        tpv_text_copy(hop->user, sizeof hop->user, user);
        tpv_text_copy(hop->folder, sizeof hop->folder, folder);
        hop->is_user = depth == 0;
        if (depth % 2 == 0)
            read_link(folder, hop);
        tpv_bus_errors(folder, &hop->errors);
        if (!tpv_bus_climb(folder))
            return;
    }
}

void tpv_bridges_add_gpu(struct tpv_bridges *bridges, const char *sysroot, const char *pci)
{
    char user[sizeof bridges->hops->user];

    snprintf(user, sizeof user, "the GPU at %s", pci);
    add_path(bridges, sysroot, pci, user, false);
}

void tpv_bridges_add_adapter(struct tpv_bridges *bridges, const char *sysroot, const char *pci,
                             const char *name)
{
    add_path(bridges, sysroot, pci, name, true);
}

static void name_hop(const struct tpv_hop *hop, char *text, size_t size)
{
    if (hop->is_user)
        tpv_text_append(text, size, "the adapter %s (%s)", hop->user, hop->pci);
    else
        tpv_text_append(text, size, "the bridge %s above %s", hop->pci, hop->user);
}

/* Boards may wire fewer lanes than both chips have, so this alone proves no fault. */
void tpv_judge_bridges(struct tpv_judge *judge, const struct tpv_bridges *bridges)
{
    for (const struct tpv_hop *hop = bridges->hops; hop < bridges->hops + bridges->count; hop++) {
        char name[160] = "";

        if (hop->width > 0)
            tpv_judge_count(judge, TPV_ID_PCIE_PATH);
        if ((hop->width == 0 || hop->width >= hop->max_width) &&
            (hop->generation == 0 || hop->generation >= hop->max_generation))
            continue;
        name_hop(hop, name, sizeof name);
        tpv_judge_find(
            judge,
            TPV_FINDING(TPV_ID_PCIE_PATH,
                        .adapters =
                            hop->is_user ? TPV_ONE_NAME(hop->user) : (struct tpv_names){ 0 },
                        .evidence = { TPV_FIGURE("width_lanes", hop->width),
                                      TPV_FIGURE("max_width_lanes", hop->max_width),
                                      TPV_FIGURE("generation_number", hop->generation),
                                      TPV_FIGURE("max_generation_number", hop->max_generation) }),
            "the PCIe link of %s runs at generation %u x%u, although both ends can do %u x%u", name,
            hop->generation, hop->width, TPV_MAX(hop->generation, hop->max_generation),
            TPV_MAX(hop->width, hop->max_width));
    }
}

void tpv_bridges_review(struct tpv_judge *judge, const struct tpv_bridges *before)
{
    const double seconds = tpv_now() - before->taken;

    for (const struct tpv_hop *hop = before->hops; hop < before->hops + before->count; hop++) {
        struct tpv_pcie_errors now;
        char where[168] = " at ";

        tpv_bus_errors(hop->folder, &now);
        name_hop(hop, where, sizeof where);
        tpv_judge_pcie_errors(judge, &hop->errors, &now, seconds, where);
    }
}
