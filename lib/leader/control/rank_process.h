/* A rank's process, as its agent handles it. */
#ifndef TPV_CONTROL_RANK_PROCESS_H
#define TPV_CONTROL_RANK_PROCESS_H

#include "common/net/messages.h"
#include "common/net/wire.h"

#include <sys/types.h>

struct tpv_rank_process {
    pid_t pid; /* 0: there is none */
    struct tpv_wire wire;
    struct tpv_shared_page *page;
    bool spoke, stopped, ended;
    uint64_t oom_kills; /* in the cgroup, before it started */
    bool vanished;      /* it ended, and the caller took or ignored its status */
    int status;         /* as waitpid gives it */
};

/* changes is an array of "NAME=VALUE" and, to unset, "NAME"; or NULL. The process dies with the
 * calling thread. */
int tpv_rank_process_start(struct tpv_rank_process *child, const struct tpv_start *start,
                           const json_t *changes, struct tpv_error *err);

/* Where the rank is now. Also notices that it has been stopped or has ended. */
void tpv_rank_process_pulse(struct tpv_rank_process *child, struct tpv_pulse *out);

/* Kills the process unless it has ended, and waits until it has let go of its GPU. */
void tpv_rank_process_end(struct tpv_rank_process *child, double deadline, struct tpv_gone *out);

#endif
