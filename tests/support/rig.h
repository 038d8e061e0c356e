/* Ranks as threads of one process, each with a stream and a custom all-reduce. Only so do ranks on
 * one GPU really run at once. With several GPUs they are dealt out in turn. */
#ifndef TPV_TESTS_SUPPORT_RIG_H
#define TPV_TESTS_SUPPORT_RIG_H

#include "kernels/allreduce_data.h"
#include "rank/comm/peer/peer.h"

#define RIG_BUFFERS 16

struct rig_options {
    enum tpv_backend backend;
    int ranks;
    uint64_t seed;
    const struct tpv_faults *faults;
};

struct rig {
    const struct rig_options *options;
    const struct tpv_team *team;
    struct tpv_device *dev;
    struct tpv_comm *comm;
    struct tpv_tally *tally; /* on the device */
    void *buffers[RIG_BUFFERS];
    int nbuffers;
};

/* Comes before the driver starts: streams must not share a queue, nor kernels load late. */
void rig_prepare_environment(void);

/* Runs body in every rank. Returns 0, or -1 after printing the failure. */
int rig_run(const struct rig_options *options,
            int (*body)(struct rig *rig, void *arg, struct tpv_error *err), void *arg);

/* The driver may wait for the whole GPU to allocate or to build a graph, so both are done between
 * two of these, while no rank's kernel waits for another's. */
int rig_quiesce(struct rig *rig, struct tpv_error *err);

/* Collective. The memory lasts as long as the rig. */
int rig_alloc(struct rig *rig, size_t bytes, char **out, struct tpv_error *err);

/* Collective: captures what record enqueues, and registers its buffers. */
int rig_capture(struct rig *rig, int (*record)(void *arg, struct tpv_error *err), void *arg,
                struct tpv_graph **out, struct tpv_error *err);

/* Collective: closes the custom all-reduce, unless it is NULL, and opens a new one. */
int rig_reconnect(struct rig *rig, struct tpv_error *err);

/* This rank's description of some test data, with the rig's tally. */
struct tpv_awkward_args rig_data(const struct rig *rig, enum tpv_dtype type, size_t count,
                                 uint64_t stream);
int rig_fill(struct rig *rig, struct tpv_awkward_args data, void *input, struct tpv_error *err);
int rig_match(struct rig *rig, struct tpv_awkward_args data, void *output, struct tpv_error *err);

/* Waits for the device, and fails if the tally holds a wrong element. */
int rig_settle(struct rig *rig, struct tpv_error *err);

#endif
