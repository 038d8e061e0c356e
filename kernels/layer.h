/* A dense layer, out = W * activation(in) + b, forward and backward. Each expert has weights of its
 * own for a range of the rows; an ordinary layer has one expert. */
#ifndef TPV_KERNELS_LAYER_H
#define TPV_KERNELS_LAYER_H

#include "kernels/tensor.h"

#include <math.h>

#define TPV_LAYER_EXPERTS 8

enum tpv_activation { TPV_IDENTITY, TPV_RELU, TPV_GELU };

/* The backward kernels serve several gradients of the same forward pass at once. */
struct tpv_layer {
    uint64_t count;
    enum tpv_activation activation;
    int inputs, outputs, experts, passes;
    int first_row[TPV_LAYER_EXPERTS + 1]; /* of each expert, then the end */
    struct tpv_tensor weights, bias;      /* [expert][output][input], [expert][output] */
    struct tpv_tensor in, out;            /* [row][input], [row][output] */
    struct tpv_tensor din, dout;          /* [row][pass][input], [row][pass][output] */
    struct tpv_tensor dweights, dbias;    /* [pass], then as weights and bias */
};

/* 1 + erf would lose all its digits for negative z. */
TPV_FN float tpv_normal_cdf(float z)
{
    return 0.5F * erfcf(z * -0.70710678F);
}

TPV_FN float tpv_activate(enum tpv_activation activation, float z)
{
    if (activation == TPV_GELU)
        return z * tpv_normal_cdf(z);
    return activation == TPV_RELU && z <= 0 ? 0 : z;
}

TPV_FN float tpv_slope(enum tpv_activation activation, float z)
{
    if (activation == TPV_GELU)
        return tpv_normal_cdf(z) + z * expf(-0.5F * z * z) * 0.39894228F;
    return activation == TPV_RELU && z <= 0 ? 0.0F : 1.0F;
}

TPV_FN float tpv_layer_input(const struct tpv_layer *l, int row, int i)
{
    return tpv_activate(l->activation, tpv_get(l->in, row * l->inputs + i));
}

TPV_FN int tpv_layer_expert(const struct tpv_layer *l, int row)
{
    int expert = 0;

    while (expert + 1 < l->experts && row >= l->first_row[expert + 1])
        expert++;
    return expert;
}

/* For each element of out. */
TPV_FN void tpv_layer_forward_at(const struct tpv_layer *l, uint64_t element)
{
    const int at = (int)element, row = at / l->outputs;
    const int unit = tpv_layer_expert(l, row) * l->outputs + at % l->outputs;
    float sum = tpv_get(l->bias, unit);

    for (int i = 0; i < l->inputs; i++)
        sum += tpv_get(l->weights, unit * l->inputs + i) * tpv_layer_input(l, row, i);
    tpv_put(l->out, at, sum);
}

/* For each element of din. */
TPV_FN void tpv_layer_backward_at(const struct tpv_layer *l, uint64_t element)
{
    const int at = (int)element, i = at % l->inputs, line = at / l->inputs, row = line / l->passes;
    const int first_unit = tpv_layer_expert(l, row) * l->outputs;
    float sum = 0;

    for (int o = 0; o < l->outputs; o++)
        sum += tpv_get(l->weights, (first_unit + o) * l->inputs + i) *
               tpv_get(l->dout, line * l->outputs + o);
    tpv_put(l->din, at, sum * tpv_slope(l->activation, tpv_get(l->in, row * l->inputs + i)));
}

/* For each element of dweights; that of a unit's first input also writes dbias. */
TPV_FN void tpv_layer_gradient_at(const struct tpv_layer *l, uint64_t element)
{
    const int at = (int)element, i = at % l->inputs, unit = at / l->inputs, o = unit % l->outputs;
    const int expert = unit / l->outputs % l->experts, pass = unit / l->outputs / l->experts;
    float dweight = 0, dbias = 0;

    for (int row = l->first_row[expert]; row < l->first_row[expert + 1]; row++) {
        const float dout = tpv_get(l->dout, (row * l->passes + pass) * l->outputs + o);

        dweight += dout * tpv_layer_input(l, row, i);
        dbias += dout;
    }
    tpv_put(l->dweights, at, dweight);
    if (i == 0)
        tpv_put(l->dbias, unit, dbias);
}

#endif
