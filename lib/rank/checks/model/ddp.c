/* Gradients averaged over the model-parallel, data-parallel and world groups, after FastMoE's test
 * of its data-parallel wrapper. The world is the tile. */
#include "rank/checks/model/ddp.h"

#include "rank/checks/check.h"
#include "rank/checks/model/layers.h"
#include "rank/checks/model/mirror.h"

#include <stdio.h>
#include <stdlib.h>

TPV_KERNEL_EACH("model", tpv_divide, struct tpv_divide_args)

#define TOLERANCE 0x1p-18

static const char *const tag_names[] = { "the gradient tagged mp", "the gradient tagged dp",
                                         "the gradient tagged world", "the gradient tagged none" };

struct gradient {
    struct tpv_tensor tensor;
    enum tpv_tag tag;
    int first; /* of the tag's bucket */
};

struct network {
    const struct tpv_ddp_model *model;
    struct tpv_comm *const *groups;
    int rank, weights, size; /* the last two count the elements of a layer */
    struct tpv_mirror mirror;
    struct tpv_tensor parameters, buckets[TPV_DDP_LAYERS];
    struct tpv_layer layers[TPV_DDP_LAYERS];
    struct gradient gradients[2 * TPV_DDP_LAYERS + 1];
};

static void stage_layer(struct network *net, int l)
{
    const struct tpv_dense *dense = &net->model->layers[net->rank][l];
    const int width = net->model->width, rows = net->model->rows;
    struct tpv_mirror *mirror = &net->mirror;
    struct tpv_layer *layer = &net->layers[l];

    *layer = (struct tpv_layer){
        .activation = dense->activation,
        .inputs = width,
        .outputs = width,
        .experts = 1,
        .passes = 1,
        .first_row = { 0, rows },
        .weights = tpv_tensor_part(net->parameters, l * net->size, net->weights),
        .bias = tpv_tensor_part(net->parameters, l * net->size + net->weights, width),
    };
    layer->out = tpv_mirror_take(mirror, TPV_F32, rows * width);
    layer->dout = tpv_mirror_take(mirror, TPV_F32, rows * width);
    layer->dweights = tpv_mirror_take(mirror, TPV_F32, net->weights);
    layer->dbias = tpv_mirror_take(mirror, TPV_F32, width);
    tpv_mirror_fill(mirror, layer->weights, dense->weights);
    tpv_mirror_fill(mirror, layer->bias, dense->bias);
    net->buckets[l] = tpv_mirror_take(mirror, TPV_F32, net->size);
    net->gradients[2 * l] = (struct gradient){ layer->dweights, l, 0 };
    net->gradients[2 * l + 1] = (struct gradient){ layer->dbias, l, net->weights };
}

static void stage(struct network *net)
{
    const int elements = net->model->rows * net->model->width;
    const struct tpv_tensor unshared = tpv_mirror_take(&net->mirror, TPV_F32, net->size);
    double dy[TPV_DDP_ROWS * TPV_DDP_WIDTH];

    net->parameters = tpv_mirror_take(&net->mirror, TPV_F32, TPV_DDP_LAYERS * net->size);
    for (int l = 0; l < TPV_DDP_LAYERS; l++)
        stage_layer(net, l);
    tpv_layers_chain(net->layers, TPV_DDP_LAYERS);
    net->layers[0].in = tpv_mirror_take(&net->mirror, TPV_F32, elements);
    net->gradients[2 * TPV_DDP_LAYERS] = (struct gradient){ unshared, TPV_TAG_NONE };

    for (int i = 0; i < elements; i++)
        dy[i] = 1.0 / elements;
    tpv_mirror_fill(&net->mirror, net->layers[TPV_DDP_LAYERS - 1].dout, dy);
    tpv_mirror_fill(&net->mirror, net->layers[0].in, net->model->x[net->rank]);
    tpv_mirror_fill(&net->mirror, unshared, net->model->unshared[net->rank]);
}

enum packing { PACK, UNPACK };

/* Packing also divides by the group's size. */
static int move(const struct network *net, enum tpv_tag tag, enum packing direction,
                struct tpv_error *err)
{
    for (const struct gradient *g = net->gradients; g < net->gradients + TPV_COUNT(net->gradients);
         g++) {
        if (g->tag != tag)
            continue;

        const struct tpv_tensor packed =
            tpv_tensor_part(net->buckets[tag], g->first, (int)g->tensor.count);
        const struct tpv_divide_args pack = { packed.count, packed, g->tensor,
                                              (float)net->groups[tag]->team.size };
        const struct tpv_divide_args unpack = { packed.count, g->tensor, packed, 1 };

        if (tpv_divide(net->mirror.dev, direction == PACK ? &pack : &unpack, err) < 0)
            return -1;
    }
    return 0;
}

static int average(const struct network *net, enum tpv_tag tag, struct tpv_error *err)
{
    const struct tpv_tensor bucket = net->buckets[tag];

    if (!net->groups[tag])
        return 0;
    if (move(net, tag, PACK, err) < 0 ||
        tpv_comm_sum(net->groups[tag], bucket.data, bucket.data, bucket.count, TPV_F32, err) < 0)
        return -1;
    return move(net, tag, UNPACK, err);
}

static int train(const struct network *net, struct tpv_error *err)
{
    const struct tpv_op broadcast = { TPV_BROADCAST, TPV_F32, .send = net->parameters.data,
                                      .recv = net->parameters.data,
                                      .count = net->parameters.count };

    if (tpv_comm_submit(net->groups[TPV_TAG_DP], &broadcast, 1, err) < 0 ||
        tpv_layers_forward(net->mirror.dev, net->layers, TPV_DDP_LAYERS, err) < 0 ||
        tpv_layers_backward(net->mirror.dev, net->layers, TPV_DDP_LAYERS, err) < 0)
        return -1;
    for (int tag = 0; tag < TPV_DDP_LAYERS; tag++)
        if (average(net, tag, err) < 0)
            return -1;
    return 0;
}

