#include "rank/health/bus.h"

#include "common/base/sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tpv_bus_folder tpv_bus_folder(const char *sysroot, const char *pci)
{
    struct tpv_bus_folder folder;

    if (snprintf(folder.text, sizeof folder.text, "%s/sys/bus/pci/devices/%s", sysroot, pci) < 0)
        *folder.text = '\0';
    return folder;
}

bool tpv_bus_locate(const char *sysroot, const char *pci, char out[PATH_MAX])
{
    return *pci && realpath(tpv_bus_folder(sysroot, pci).text, out);
}

bool tpv_bus_climb(char *folder)
{
    char *slash = strrchr(folder, '/');

    if (!slash)
        return false;
    *slash = '\0';

    const char *name = strrchr(folder, '/');
    return name && strchr(name, ':') && strchr(name, '.');
}

static struct tpv_reading total(const char *folder, const char *file, const char *key)
{
    char text[1024], value[32];
    uint64_t count;

    if (tpv_file_text(text, sizeof text, "%s/%s", folder, file) &&
        tpv_file_field(text, key, value, sizeof value) && tpv_number(value, 10, &count))
        return (struct tpv_reading){ TPV_KNOWN, count };
    return (struct tpv_reading){ 0 };
}

void tpv_bus_errors(const char *folder, struct tpv_pcie_errors *out)
{
    out->correctable = total(folder, "aer_dev_correctable", "TOTAL_ERR_COR");
    out->nonfatal = total(folder, "aer_dev_nonfatal", "TOTAL_ERR_NONFATAL");
    out->fatal = total(folder, "aer_dev_fatal", "TOTAL_ERR_FATAL");
}

unsigned tpv_bus_generation(const char *folder, const char *name)
{
    const uint64_t gts = tpv_file_reading(folder, name).value;

    for (unsigned generation = 1; tpv_pcie_gts(generation) > 0; generation++)
        if ((uint64_t)tpv_pcie_gts(generation) == gts)
            return generation;
    return 0;
}

enum tpv_presence tpv_bus_presence(const char *folder)
{
    char vendor[3], path[PATH_MAX];

    snprintf(path, sizeof path, "%s/config", folder);
    if (tpv_file_bytes(vendor, sizeof vendor, path) < 2)
        return TPV_BUS_UNLISTED;
    return memcmp(vendor, "\xff\xff", 2) == 0 ? TPV_BUS_SILENT : TPV_BUS_ANSWERS;
}

/* A limit below what is in use is a virtual machine's invention. */
static void lower(struct tpv_reading *most, uint64_t limit, struct tpv_reading used)
{
    if (limit > 0 && limit >= used.value)
        most->value = TPV_MIN(most->value, limit);
}

void tpv_pcie_allow_for_slot(const char *sysroot, const char *pci, struct tpv_pcie_state *pcie)
{
    const struct tpv_bus_folder card = tpv_bus_folder(sysroot, pci);

    if (*pci && pcie->width.value < pcie->max_width.value) {
        lower(&pcie->max_width, tpv_file_reading(card.text, "max_link_width").value, pcie->width);
        lower(&pcie->max_width, tpv_file_reading(card.text, "../max_link_width").value,
              pcie->width);
    }
    if (*pci && pcie->generation.value < pcie->max_generation.value)
        lower(&pcie->max_generation, tpv_bus_generation(card.text, "../max_link_speed"),
              pcie->generation);
}

double tpv_bus_gbps(const char *folder)
{
    return tpv_pcie_gts(tpv_bus_generation(folder, "current_link_speed")) *
           (double)tpv_file_reading(folder, "current_link_width").value / 8;
}
