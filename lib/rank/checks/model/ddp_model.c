#include "rank/checks/model/ddp_model.h"

#include "rank/checks/model/mirror.h"

/* A layer takes two streams, and each new draw of x one more. */
enum ddp_stream { STREAM_UNSHARED = 2 * TPV_DDP_LAYERS, STREAM_X, STREAMS = 64 };

/* Beyond what fp32 can lose in the second layer: nine roundings of sums below 16. */
#define KINK_MARGIN 0x1p-17

typedef double row_values[TPV_DDP_LAYERS + 1][TPV_DDP_WIDTH];

/* The input of each layer, and last the output. */
static void forward(const struct tpv_ddp_model *model, int rank, int row, row_values values)
{
    memcpy(values[0], model->x[rank] + row * model->width, (size_t)model->width * sizeof(double));
    for (int l = 0; l < TPV_DDP_LAYERS; l++)
        tpv_dense_forward(&model->layers[rank % model->mp][l], values[l], values[l + 1]);
}

/* The first layer is exact in fp32, and the second is not. Where its output all but vanishes, a
 * healthy GPU could take relu's other branch, and get another gradient altogether. */
static bool near_kink(const struct tpv_ddp_model *model, int rank)
{
    for (int row = 0; row < model->rows; row++) {
        row_values values;

        forward(model, rank, row, values);
        for (int i = 0; i < model->width; i++)
            if (fabs(values[2][i]) < KINK_MARGIN)
                return true;
    }
    return false;
}

void tpv_ddp_model_init(struct tpv_ddp_model *model)
{
    for (int rank = 0; rank < model->ranks; rank++)
        for (int l = 0; l < TPV_DDP_LAYERS; l++)
            model->layers[rank][l] =
                (struct tpv_dense){ l == 0 ? TPV_IDENTITY : TPV_RELU, model->width, model->width };
}

void tpv_ddp_model_draw(struct tpv_ddp_model *model, uint64_t seed)
{
    tpv_ddp_model_init(model);
    for (int rank = 0; rank < model->ranks; rank++) {
        const uint32_t streams = (uint32_t)rank * STREAMS;
        uint32_t draw = STREAM_X;

        for (uint32_t l = 0; l < TPV_DDP_LAYERS; l++)
            tpv_dense_draw(&model->layers[rank][l], seed, streams + 2 * l, 0.25);
        tpv_draw_symmetric(seed, streams + STREAM_UNSHARED, 1, model->unshared[rank],
                           TPV_DDP_PARAMETERS);
        do
            tpv_draw_symmetric(seed, streams + draw, 2, model->x[rank], model->rows * model->width);
        while (near_kink(model, rank) && ++draw < STREAMS);
    }
}

bool tpv_ddp_together(const struct tpv_ddp_model *model, enum tpv_tag tag, int rank, int other)
{
    if (tag == TPV_TAG_MP)
        return rank / model->mp == other / model->mp;
    return tag == TPV_TAG_WORLD || rank % model->mp == other % model->mp;
}

/* The loss is the mean of the output. */
static void add_gradients(const struct tpv_ddp_model *model, int rank, int row,
                          double gradients[][TPV_DDP_PARAMETERS])
{
    row_values values, slopes;

    forward(model, rank, row, values);
    for (int i = 0; i < model->width; i++)
        slopes[TPV_DDP_LAYERS][i] = 1.0 / (model->rows * model->width);
    for (int l = TPV_DDP_LAYERS - 1; l >= 0; l--) {
        const struct tpv_dense *layer = &model->layers[rank % model->mp][l];

        tpv_dense_accumulate(layer, values[l], slopes[l + 1], gradients[l],
                             gradients[l] + model->width * model->width);
        tpv_dense_backward(layer, values[l], slopes[l + 1], slopes[l]);
    }
}

void tpv_ddp_reference(const struct tpv_ddp_model *model, int rank, struct tpv_ddp_expected *out)
{
    int members[TPV_DDP_LAYERS] = { 0 };

    memset(out, 0, sizeof *out);
    for (int other = 0; other < model->ranks; other++) {
        double local[TPV_DDP_LAYERS][TPV_DDP_PARAMETERS] = { 0 };

        for (int row = 0; row < model->rows; row++)
            add_gradients(model, other, row, local);
        for (int l = 0; l < TPV_DDP_LAYERS; l++) {
            if (!tpv_ddp_together(model, l, rank, other))
                continue;
            members[l]++;
            out->scales[l] = fmax(out->scales[l], tpv_largest(local[l], TPV_DDP_PARAMETERS));
            for (int i = 0; i < TPV_DDP_PARAMETERS; i++)
                out->averaged[l][i] += local[l][i];
        }
    }
    for (int l = 0; l < TPV_DDP_LAYERS; l++)
        for (int i = 0; i < TPV_DDP_PARAMETERS; i++)
            out->averaged[l][i] /= members[l];
}
