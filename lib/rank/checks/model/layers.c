#include "rank/checks/model/layers.h"

TPV_KERNEL_EACH("model", tpv_layer_forward, struct tpv_layer)
TPV_KERNEL_EACH("model", tpv_layer_backward, struct tpv_layer)
TPV_KERNEL_EACH("model", tpv_layer_gradient, struct tpv_layer)

void tpv_layers_chain(struct tpv_layer *layers, int count)
{
    for (int i = 1; i < count; i++) {
        layers[i].in = layers[i - 1].out;
        layers[i].din = layers[i - 1].dout;
    }
}

int tpv_layers_forward(struct tpv_device *dev, const struct tpv_layer *layers, int count,
                       struct tpv_error *err)
{
    for (int i = 0; i < count; i++) {
        struct tpv_layer layer = layers[i];

        layer.count = layer.out.count;
        if (layer.count > 0 && tpv_layer_forward(dev, &layer, err) < 0)
            return -1;
    }
    return 0;
}

int tpv_layers_backward(struct tpv_device *dev, const struct tpv_layer *layers, int count,
                        struct tpv_error *err)
{
    for (int i = count - 1; i >= 0; i--) {
        struct tpv_layer layer = layers[i];

        layer.count = layer.dweights.count;
        if (tpv_layer_gradient(dev, &layer, err) < 0)
            return -1;
        layer.count = layer.din.count;
        if (layer.count > 0 && tpv_layer_backward(dev, &layer, err) < 0)
            return -1;
    }
    return 0;
}
