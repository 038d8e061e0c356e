/* A rank's process, as its agent handles it. */
#ifndef TPV_CONTROL_RANK_PROCESS_H
#define TPV_CONTROL_RANK_PROCESS_H

#include "common/base/process.h"
#include "common/model/finding.h"
#include "common/model/nccl_log.h"
#include "common/net/messages.h"
#include "common/net/wire.h"

struct tpv_rank_process {
    struct tpv_process process; /* its pid is 0 where there is none */
    int container;              /* the connection that stands for a rank in one; else -1 */
    struct tpv_wire wire;
    struct tpv_shared_page *page;
    bool spoke;
    uint64_t oom_kills; /* in the cgroup, before it started */

    int log;             /* NCCL's */
    size_t log_read;     /* bytes of it */
    uint64_t log_steps;  /* lines that tell of progress in a start */
    const char *showing; /* the user's NCCL_DEBUG, where the log is to be printed */
    struct tpv_nccl_account account;
};

/* changes holds "NAME=VALUE" and, to unset, "NAME". The process dies with the
 * calling thread. */
int tpv_rank_process_start(struct tpv_rank_process *child, const struct tpv_start *start,
                           struct tpv_names changes, struct tpv_error *err);

/* Where the rank is now. Also notices that it has been stopped or has ended. */
void tpv_rank_process_pulse(struct tpv_rank_process *child, struct tpv_pulse *out);

/* Kills the process unless it has ended, and waits until it has let go of its GPU. Its account
 * stays until the next start. */
void tpv_rank_process_end(struct tpv_rank_process *child, double deadline, struct tpv_gone *out);

#endif
