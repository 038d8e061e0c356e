/* Parameters, results and all rows that travel have the case's type. What stays within a rank is
 * fp32, as it is in a fused kernel: that keeps rounding far from the limits for every seed. */
#include "rank/checks/model/layers.h"
#include "rank/checks/model/moe_case.h"

static double *append(double *to, const double *values, int count)
{
    memcpy(to, values, (size_t)count * sizeof *values);
    return to + count;
}

static void stage_common(struct tpv_moe_case *c, const struct tpv_moe_group *group, int rank,
                         struct tpv_mirror *mirror)
{
    const struct tpv_dense *gate = &group->gate;
    double *end = c->expected_common;

    end = append(end, group->x, c->shape.tokens * c->shape.features);
    end = append(end, gate->weights, gate->outputs * gate->inputs);
    end = append(end, gate->bias, gate->outputs);
    c->common = tpv_mirror_take(mirror, c->shape.type, (int)(end - c->expected_common));
    if (rank % c->shape.mp == 0)
        tpv_mirror_fill(mirror, c->common, c->expected_common);
}

static void stage_router(struct tpv_moe_case *c, const struct tpv_moe_group *group, int rank,
                         struct tpv_mirror *mirror)
{
    const struct tpv_moe_slice slice = tpv_moe_slice(&c->shape, rank);
    const enum tpv_dtype type = c->shape.type;
    const int features = c->shape.features, experts = group->gate.outputs;
    const int elements = slice.tokens * features, slots = slice.tokens * TPV_CHOICES;
    struct tpv_router *router = &c->router;

    *router = (struct tpv_router){
        .tokens = slice.tokens, .features = features, .experts = experts, .passes = TPV_MOE_PASSES
    };
    router->x = tpv_tensor_part(c->common, slice.first * features, elements);
    router->y = tpv_mirror_take(mirror, type, elements);
    router->dx = tpv_mirror_take(mirror, type, TPV_MOE_PASSES * elements);
    router->dy = tpv_mirror_take(mirror, type, TPV_MOE_PASSES * elements);
    router->dx_gate = tpv_mirror_take(mirror, TPV_F32, TPV_MOE_PASSES * elements);
    router->logits = tpv_mirror_take(mirror, TPV_F32, slice.tokens * experts);
    router->dlogits = tpv_mirror_take(mirror, TPV_F32, TPV_MOE_PASSES * slice.tokens * experts);
    router->chosen = tpv_mirror_take(mirror, TPV_I32, slots);
    router->scores = tpv_mirror_take(mirror, TPV_F32, slots);
    router->counts = tpv_mirror_take(mirror, TPV_I64, experts);
    router->sent = tpv_mirror_take(mirror, type, slots * features);
    router->returned = tpv_mirror_take(mirror, type, slots * features);
    router->dsent = tpv_mirror_take(mirror, type, TPV_MOE_PASSES * slots * features);
    router->dreturned = tpv_mirror_take(mirror, type, TPV_MOE_PASSES * slots * features);
    tpv_mirror_fill(mirror, router->dy, group->dy + slice.first * TPV_MOE_PASSES * features);
}

/* Has its sizes and room for its gradients. */
static struct tpv_layer layer_like(const struct tpv_dense *dense, int experts, enum tpv_dtype type,
                                   struct tpv_mirror *mirror)
{
    const int units = TPV_MOE_PASSES * experts * dense->outputs;
    struct tpv_layer layer = {
        .activation = dense->activation,
        .inputs = dense->inputs,
        .outputs = dense->outputs,
        .experts = experts,
        .passes = TPV_MOE_PASSES,
    };

    layer.dweights = tpv_mirror_take(mirror, type, units * dense->inputs);
    layer.dbias = tpv_mirror_take(mirror, type, units);
    return layer;
}

static void stage_gate(struct tpv_moe_case *c, const struct tpv_dense *dense,
                       struct tpv_mirror *mirror)
{
    const int first = c->shape.tokens * c->shape.features, weights = dense->outputs * dense->inputs;
    struct tpv_layer *gate = &c->gate;

    *gate = layer_like(dense, 1, c->shape.type, mirror);
    gate->first_row[1] = c->router.tokens;
    gate->weights = tpv_tensor_part(c->common, first, weights);
    gate->bias = tpv_tensor_part(c->common, first + weights, dense->outputs);
    gate->in = c->router.x;
    gate->out = c->router.logits;
    gate->din = c->router.dx_gate;
    gate->dout = c->router.dlogits;
}

static void stage_layer(struct tpv_moe_case *c, const struct tpv_dense (*experts)[TPV_MOE_DEPTH],
                        int l, struct tpv_mirror *mirror)
{
    const struct tpv_moe_shape *shape = &c->shape;
    const int outputs = experts[0][l].outputs, weights = outputs * experts[0][l].inputs;
    const enum tpv_dtype out_type = l + 1 == tpv_moe_depth(shape) ? shape->type : TPV_F32;
    struct tpv_layer *layer = &c->layers[l];

    *layer = layer_like(&experts[0][l], shape->experts, shape->type, mirror);
    layer->weights = tpv_mirror_take(mirror, shape->type, shape->experts * weights);
    layer->bias = tpv_mirror_take(mirror, shape->type, shape->experts * outputs);
    layer->out = tpv_mirror_take(mirror, out_type, c->expected.rows * outputs);
    layer->dout = tpv_mirror_take(mirror, out_type, c->expected.rows * TPV_MOE_PASSES * outputs);
    for (int e = 0; e < shape->experts; e++) {
        tpv_mirror_fill(mirror, tpv_tensor_part(layer->weights, e * weights, weights),
                        experts[e][l].weights);
        tpv_mirror_fill(mirror, tpv_tensor_part(layer->bias, e * outputs, outputs),
                        experts[e][l].bias);
        layer->first_row[e + 1] = layer->first_row[e];
        for (int source = 0; source < shape->ranks; source++)
            layer->first_row[e + 1] += (int)c->expected.receive_counts[source * shape->experts + e];
    }
}

static void stage_experts(struct tpv_moe_case *c, const struct tpv_moe_model *model, int rank,
                          struct tpv_mirror *mirror)
{
    const int depth = tpv_moe_depth(&c->shape), elements = c->expected.rows * c->shape.features;

    for (int l = 0; l < depth; l++)
        stage_layer(c, model->experts + rank * c->shape.experts, l, mirror);
    c->layers[0].in = tpv_mirror_take(mirror, c->shape.type, elements);
    c->layers[0].din = tpv_mirror_take(mirror, c->shape.type, TPV_MOE_PASSES * elements);
    tpv_layers_chain(c->layers, depth);
}

void tpv_moe_stage(struct tpv_moe_case *c, const struct tpv_moe_model *model, int rank,
                   struct tpv_mirror *mirror)
{
    const struct tpv_moe_shape *shape = &model->shape;
    const struct tpv_moe_group *group = &model->groups[rank / shape->mp];
    const int elements = shape->tokens * shape->features;

    c->shape = *shape;
    tpv_moe_reference(model, rank, &c->expected);
    stage_common(c, group, rank, mirror);
    stage_router(c, group, rank, mirror);
    stage_gate(c, &group->gate, mirror);
    stage_experts(c, model, rank, mirror);
    c->receive_counts = tpv_mirror_take(mirror, TPV_I64, c->router.experts);
    c->y = c->router.y;
    c->dx = c->router.dx;
    if (shape->mp > 1) {
        c->y = tpv_mirror_take(mirror, shape->type, elements);
        c->dx = tpv_mirror_take(mirror, shape->type, TPV_MOE_PASSES * elements);
    }
}
