/* custom-ar-vmm: the custom all-reduce with all of its memory from the driver's virtual memory
 * management. That is mapped and shared by other means than the memory of IPC handles. */
#include "common/base/text.h"
#include "rank/checks/check.h"
#include "rank/checks/p2p/group.h"
#include "rank/checks/verify.h"

#define BYTES (256 * TPV_KIB)
#define FIRST_STREAM 0xA00000

static int sum_with(struct tpv_run *run, struct tpv_comm *comm, enum tpv_ar_algorithm algorithm,
                    void *in, struct tpv_error *err)
{
    const enum tpv_dtype type = (enum tpv_dtype)((run->seed + algorithm) % (TPV_BF16 + 1));
    const size_t count = BYTES / tpv_dtype_size(type);
    struct tpv_pattern data = { .kind = TPV_PATTERN_EXACT,
                                .type = type,
                                .ranks = comm->team.size,
                                .owner = comm->team.rank,
                                .stream = FIRST_STREAM + algorithm,
                                .seed = run->seed };
    void *out;

    tpv_peer_force(comm, algorithm);
    if (tpv_pattern_fill(run->dev, &data, in, count, err) < 0 ||
        tpv_output(run, type, count, &out, err) < 0 ||
        tpv_comm_sum(comm, in, out, count, type, err) < 0)
        return -1;
    data.owner = TPV_REDUCED;
    return tpv_expect_pattern(run, &data, out, count, err,
                              "custom all-reduce (%s) of %s in VMM memory",
                              tpv_peer_algorithm_name(algorithm), TPV_SIZE(BYTES));
}

/* Returns 1, or 0 in all ranks where any cannot have or share such memory, or -1. */
static int connect_by_vmm(struct tpv_comm *comm, void **buffer, struct tpv_error *err)
{
    tpv_peer_use_vmm(comm);
    if (tpv_comm_connect(comm, err) < 0)
        return 0;

    const bool failed = tpv_device_alloc_vmm(comm->dev, BYTES, buffer, err) < 0;
    const int any_failed = tpv_team_any(&comm->team, failed, err);
    if (any_failed > 0 && !failed)
        tpv_error_set(err, TPV_ID_PEER_MAPPING, "a peer cannot allocate it");
    return any_failed ? TPV_MIN(any_failed, 0) : tpv_peer_register(comm, *buffer, BYTES, err);
}

static int run_check(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_peer_group *group;
    struct tpv_comm *comm;
    void *buffer = NULL;

    if (tpv_peer_group_of(run, &group, err) < 0)
        return -1;
    if (!tpv_peer_group_ready(group, res))
        return 0;

    const bool declined = tpv_nccl_number(run->nccl, "NCCL_CUMEM_ENABLE", 1) == 0;
    int rc = tpv_team_any(&group->comm->team, declined || !run->dev->vmm, err);
    if (rc > 0)
        tpv_result_note(res, declined ? "NCCL_CUMEM_ENABLE=0 keeps the job from VMM memory"
                                      : "the driver cannot share VMM memory");
    if (rc || tpv_comm_open(&tpv_transport_peer, &group->comm->team, run->dev, run->faults, &comm,
                            err) < 0)
        return rc > 0 ? 0 : -1;

    /* A job may do without it. NCCL's own need shows in the checks that use NCCL. */
    rc = connect_by_vmm(comm, &buffer, err);
    if (rc == 0 && err->id == TPV_ID_GPU_MEMORY_SHORT)
        tpv_result_note(res, "a GPU of the node could not allocate it");
    else if (rc == 0)
        tpv_result_add(res, TPV_FINDING(TPV_ID_VMM, .scope = TPV_SCOPE_NODE),
                       "the GPUs cannot share VMM memory: %s", err->message);
    for (enum tpv_ar_algorithm a = 0; rc > 0 && a < TPV_AR_ALGORITHMS; a++, res->cases++)
        if (sum_with(run, comm, a, buffer, err) < 0)
            rc = -1;
    if (rc > 0 && (tpv_verify_collect(run, res, err) < 0 || tpv_peer_disconnect(comm, err) < 0))
        rc = -1;
    tpv_comm_close(comm);
    if (rc >= 0)
        tpv_device_free(run->dev, buffer);
    return TPV_MIN(rc, 0);
}

static size_t scratch(const struct tpv_run *run)
{
    (void)run;
    return TPV_AR_ALGORITHMS * (BYTES + TPV_OUTPUT_OVERHEAD);
}

const struct tpv_check tpv_check_custom_ar_vmm = { .scratch = scratch, .run = run_check };
