/* nccl-buffers: collectives on memory that NCCL has registered, and in symmetric windows. NCCL then
 * copies nothing through buffers of its own, and runs other kernels. */
#include "rank/checks/check.h"
#include "rank/checks/collectives/grid.h"

#include <stdlib.h>

#define FIRST_STREAM 0xB00000

static int run_cases(struct tpv_run *run, struct tpv_comm *comm, char *memory, size_t largest,
                     const char *place, struct tpv_result *res, struct tpv_error *err)
{
    /* The small size has the kernels of low latency, and the large one those of bandwidth. */
    const struct tpv_sweep_case cases[] = {
        { TPV_ALLREDUCE, TPV_BF16, TPV_SUM, 4 * TPV_KIB },
        { TPV_ALLREDUCE, TPV_F32, TPV_SUM, largest },
        { TPV_ALLGATHER, TPV_BF16, TPV_SUM, largest },
        { TPV_REDUCESCATTER, TPV_BF16, TPV_SUM, largest },
    };

    for (size_t i = 0; i < TPV_COUNT(cases); i++, res->cases++) {
        struct tpv_sweep_call call;

        if (tpv_sweep_prepare_in(run, comm, &cases[i], FIRST_STREAM + res->cases, memory, &call,
                                 err) < 0)
            return -1;
        call.place = place;
        if (tpv_comm_submit(comm, &call.op, 1, err) < 0 || tpv_sweep_expect(run, &call, err) < 0)
            return -1;
    }
    return tpv_verify_collect(run, res, err) < 0 ? -1 : 0;
}

/* Few jobs use these, so a refusal must stop none. */
static int test_kind(struct tpv_run *run, struct tpv_comm *comm, enum tpv_feature kind,
                     struct tpv_result *res, struct tpv_error *err)
{
    const bool window = kind == TPV_FEATURE_WINDOWS;
    const char *name = window ? "a symmetric window" : "a registered buffer", *why_not;
    const size_t largest = tpv_sweep_at_full_speed(run) ? 16 * TPV_MIB : 256 * TPV_KIB;
    void *memory;
    int rc = tpv_comm_offers(comm, kind, &why_not, err);

    if (rc == 0)
        tpv_result_note(res, "%s", why_not);
    if (rc <= 0)
        return rc;
    rc = tpv_comm_buffer(comm, kind, 2 * tpv_sweep_room(largest, comm->team.size), &memory, err);
    if (rc > 0)
        return run_cases(run, comm, memory, largest,
                         window ? " in a symmetric window" : " in a registered buffer", res, err);
    if (rc == 0 && err->id == TPV_ID_UNSUPPORTED)
        tpv_result_note(res, "%s: %s", name, err->message);
    else if (rc == 0 && err->id)
        tpv_result_add(res, TPV_FINDING(TPV_ID_NCCL_BUFFERS), "NCCL cannot make %s: %s", name,
                       err->message);
    return rc;
}

/* Windows are symmetric only where all ranks have peer access. */
static int open_node(struct tpv_run *run, struct tpv_comm **out, struct tpv_error *err)
{
    int *members = calloc((size_t)run->node_team.size, sizeof *members), count = 0;

    if (!members)
        return tpv_fail_memory(err);
    for (int r = 0; r < run->size; r++)
        if (run->team.seats[r].node == run->team.seats[run->rank].node)
            members[count++] = r;

    const int rc = tpv_run_group(run, members, count, out, err);
    free(members);
    return rc;
}

static int run_check(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_comm *world, *node;
    const char *why_not;

    if (tpv_run_world(run, &world, err) < 0 ||
        test_kind(run, world, TPV_FEATURE_REGISTERED, res, err) < 0)
        return -1;

    /* Asked of the world, which spares an old NCCL the split. */
    const int rc = tpv_comm_offers(world, TPV_FEATURE_WINDOWS, &why_not, err);
    if (rc == 0 || (rc > 0 && run->any_shared))
        tpv_result_note(res, "%s", rc ? "ranks that share a GPU get no window" : why_not);
    if (rc <= 0 || run->any_shared)
        return TPV_MIN(rc, 0);
    return open_node(run, &node, err) < 0 ? -1
                                          : test_kind(run, node, TPV_FEATURE_WINDOWS, res, err);
}

const struct tpv_check tpv_check_nccl_buffers = { .run = run_check };
