/* Stand-ins for CUDA, NCCL and verbs that take `rdma`, `collectives` and `pairs` to their end, on
 * CPUs and under a made-up clock. They show what tp-validate makes of a symptom, not that real NCCL
 * gives it.
 *
 *   FAKE_GPUS, FAKE_NODE  how many GPUs the node has, and its number (K for Slurm's node nK)
 *   FAKE_MAIL             a folder through which the ranks' messages go
 *   FAKE_NCCL_VERSION     unless given, what the file LIBRARY.version says, or 22705
 *   FAKE_NETWORK          what NCCL chooses, unless a setting asks for sockets
 *   FAKE_PLUGIN           a setting without which it falls back to sockets
 *   FAKE_LOG              a file of lines for NCCL's log
 *   FAKE_FAULT            "across" nodes, or in groups with that many ranks of this node...
 *   FAKE_ERROR            ...the start fails with this warning; without one, collectives hang
 *   FAKE_IF, FAKE_UNLESS  a setting that the fault needs, and one that removes it
 *   FAKE_SLOW_IF, FAKE_SLOW_UNLESS  the same for a thirtieth of the speed
 *   FAKE_WAIT_MS          real milliseconds that each wait for the GPU takes
 *   FAKE_MULTICAST        the driver offers it. It "works", is "late", "unsupported" or "unbound",
 *                         has a "hang" or a "crash", or fails in a "kernel", a "store" or a "sum"
 *   FAKE_WINDOWS          NCCL makes "none", or "fails" to
 *   FAKE_DMA_BUF          the driver exports it
 *   FAKE_ADAPTERS         how many adapters, from mlx5_0 on, the verbs library lists
 *   FAKE_MTU              theirs: 4096, or 1024
 *   FAKE_mlx5_N           one's fault: see enum fault in verbs.c
 *
 * A setting is NAME=VALUE, in the environment or else in etc/nccl.conf of TP_VALIDATE_SYSROOT. */
#ifndef TPV_TESTS_STANDINS_CLUSTER_STANDIN_H
#define TPV_TESTS_STANDINS_CLUSTER_STANDIN_H

#include <stdlib.h>
#include <string.h>

/* libcuda's. Events read the clock, and each change to memory counts as a write. */
extern double standin_clock;
extern long standin_writes;
extern int standin_device; /* of the context */

int standin_multicast_launch(const char *name, const void *untyped);
void *standin_multicast_call(const char *name); /* or NULL */

static inline int standin_number(const char *name, int otherwise)
{
    const char *value = getenv(name), *node = getenv("SLURMD_NODENAME");

    if (!value && node && strcmp(name, "FAKE_NODE") == 0)
        value = node + 1;
    return value ? (int)strtol(value, NULL, 10) : otherwise;
}

#endif
