#include "rank/health/host.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "rank/health/ports.h"

#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#define CUMEM_HOST_NCCL 22400
#define CUMEM_HOST_DRIVER 560 /* CUDA 12.6 */

bool tpv_host_uses_rdma(const struct tpv_settings *settings, struct tpv_nccl_settings nccl,
                        int nodes)
{
    const struct tpv_port_use use = tpv_port_use(settings, nccl, nodes);
    struct tpv_ports now;

    if (!use.rdma)
        return false;
    tpv_ports_collect(settings->sysroot, &now);
    return tpv_ports_usable(&use, &now);
}

bool tpv_has_peer_memory(const char *sysroot)
{
    static const char *const files[] = {
        "/sys/module/nvidia_peermem/version",
        "/sys/kernel/mm/memory_peers/nv_mem/version",
        "/sys/kernel/mm/memory_peers/nv_mem_nc/version",
    };
    char text[32];

    for (size_t i = 0; i < TPV_COUNT(files); i++)
        if (tpv_file_text(text, sizeof text, "%s%s", sysroot, files[i]))
            return true;
    return false;
}

static struct tpv_reading lockable_bytes(const char *sysroot)
{
    char status[4096], value[32];
    uint64_t capabilities;
    struct rlimit limit;

    if (tpv_file_text(status, sizeof status, "%s/proc/self/status", sysroot) &&
        tpv_file_field(status, "CapEff:", value, sizeof value) &&
        tpv_number(value, 16, &capabilities) && (capabilities >> CAP_IPC_LOCK & 1))
        return (struct tpv_reading){ TPV_KNOWN, UINT64_MAX };
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
        return (struct tpv_reading){ 0 };
    return (struct tpv_reading){ TPV_KNOWN,
                                 limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur };
}

static struct tpv_reading free_shared_bytes(const char *sysroot)
{
    char path[PATH_MAX];
    struct statvfs space;

    snprintf(path, sizeof path, "%s/dev/shm", sysroot);
    /* A tmpfs without a size limit has no blocks at all. */
    if (statvfs(path, &space) < 0 || space.f_blocks == 0)
        return (struct tpv_reading){ 0 };
    return (struct tpv_reading){ TPV_KNOWN, (uint64_t)space.f_bavail * space.f_frsize };
}

static bool prefers_cumem(const char *sysroot, struct tpv_nccl_settings nccl, int nccl_version)
{
    uint64_t driver;
    char text[32];

    return nccl_version >= CUMEM_HOST_NCCL && tpv_nccl_number(nccl, "NCCL_CUMEM_HOST_ENABLE", 1) &&
           tpv_file_text(text, sizeof text, "%s/sys/module/nvidia/version", sysroot) &&
           tpv_number(text, 10, &driver) && driver >= CUMEM_HOST_DRIVER;
}

void tpv_host_collect(const struct tpv_settings *settings, struct tpv_nccl_settings nccl, int nodes,
                      int nccl_version, struct tpv_host_state *out)
{
    const char *sysroot = settings->sysroot;
    char version[512];

    tpv_file_text(version, sizeof version, "%s/proc/driver/nvidia/version", sysroot);
    *out = (struct tpv_host_state){
        .rdma = tpv_host_uses_rdma(settings, nccl, nodes),
        .peer_memory = tpv_has_peer_memory(sysroot),
        .open_driver = strstr(version, "Open Kernel Module") != NULL,
        .locked_bytes = lockable_bytes(sysroot),
        .shared_bytes = free_shared_bytes(sysroot),
        .cumem_host = prefers_cumem(sysroot, nccl, nccl_version),
    };
}

bool tpv_host_is_virtual(const char *sysroot)
{
    char text[4096]; /* the first processor's entry: reading them all takes long */

    return (tpv_file_text(text, sizeof text, "%s/proc/cpuinfo", sysroot) &&
            strstr(text, " hypervisor")) ||
           (tpv_file_text(text, sizeof text, "%s/sys/hypervisor/type", sysroot) && *text);
}

bool tpv_host_in_step(const char *sysroot)
{
    char groups[4096];

    return tpv_file_text(groups, sizeof groups, "%s/proc/self/cgroup", sysroot) &&
           strstr(groups, "/step_");
}

static void judge_shared_memory(struct tpv_judge *judge, const struct tpv_host_state *host)
{
    const uint64_t bytes = host->shared_bytes.value;

    if (!tpv_judge_has(judge, TPV_ID_SHARED_MEMORY, host->shared_bytes) ||
        (double)bytes >= tpv_judge_threshold(judge, TPV_THRESHOLD_SHARED_MEMORY) * TPV_MIB)
        return;
    if (!judge->peers || host->cumem_host)
        tpv_result_note(judge->res, "/dev/shm is small, but NCCL will hardly use it");
    else
        tpv_judge_find(
            judge,
            TPV_FINDING(TPV_ID_SHARED_MEMORY, .evidence = { TPV_FIGURE("free_bytes", bytes) }),
            "/dev/shm has only %s free", TPV_SIZE(bytes));
}

void tpv_judge_host(struct tpv_judge *judge, const struct tpv_host_state *host)
{
    /* A prolog's limits and mounts are slurmd's, not the job's. */
    if (judge->settings->prolog) {
        tpv_result_note(judge->res, "the job's limits are skipped (not visible in a prolog)");
        return;
    }
    judge_shared_memory(judge, host);
    if (!host->rdma)
        tpv_result_note(judge->res, "gpudirect and locked-memory skipped (no RDMA in use)");
    else if (tpv_judge_has(judge, TPV_ID_LOCKED_MEMORY, host->locked_bytes) &&
             host->locked_bytes.value != UINT64_MAX)
        tpv_judge_find(
            judge,
            TPV_FINDING(TPV_ID_LOCKED_MEMORY,
                        .evidence = { TPV_FIGURE("limit_bytes", host->locked_bytes.value) }),
            "locked memory is limited to %s, and RDMA may need more",
            TPV_SIZE(host->locked_bytes.value));
}

void tpv_judge_gpudirect(struct tpv_judge *judge, const struct tpv_host_state *host)
{
    const bool dma_buf = tpv_known(host->dma_buf) ? host->dma_buf.value : host->open_driver;

    if (!host->rdma)
        return;
    tpv_judge_count(judge, TPV_ID_GPUDIRECT);
    if (!host->peer_memory && !dma_buf)
        tpv_judge_find(judge, TPV_FINDING(TPV_ID_GPUDIRECT),
                       "GPUDirect RDMA is not available, so traffic between nodes will pass "
                       "through host memory");
}
