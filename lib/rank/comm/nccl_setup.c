#include "rank/comm/nccl_setup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char log_path[32];

void tpv_nccl_take_over(bool show_log)
{
    /* The leader ends a stuck rank by killing it, which unlike ncclCommAbort cannot hang. */
    setenv("NCCL_COMM_BLOCKING", "1", 1);
    if (show_log && getenv("NCCL_DEBUG"))
        return;

    const int fd = memfd_create("tpv-nccl-log", MFD_CLOEXEC);
    if (fd < 0)
        return;
    snprintf(log_path, sizeof log_path, "/proc/self/fd/%d", fd);
    setenv("NCCL_DEBUG_FILE", log_path, 1);
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_SUBSYS", "INIT,NET", 1);
}

void tpv_nccl_share_gpu(int job_rank, bool one_host)
{
    char host[32];

    snprintf(host, sizeof host, "tpv-rank-%d", job_rank);
    setenv("NCCL_HOSTID", host, 1);
    setenv("NCCL_NVLS_ENABLE", "0", 1);
    setenv("NCCL_MNNVL_ENABLE", "0", 1);
    if (one_host) {
        setenv("NCCL_IB_DISABLE", "1", 1);
        setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    }
}

bool tpv_nccl_network(char *out, size_t size)
{
    static const char marker[] = "Using network ";
    FILE *log = log_path[0] ? fopen(log_path, "re") : NULL;
    const char *name = NULL;
    char line[512];

    if (!log)
        return false;
    while (!name && fgets(line, sizeof line, log))
        name = strstr(line, marker);
    fclose(log);
    if (!name)
        return false;
    name += strlen(marker);
    snprintf(out, size, "%.*s", (int)strcspn(name, "\n"), name);
    return true;
}
