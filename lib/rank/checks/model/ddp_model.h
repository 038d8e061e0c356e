/* A small network whose layers average their gradients over different groups, and its reference in
 * fp64 on the host. */
#ifndef TPV_RANK_CHECKS_MODEL_DDP_MODEL_H
#define TPV_RANK_CHECKS_MODEL_DDP_MODEL_H

#include "rank/checks/model/dense.h"
#include "rank/checks/model/tile.h"

/* The sizes of the check, which are also the largest. */
enum {
    TPV_DDP_ROWS = 4,
    TPV_DDP_WIDTH = 8,
    TPV_DDP_PARAMETERS = TPV_DDP_WIDTH * (TPV_DDP_WIDTH + 1), /* of a layer: weights, then bias */
};

/* Each layer has the tag of its index, which names its group. */
enum tpv_tag {
    TPV_TAG_MP,
    TPV_TAG_DP,
    TPV_TAG_WORLD,
    TPV_DDP_LAYERS,
    TPV_TAG_NONE = TPV_DDP_LAYERS
};

struct tpv_ddp_model {
    int ranks, mp, rows, width;
    struct tpv_dense layers[TPV_TILE_MOST][TPV_DDP_LAYERS]; /* before the broadcast */
    double x[TPV_TILE_MOST][TPV_DDP_ROWS * TPV_DDP_WIDTH];
    double unshared[TPV_TILE_MOST][TPV_DDP_PARAMETERS]; /* a gradient tagged none */
};

/* Both need the sizes. The first sets only those of the layers, and the second all values too. */
void tpv_ddp_model_init(struct tpv_ddp_model *model);
void tpv_ddp_model_draw(struct tpv_ddp_model *model, uint64_t seed);

/* Whether two ranks are in the same group of a tag. */
bool tpv_ddp_together(const struct tpv_ddp_model *model, enum tpv_tag tag, int rank, int other);

struct tpv_ddp_expected {
    double averaged[TPV_DDP_LAYERS][TPV_DDP_PARAMETERS];
    double scales[TPV_DDP_LAYERS]; /* the largest entry of any member before averaging */
};

void tpv_ddp_reference(const struct tpv_ddp_model *model, int rank, struct tpv_ddp_expected *out);

#endif
