#include "rank/checks/collectives/case.h"

#include "common/base/text.h"

static bool reduces(enum tpv_op_kind kind)
{
    return kind == TPV_ALLREDUCE || kind == TPV_REDUCESCATTER;
}

size_t tpv_sweep_scratch(size_t bytes, int ranks)
{
    return 2 * (TPV_MAX(bytes, sizeof(int64_t) * (size_t)ranks) + TPV_OUTPUT_OVERHEAD);
}

static struct tpv_pattern result_of(const struct tpv_op *op, struct tpv_pattern input)
{
    const bool own_share = op->kind == TPV_REDUCESCATTER || op->kind == TPV_ALLTOALL;

    input.first = own_share ? (uint64_t)input.owner * op->count : 0;
    input.share = op->count;
    if (reduces(op->kind))
        input.owner = TPV_REDUCED;
    else
        input.owner = op->kind == TPV_BROADCAST ? op->peer : TPV_GATHERED;
    return input;
}

size_t tpv_sweep_room(size_t bytes, int ranks)
{
    return tpv_round_up(TPV_MAX(bytes, sizeof(int64_t) * (size_t)ranks), 4 * TPV_KIB);
}

int tpv_sweep_prepare(struct tpv_run *run, const struct tpv_comm *comm,
                      const struct tpv_sweep_case *c, uint32_t stream, struct tpv_sweep_call *out,
                      struct tpv_error *err)
{
    return tpv_sweep_prepare_in(run, comm, c, stream, NULL, out, err);
}

int tpv_sweep_prepare_in(struct tpv_run *run, const struct tpv_comm *comm,
                         const struct tpv_sweep_case *c, uint32_t stream, char *memory,
                         struct tpv_sweep_call *out, struct tpv_error *err)
{
    const size_t ranks = (size_t)comm->team.size, size = tpv_dtype_size(c->type);
    const size_t shares_in = c->kind == TPV_REDUCESCATTER || c->kind == TPV_ALLTOALL ? ranks : 1;
    const size_t shares_out = c->kind == TPV_ALLGATHER || c->kind == TPV_ALLTOALL ? ranks : 1;
    const size_t count = TPV_MAX(c->bytes / size / TPV_MAX(shares_in, shares_out), 1);
    const struct tpv_pattern input = {
        .kind = reduces(c->kind) ? TPV_PATTERN_EXACT : TPV_PATTERN_BITS,
        .type = c->type,
        .reduction = c->reduction,
        .ranks = comm->team.size,
        .owner = comm->team.rank,
        .stream = stream,
        .seed = run->seed,
    };
    void *send = memory;

    out->op = (struct tpv_op){ .kind = c->kind,
                               .type = c->type,
                               .reduction = c->reduction,
                               .peer = (int)((run->seed + stream) % ranks),
                               .count = count };
    out->result = result_of(&out->op, input);
    out->result_count = count * shares_out;
    out->place = NULL;
    if (memory) {
        out->op.recv = memory + tpv_sweep_room(c->bytes, comm->team.size);
        if (tpv_poison(run->dev, c->type, out->op.recv, out->result_count, err) < 0)
            return -1;
    } else if (tpv_scratch(run, count * shares_in * size, &send, err) < 0 ||
               tpv_output(run, c->type, out->result_count, &out->op.recv, err) < 0) {
        return -1;
    }
    out->op.send = send;
    return tpv_pattern_fill(run->dev, &input, send, count * shares_in, err);
}

int tpv_sweep_expect(struct tpv_run *run, const struct tpv_sweep_call *call, struct tpv_error *err)
{
    const struct tpv_op *op = &call->op;

    return tpv_expect_pattern(
        run, &call->result, op->recv, call->result_count, err, "%s%s%s %s of %s%s",
        tpv_dtype_name(op->type), reduces(op->kind) ? " " : "",
        reduces(op->kind) ? tpv_reduction_name(op->reduction) : "", tpv_op_name(op->kind),
        TPV_SIZE(tpv_op_bytes(op, call->result.ranks)), call->place ? call->place : "");
}

double tpv_bus_factor(enum tpv_op_kind kind, int ranks)
{
    if (kind == TPV_BROADCAST)
        return 1;
    return (kind == TPV_ALLREDUCE ? 2.0 : 1.0) * (ranks - 1) / ranks;
}
