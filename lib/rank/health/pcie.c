/* What lies between a GPU and its PCIe peers. */
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "rank/health/bus.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CONFIG_BYTES 4096
#define FIRST_EXTENDED 0x100
#define ACS_ID 0x0d
#define ACS_CONTROL 6
#define ACS_REDIRECTS (0x4 | 0x8)

static unsigned word_at(const unsigned char *bytes)
{
    return bytes[0] | (unsigned)bytes[1] << 8;
}

/* 0 without ACS, and for users other than root, who may read only the first 64 bytes. */
static unsigned acs_control(const char *folder)
{
    unsigned char config[CONFIG_BYTES + 1];
    char path[PATH_MAX];
    long at = FIRST_EXTENDED;

    snprintf(path, sizeof path, "%s/config", folder);
    const long size = tpv_file_bytes(config, sizeof config, path);

    /* The count ends a list that loops. */
    for (int i = 0; i < CONFIG_BYTES / 8 && at >= FIRST_EXTENDED && at + 8 <= size; i++) {
        if (word_at(config + at) == ACS_ID)
            return word_at(config + at + ACS_CONTROL);
        at = word_at(config + at + 2) >> 4 & ~3U;
    }
    return 0;
}

static void describe_bridges(const char *sysroot, const char *pci, char *text, size_t size)
{
    char path[PATH_MAX];

    if (!tpv_bus_locate(sysroot, pci, path))
        return;
    while (tpv_bus_climb(path)) {
        const unsigned control = acs_control(path);

        if (control & ACS_REDIRECTS)
            tpv_text_append(text, size, "%s %s (control 0x%04x)",
                            *text ? "," : "ACS redirection on bridge", strrchr(path, '/') + 1,
                            control);
    }
}

bool tpv_survey_pcie_obstacles(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                               char *text, size_t size)
{
    char type[32];

    *text = '\0';
    if (!*gpu->pci)
        return false;
    describe_bridges(settings->sysroot, gpu->pci, text, size);
    if (tpv_file_text(type, sizeof type, "%s/iommu_group/type",
                      tpv_bus_folder(settings->sysroot, gpu->pci).text) &&
        strncmp(type, "DMA", 3) == 0)
        tpv_text_append(text, size, "%sIOMMU translation (%s) for %s", *text ? " and " : "", type,
                        gpu->pci);
    return *text != '\0';
}
