/* What a check works with: its rank's place, device and communicators. */
#ifndef TPV_RANK_CHECKS_RUN_H
#define TPV_RANK_CHECKS_RUN_H

#include "common/model/nccl_settings.h"
#include "common/model/result.h"
#include "rank/comm/comm.h"

struct tpv_run_private;

struct tpv_run {
    const struct tpv_settings *settings; /* level, seed, tp, pp and duration are the leader's */
    struct tpv_nccl_settings nccl;
    uint64_t seed;
    tpv_check_set checks;      /* those chosen, less what the back end skips */
    int rank, size;            /* in this run, which in a retest is a part of the job */
    int job_size;              /* ranks of the whole job */
    bool retest;               /* the diagnosis started this run */
    bool retest_of_speed;      /* and wants only the rates that are judged */
    struct tpv_team team;      /* all ranks of the run */
    struct tpv_team node_team; /* those on this node */
    struct tpv_team card_team; /* those on this GPU; on the host back end, this rank alone */
    bool any_shared;           /* some ranks of the job share a GPU; equal on all ranks */
    bool short_of_cpus;        /* so no rate that depends on the host is judged */
    int nodes;                 /* of this run */
    const char *node;          /* this node's name */
    const char *address;       /* this node's address among the job's nodes */
    struct tpv_gpu gpu;        /* empty on the host back end, and where none was found */
    int gpu_index;             /* the rank's place among the job's ranks of this node */
    struct tpv_device *dev;    /* NULL until a check that is not passive runs */
    double started;            /* tpv_now() when the validation began, before any retest */
    double deadline;           /* of this run */

    /* The memory test may leave its memory to the process's exit. Once freed, the driver scrubs it,
     * which stalls the allocations of an NCCL that is still starting. */
    bool keep_memory;

    const struct tpv_transport *transport;
    const struct tpv_faults *faults; /* only to be passed on to tpv_comm_open */
    struct tpv_run_private *private;
};

#define TPV_SHORT_OF_CPUS "no rate is judged where the job has fewer CPUs than ranks"

/* The communicator of all ranks, connected. */
int tpv_run_world(struct tpv_run *run, struct tpv_comm **out, struct tpv_error *err);

/* Every rank names its own group, as tpv_comm_split takes it. Groups are split from the world once
 * and shared by all checks that ask for the same members; the whole world is not split at all. */
int tpv_run_group(struct tpv_run *run, const int *members, int size, struct tpv_comm **out,
                  struct tpv_error *err);

/* Opens another communicator, not yet connected. The caller closes it, or defers that. */
int tpv_run_new_comm(struct tpv_run *run, const struct tpv_team *team, struct tpv_comm **out,
                     struct tpv_error *err);

/* Keeps an object under a key, which is any address, until the run ends. close runs then, latest
 * first and in all ranks at once, or not at all where ending the process is faster. On failure it
 * has already run. */
int tpv_run_defer(struct tpv_run *run, const void *key, void *object, void (*close)(void *object),
                  struct tpv_error *err);
void *tpv_run_kept(const struct tpv_run *run, const void *key);

/* Device memory from what the check declared, aligned to 256 bytes, and gone when it returns. It
 * is all one allocation that lasts to the end of the run, so peers may keep it mapped. Ranks that
 * take the same sizes get the same offsets. */
int tpv_scratch(struct tpv_run *run, size_t bytes, void **out, struct tpv_error *err);

/* Gives back what was taken since the mark. Collect pending verifications first. */
size_t tpv_scratch_mark(const struct tpv_run *run);
void tpv_scratch_rewind(struct tpv_run *run, size_t mark);

#endif
