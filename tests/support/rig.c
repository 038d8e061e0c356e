#include "tests/support/rig.h"

#include "common/base/clock.h"
#include "tests/support/threads.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

TPV_KERNEL_EACH("allreduce_data", tpv_awkward_fill, struct tpv_awkward_args)
TPV_KERNEL_EACH("allreduce_data", tpv_awkward_match, struct tpv_awkward_args)

#define RUN_SECONDS 3600
#define GPU_PATIENCE_SECONDS 5
#define HOST_PATIENCE_SECONDS 60

struct job {
    const struct rig_options *options;
    int (*body)(struct rig *rig, void *arg, struct tpv_error *err);
    void *arg;
    double deadline;
};

void rig_prepare_environment(void)
{
    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
}

int rig_quiesce(struct rig *rig, struct tpv_error *err)
{
    return tpv_device_wait(rig->dev, err) < 0 ? -1 : tpv_team_barrier(rig->team, err);
}

int rig_alloc(struct rig *rig, size_t bytes, char **out, struct tpv_error *err)
{
    if (rig->nbuffers == RIG_BUFFERS)
        return tpv_fail_bug(err, "too many buffers");
    if (rig_quiesce(rig, err) < 0 ||
        tpv_device_alloc(rig->dev, bytes, &rig->buffers[rig->nbuffers], err) < 0)
        return -1;
    *out = rig->buffers[rig->nbuffers++];
    return rig_quiesce(rig, err);
}

int rig_capture(struct rig *rig, int (*record)(void *arg, struct tpv_error *err), void *arg,
                struct tpv_graph **out, struct tpv_error *err)
{
    struct tpv_error ignored;

    *out = NULL;
    if (rig_quiesce(rig, err) < 0 || tpv_device_capture_begin(rig->dev, err) < 0)
        return -1;

    const int recorded = record(arg, err);
    if (tpv_device_capture_end(rig->dev, out, recorded < 0 ? &ignored : err) < 0 || recorded < 0)
        return -1;
    return tpv_peer_register_captured(rig->comm, err);
}

int rig_reconnect(struct rig *rig, struct tpv_error *err)
{
    const bool host = rig->options->backend == TPV_BACKEND_HOST;

    if (rig->comm && tpv_peer_disconnect(rig->comm, err) < 0)
        return -1;
    tpv_comm_close(rig->comm);
    if (tpv_comm_open(&tpv_transport_peer, rig->team, rig->dev, rig->options->faults, &rig->comm,
                      err) < 0)
        return -1;
    tpv_peer_set_patience(rig->comm, host ? HOST_PATIENCE_SECONDS : GPU_PATIENCE_SECONDS);
    return tpv_comm_connect(rig->comm, err);
}

struct tpv_awkward_args rig_data(const struct rig *rig, enum tpv_dtype type, size_t count,
                                 uint64_t stream)
{
    return (struct tpv_awkward_args){
        .count = count,
        .type = type,
        .rank = rig->team->rank,
        .ranks = rig->team->size,
        .seed = tpv_hash(rig->options->seed, 1, stream),
        .tally = rig->tally,
    };
}

int rig_fill(struct rig *rig, struct tpv_awkward_args data, void *input, struct tpv_error *err)
{
    data.data = input;
    return tpv_awkward_fill(rig->dev, &data, err);
}

int rig_match(struct rig *rig, struct tpv_awkward_args data, void *output, struct tpv_error *err)
{
    data.data = output;
    return tpv_awkward_match(rig->dev, &data, err);
}

int rig_settle(struct rig *rig, struct tpv_error *err)
{
    struct tpv_tally tally;

    if (tpv_device_read(rig->dev, &tally, rig->tally, sizeof tally, err) < 0)
        return -1;
    if (tally.wrong == 0)
        return 0;
    return tpv_fail(err, TPV_ID_ERROR,
                    "rank %d got %llu wrong elements; element %" PRIu64 " is %#" PRIx64
                    " instead of %#" PRIx64,
                    rig->team->rank, tally.wrong, tally.index, tally.got, tally.expected);
}

static int open_rig(struct rig *rig, double deadline, struct tpv_error *err)
{
    static const struct tpv_kernel others[] = { { "pattern", "tpv_fill" } };
    char *tally;

    if (tpv_device_open(rig->options->backend, rig->team->rank, deadline, &rig->dev, err) < 0 ||
        tpv_device_load(rig->dev, &tpv_awkward_fill_kernel, err) < 0 ||
        (rig->options->backend == TPV_BACKEND_CUDA && tpv_device_load(rig->dev, others, err) < 0) ||
        rig_alloc(rig, sizeof *rig->tally, &tally, err) < 0)
        return -1;
    rig->tally = (void *)tally;
    if (tpv_device_set(rig->dev, tally, 0, sizeof *rig->tally, err) < 0)
        return -1;
    return rig_reconnect(rig, err);
}

/* After a failure nothing is freed, as the other ranks may still be using it. */
static int rank_body(const struct tpv_team *team, void *arg, struct tpv_error *err)
{
    const struct job *job = arg;
    struct rig rig = { .options = job->options, .team = team };

    if (open_rig(&rig, job->deadline, err) < 0 || job->body(&rig, job->arg, err) < 0 ||
        rig_settle(&rig, err) < 0 || tpv_peer_disconnect(rig.comm, err) < 0)
        return -1;
    tpv_comm_close(rig.comm);
    while (rig.nbuffers > 0)
        tpv_device_free(rig.dev, rig.buffers[--rig.nbuffers]);
    tpv_device_close(rig.dev);
    return 0;
}

int rig_run(const struct rig_options *options,
            int (*body)(struct rig *rig, void *arg, struct tpv_error *err), void *arg)
{
    struct job job = { options, body, arg, tpv_now() + RUN_SECONDS };
    struct tpv_error err;

    if (tpv_threads_run(options->ranks, 0, job.deadline, rank_body, &job, &err) == 0)
        return 0;
    fprintf(stderr, "%s: %d ranks: %s. %s\n", program_invocation_short_name, options->ranks,
            err.message, err.remedy);
    return -1;
}
