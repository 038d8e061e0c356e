/* bare [GPUS]: the least that any check of NCCL must do. It starts a process for each GPU, with one
 * hardware queue as a rank has. They make a communicator, do one all-reduce and exit. */
#include "rank/comm/nccl_setup.h"
#include "rank/device/cuda_list.h"
#include "rank/vendor/nccl.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT 1024
#define MOST_GPUS 64
#define SECONDS 60

struct shared {
    pthread_barrier_t barrier;
    ncclUniqueId id;
};

/* On the virtual node every process sees one device, and LOCAL_RANK says which GPU that is. */
static int open_gpu(int rank, CUstream *stream, struct tpv_error *err)
{
    char number[16];
    CUdevice device;
    CUcontext context;

    snprintf(number, sizeof number, "%d", rank);
    setenv("LOCAL_RANK", number, 1);
    if (tpv_cuda_load(err) < 0 || tpv_cuda_device(rank, &device, err) < 0 ||
        TPV_CU(err, DevicePrimaryCtxRetain, &context, device) < 0 ||
        TPV_CU(err, CtxSetCurrent, context) < 0)
        return -1;
    return TPV_CU(err, StreamCreate, stream, CU_STREAM_NON_BLOCKING);
}

static int all_reduce(struct shared *shared, int rank, int ranks, struct tpv_error *err)
{
    CUstream stream;
    CUdeviceptr memory;
    CUresult state;
    ncclComm_t comm;

    if (open_gpu(rank, &stream, err) < 0 ||
        TPV_CU(err, MemAlloc, &memory, COUNT * sizeof(float)) < 0 ||
        tpv_nccl_load("", NULL, err) < 0 ||
        (rank == 0 && TPV_NCCL(err, GetUniqueId, &shared->id) < 0))
        return -1;
    pthread_barrier_wait(&shared->barrier);

    void *data = (void *)(uintptr_t)memory;
    if (TPV_NCCL(err, CommInitRank, &comm, ranks, shared->id, rank) < 0 ||
        TPV_NCCL(err, AllReduce, data, data, COUNT, ncclFloat32, ncclSum, comm, stream) < 0)
        return -1;
    while ((state = tpv_cuda.StreamQuery(stream)) == CUDA_ERROR_NOT_READY)
        continue;
    pthread_barrier_wait(&shared->barrier);
    return tpv_cuda_result("cuStreamQuery", state, err);
}

/* There is no teardown, as in tpv-rank. */
static _Noreturn void be_rank(struct shared *shared, int rank, int ranks)
{
    struct tpv_error err;

    alarm(SECONDS);
    if (all_reduce(shared, rank, ranks, &err) == 0)
        _exit(EXIT_SUCCESS);
    fprintf(stderr, "bare: %s. %s\n", err.message, err.remedy);
    _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    const long ranks = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    struct shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t between_processes;
    int passed = 0;

    if (ranks < 1 || ranks > MOST_GPUS || shared == MAP_FAILED) {
        fputs("usage: bench/bare [GPUS]\n", stderr);
        return TPV_EXIT_USAGE;
    }
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
    pthread_barrierattr_init(&between_processes);
    pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &between_processes, (unsigned)ranks);
    for (int rank = 0; rank < ranks; rank++)
        if (fork() == 0)
            be_rank(shared, rank, (int)ranks);
    for (int status; wait(&status) > 0;)
        passed += status == 0;
    return passed != ranks;
}
