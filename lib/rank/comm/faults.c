#include "rank/comm/faults.h"

#include "common/base/clock.h"
#include "kernels/pattern.h"

#include <stdlib.h>
#include <sys/prctl.h>

TPV_KERNEL_EACH("pattern", tpv_flip, struct tpv_flip_args)

/* In the top byte: the highest bit of the exponent, or of a positive integer. */
#define HIGH_BIT 0x40

void tpv_faults_plant(struct tpv_faults *faults, const struct tpv_settings *settings,
                      const int *nodes, bool retest)
{
    faults->count = 0;
    for (int i = 0; i < settings->ndrills; i++) {
        const struct tpv_drill *drill = &settings->drills[i];

        if ((drill->once && retest) || (drill->unless[0] && getenv(drill->unless)))
            continue;

        struct tpv_fault *fault = &faults->planted[faults->count++];
        *fault = (struct tpv_fault){ *drill, nodes ? nodes[i] : -1 };

        /* A prolog has no other node to compare with: a fault in all its GPUs would rightly be put
         * down to the software, and the site could not rehearse a drain. */
        if (settings->prolog && fault->node >= 0) {
            fault->drill.node[0] = '\0';
            fault->drill.rank = 0;
        }
    }
}

static bool sits_in(const struct tpv_fault *fault, struct tpv_seat seat)
{
    if (fault->drill.node[0])
        return fault->node == seat.node;
    return fault->drill.rank == TPV_DRILL_ALL || fault->drill.rank == seat.job_rank;
}

void tpv_faults_weaken(const struct tpv_faults *faults, struct tpv_seat seat,
                       struct tpv_device *dev)
{
    for (int i = 0; i < faults->count; i++) {
        const struct tpv_drill *drill = &faults->planted[i].drill;

        if (!sits_in(&faults->planted[i], seat))
            continue;
        dev->weak_bit |= drill->kind == TPV_DRILL_MEMORY;
        for (int unit = 0; drill->kind == TPV_DRILL_COMPUTE && unit < TPV_DRILL_UNITS; unit++)
            if (drill->unit == unit || drill->unit == TPV_DRILL_UNITS)
                dev->weak_sms[unit] = (uint16_t)(drill->sm % TPV_MAX(dev->sm_count, 1) + 1);
    }
}

static bool is_pairwise(const struct tpv_op *op)
{
    return op->kind == TPV_SEND || op->kind == TPV_RECV;
}

/* Whether an operation joins this rank to another of the communicator. */
static bool involves(const struct tpv_op *op, int other)
{
    return !is_pairwise(op) || op->peer == other;
}

static bool crosses_nodes(const struct tpv_team *team, const struct tpv_op *op)
{
    for (int r = 0; r < team->size; r++)
        if (involves(op, r) && team->seats[r].node != team->seats[team->rank].node)
            return true;
    return false;
}

static bool selects(const struct tpv_drill *drill, const struct tpv_team *team,
                    const struct tpv_op *op)
{
    const bool reduces = op->kind == TPV_ALLREDUCE || op->kind == TPV_REDUCESCATTER;

    return op->count > 0 && tpv_op_bytes(op, team->size) >= drill->min_bytes &&
           (!drill->collective[0] || strcmp(drill->collective, tpv_op_key(op->kind)) == 0) &&
           (!drill->reduction[0] ||
            (reduces && strcmp(drill->reduction, tpv_reduction_name(op->reduction)) == 0)) &&
           (!drill->across_nodes || crosses_nodes(team, op));
}

static bool has_link(const struct tpv_drill *drill)
{
    return drill->peer >= 0;
}

static bool reaches_peer(const struct tpv_drill *drill, const struct tpv_team *team,
                         const struct tpv_op *op)
{
    for (int r = 0; r < team->size; r++)
        if (r != team->rank && involves(op, r) && team->seats[r].job_rank == drill->peer)
            return true;
    return false;
}

/* Whether the fault is this rank's, and acts on the operation. */
static bool strikes(const struct tpv_fault *fault, const struct tpv_team *team,
                    const struct tpv_op *op)
{
    return sits_in(fault, team->seats[team->rank]) && selects(&fault->drill, team, op) &&
           (!has_link(&fault->drill) || reaches_peer(&fault->drill, team, op));
}

