/* Collectives on a device's stream, whatever carries them: NCCL, the custom all-reduce or the
 * host's sockets. Drills act in tpv_comm_submit, beneath the checks and above every transport. */
#ifndef TPV_RANK_COMM_COMM_H
#define TPV_RANK_COMM_COMM_H

#include "rank/comm/team.h"
#include "rank/device/device.h"

enum tpv_op_kind {
    TPV_ALLREDUCE,
    TPV_ALLGATHER,
    TPV_REDUCESCATTER,
    TPV_BROADCAST,
    TPV_ALLTOALL,
    TPV_SEND,
    TPV_RECV,
};

/* count is what NCCL takes: one rank's share for all-gather, reduce-scatter and all-to-all.
 * All-reduce and broadcast may have send equal to recv. An empty operation is skipped. */
struct tpv_op {
    enum tpv_op_kind kind;
    enum tpv_dtype type;
    enum tpv_reduction reduction;
    int peer; /* the root of a broadcast, or the other end, which may be the rank itself */
    const void *send;
    void *recv;
    size_t count;
};

struct tpv_comm;
struct tpv_faults;

/* What only newer libraries and GPUs can do. */
enum tpv_feature {
    TPV_FEATURE_FP8,
    TPV_FEATURE_REGISTERED, /* buffers that peers and adapters use where they lie */
    TPV_FEATURE_WINDOWS,    /* the same, at addresses that all ranks know */
};

struct tpv_transport {
    const char *name;
    bool picks_interface; /* by itself, as NCCL does; others use the job's address */
    size_t state_size;    /* of comm->state, which starts as zeros */

    /* Both are collective. start may leave work to a thread, which finish then awaits. */
    int (*start)(struct tpv_comm *comm, struct tpv_error *err);
    int (*finish)(struct tpv_comm *comm, struct tpv_error *err);

    /* Every rank of parent calls it; equal colours join. child is NULL in a rank that stays out. */
    int (*split)(struct tpv_comm *parent, int color, struct tpv_comm *child, struct tpv_error *err);

    int (*submit)(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                  struct tpv_error *err);

    /* Both are optional: without them all is possible, and a buffer is plain memory. */
    const char *(*lacks)(const struct tpv_comm *comm, enum tpv_feature feature);
    int (*adopt)(struct tpv_comm *comm, enum tpv_feature kind, size_t bytes, void **out,
                 struct tpv_error *err);

    /* Accepts a communicator at any stage. */
    void (*close)(struct tpv_comm *comm);
};

struct tpv_comm {
    const struct tpv_transport *transport;
    struct tpv_team team; /* team.rank and team.size are the communicator's */
    struct tpv_device *dev;
    const struct tpv_faults *faults;
    const char *address; /* where a transport of ours listens; NULL for loopback */
    enum { TPV_COMM_NEW, TPV_COMM_STARTED, TPV_COMM_CONNECTED } stage;
    void *state;
};

extern const struct tpv_transport tpv_transport_host;
extern const struct tpv_transport tpv_transport_nccl;

/* Only learns rank and size, and contacts nobody. team is copied; faults may be NULL. */
int tpv_comm_open(const struct tpv_transport *transport, const struct tpv_team *team,
                  struct tpv_device *dev, const struct tpv_faults *faults, struct tpv_comm **out,
                  struct tpv_error *err);

/* Collective, and implied by the first use. start lets the connection form in the background. */
int tpv_comm_start(struct tpv_comm *comm, struct tpv_error *err);
int tpv_comm_connect(struct tpv_comm *comm, struct tpv_error *err);

/* Every rank of parent names its own group, as ranks of parent in their new order. A rank that
 * gives no members stays out, and gets NULL. */
int tpv_comm_split(struct tpv_comm *parent, const int *members, int size, struct tpv_comm **out,
                   struct tpv_error *err);

/* Closing a connected NCCL communicator takes most of a second: see tpv_run_defer. */
void tpv_comm_close(struct tpv_comm *comm);

/* Collective. 1 if every rank has the feature; 0 with the reason if any lacks it; or -1. */
int tpv_comm_offers(struct tpv_comm *comm, enum tpv_feature feature, const char **why_not,
                    struct tpv_error *err);

/* Collective. Memory that is registered or a window, and lasts as long as the device. Returns 1; or
 * 0 in all ranks where any could not have it, with err saying why in those and without an id in the
 * rest; or -1. */
int tpv_comm_buffer(struct tpv_comm *comm, enum tpv_feature kind, size_t bytes, void **out,
                    struct tpv_error *err);

/* Enqueues independent operations as one NCCL group, which ranks that share a GPU pay for once.
 * Sends and receives between two ranks match in order. */
int tpv_comm_submit(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                    struct tpv_error *err);

int tpv_comm_sum(struct tpv_comm *comm, const void *send, void *recv, size_t count,
                 enum tpv_dtype type, struct tpv_error *err);
int tpv_comm_allgather(struct tpv_comm *comm, const void *send, void *recv, size_t count,
                       enum tpv_dtype type, struct tpv_error *err);

/* The size of an operation as nccl-tests states it: the larger of its two buffers. */
size_t tpv_op_bytes(const struct tpv_op *op, int ranks);

/* "all-reduce" for people, and "allreduce" for options and report fields. */
const char *tpv_op_name(enum tpv_op_kind kind);
const char *tpv_op_key(enum tpv_op_kind kind);
const char *tpv_dtype_name(enum tpv_dtype type);
const char *tpv_reduction_name(enum tpv_reduction reduction);

#endif
