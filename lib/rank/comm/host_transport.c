/* NCCL's stand-in on the host back end. Collectives follow a binomial tree, so that the work of a
 * whole job grows only in step with its ranks. */
#include "rank/comm/comm.h"

#include "rank/comm/mesh.h"

#include <stdlib.h>

/* In a tree rooted at 0, rank r leads ranks [r, r + span), and its parent is r - span. */
static int span_of(int rank, int size)
{
    int span = 1;

    while (span < size && !(rank & span))
        span *= 2;
    return span;
}

static int move(struct tpv_comm *comm, int peer, bool sending, void *data, size_t bytes,
                struct tpv_error *err)
{
    const struct tpv_mesh_transfer transfer = { peer, sending, data, bytes };

    return tpv_mesh_transfer(comm->state, &transfer, 1, comm->dev->deadline, err);
}

static int broadcast(struct tpv_comm *comm, int root, void *data, size_t bytes,
                     struct tpv_error *err)
{
    const int size = comm->team.size, place = (comm->team.rank - root + size) % size;
    const int span = span_of(place, size);

    if (place > 0 && move(comm, (place - span + root) % size, false, data, bytes, err) < 0)
        return -1;
    for (int step = span / 2; step > 0; step /= 2)
        if (place + step < size &&
            move(comm, (place + step + root) % size, true, data, bytes, err) < 0)
            return -1;
    return 0;
}

static float combine(enum tpv_reduction reduction, float a, float b)
{
    if (reduction == TPV_SUM)
        return a + b;
    if (reduction == TPV_PROD)
        return a * b;
    return (reduction == TPV_MINIMUM ? b < a : b > a) ? b : a;
}

static uint64_t combine_integers(const struct tpv_op *op, uint64_t a, uint64_t b)
{
    if (op->reduction == TPV_SUM)
        return a + b;
    if (op->reduction == TPV_PROD)
        return a * b;

    const bool less = op->type == TPV_I32 ? (int32_t)b < (int32_t)a : (int64_t)b < (int64_t)a;
    return less == (op->reduction == TPV_MINIMUM) ? b : a;
}

static void accumulate(const struct tpv_op *op, void *into, const void *from, size_t count)
{
    const enum tpv_dtype type = op->type;

    if (type == TPV_F32 && op->reduction == TPV_SUM) {
        for (size_t i = 0; i < count; i++)
            ((float *)into)[i] += ((const float *)from)[i];
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const uint64_t a = tpv_load_bits(into, type, i), b = tpv_load_bits(from, type, i);

        if (tpv_dtype_is_float(type))
            tpv_store(into, type, i,
                      combine(op->reduction, tpv_decode(type, a), tpv_decode(type, b)));
        else
            tpv_store_bits(into, type, i, combine_integers(op, a, b));
    }
}

/* Leaves the reduction of every rank's data in rank 0's. */
static int reduce(struct tpv_comm *comm, const struct tpv_op *op, void *data, size_t bytes,
                  struct tpv_error *err)
{
    const int rank = comm->team.rank, span = span_of(rank, comm->team.size);
    void *incoming = malloc(bytes);
    int rc = incoming ? 0 : tpv_fail_memory(err);

    for (int step = 1; rc == 0 && step < span && rank + step < comm->team.size; step *= 2) {
        rc = move(comm, rank + step, false, incoming, bytes, err);
        if (rc == 0)
            accumulate(op, data, incoming, bytes / tpv_dtype_size(op->type));
    }
    free(incoming);
    return rc < 0 || rank == 0 ? rc : move(comm, rank - span, true, data, bytes, err);
}

/* Moves the shares of the ranks that `leader` leads. */
static int move_shares(struct tpv_comm *comm, int peer, bool sending, char *all, size_t share,
                       int leader, struct tpv_error *err)
{
    const int size = comm->team.size, shares = TPV_MIN(span_of(leader, size), size - leader);

    return move(comm, peer, sending, all + (size_t)leader * share, (size_t)shares * share, err);
}

static int allgather(struct tpv_comm *comm, const struct tpv_op *op, size_t share,
                     struct tpv_error *err)
{
    const int rank = comm->team.rank, size = comm->team.size, span = span_of(rank, size);

    memmove((char *)op->recv + (size_t)rank * share, op->send, share);
    for (int step = 1; step < span && rank + step < size; step *= 2)
        if (move_shares(comm, rank + step, false, op->recv, share, rank + step, err) < 0)
            return -1;
    if (rank > 0 && move_shares(comm, rank - span, true, op->recv, share, rank, err) < 0)
        return -1;
    return broadcast(comm, 0, op->recv, (size_t)size * share, err);
}

static int reduce_scatter(struct tpv_comm *comm, const struct tpv_op *op, size_t share,
                          struct tpv_error *err)
{
    const int rank = comm->team.rank, size = comm->team.size, span = span_of(rank, size);
    char *all = malloc((size_t)size * share);

