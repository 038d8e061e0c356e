#include "rank/health/peer_path.h"

#include "common/base/sysfs.h"
#include "rank/health/bus.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum tpv_distance tpv_distance_named(const char *level)
{
    static const struct {
        const char *name;
        enum tpv_distance level;
    } names[] = { { "LOC", TPV_PATH_LOC }, { "NVL", TPV_PATH_NVL }, { "NVB", TPV_PATH_NVL },
                  { "C2C", TPV_PATH_NVL }, { "PIX", TPV_PATH_PIX }, { "PXB", TPV_PATH_PXB },
                  { "P2C", TPV_PATH_PXB }, { "PXN", TPV_PATH_PXB }, { "PHB", TPV_PATH_PHB },
                  { "SYS", TPV_PATH_SYS } };
    static const enum tpv_distance numbers[] = { TPV_PATH_LOC, TPV_PATH_PIX, TPV_PATH_PXB,
                                                 TPV_PATH_PHB, TPV_PATH_SYS };

    for (size_t i = 0; i < TPV_COUNT(names); i++)
        if (strcmp(level, names[i].name) == 0)
            return names[i].level;
    if (!isdigit((unsigned char)*level))
        return TPV_PATH_UNKNOWN;
    return numbers[TPV_MIN(strtoul(level, NULL, 0), TPV_COUNT(numbers) - 1)];
}

/* The farthest that the settings allow, or TPV_PATH_UNKNOWN. */
static enum tpv_distance chosen_level(struct tpv_nccl_settings nccl)
{
    if (tpv_nccl_number(nccl, "NCCL_P2P_DISABLE", 0) == 1)
        return TPV_PATH_LOC;
    return tpv_distance_named(tpv_nccl_value(nccl, "NCCL_P2P_LEVEL"));
}

static int depth_of(const char *path)
{
    int depth = 0;

    for (; (path = strchr(path, '/')); path++)
        depth++;
    return depth;
}

enum tpv_distance tpv_distance_on_bus(const char *sysroot, const char *a, const char *b)
{
    char near[PATH_MAX], far[PATH_MAX];

    if (!tpv_bus_locate(sysroot, a, near) || !tpv_bus_locate(sysroot, b, far))
        return TPV_PATH_UNKNOWN;

    const bool one_cpu =
        tpv_file_reading(near, "numa_node").value == tpv_file_reading(far, "numa_node").value;
    for (int climbed = 1; tpv_bus_climb(near); climbed++) {
        const size_t length = strlen(near);

        /* Within one switch, each is a port and a device away from where they meet. */
        if (strncmp(near, far, length) == 0 && far[length] == '/')
            return climbed <= 2 && depth_of(far + length) <= 2 ? TPV_PATH_PIX : TPV_PATH_PXB;
    }
    return one_cpu ? TPV_PATH_PHB : TPV_PATH_SYS;
}

static bool are_one(const struct tpv_gpu *a, const struct tpv_gpu *b)
{
    return strcmp(a->uuid, b->uuid) == 0 && strcmp(a->pci, b->pci) == 0;
}

static enum tpv_distance distance(const struct tpv_settings *settings, const struct tpv_gpu *a,
                                  const struct tpv_gpu *b)
{
    if (are_one(a, b))
        return TPV_PATH_LOC;
    if (tpv_survey_nvlink_gbps(settings, a, b) > 0)
        return TPV_PATH_NVL;
    return tpv_distance_on_bus(settings->sysroot, a->pci, b->pci);
}

bool tpv_peers_declined(const struct tpv_settings *settings, struct tpv_nccl_settings nccl,
                        const struct tpv_gpu *a, const struct tpv_gpu *b)
{
    const enum tpv_distance level = chosen_level(nccl);

    if (level == TPV_PATH_UNKNOWN || level == TPV_PATH_SYS || are_one(a, b))
        return false;

    const enum tpv_distance found =
        level == TPV_PATH_LOC ? TPV_PATH_UNKNOWN : distance(settings, a, b);
    return (found == TPV_PATH_UNKNOWN ? TPV_PATH_PIX : found) > level;
}

bool tpv_peers_meet_in_cpu(const struct tpv_settings *settings, const struct tpv_gpu *a,
                           const struct tpv_gpu *b)
{
    return distance(settings, a, b) >= TPV_PATH_PHB;
}

bool tpv_peers_avoided(const struct tpv_settings *settings, struct tpv_nccl_settings nccl, int gpus,
                       const struct tpv_gpu *a, const struct tpv_gpu *b)
{
    char cpu[256];

    if (chosen_level(nccl) != TPV_PATH_UNKNOWN || !tpv_peers_meet_in_cpu(settings, a, b))
        return false;

    /* Older releases trust AMD's CPUs with more GPUs too, and then their collectives fail. */
    tpv_file_text(cpu, sizeof cpu, "%s/proc/cpuinfo", settings->sysroot);
    return gpus > 2 || !strstr(cpu, "AuthenticAMD");
}
