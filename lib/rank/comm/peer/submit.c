/* Turns an all-reduce into launches: in pieces where it must, and through staging. */
#include "rank/comm/peer/peer_private.h"

#include "common/base/clock.h"

#define KERNEL(name, width)                                                                        \
    {                                                                                              \
        "allreduce", "tpv_ar_" #name "_" #width, sizeof(struct tpv_ar_args), tpv_ar_host_##name    \
    }
#define KERNELS(width)                                                                             \
    {                                                                                              \
        KERNEL(push, width), KERNEL(two_shot_push, width), KERNEL(one_shot, width),                \
            KERNEL(two_shot, width)                                                                \
    }

/* Giving up at this part of the time left leaves the rest for saying whom the kernel awaited. */
#define PATIENT_PART 0.95

static const struct tpv_kernel copy_kernel = { "allreduce", "tpv_ar_copy",
                                               sizeof(struct tpv_ar_copy_args), tpv_ar_host_copy };

/* How peers get at one of a call's buffers. */
enum route {
    ROUTE_NONE,       /* they need not */
    ROUTE_REGISTERED, /* through the row of the buffer that holds it */
    ROUTE_CAPTURED,   /* through a row of its own, filled after the capture */
    ROUTE_STAGED,
};

struct call {
    enum tpv_ar_algorithm algorithm;
    enum tpv_dtype type;
    char *send, *recv;
    size_t bytes;
    enum route input, output;
};

static const struct tpv_kernel *kernel_of(const struct tpv_comm *comm,
                                          enum tpv_ar_algorithm algorithm)
{
    static const struct tpv_kernel kernels[][TPV_AR_ALGORITHMS] = { KERNELS(2), KERNELS(4),
                                                                    KERNELS(8) };

    return &kernels[tpv_ar_width((unsigned)comm->team.size) / 4][algorithm];
}

int tpv_peer_load_kernels(struct tpv_comm *comm, struct tpv_error *err)
{
    for (enum tpv_ar_algorithm a = 0; a < TPV_AR_ALGORITHMS; a++)
        if (tpv_device_load(comm->dev, kernel_of(comm, a), err) < 0)
            return -1;
    return tpv_device_load(comm->dev, &copy_kernel, err);
}

static enum route route_of(const struct tpv_comm *comm, const char *buffer, size_t bytes)
{
    struct tpv_ipc_handle handle;
    struct tpv_error ignored;

    if (tpv_peer_find_row(tpv_peer_of(comm), buffer, bytes) >= 0)
        return ROUTE_REGISTERED;
    if (tpv_device_capturing(comm->dev) &&
        tpv_device_export(comm->dev, buffer, &handle, &ignored) == 0)
        return ROUTE_CAPTURED;
    return ROUTE_STAGED;
}

static void find_routes(const struct tpv_comm *comm, struct call *call)
{
    if (call->algorithm == TPV_AR_TWO_SHOT) {
        call->input = route_of(comm, call->send, call->bytes);
        call->output = route_of(comm, call->recv, call->bytes);
    } else if (call->algorithm == TPV_AR_ONE_SHOT) {
        /* In place, a rank would overwrite what its peers are still reading. */
        call->input =
            call->send == call->recv ? ROUTE_STAGED : route_of(comm, call->send, call->bytes);
    }
}

/* In a capture staging gets a row too, as another rank may share its own buffer instead. */
static int locate(struct tpv_comm *comm, enum route route, char *buffer, size_t bytes,
                  const struct tpv_ar_row **row, uint64_t *offset, struct tpv_error *err)
{
    struct tpv_peer *peer = tpv_peer_of(comm);
    int index = TPV_PEER_STAGING_ROW;

    if (route == ROUTE_NONE)
        return 0;
    if (route == ROUTE_STAGED)
        buffer = peer->staging;
    if (route == ROUTE_REGISTERED)
        index = tpv_peer_find_row(peer, buffer, bytes);
    else if (tpv_device_capturing(comm->dev))
        index = tpv_peer_reserve_row(peer, buffer, bytes, err);
    if (index < 0)
        return -1;
    *row = &peer->table[index];
    *offset = (uint64_t)(buffer - peer->entries[index].buffer);
    return 0;
}

static int copy(struct tpv_comm *comm, char *to, const char *from, size_t bytes,
                struct tpv_error *err)
{
    const struct tpv_ar_copy_args args = { .to = to, .from = from, .bytes = bytes };