    if (!all)
        return tpv_fail_memory(err);
    memcpy(all, op->send, (size_t)size * share);
    int rc = reduce(comm, op, all, (size_t)size * share, err);
    if (rc == 0 && rank > 0)
        rc = move_shares(comm, rank - span, false, all, share, rank, err);
    for (int step = span / 2; rc == 0 && step > 0; step /= 2)
        if (rank + step < size)
            rc = move_shares(comm, rank + step, true, all, share, rank + step, err);
    memcpy(op->recv, all + (size_t)rank * share, share);
    free(all);
    return rc;
}

static int alltoall(struct tpv_comm *comm, const struct tpv_op *op, size_t share,
                    struct tpv_error *err)
{
    const size_t size = (size_t)comm->team.size;
    struct tpv_mesh_transfer *transfers = calloc(2 * size, sizeof *transfers);

    if (!transfers)
        return tpv_fail_memory(err);
    for (size_t r = 0; r < size; r++) {
        transfers[r] =
            (struct tpv_mesh_transfer){ (int)r, true, (char *)op->send + r * share, share };
        transfers[size + r] =
            (struct tpv_mesh_transfer){ (int)r, false, (char *)op->recv + r * share, share };
    }
    const int rc = tpv_mesh_transfer(comm->state, transfers, 2 * size, comm->dev->deadline, err);
    free(transfers);
    return rc;
}

static int collective(struct tpv_comm *comm, const struct tpv_op *op, size_t bytes,
                      struct tpv_error *err)
{
    switch (op->kind) {
    case TPV_ALLREDUCE:
        memmove(op->recv, op->send, bytes);
        if (reduce(comm, op, op->recv, bytes, err) < 0)
            return -1;
        return broadcast(comm, 0, op->recv, bytes, err);
    case TPV_ALLGATHER:
        return allgather(comm, op, bytes, err);
    case TPV_REDUCESCATTER:
        return reduce_scatter(comm, op, bytes, err);
    case TPV_BROADCAST:
        if (op->peer == comm->team.rank)
            memmove(op->recv, op->send, bytes);
        return broadcast(comm, op->peer, op->recv, bytes, err);
    default:
        return alltoall(comm, op, bytes, err);
    }
}

struct group {
    struct tpv_comm *comm;
    size_t count;
    struct tpv_op ops[];
};

/* Collectives run in turn, and then all sends and receives together. */
static int run_group(const void *args, struct tpv_error *err)
{
    const struct group *group = args;
    struct tpv_comm *comm = group->comm;
    struct tpv_mesh_transfer *transfers = calloc(group->count, sizeof *transfers);
    size_t ntransfers = 0;
    int rc = transfers ? 0 : tpv_fail_memory(err);

    for (const struct tpv_op *op = group->ops; rc == 0 && op < group->ops + group->count; op++) {
        const size_t bytes = op->count * tpv_dtype_size(op->type);
        const bool sending = op->kind == TPV_SEND;

        if (bytes > 0 && (sending || op->kind == TPV_RECV))
            transfers[ntransfers++] =
                (struct tpv_mesh_transfer){ op->peer, sending,
                                            sending ? (void *)op->send : op->recv, bytes };
        else if (bytes > 0)
            rc = collective(comm, op, bytes, err);
    }
    if (rc == 0)
        rc = tpv_mesh_transfer(comm->state, transfers, ntransfers, comm->dev->deadline, err);
    free(transfers);
    return rc;
}

static int host_submit(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                       struct tpv_error *err)
{
    const size_t bytes = sizeof(struct group) + count * sizeof *ops;
    struct group *group = malloc(bytes);

    if (!group)
        return tpv_fail_memory(err);
    *group = (struct group){ .comm = comm, .count = count };
    memcpy(group->ops, ops, count * sizeof *ops);
    const int rc = tpv_device_host_call(comm->dev, run_group, group, bytes, err);
    free(group);
    return rc;
}

static int host_start(struct tpv_comm *comm, struct tpv_error *err)
{
    return tpv_mesh_open(comm->state, &comm->team, comm->address ? comm->address : TPV_LOOPBACK,
                         err);
}

static int host_split(struct tpv_comm *parent, int color, struct tpv_comm *child,
                      struct tpv_error *err)
{
    (void)parent, (void)color;
    return child ? host_start(child, err) : 0;
}

static void host_close(struct tpv_comm *comm)
{
    tpv_mesh_close(comm->state);
}

const struct tpv_transport tpv_transport_host = {
    .name = "host",
    .state_size = sizeof(struct tpv_mesh),
    .start = host_start,
    .split = host_split,
    .submit = host_submit,
    .close = host_close,
};
