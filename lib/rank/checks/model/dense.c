#include "rank/checks/model/dense.h"

void tpv_draw_symmetric(uint64_t seed, uint32_t stream, double bound, double *values, int count)
{
    for (int i = 0; i < count; i++)
        values[i] = bound * ((int)(tpv_hash(seed, stream, (uint64_t)i) % 256) - 128) / 128;
}

void tpv_draw_positive(uint64_t seed, uint32_t stream, double *values, int count)
{
    for (int i = 0; i < count; i++)
        values[i] = (double)(tpv_hash(seed, stream, (uint64_t)i) % 128) / 128;
}

void tpv_dense_draw(struct tpv_dense *layer, uint64_t seed, uint32_t stream, double bound)
{
    tpv_draw_symmetric(seed, stream, bound, layer->weights, layer->outputs * layer->inputs);
    tpv_draw_symmetric(seed, stream + 1, bound, layer->bias, layer->outputs);
}

/* Each activation is z times a weight between 0 and 1. */
static double weight_of(enum tpv_activation activation, double z)
{
    if (activation == TPV_GELU)
        return (1 + erf(z / M_SQRT2)) / 2;
    return activation == TPV_IDENTITY || z > 0;
}

static double derivative(enum tpv_activation activation, double z)
{
    const double bend = activation == TPV_GELU ? z * exp(-z * z / 2) / sqrt(2 * M_PI) : 0;

    return weight_of(activation, z) + bend;
}

void tpv_dense_forward(const struct tpv_dense *layer, const double *in, double *out)
{
    memcpy(out, layer->bias, (size_t)layer->outputs * sizeof *out);
    for (int i = 0; i < layer->inputs; i++) {
        const double activated = in[i] * weight_of(layer->activation, in[i]);

        for (int o = 0; o < layer->outputs; o++)
            out[o] += layer->weights[o * layer->inputs + i] * activated;
    }
}

void tpv_dense_backward(const struct tpv_dense *layer, const double *in, const double *dout,
                        double *din)
{
    for (int i = 0; i < layer->inputs; i++) {
        din[i] = 0;
        for (int o = 0; o < layer->outputs; o++)
            din[i] += layer->weights[o * layer->inputs + i] * dout[o];
        din[i] *= derivative(layer->activation, in[i]);
    }
}

void tpv_dense_accumulate(const struct tpv_dense *layer, const double *in, const double *dout,
                          double *dweights, double *dbias)
{
    for (int i = 0; i < layer->inputs; i++) {
        const double activated = in[i] * weight_of(layer->activation, in[i]);

        for (int o = 0; o < layer->outputs; o++)
            dweights[o * layer->inputs + i] += dout[o] * activated;
    }
    for (int o = 0; o < layer->outputs; o++)
        dbias[o] += dout[o];
}