    return tpv_device_launch(comm->dev, &copy_kernel,
                             tpv_grid_for(comm->dev, bytes / TPV_AR_VECTOR), &args, err);
}

static int launch_piece(struct tpv_comm *comm, const struct call *call, size_t at, size_t bytes,
                        struct tpv_error *err)
{
    struct tpv_peer *peer = tpv_peer_of(comm);
    char *const send = call->send + at, *const recv = call->recv + at;
    struct tpv_ar_args args = {
        .control = peer->control,
        .send = send,
        .recv = recv,
        .bytes = bytes,
        .rank = (uint32_t)comm->team.rank,
        .ranks = (uint32_t)comm->team.size,
        .type = call->type,
        .shared = peer->shared[call->algorithm],
    };
    const struct tpv_grid grid = tpv_peer_divide(comm, call->algorithm, &args);

    peer->last = call->algorithm;
    if (locate(comm, call->input, send, bytes, &args.inputs, &args.input_offset, err) < 0 ||
        locate(comm, call->output, recv, bytes, &args.outputs, &args.output_offset, err) < 0 ||
        (call->input == ROUTE_STAGED && copy(comm, peer->staging, send, bytes, err) < 0) ||
        tpv_device_launch(comm->dev, kernel_of(comm, call->algorithm), grid, &args, err) < 0)
        return -1;
    return call->output == ROUTE_STAGED ? copy(comm, recv, peer->staging, bytes, err) : 0;
}

static int all_reduce(struct tpv_comm *comm, const struct tpv_op *op, struct tpv_error *err)
{
    struct call call = {
        .type = op->type,
        .send = (char *)op->send,
        .recv = op->recv,
        .bytes = op->count * tpv_dtype_size(op->type),
    };
    const bool staged = !tpv_device_capturing(comm->dev) &&
                        tpv_peer_find_row(tpv_peer_of(comm), call.recv, call.bytes) < 0;

    call.algorithm = tpv_peer_choose(comm, call.bytes, staged);
    find_routes(comm, &call);

    const size_t piece = call.input == ROUTE_STAGED || call.output == ROUTE_STAGED
                             ? TPV_PEER_STAGING_BYTES
                             : TPV_MIN(tpv_peer_capacity(comm, call.algorithm), call.bytes);
    for (size_t at = 0; at < call.bytes; at += piece)
        if (launch_piece(comm, &call, at, TPV_MIN(piece, call.bytes - at), err) < 0)
            return -1;
    return 0;
}

static int refuse_unfit(const struct tpv_op *op, struct tpv_error *err)
{
    const uintptr_t send = (uintptr_t)op->send, recv = (uintptr_t)op->recv;
    const size_t size = tpv_dtype_size(op->type);

    if (op->kind != TPV_ALLREDUCE || op->reduction != TPV_SUM || !tpv_dtype_is_float(op->type))
        return tpv_fail_bug(err, "the custom all-reduce only sums fp32, fp16 and bf16");
    if ((send | recv) % size != 0)
        return tpv_fail_bug(err, "a buffer of the custom all-reduce starts inside an element");
    if (send != recv && TPV_MAX(send, recv) - TPV_MIN(send, recv) < op->count * size)
        return tpv_fail_bug(err, "the buffers of a custom all-reduce overlap in part");
    return 0;
}

static void renew_patience(struct tpv_comm *comm)
{
    const struct tpv_peer *peer = tpv_peer_of(comm);
    double seconds = PATIENT_PART * TPV_MAX(comm->dev->deadline - tpv_now(), 0);

    if (peer->patience > 0)
        seconds = TPV_MIN(seconds, peer->patience);
    __atomic_store_n(&peer->status->patience_ns, (uint64_t)(TPV_MIN(seconds, 1e9) * 1e9),
                     __ATOMIC_RELAXED);
}

int tpv_peer_submit(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                    struct tpv_error *err)
{
    if (tpv_peer_check(comm, err) < 0)
        return -1;
    if (tpv_peer_of(comm)->rows == 0)
        return tpv_fail_bug(err, "the custom all-reduce was used after its disconnection");
    for (size_t i = 0; i < count; i++)
        if (refuse_unfit(&ops[i], err) < 0)
            return -1;
    renew_patience(comm);
    for (size_t i = 0; i < count; i++)
        if (all_reduce(comm, &ops[i], err) < 0)
            return -1;
    return 0;
}
