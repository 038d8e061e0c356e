/* Dense layers on the device. */
#ifndef TPV_RANK_CHECKS_MODEL_LAYERS_H
#define TPV_RANK_CHECKS_MODEL_LAYERS_H

#include "kernels/layer.h"
#include "rank/device/device.h"

/* Feeds the layers to each other: each one's out is the next one's in, and likewise backward. */
void tpv_layers_chain(struct tpv_layer *layers, int count);

int tpv_layers_forward(struct tpv_device *dev, const struct tpv_layer *layers, int count,
                       struct tpv_error *err);

/* From the last layer's dout to all gradients, and to din where a layer has one. */
int tpv_layers_backward(struct tpv_device *dev, const struct tpv_layer *layers, int count,
                        struct tpv_error *err);

#endif
