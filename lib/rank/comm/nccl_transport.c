#include "rank/comm/nccl_setup.h"

#include "common/base/background.h"
#include "rank/comm/comm.h"
#include "rank/vendor/nccl.h"

/* From a full node's worth of ranks, the connections that a first use makes can take seconds. */
#define MANY_RANKS 8

/* Every rank calls a root as it starts, so a large world has several, as PyTorch's has. */
#ifndef RANKS_PER_ROOT
#define RANKS_PER_ROOT 128
#endif
#define MOST_ROOTS 32
#define FIRST_WITH_FP8 22400
#define WINDOW_FOR_COLLECTIVES 1 /* NCCL_WIN_COLL_SYMMETRIC */

#define ID_WORDS (sizeof(ncclUniqueId) / sizeof(int64_t))

struct nccl {
    union {
        ncclUniqueId ids[MOST_ROOTS];
        int64_t words[MOST_ROOTS * ID_WORDS];
    };
    int roots;
    ncclComm_t handle;
    struct tpv_background init;
};

static const ncclDataType_t types[] = {
    [TPV_F32] = ncclFloat32,
    [TPV_F16] = ncclFloat16,
    [TPV_I32] = ncclInt32,
    [TPV_I64] = ncclInt64,
    [TPV_U8] = ncclUint8,
    [TPV_BF16] = (ncclDataType_t)9,
    [TPV_E4M3] = (ncclDataType_t)10,
    [TPV_E5M2] = (ncclDataType_t)11,
}; /* some releases of nccl.h lack these, or show them only to C++ */

static const ncclRedOp_t reductions[] = {
    [TPV_SUM] = ncclSum, [TPV_PROD] = ncclProd, [TPV_MINIMUM] = ncclMin, [TPV_MAXIMUM] = ncclMax
};

static int init(void *arg, struct tpv_error *err)
{
    struct tpv_comm *comm = arg;
    struct nccl *nccl = comm->state;

    if (tpv_device_bind(comm->dev, err) < 0)
        return -1;
    tpv_trace_starting(1);
    const int rc = nccl->roots > 1
                       ? TPV_NCCL(err, CommInitRankScalable, &nccl->handle, comm->team.size,
                                  comm->team.rank, nccl->roots, nccl->ids, NULL)
                       : TPV_NCCL(err, CommInitRank, &nccl->handle, comm->team.size, nccl->ids[0],
                                  comm->team.rank);
    tpv_trace_starting(-1);
    return rc;
}

/* NCCL deals the ranks out to the roots in runs, the longer ones first. The first rank of each run
 * makes its id. Returns that root's number, or -1. */
static int root_of(const struct tpv_team *team, int roots)
{
    for (int root = 0; root < roots; root++)
        if (team->rank == root * (team->size / roots) + TPV_MIN(root, team->size % roots))
            return root;
    return -1;
}

static int nccl_start(struct tpv_comm *comm, struct tpv_error *err)
{
    struct nccl *nccl = comm->state;
    const int wanted = (comm->team.size + RANKS_PER_ROOT - 1) / RANKS_PER_ROOT;

    if (tpv_nccl_load("", NULL, err) < 0)
        return -1;
    nccl->roots = tpv_nccl.CommInitRankScalable ? TPV_MIN(wanted, MOST_ROOTS) : 1;

    /* Each id is the maximum of its root's words and everybody else's lowest. */
    const int root = root_of(&comm->team, nccl->roots);
    const size_t words = (size_t)nccl->roots * ID_WORDS;
    for (size_t i = 0; i < words; i++)
        nccl->words[i] = INT64_MIN;
    if ((root >= 0 && TPV_NCCL(err, GetUniqueId, &nccl->ids[root]) < 0) ||
        tpv_team_max(&comm->team, nccl->words, words, err) < 0)
        return -1;
    tpv_background_start(&nccl->init, init, comm);
    return 0;
}

