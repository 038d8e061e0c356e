#include "rank/comm/nccl_setup.h"

#include "common/base/text.h"
#include "common/model/nccl_log.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

void tpv_nccl_take_over(int log, bool verbose)
{
    const char *level = verbose ? tpv_nccl_log_wanted() : NULL;
    const char *more = level ? getenv("NCCL_DEBUG_SUBSYS") : NULL;
    char path[32], subsystems[256] = "INIT,NET";

    /* The leader ends a stuck rank by killing it, which unlike ncclCommAbort cannot hang. */
    setenv("NCCL_COMM_BLOCKING", "1", 1);

    if (more && *more)
        tpv_text_append(subsystems, sizeof subsystems, ",%s", *more == '^' ? "ALL" : more);
    if (!level || strcasecmp(level, "TRACE") != 0)
        setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_SUBSYS", subsystems, 1);
    snprintf(path, sizeof path, "/proc/self/fd/%d", log);
    setenv("NCCL_DEBUG_FILE", path, 1);
    tpv_nccl_errors_watch(log);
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