static int misbehave(const struct tpv_drill *drill, struct tpv_comm *comm, struct tpv_error *err)
{
    if (drill->kind == TPV_DRILL_SLOW)
        tpv_sleep(drill->delay);
    if (drill->kind == TPV_DRILL_CRASH) {
        prctl(PR_SET_DUMPABLE, 0); /* nobody wants a drill's core file */
        abort();
    }
    if (drill->kind == TPV_DRILL_HANG) {
        tpv_sleep(comm->dev->deadline - tpv_now());
        return tpv_fail(err, TPV_ID_ERROR, "the collective did not end in time");
    }
    return 0;
}

/* Flips the middle element of each of several shares, from the first given. */
static int flip(struct tpv_comm *comm, const struct tpv_op *op, const void *buffer, int first,
                int shares, struct tpv_error *err)
{
    const size_t size = tpv_dtype_size(op->type);
    const size_t element = (size_t)first * op->count + op->count / 2;
    const struct tpv_flip_args args = {
        .count = (uint64_t)shares,
        .byte = (uint8_t *)buffer + element * size + size - 1,
        .stride = op->count * size,
        .mask = HIGH_BIT,
    };

    return tpv_flip(comm->dev, &args, err);
}

static bool sends_damaged(const struct tpv_comm *comm, const struct tpv_op *op)
{
    if (op->kind == TPV_RECV || (op->kind == TPV_BROADCAST && op->peer != comm->team.rank))
        return false;
    for (int i = 0; i < comm->faults->count; i++) {
        const struct tpv_fault *fault = &comm->faults->planted[i];

        if (fault->drill.kind == TPV_DRILL_CORRUPT && !has_link(&fault->drill) &&
            strikes(fault, &comm->team, op))
            return true;
    }
    return false;
}

/* A second flip of the same bit would repair it. */
static bool repeats_earlier(const struct tpv_comm *comm, const struct tpv_op *ops, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (ops[i].send == ops[index].send && ops[i].count == ops[index].count &&
            ops[i].type == ops[index].type && sends_damaged(comm, &ops[i]))
            return true;
    return false;
}

/* Damages what this rank sends, and afterwards repairs the inputs that are not also outputs. */
static int flip_inputs(struct tpv_comm *comm, const struct tpv_op *ops, size_t count, bool repair,
                       struct tpv_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const struct tpv_op *op = &ops[i];
        const bool for_each_rank = op->kind == TPV_REDUCESCATTER || op->kind == TPV_ALLTOALL;

        if (sends_damaged(comm, op) && !repeats_earlier(comm, ops, i) &&
            !(repair && op->send == op->recv) &&
            flip(comm, op, op->send, 0, for_each_rank ? comm->team.size : 1, err) < 0)
            return -1;
    }
    return 0;
}

/* A collective has no message of its own for one link, so the far end damages what it gets.
 * Returns 1 where it did. */
static int flip_arrival(struct tpv_comm *comm, const struct tpv_fault *fault,
                        const struct tpv_op *op, struct tpv_error *err)
{
    const struct tpv_team *team = &comm->team;
    const bool from_each_rank = op->kind == TPV_ALLGATHER || op->kind == TPV_ALLTOALL;

    if (fault->drill.kind != TPV_DRILL_CORRUPT || op->kind == TPV_SEND ||
        fault->drill.peer != team->seats[team->rank].job_rank || !selects(&fault->drill, team, op))
        return 0;
    for (int r = 0; r < team->size; r++)
        if (r != team->rank && sits_in(fault, team->seats[r]) && involves(op, r) &&
            (op->kind != TPV_BROADCAST || op->peer == r))
            return flip(comm, op, op->recv, from_each_rank ? r : 0, 1, err) < 0 ? -1 : 1;
    return 0;
}

int tpv_faults_before(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                      struct tpv_error *err)
{
    if (!comm->faults || comm->faults->count == 0)
        return 0;
    for (int f = 0; f < comm->faults->count; f++) {
        const struct tpv_fault *fault = &comm->faults->planted[f];
        size_t i = 0;

        while (i < count && !strikes(fault, &comm->team, &ops[i]))
            i++;
        if (i < count && misbehave(&fault->drill, comm, err) < 0)
            return -1;
    }
    return flip_inputs(comm, ops, count, false, err);
}

int tpv_faults_after(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                     struct tpv_error *err)
{
    if (!comm->faults || comm->faults->count == 0)
        return 0;
    for (size_t i = 0; i < count; i++) {
        /* Two faulty links into this rank must not cancel in one sum. */
        for (int f = 0, flipped = 0; f < comm->faults->count && !flipped; f++) {
            flipped = flip_arrival(comm, &comm->faults->planted[f], &ops[i], err);
            if (flipped < 0)
                return -1;
        }
    }
    return flip_inputs(comm, ops, count, true, err);
}
