/* Each message is a file. A call sends at once, and receives when its group ends. */
#include "tests/standins/cluster/nccl_comm.h"

#include "kernels/element.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define BYTES_PER_SECOND 450e9
#define SLOW_FACTOR 30

enum kind { REDUCE, GATHER, SCATTER, BROADCAST, RECEIVE };

static struct call {
    enum kind kind;
    enum tpv_dtype type;
    ncclRedOp_t reduction;
    int peer;
    char *to;
    size_t count;
    ncclComm_t comm;
} pending[4096];
static int npending;

static void name_message(char *path, ncclComm_t comm, int from, int to, int number)
{
    snprintf(path, PATH_MAX, "%s/%s.%d.%d.%d", getenv("FAKE_MAIL"), comm->id.internal, from, to,
             number);
}

void standin_send(ncclComm_t comm, int to, const void *data, size_t bytes)
{
    char path[PATH_MAX], draft[PATH_MAX + 1];

    name_message(path, comm, comm->rank, to, comm->sent[to]++);
    snprintf(draft, sizeof draft, "%s~", path);

    FILE *file = fopen(draft, "w");
    if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file) != 0 ||
        rename(draft, path) != 0)
        abort();
}

void standin_receive(ncclComm_t comm, int from, void *data, size_t bytes)
{
    char path[PATH_MAX];
    FILE *file;

    name_message(path, comm, from, comm->rank, comm->received[from]++);
    while (!(file = fopen(path, "r")))
        usleep(500);
    if (fread(data, 1, bytes, file) != bytes)
        abort();
    fclose(file);
    unlink(path);
}

#define COMBINE(how, a, b)                                                                         \
    ((how) == ncclSum                    ? (a) + (b)                                               \
     : (how) == ncclProd                 ? (a) * (b)                                               \
     : ((how) == ncclMax) == ((a) > (b)) ? (a)                                                     \
                                         : (b))

static void accumulate(const struct call *call, const void *in)
{
    for (size_t i = 0; i < call->count; i++) {
        if (tpv_dtype_is_float(call->type)) {
            const float a = tpv_load(call->to, call->type, i), b = tpv_load(in, call->type, i);

            tpv_store(call->to, call->type, i, COMBINE(call->reduction, a, b));
        } else {
            const uint64_t a = tpv_load_bits(call->to, call->type, i),
                           b = tpv_load_bits(in, call->type, i);

            tpv_store_bits(call->to, call->type, i, COMBINE(call->reduction, a, b));
        }
    }
}

static void finish(const struct call *call)
{
    const size_t bytes = call->count * tpv_dtype_size(call->type);
    void *in = malloc(bytes);

    if (!in)
        abort();
    if (call->kind >= BROADCAST)
        standin_receive(call->comm, call->peer, call->to, bytes);
    for (int r = 0; call->kind < BROADCAST && r < call->comm->size; r++) {
        const bool reduces = call->kind != GATHER && r > 0;

        standin_receive(call->comm, r, reduces ? in : call->to + (size_t)r * bytes, bytes);
        if (reduces)
            accumulate(call, in);
    }
    free(in);
}

ncclResult_t ncclGroupStart(void)
{
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    for (int i = 0; i < npending; i++)
        finish(&pending[i]);
    npending = 0;
    return ncclSuccess;
}

static enum tpv_dtype type_of(ncclDataType_t type)
{
    static const enum tpv_dtype types[] = {
        [ncclUint8] = TPV_U8,    [ncclInt32] = TPV_I32,   [ncclInt64] = TPV_I64,
        [ncclFloat16] = TPV_F16, [ncclFloat32] = TPV_F32, [9] = TPV_BF16,
        [10] = TPV_E4M3,         [11] = TPV_E5M2
    };

    return types[type];
}

static ncclResult_t start(const char *from, struct call call)
{
    static struct call before;
    static long writes;
    const size_t bytes = call.count * tpv_dtype_size(call.type);
    ncclComm_t comm = call.comm;

    while (comm->stuck)
        pause();
    standin_clock += 5e-6 + (double)bytes / BYTES_PER_SECOND * (comm->slow ? SLOW_FACTOR : 1);

    /* A call that is repeated only to be timed would change nothing. */
    if (call.kind != RECEIVE && writes == standin_writes && call.kind == before.kind &&
        call.to == before.to)
        return ncclSuccess;
    before = call;
    writes = standin_writes;
    for (int r = 0; r < comm->size; r++)
        if (call.kind < BROADCAST || (call.kind == BROADCAST && comm->rank == call.peer))
            standin_send(comm, r, from + (call.kind == SCATTER ? (size_t)r * bytes : 0), bytes);
    pending[npending++] = call;
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    (void)stream;
    return start(sendbuff,
                 (struct call){ REDUCE, type_of(datatype), op, 0, recvbuff, count, comm });
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream)
{
    (void)stream;
    return start(sendbuff,
                 (struct call){ SCATTER, type_of(datatype), op, 0, recvbuff, recvcount, comm });
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    (void)stream;
    return start(sendbuff,
                 (struct call){ GATHER, type_of(datatype), ncclSum, 0, recvbuff, sendcount, comm });
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    (void)stream;
    return start(sendbuff, (struct call){ BROADCAST, type_of(datatype), ncclSum, root, recvbuff,
                                          count, comm });
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    (void)stream;
    return start(NULL,
                 (struct call){ RECEIVE, type_of(datatype), ncclSum, peer, recvbuff, count, comm });
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    (void)stream;
    standin_send(comm, peer, sendbuff, count * tpv_dtype_size(type_of(datatype)));
    return ncclSuccess;
}