static int poll_errors(void *arg, struct tpv_error *err)
{
    const struct nccl *nccl = arg;
    ncclResult_t state = ncclSuccess;
    const ncclResult_t result = tpv_nccl.CommGetAsyncError(nccl->handle, &state);

    if (result == ncclSuccess && (state == ncclSuccess || state == ncclInProgress))
        return 0;
    return tpv_nccl_result("an NCCL collective", result == ncclSuccess ? state : result, err);
}

static int nccl_finish(struct tpv_comm *comm, struct tpv_error *err)
{
    struct nccl *nccl = comm->state;
    int ranks = 0;

    if (tpv_background_join(&nccl->init, err) < 0 ||
        TPV_NCCL(err, CommCount, nccl->handle, &ranks) < 0)
        return -1;
    if (ranks != comm->team.size)
        return tpv_fail_with(
            err, TPV_ID_NCCL_SETTING, "Check NCCL_COMM_ID, and that all ranks use one NCCL.",
            "NCCL made a communicator of %d ranks instead of %d", ranks, comm->team.size);
    tpv_nccl_errors_forget();
    return tpv_device_watch(comm->dev, poll_errors, nccl, err);
}

static int nccl_split(struct tpv_comm *parent, int color, struct tpv_comm *child,
                      struct tpv_error *err)
{
    const struct nccl *from = parent->state;
    ncclComm_t none;
    ncclComm_t *handle = child ? &((struct nccl *)child->state)->handle : &none;

    /* NCCL allows no outstanding operation on the parent. */
    if (tpv_device_wait(parent->dev, err) < 0)
        return -1;
    tpv_trace_starting(1);
    const int rc = TPV_NCCL(err, CommSplit, from->handle, child ? color : NCCL_SPLIT_NOCOLOR,
                            child ? child->team.rank : 0, handle, NULL);
    tpv_trace_starting(-1);
    return rc < 0 || !child ? rc : nccl_finish(child, err);
}

/* ncclAlltoAll would need release 2.28. */
static int alltoall(const struct tpv_comm *comm, const struct tpv_op *op, struct tpv_error *err)
{
    ncclComm_t handle = ((const struct nccl *)comm->state)->handle;
    const size_t share = op->count * tpv_dtype_size(op->type);

    for (int r = 0; r < comm->team.size; r++)
        if (TPV_NCCL(err, Send, (const char *)op->send + (size_t)r * share, op->count,
                     types[op->type], r, handle, comm->dev->stream) < 0 ||
            TPV_NCCL(err, Recv, (char *)op->recv + (size_t)r * share, op->count, types[op->type], r,
                     handle, comm->dev->stream) < 0)
            return -1;
    return 0;
}

static int enqueue(const struct tpv_comm *comm, const struct tpv_op *op, struct tpv_error *err)
{
    ncclComm_t handle = ((const struct nccl *)comm->state)->handle;
    const ncclDataType_t type = types[op->type];
    const ncclRedOp_t reduction = reductions[op->reduction];
    cudaStream_t stream = comm->dev->stream;

    switch (op->kind) {
    case TPV_ALLREDUCE:
        return TPV_NCCL(err, AllReduce, op->send, op->recv, op->count, type, reduction, handle,
                        stream);
    case TPV_ALLGATHER:
        return TPV_NCCL(err, AllGather, op->send, op->recv, op->count, type, handle, stream);
    case TPV_REDUCESCATTER:
        return TPV_NCCL(err, ReduceScatter, op->send, op->recv, op->count, type, reduction, handle,
                        stream);
    case TPV_BROADCAST:
        return TPV_NCCL(err, Broadcast, op->send, op->recv, op->count, type, op->peer, handle,
                        stream);
    case TPV_SEND:
        return TPV_NCCL(err, Send, op->send, op->count, type, op->peer, handle, stream);
    case TPV_RECV:
        return TPV_NCCL(err, Recv, op->recv, op->count, type, op->peer, handle, stream);
    default:
        return alltoall(comm, op, err);
    }
}

