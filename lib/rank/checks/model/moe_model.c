#include "rank/checks/model/moe_model.h"

/* A layer takes two streams. */
enum stream { STREAM_X, STREAM_DY, STREAM_GATE, STREAM_LAYERS = STREAM_GATE + 2, STREAMS = 8 };

#define SMALL_BOUND 0.25
#define GELU_BOUND 2.0

/* More than any drawn logit can make up for. */
#define WINNING_BIAS 16.0

/* One more than a token can choose, so that the tie decides. */
#define TIED_EXPERTS (TPV_CHOICES + 1)

_Static_assert(TPV_MOE_EXPERTS <= TPV_DENSE_UNITS, "a gate has a unit for each expert");

struct tpv_moe_slice tpv_moe_slice(const struct tpv_moe_shape *shape, int rank)
{
    const int member = rank % shape->mp;
    const int tokens = shape->tokens / TPV_MIN(shape->mp, shape->ranks - (rank - member));

    return (struct tpv_moe_slice){ member * tokens, tokens };
}

static void size_layer(struct tpv_dense *layer, enum tpv_activation activation, int inputs,
                       int outputs)
{
    layer->activation = activation;
    layer->inputs = inputs;
    layer->outputs = outputs;
}

void tpv_moe_model_init(struct tpv_moe_model *model, const struct tpv_moe_shape *shape)
{
    const int experts = shape->ranks * shape->experts;
    const int hidden = shape->kind == TPV_EXPERT_AFFINE ? shape->features : shape->hidden;

    model->shape = *shape;
    for (int group = 0; group < shape->ranks; group++)
        size_layer(&model->groups[group].gate, TPV_IDENTITY, shape->features, experts);
    for (int g = 0; g < experts; g++) {
        size_layer(&model->experts[g][0], TPV_IDENTITY, shape->features, hidden);
        size_layer(&model->experts[g][1], shape->kind == TPV_EXPERT_GELU ? TPV_GELU : TPV_RELU,
                   hidden, shape->features);
    }
}

static void steer(struct tpv_dense *gate, const struct tpv_moe_shape *shape, uint64_t seed)
{
    const int busy_rank = (int)(seed % (uint64_t)shape->ranks);

    for (int j = 0; shape->routing == TPV_ROUTING_ONE_RANK && j < TPV_CHOICES; j++)
        gate->bias[busy_rank * shape->experts + j] = WINNING_BIAS;
    for (int g = 0; shape->routing == TPV_ROUTING_TIED && g < gate->outputs; g++) {
        const int twin = g - g % TIED_EXPERTS;

        gate->bias[g] = gate->bias[twin];
        memmove(gate->weights + g * gate->inputs, gate->weights + twin * gate->inputs,
                (size_t)gate->inputs * sizeof *gate->weights);
    }
}

static void draw_group(struct tpv_moe_group *group, const struct tpv_moe_shape *shape,
                       uint64_t seed, uint32_t streams)
{
    const int elements = shape->tokens * shape->features;

    tpv_draw_positive(seed, streams + STREAM_X, group->x, elements);
    tpv_draw_symmetric(seed, streams + STREAM_DY, 1, group->dy, TPV_MOE_PASSES * elements);
    for (int i = 0; i < TPV_MOE_PASSES * elements; i++)
        if (i / shape->features % TPV_MOE_PASSES == 0)
            group->dy[i] = 1.0 / elements;
    tpv_dense_draw(&group->gate, seed, streams + STREAM_GATE, SMALL_BOUND);
    steer(&group->gate, shape, seed);
}

/* With these values the logits and the first layer are exact in fp32, in any order. So the device
 * cannot route otherwise than the reference, nor land on the other side of relu's kink. */
void tpv_moe_model_draw(struct tpv_moe_model *model, const struct tpv_moe_shape *shape,
                        uint64_t seed)
{
    const double bound = shape->kind == TPV_EXPERT_GELU ? GELU_BOUND : SMALL_BOUND;

    tpv_moe_model_init(model, shape);
    for (int group = 0; group * shape->mp < shape->ranks; group++)
        draw_group(&model->groups[group], shape, seed, (uint32_t)group * STREAMS);
    for (int g = 0; g < shape->ranks * shape->experts; g++)
        for (int l = 0; l < tpv_moe_depth(shape); l++)
            tpv_dense_draw(&model->experts[g][l], seed,
                           (uint32_t)(g * STREAMS + STREAM_LAYERS + 2 * l), bound);
}
