/* The steps of a mixture of experts. Each launches one case's kernels and queues the transfers that
 * the next step needs.
 *
 * The counts are exchanged as in a real model, and must equal the reference's. Transfers take their
 * sizes from the reference, though: with a damaged count, ranks would disagree on a size and hang
 * or overrun a buffer, where they should report wrong data. */
#include "rank/checks/model/layers.h"
#include "rank/checks/model/moe_case.h"

#include <stdlib.h>

TPV_KERNEL_EACH("model", tpv_router_choose, struct tpv_router)
TPV_KERNEL_EACH("model", tpv_router_count, struct tpv_router)
TPV_KERNEL_EACH("model", tpv_router_dispatch, struct tpv_router)
TPV_KERNEL_EACH("model", tpv_router_combine, struct tpv_router)
TPV_KERNEL_EACH("model", tpv_router_spread, struct tpv_router)
TPV_KERNEL_EACH("model", tpv_router_dlogits, struct tpv_router)
TPV_KERNEL_EACH("model", tpv_router_collect, struct tpv_router)

/* A message holds a row at least. */
#define OPS_OF_A_CASE (TPV_MOE_SLOTS + TPV_MOE_ROWS)

struct queue {
    struct tpv_device *dev;
    struct tpv_op *ops;
    size_t count;
};

typedef int router_kernel(struct tpv_device *, const struct tpv_router *, struct tpv_error *);

static int route(const struct queue *queue, router_kernel *kernel, const struct tpv_moe_case *c,
                 uint32_t count, struct tpv_error *err)
{
    struct tpv_router router = c->router;

    router.count = count;
    return kernel(queue->dev, &router, err);
}

static void queue_collective(struct queue *queue, enum tpv_op_kind kind, struct tpv_tensor from,
                             struct tpv_tensor to)
{
    queue->ops[queue->count++] =
        (struct tpv_op){ kind, from.type, .send = from.data, .recv = to.data, .count = from.count };
}

static void queue_rows(struct queue *queue, enum tpv_op_kind kind, int peer, struct tpv_tensor rows)
{
    struct tpv_op op = { kind, rows.type, .peer = peer, .count = rows.count };

    if (kind == TPV_SEND)
        op.send = rows.data;
    else
        op.recv = rows.data;
    if (op.count > 0)
        queue->ops[queue->count++] = op;
}

enum direction { TO_EXPERTS, TO_TOKENS };

/* The variable all-to-all: one message for each peer and expert that has rows. On the tokens' side
 * rows lie by peer and then expert, and on the experts' side by expert and then peer. */
static void queue_exchange(struct queue *queue, const struct tpv_moe_case *c,
                           enum direction direction, struct tpv_tensor at_tokens,
                           struct tpv_tensor at_experts)
{
    const int ranks = c->shape.ranks, experts = c->shape.experts;
    const int width = (int)at_tokens.count / (c->router.tokens * TPV_CHOICES);

    for (int g = 0, first = 0; g < ranks * experts; g++) {
        const int count = (int)c->expected.send_counts[g] * width;

        queue_rows(queue, direction == TO_EXPERTS ? TPV_SEND : TPV_RECV, g / experts,
                   tpv_tensor_part(at_tokens, first, count));
        first += count;
    }
    for (int i = 0, first = 0; i < experts * ranks; i++) {
        const int peer = i % ranks;
        const int count = (int)c->expected.receive_counts[peer * experts + i / ranks] * width;

        queue_rows(queue, direction == TO_EXPERTS ? TPV_RECV : TPV_SEND, peer,
                   tpv_tensor_part(at_experts, first, count));
        first += count;
    }
}

static const struct tpv_layer *last_layer(const struct tpv_moe_case *c)
{
    return &c->layers[tpv_moe_depth(&c->shape) - 1];
}

static int share_inputs(struct queue *queue, const struct tpv_moe_case *c, struct tpv_error *err)
{
    (void)err;
    if (c->shape.mp > 1)
        queue_collective(queue, TPV_BROADCAST, c->common, c->common);
    return 0;
}

