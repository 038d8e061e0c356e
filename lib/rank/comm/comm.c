#include "rank/comm/comm.h"

#include "common/base/text.h"
#include "common/base/trace.h"
#include "rank/comm/faults.h"

#include <stdio.h>
#include <stdlib.h>

const char *tpv_op_name(enum tpv_op_kind kind)
{
    static const char *const names[] = { "all-reduce", "all-gather", "reduce-scatter", "broadcast",
                                         "all-to-all", "send",       "receive" };

    return names[kind];
}

const char *tpv_op_key(enum tpv_op_kind kind)
{
    static const char *const keys[] = { "allreduce", "allgather", "reducescatter", "broadcast",
                                        "alltoall",  "sendrecv",  "sendrecv" };

    return keys[kind];
}

const char *tpv_dtype_name(enum tpv_dtype type)
{
    static const char *const names[] = { "fp32",  "fp16",  "bf16", "int32",
                                         "int64", "uint8", "e4m3", "e5m2" };

    return names[type];
}

const char *tpv_reduction_name(enum tpv_reduction reduction)
{
    static const char *const names[] = { "sum", "prod", "min", "max" };

    return names[reduction];
}

size_t tpv_op_bytes(const struct tpv_op *op, int ranks)
{
    const bool in_shares =
        op->kind == TPV_ALLGATHER || op->kind == TPV_REDUCESCATTER || op->kind == TPV_ALLTOALL;

    return op->count * tpv_dtype_size(op->type) * (in_shares ? (size_t)ranks : 1);
}

/* Has no team yet. */
static struct tpv_comm *allocate(const struct tpv_transport *transport, struct tpv_device *dev,
                                 const struct tpv_faults *faults)
{
    struct tpv_comm *comm = calloc(1, sizeof *comm);
    void *state = calloc(1, transport->state_size + 1);

    if (!comm || !state) {
        free(comm);
        free(state);
        return NULL;
    }
    *comm = (struct tpv_comm){ .transport = transport, .dev = dev, .faults = faults };
    comm->state = state;
    return comm;
}

int tpv_comm_open(const struct tpv_transport *transport, const struct tpv_team *team,
                  struct tpv_device *dev, const struct tpv_faults *faults, struct tpv_comm **out,
                  struct tpv_error *err)
{
    struct tpv_comm *comm = allocate(transport, dev, faults);

    *out = NULL;
    if (!comm)
        return tpv_fail_memory(err);
    if (tpv_team_open(&comm->team, team->link, team->seats, team->size, team->rank, err) < 0) {
        tpv_comm_close(comm);
        return -1;
    }
    *out = comm;
    return 0;
}

int tpv_comm_start(struct tpv_comm *comm, struct tpv_error *err)
{
    if (comm->stage != TPV_COMM_NEW)
        return 0;
    tpv_trace_starting(1);

    const int rc = comm->transport->start(comm, err);
    tpv_trace_starting(-1);
    if (rc == 0)
        comm->stage = TPV_COMM_STARTED;
    return rc;
}

int tpv_comm_connect(struct tpv_comm *comm, struct tpv_error *err)
{
    if (comm->stage == TPV_COMM_CONNECTED)
        return 0;
    tpv_trace_step("opening a communicator");
    tpv_trace_starting(1);
    int rc = tpv_comm_start(comm, err);
    if (rc == 0 && comm->transport->finish)
        rc = comm->transport->finish(comm, err);
    tpv_trace_starting(-1);
    if (rc == 0)
        comm->stage = TPV_COMM_CONNECTED;
    return rc;
}

int tpv_comm_split(struct tpv_comm *parent, const int *members, int size, struct tpv_comm **out,
                   struct tpv_error *err)
{
    *out = NULL;
    if (tpv_comm_connect(parent, err) < 0)
        return -1;
    tpv_trace_step("splitting a communicator");
    if (size == 0)
        return parent->transport->split(parent, -1, NULL, err);

    struct tpv_comm *child = allocate(parent->transport, parent->dev, parent->faults);
    if (!child)
        return tpv_fail_memory(err);
    child->address = parent->address;
    if (tpv_team_subset(&child->team, &parent->team, members, size, err) < 0 ||
        parent->transport->split(parent, members[0], child, err) < 0) {
        tpv_comm_close(child);
        return -1;
    }
    child->stage = TPV_COMM_CONNECTED;
    *out = child;
    return 0;
}

void tpv_comm_close(struct tpv_comm *comm)
{
    if (!comm)
        return;
    comm->transport->close(comm);
    tpv_team_close(&comm->team);
    free(comm->state);
    free(comm);
}

int tpv_comm_offers(struct tpv_comm *comm, enum tpv_feature feature, const char **why_not,
                    struct tpv_error *err)
{
    if (tpv_comm_connect(comm, err) < 0)
        return -1;
    *why_not = comm->transport->lacks ? comm->transport->lacks(comm, feature) : NULL;

    const int any_lacks = tpv_team_any(&comm->team, *why_not != NULL, err);
    if (any_lacks > 0 && !*why_not)
        *why_not = "another rank's NCCL or GPU is too old";
    return any_lacks < 0 ? -1 : !any_lacks;
}

int tpv_comm_buffer(struct tpv_comm *comm, enum tpv_feature kind, size_t bytes, void **out,
                    struct tpv_error *err)
{
    if (comm->transport->adopt)
        return comm->transport->adopt(comm, kind, bytes, out, err);
    return tpv_device_alloc(comm->dev, bytes, out, err) < 0 ? -1 : 1;
}

int tpv_comm_submit(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                    struct tpv_error *err)
{
    char what[TPV_TRACE_TEXT];

    if (tpv_comm_connect(comm, err) < 0)
        return -1;
    if (count == 0)
        return 0;
    snprintf(what, sizeof what, "%s %s of %s%s", comm->transport->name, tpv_op_name(ops->kind),
             TPV_SIZE(tpv_op_bytes(ops, comm->team.size)), count > 1 ? " in a group" : "");
    tpv_trace_collective(what);

    /* A drill strikes after the count, as a stuck kernel does: it must not give its rank away. */
    if (tpv_faults_before(comm, ops, count, err) < 0 ||
        comm->transport->submit(comm, ops, count, err) < 0)
        return -1;
    return tpv_faults_after(comm, ops, count, err);
}

int tpv_comm_sum(struct tpv_comm *comm, const void *send, void *recv, size_t count,
                 enum tpv_dtype type, struct tpv_error *err)
{
    const struct tpv_op op = {
        .kind = TPV_ALLREDUCE, .type = type, .send = send, .recv = recv, .count = count
    };

    return tpv_comm_submit(comm, &op, 1, err);
}

int tpv_comm_allgather(struct tpv_comm *comm, const void *send, void *recv, size_t count,
                       enum tpv_dtype type, struct tpv_error *err)
{
    const struct tpv_op op = {
        .kind = TPV_ALLGATHER, .type = type, .send = send, .recv = recv, .count = count
    };

    return tpv_comm_submit(comm, &op, 1, err);
}
