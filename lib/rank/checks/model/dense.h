/* A dense layer on the host, in fp64, one row at a time. It is the reference for kernels/layer.h,
 * and shares no arithmetic with it. */
#ifndef TPV_RANK_CHECKS_MODEL_DENSE_H
#define TPV_RANK_CHECKS_MODEL_DENSE_H

#include "kernels/layer.h"

#define TPV_DENSE_UNITS 56
#define TPV_DENSE_WEIGHTS (TPV_DENSE_UNITS * 16)

/* out = weights * activation(in) + bias */
struct tpv_dense {
    enum tpv_activation activation;
    int inputs, outputs;
    double weights[TPV_DENSE_WEIGHTS], bias[TPV_DENSE_UNITS];
};

/* Draws values in [-bound, bound) that every type holds exactly, if bound is a power of two. */
void tpv_draw_symmetric(uint64_t seed, uint32_t stream, double bound, double *values, int count);

/* The same in [0, 1). */
void tpv_draw_positive(uint64_t seed, uint32_t stream, double *values, int count);

/* Draws weights and bias, from this stream and the next. */
void tpv_dense_draw(struct tpv_dense *layer, uint64_t seed, uint32_t stream, double bound);

void tpv_dense_forward(const struct tpv_dense *layer, const double *in, double *out);
void tpv_dense_backward(const struct tpv_dense *layer, const double *in, const double *dout,
                        double *din);

/* Adds the row's share to the gradients. */
void tpv_dense_accumulate(const struct tpv_dense *layer, const double *in, const double *dout,
                          double *dweights, double *dbias);

#endif
