#include "rank/health/peer_path.h"

#include "common/base/sysfs.h"
#include "rank/health/bus.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* NCCL's distances, nearest first: one GPU, NVLink, one PCIe switch, several, one CPU, several. */
enum peer_distance { UNKNOWN = -1, LOC, NVL, PIX, PXB, PHB, SYS };

/* The farthest that the settings allow, or UNKNOWN. */
static enum peer_distance chosen_level(struct tpv_nccl_settings nccl)
{
    static const struct {
        const char *name;
        enum peer_distance level;
    } names[] = { { "LOC", LOC }, { "NVL", NVL }, { "NVB", NVL }, { "C2C", NVL }, { "PIX", PIX },
                  { "PXB", PXB }, { "P2C", PXB }, { "PXN", PXB }, { "PHB", PHB }, { "SYS", SYS } };
    static const enum peer_distance numbers[] = { LOC, PIX, PXB, PHB, SYS };
    const char *level = tpv_nccl_value(nccl, "NCCL_P2P_LEVEL");

    if (tpv_nccl_number(nccl, "NCCL_P2P_DISABLE", 0) == 1)
        return LOC;
    for (size_t i = 0; i < TPV_COUNT(names); i++)
        if (strcmp(level, names[i].name) == 0)
            return names[i].level;
    if (!isdigit((unsigned char)*level))
        return UNKNOWN;
    return numbers[TPV_MIN(strtoul(level, NULL, 0), TPV_COUNT(numbers) - 1)];
}

static int depth_of(const char *path)
{
    int depth = 0;

    for (; (path = strchr(path, '/')); path++)
        depth++;
    return depth;
}

static enum peer_distance distance_on_bus(const char *sysroot, const char *a, const char *b)
{
    char near[PATH_MAX], far[PATH_MAX];

    if (!tpv_bus_locate(sysroot, a, near) || !tpv_bus_locate(sysroot, b, far))
        return UNKNOWN;

    const bool one_cpu =
        tpv_file_reading(near, "numa_node").value == tpv_file_reading(far, "numa_node").value;
    for (int climbed = 1; tpv_bus_climb(near); climbed++) {
        const size_t length = strlen(near);

        /* Within one switch, each is a port and a device away from where they meet. */
        if (strncmp(near, far, length) == 0 && far[length] == '/')
            return climbed <= 2 && depth_of(far + length) <= 2 ? PIX : PXB;
    }
    return one_cpu ? PHB : SYS;
}

static bool are_one(const struct tpv_gpu *a, const struct tpv_gpu *b)
{
    return strcmp(a->uuid, b->uuid) == 0 && strcmp(a->pci, b->pci) == 0;
}

static enum peer_distance distance(const struct tpv_settings *settings, const struct tpv_gpu *a,
                                   const struct tpv_gpu *b)
{
    if (are_one(a, b))
        return LOC;
    if (tpv_survey_nvlink_gbps(settings, a, b) > 0)
        return NVL;
    return distance_on_bus(settings->sysroot, a->pci, b->pci);
}

bool tpv_peers_declined(const struct tpv_settings *settings, struct tpv_nccl_settings nccl,
                        const struct tpv_gpu *a, const struct tpv_gpu *b)
{
    const enum peer_distance level = chosen_level(nccl);

    if (level == UNKNOWN || level == SYS || are_one(a, b))
        return false;

    const enum peer_distance found = level == LOC ? UNKNOWN : distance(settings, a, b);
    return (found == UNKNOWN ? PIX : found) > level;
}

bool tpv_peers_meet_in_cpu(const struct tpv_settings *settings, const struct tpv_gpu *a,
                           const struct tpv_gpu *b)
{
    return distance(settings, a, b) >= PHB;
}

bool tpv_peers_avoided(const struct tpv_settings *settings, struct tpv_nccl_settings nccl, int gpus,
                       const struct tpv_gpu *a, const struct tpv_gpu *b)
{
    char cpu[256];

    if (chosen_level(nccl) != UNKNOWN || !tpv_peers_meet_in_cpu(settings, a, b))
        return false;

    /* Older releases trust AMD's CPUs with more GPUs too, and then their collectives fail. */
    tpv_file_text(cpu, sizeof cpu, "%s/proc/cpuinfo", settings->sysroot);
    return gpus > 2 || !strstr(cpu, "AuthenticAMD");
}