static int enqueue_group(const struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                         struct tpv_error *err)
{
    struct tpv_error later;
    int rc = 0;

    if (tpv_nccl_result("ncclGroupStart", tpv_nccl.GroupStart(), err) < 0)
        return -1;
    for (size_t i = 0; rc == 0 && i < count; i++)
        if (ops[i].count > 0)
            rc = enqueue(comm, &ops[i], err);
    tpv_trace_enter(TPV_CALL_OTHER, "ncclGroupEnd");
    return tpv_nccl_result("ncclGroupEnd", tpv_nccl.GroupEnd(), rc < 0 ? &later : err) < 0 ? -1
                                                                                           : rc;
}

static int nccl_submit(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                       struct tpv_error *err)
{
    const int slow = comm->team.size >= MANY_RANKS;

    tpv_trace_starting(slow);
    const int rc = enqueue_group(comm, ops, count, err);
    tpv_trace_starting(-slow);
    return rc;
}

static const char *nccl_lacks(const struct tpv_comm *comm, enum tpv_feature feature)
{
    int release = 0;

    tpv_nccl.GetVersion(&release);
    if (feature == TPV_FEATURE_FP8 && release >= FIRST_WITH_FP8)
        return comm->dev->capability < 90 ? "NCCL's FP8 needs compute capability 9.0" : NULL;
    if (feature == TPV_FEATURE_FP8)
        return "FP8 needs NCCL 2.24";
    if (feature == TPV_FEATURE_WINDOWS)
        return tpv_nccl.MemAlloc && tpv_nccl.CommWindowRegister ? NULL : "windows need NCCL 2.27";
    return tpv_nccl.MemAlloc && tpv_nccl.CommRegister ? NULL : "registered buffers need NCCL 2.19";
}

/* Returns 1 where no rank has failed, 0 where one has, or -1. */
static int agree(struct tpv_comm *comm, bool failed, struct tpv_error *err)
{
    const int any_failed = tpv_team_any(&comm->team, failed, err);

    if (any_failed > 0 && !failed)
        *err = (struct tpv_error){ TPV_ID_NONE };
    return any_failed < 0 ? -1 : !any_failed;
}

/* Registering a window is collective, so all ranks must have their memory first. The memory and its
 * registration are left to the process's exit. */
static int nccl_adopt(struct tpv_comm *comm, enum tpv_feature kind, size_t bytes, void **out,
                      struct tpv_error *err)
{
    ncclComm_t handle = ((const struct nccl *)comm->state)->handle;
    void *registration = NULL;

    if (tpv_device_wait(comm->dev, err) < 0)
        return -1;

    int rc = agree(comm, TPV_NCCL(err, MemAlloc, out, bytes) < 0, err);
    if (rc <= 0)
        return rc;
    tpv_trace_starting(1);
    rc = kind == TPV_FEATURE_WINDOWS
             ? TPV_NCCL(err, CommWindowRegister, handle, *out, bytes, &registration,
                        WINDOW_FOR_COLLECTIVES)
             : TPV_NCCL(err, CommRegister, handle, *out, bytes, &registration);
    tpv_trace_starting(-1);
    if (rc == 0 && !registration)
        rc = tpv_fail(err, TPV_ID_UNSUPPORTED, "NCCL does not offer it here");
    return agree(comm, rc < 0, err);
}

static void nccl_close(struct tpv_comm *comm)
{
    struct nccl *nccl = comm->state;
    struct tpv_error ignored;

    tpv_device_unwatch(comm->dev, nccl);
    if (tpv_background_join(&nccl->init, &ignored) == 0 && nccl->handle)
        TPV_NCCL(&ignored, CommDestroy, nccl->handle);
}

const struct tpv_transport tpv_transport_nccl = {
    .name = "NCCL",
    .picks_interface = true,
    .state_size = sizeof(struct nccl),
    .start = nccl_start,
    .finish = nccl_finish,
    .split = nccl_split,
    .submit = nccl_submit,
    .lacks = nccl_lacks,
    .adopt = nccl_adopt,
    .close = nccl_close,
};