static void compare_values(const struct network *net, struct tpv_comparison *comparison)
{
    const struct tpv_dense *root = net->model->layers[net->rank % net->model->mp];
    struct tpv_ddp_expected expected;

    tpv_ddp_reference(net->model, net->rank, &expected);
    for (int l = 0; l < TPV_DDP_LAYERS; l++) {
        tpv_compare_exact(comparison, "the broadcast weights", net->layers[l].weights,
                          root[l].weights);
        tpv_compare_exact(comparison, "the broadcast bias", net->layers[l].bias, root[l].bias);
    }
    for (size_t i = 0; i < TPV_COUNT(net->gradients); i++) {
        const struct gradient *g = &net->gradients[i];

        if (g->tag == TPV_TAG_NONE)
            tpv_compare_exact(comparison, tag_names[g->tag], g->tensor,
                              net->model->unshared[net->rank]);
        else
            tpv_compare_within(comparison, tag_names[g->tag], g->tensor,
                               expected.averaged[g->tag] + g->first,
                               TOLERANCE * expected.scales[g->tag]);
    }
}

/* Replicas whose gradients differ in the last bit drift apart. The digests go round the path under
 * test. */
static int compare_ranks(const struct network *net, const struct tpv_comparison *comparison,
                         struct tpv_error *err)
{
    const struct tpv_team *team = &net->groups[TPV_TAG_WORLD]->team;
    uint64_t mine[TPV_TAG_NONE + 1] = { 0 }, all[TPV_TILE_MOST][TPV_COUNT(mine)];

    for (size_t i = 0; i < TPV_COUNT(net->gradients); i++) {
        const struct gradient *g = &net->gradients[i];

        for (size_t k = 0; k < g->tensor.count; k++)
            mine[g->tag] = tpv_hash(
                mine[g->tag], 0, tpv_f32_bits((float)tpv_mirror_value(&net->mirror, g->tensor, k)));
    }
    if (tpv_team_gather(team, mine, all, sizeof mine, err) < 0)
        return -1;
    for (int tag = 0; tag < TPV_DDP_LAYERS; tag++)
        for (int other = 0; other < team->size; other++)
            if (tpv_ddp_together(net->model, tag, net->rank, other) && all[other][tag] != mine[tag])
                tpv_result_wrong(comparison->res, "%s: %s differs in its bits from that of rank %d",
                                 comparison->label, tag_names[tag], team->seats[other].job_rank);
    return 0;
}

static int train_and_compare(struct network *net, struct tpv_result *res, double *worst,
                             struct tpv_error *err)
{
    struct tpv_comparison comparison = { &net->mirror, res };

    stage(net);
    if (tpv_mirror_upload(&net->mirror, err) < 0 || train(net, err) < 0 ||
        tpv_mirror_download(&net->mirror, res, err) < 0)
        return -1;
    snprintf(comparison.label, sizeof comparison.label, "mp %d", net->model->mp);
    compare_values(net, &comparison);
    *worst = fmax(*worst, comparison.worst);
    return compare_ranks(net, &comparison, err);
}

int tpv_ddp_case(struct tpv_run *run, const struct tpv_ddp_model *model,
                 struct tpv_comm *const groups[TPV_DDP_LAYERS], struct tpv_result *res,
                 double *worst, struct tpv_error *err)
{
    const size_t mark = tpv_scratch_mark(run);
    struct network net = {
        .model = model,
        .groups = groups,
        .rank = groups[TPV_TAG_WORLD]->team.rank,
        .weights = model->width * model->width,
        .size = model->width * (model->width + 1),
    };
    int rc = tpv_mirror_open(&net.mirror, run, TPV_DDP_SCRATCH, err);

    if (rc == 0)
        rc = train_and_compare(&net, res, worst, err);
    tpv_mirror_close(&net.mirror);
    tpv_scratch_rewind(run, mark);
    return rc;
}

static int check_size(struct tpv_run *run, const struct tpv_tile *tile, int mp,
                      struct tpv_result *res, double *worst, struct tpv_error *err)
{
    struct tpv_comm *groups[TPV_DDP_LAYERS] = { [TPV_TAG_WORLD] = tile->comm };

    if (tpv_tile_mp_group(run, tile, mp, &groups[TPV_TAG_MP], err) < 0 ||
        tpv_tile_dp_group(run, tile, mp, &groups[TPV_TAG_DP], err) < 0)
        return -1;

    struct tpv_ddp_model *model = malloc(sizeof *model);
    if (!model)
        return tpv_fail_memory(err);
    *model = (struct tpv_ddp_model){ tile->size, mp, TPV_DDP_ROWS, TPV_DDP_WIDTH };
    tpv_ddp_model_draw(model, tile->seed + (uint64_t)mp);

    const int rc = tpv_ddp_case(run, model, groups, res, worst, err);
    free(model);
    return rc;
}

static size_t scratch(const struct tpv_run *run)
{
    (void)run;
    return TPV_DDP_SCRATCH;
}

static int ddp(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_tile tile;
    double worst = 0;

    if (tpv_tile_open(run, &tile, err) < 0)
        return -1;

    const int largest_mp = tpv_tile_largest_mp(&tile, res);
    for (int mp = 1; mp <= largest_mp; mp++, res->cases++)
        if (check_size(run, &tile, mp, res, &worst, err) < 0)
            return -1;
    tpv_result_metric(res, "error_to_limit_ratio", worst, TPV_FOLD_MAX);
    return 0;
}

const struct tpv_check tpv_check_moe_ddp = { .scratch = scratch, .run = ddp };
