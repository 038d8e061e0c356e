/* A mixture of experts as a whole, and what one rank of it must compute: all on the host, in fp64,
 * and without communication. */
#ifndef TPV_RANK_CHECKS_MODEL_MOE_MODEL_H
#define TPV_RANK_CHECKS_MODEL_MOE_MODEL_H

#include "kernels/router.h"
#include "rank/checks/model/dense.h"
#include "rank/checks/model/tile.h"

/* The sizes of the checks, which are also the largest. */
enum {
    TPV_MOE_TOKENS = 4,
    TPV_MOE_FEATURES = 16,
    TPV_MOE_HIDDEN = 32,
    TPV_MOE_DEPTH = 2,
    TPV_MOE_PASSES = 2, /* backward: from the mean of y, and from a dy that is drawn */
    TPV_MOE_EXPERTS = TPV_TILE_MOST * TPV_LAYER_EXPERTS,
    TPV_MOE_SLOTS = TPV_MOE_TOKENS * TPV_CHOICES,
    TPV_MOE_ROWS = TPV_TILE_MOST * TPV_MOE_SLOTS,
};

enum tpv_expert_kind { TPV_EXPERT_AFFINE, TPV_EXPERT_RELU, TPV_EXPERT_GELU };

enum tpv_routing {
    TPV_ROUTING_DRAWN,
    TPV_ROUTING_ONE_RANK, /* all tokens go to one rank */
    TPV_ROUTING_TIED,     /* the gate gives three experts at a time the same logit */
};

struct tpv_moe_shape {
    enum tpv_expert_kind kind;
    enum tpv_routing routing;
    enum tpv_dtype type;
    int ranks, mp;
    int experts; /* of each rank */
    int tokens, features, hidden;
};

/* What the ranks of a model-parallel group have in common. */
struct tpv_moe_group {
    double x[TPV_MOE_TOKENS * TPV_MOE_FEATURES];
    double dy[TPV_MOE_TOKENS * TPV_MOE_PASSES * TPV_MOE_FEATURES]; /* [token][pass][feature] */
    struct tpv_dense gate;
};

struct tpv_moe_model {
    struct tpv_moe_shape shape;
    struct tpv_moe_group groups[TPV_TILE_MOST];
    struct tpv_dense experts[TPV_MOE_EXPERTS][TPV_MOE_DEPTH];
};

/* The tokens of its group that a rank routes. */
struct tpv_moe_slice {
    int first, tokens;
};
struct tpv_moe_slice tpv_moe_slice(const struct tpv_moe_shape *shape, int rank);

/* The layers of an expert. */
static inline int tpv_moe_depth(const struct tpv_moe_shape *shape)
{
    return shape->kind == TPV_EXPERT_AFFINE ? 1 : 2;
}

/* The first sets only the shape and the sizes of the layers, and the second all values too. */
void tpv_moe_model_init(struct tpv_moe_model *model, const struct tpv_moe_shape *shape);
void tpv_moe_model_draw(struct tpv_moe_model *model, const struct tpv_moe_shape *shape,
                        uint64_t seed);

struct tpv_moe_gradients {
    double dx[TPV_MOE_TOKENS * TPV_MOE_FEATURES]; /* all tokens of the group */
    double dgate[TPV_DENSE_WEIGHTS], dgate_bias[TPV_DENSE_UNITS];
    double gate_scale; /* the largest of the terms that cancel in those two */

    /* The rank's experts, stacked. */
    double dweights[TPV_MOE_DEPTH][TPV_LAYER_EXPERTS * TPV_MOE_HIDDEN * TPV_MOE_FEATURES];
    double dbias[TPV_MOE_DEPTH][TPV_LAYER_EXPERTS * TPV_MOE_HIDDEN];
};

struct tpv_moe_expected {
    /* Of the rank's slice. */
    double logits[TPV_MOE_TOKENS * TPV_MOE_EXPERTS];
    double chosen[TPV_MOE_SLOTS], scores[TPV_MOE_SLOTS];

    /* Both are [other rank][its or our expert]. */
    double send_counts[TPV_MOE_EXPERTS], receive_counts[TPV_MOE_EXPERTS];

    int rows; /* received, by expert, then source, then slot */
    double received[TPV_MOE_ROWS * TPV_MOE_FEATURES];
    double y[TPV_MOE_TOKENS * TPV_MOE_FEATURES];
    struct tpv_moe_gradients passes[TPV_MOE_PASSES];
};

void tpv_moe_reference(const struct tpv_moe_model *model, int rank, struct tpv_moe_expected *out);

#endif