static int gate(struct queue *queue, const struct tpv_moe_case *c, struct tpv_error *err)
{
    if (tpv_layers_forward(queue->dev, &c->gate, 1, err) < 0 ||
        route(queue, tpv_router_choose, c, (uint32_t)c->router.tokens, err) < 0)
        return -1;
    queue_collective(queue, TPV_ALLTOALL, tpv_tensor_part(c->router.counts, 0, c->shape.experts),
                     c->receive_counts);
    return route(queue, tpv_router_count, c, c->router.counts.count, err);
}

static int dispatch(struct queue *queue, const struct tpv_moe_case *c, struct tpv_error *err)
{
    queue_exchange(queue, c, TO_EXPERTS, c->router.sent, c->layers[0].in);
    return route(queue, tpv_router_dispatch, c, c->router.sent.count, err);
}

static int experts_forward(struct queue *queue, const struct tpv_moe_case *c, struct tpv_error *err)
{
    queue_exchange(queue, c, TO_TOKENS, c->router.returned, last_layer(c)->out);
    return tpv_layers_forward(queue->dev, c->layers, tpv_moe_depth(&c->shape), err);
}

static int combine(struct queue *queue, const struct tpv_moe_case *c, struct tpv_error *err)
{
    if (c->shape.mp > 1)
        queue_collective(queue, TPV_ALLGATHER, c->router.y, c->y);
    return route(queue, tpv_router_combine, c, c->router.y.count, err);
}

static int spread(struct queue *queue, const struct tpv_moe_case *c, struct tpv_error *err)
{
    queue_exchange(queue, c, TO_EXPERTS, c->router.dreturned, last_layer(c)->dout);
    return route(queue, tpv_router_spread, c, c->router.dreturned.count, err);
}

static int experts_backward(struct queue *queue, const struct tpv_moe_case *c,
                            struct tpv_error *err)
{
    queue_exchange(queue, c, TO_TOKENS, c->router.dsent, c->layers[0].din);
    return tpv_layers_backward(queue->dev, c->layers, tpv_moe_depth(&c->shape), err);
}

static int gate_backward(struct queue *queue, const struct tpv_moe_case *c, struct tpv_error *err)
{
    if (route(queue, tpv_router_dlogits, c, c->router.dlogits.count, err) < 0 ||
        tpv_layers_backward(queue->dev, &c->gate, 1, err) < 0)
        return -1;
    if (c->shape.mp > 1)
        queue_collective(queue, TPV_ALLGATHER, c->router.dx, c->dx);
    return route(queue, tpv_router_collect, c, c->router.dx.count, err);
}

static const struct {
    int (*run)(struct queue *queue, const struct tpv_moe_case *c, struct tpv_error *err);
    bool in_mp_group; /* where its transfers go */
} steps[] = {
    { share_inputs, true },      { gate, false },         { dispatch, false },
    { experts_forward, false },  { combine, true },       { spread, false },
    { experts_backward, false }, { gate_backward, true },
};

int tpv_moe_execute(struct tpv_comm *comm, struct tpv_comm *mp_group,
                    const struct tpv_moe_case *cases, int count, struct tpv_error *err)
{
    struct queue queue = { comm->dev, calloc((size_t)count * OPS_OF_A_CASE, sizeof *queue.ops) };
    int rc = queue.ops ? 0 : tpv_fail_memory(err);

    for (size_t s = 0; rc == 0 && s < TPV_COUNT(steps); s++) {
        queue.count = 0;
        for (int i = 0; rc == 0 && i < count; i++)
            rc = steps[s].run(&queue, &cases[i], err);
        if (rc == 0 && queue.count > 0)
            rc = tpv_comm_submit(steps[s].in_mp_group ? mp_group : comm, queue.ops, queue.count,
                                 err);
    }
    free(queue.ops);
    return rc;
}
