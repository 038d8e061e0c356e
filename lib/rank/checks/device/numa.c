#include "rank/checks/device/numa.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_NODES 1024
#define WORD_BITS (CHAR_BIT * sizeof(unsigned long))

/* Of the calling thread. Three system calls do not warrant libnuma on every node. */
struct policy {
    int mode;
    unsigned long nodes[MOST_NODES / WORD_BITS];
};

static bool get_policy(struct policy *policy)
{
    return syscall(SYS_get_mempolicy, &policy->mode, policy->nodes, MOST_NODES + 1UL, NULL, 0UL) ==
           0;
}

static bool set_policy(const struct policy *policy)
{
    return syscall(SYS_set_mempolicy, policy->mode, policy->nodes, MOST_NODES + 1UL) == 0;
}

/* -1 where the machine does not say. */
static int node_of_gpu(const struct tpv_run *run)
{
    char path[TPV_MAX_PATH + 64];
    char line[32];
    long node = -1;

    snprintf(path, sizeof path, "%s/sys/bus/pci/devices/%s/numa_node", run->settings->sysroot,
             run->gpu.pci);

    FILE *file = fopen(path, "re");

    if (!file)
        return -1;
    if (fgets(line, sizeof line, file))
        node = strtol(line, NULL, 10);
    fclose(file);
    return node >= 0 && node < MOST_NODES ? (int)node : -1;
}

static bool lies_elsewhere(void *memory, int node)
{
    int found = -1;

    return syscall(SYS_get_mempolicy, &found, NULL, 0UL, memory,
                   (unsigned long)(MPOL_F_NODE | MPOL_F_ADDR)) == 0 &&
           found != node;
}

int tpv_numa_alloc_pinned(struct tpv_run *run, size_t bytes, void **out, bool *remote,
                          struct tpv_error *err)
{
    const int node = node_of_gpu(run);
    struct policy before;
    struct policy near = { MPOL_PREFERRED };

    *remote = false;
    if (node < 0)
        return tpv_device_alloc_pinned(run->dev, bytes, out, err);
    near.nodes[node / WORD_BITS] = 1UL << node % WORD_BITS;

    const bool steered = get_policy(&before) && set_policy(&near);
    const int status = tpv_device_alloc_pinned(run->dev, bytes, out, err);

    if (steered)
        set_policy(&before);
    *remote = status == 0 && lies_elsewhere(*out, node);
    return status;
}
