/* Mixtures of experts, forward and backward, over the grids of FastMoE's tests. */
#include "rank/checks/check.h"
#include "rank/checks/model/moe_case.h"

#include <stdlib.h>

static const int expert_counts[] = { 4, 8 };
static const enum tpv_dtype types[] = { TPV_F32, TPV_BF16, TPV_F16 };

/* For each kind of expert and model-parallel size, a round runs all variants, and one of them again
 * with the two other routings. The deep level has a round for each, every time with new data. */
enum {
    VARIANTS = TPV_COUNT(expert_counts) * TPV_COUNT(types),
    MOST_CASES = 2 * 2 * (VARIANTS + 2),
    SCRATCH = MOST_CASES * TPV_MOE_CASE_BYTES,
};

struct moe_round {
    struct tpv_tile tile;
    struct tpv_comm *mp_group;
    enum tpv_expert_kind first_kind, last_kind;
    int largest_mp;
    uint64_t number;
    struct tpv_mirror mirror;
    struct tpv_moe_model model; /* of the latest case */
    int count;
    struct tpv_moe_case cases[MOST_CASES];
    unsigned passes; /* backward, of all rounds */
    double worst;
};

static void add_case(struct moe_round *round, struct tpv_moe_shape shape, enum tpv_routing routing)
{
    const uint64_t stream = shape.kind * MOST_CASES + (uint64_t)round->count;

    shape.routing = routing;
    tpv_moe_model_draw(&round->model, &shape, tpv_hash(round->tile.seed, stream, round->number));
    tpv_moe_stage(&round->cases[round->count++], &round->model, round->tile.place, &round->mirror);
}

static void add_variants(struct moe_round *round, enum tpv_expert_kind kind, int mp)
{
    for (uint64_t v = 0; v < VARIANTS; v++) {
        const struct tpv_moe_shape shape = {
            .kind = kind,
            .type = types[v % TPV_COUNT(types)],
            .ranks = round->tile.size,
            .mp = mp,
            .experts = expert_counts[v / TPV_COUNT(types)],
            .tokens = TPV_MOE_TOKENS,
            .features = TPV_MOE_FEATURES,
            .hidden = TPV_MOE_HIDDEN,
        };

        add_case(round, shape, TPV_ROUTING_DRAWN);
        if (v == (round->tile.seed % VARIANTS + round->number) % VARIANTS) {
            add_case(round, shape, TPV_ROUTING_ONE_RANK);
            add_case(round, shape, TPV_ROUTING_TIED);
        }
    }
}

static int play(struct moe_round *round, struct tpv_result *res, struct tpv_error *err)
{
    round->count = 0;
    for (enum tpv_expert_kind kind = round->first_kind; kind <= round->last_kind; kind++)
        for (int mp = 1; mp <= round->largest_mp; mp++)
            add_variants(round, kind, mp);
    if (tpv_mirror_upload(&round->mirror, err) < 0 ||
        tpv_moe_execute(round->tile.comm, round->mp_group, round->cases, round->count, err) < 0 ||
        tpv_mirror_download(&round->mirror, res, err) < 0)
        return -1;
    for (int i = 0; i < round->count; i++)
        round->worst = fmax(round->worst, tpv_moe_compare(&round->cases[i], &round->mirror, res));
    round->passes += (unsigned)round->count * TPV_MOE_PASSES;
    return 0;
}

static int play_all(struct tpv_run *run, struct moe_round *round, struct tpv_result *res,
                    struct tpv_error *err)
{
    const uint64_t rounds = run->settings->level == TPV_DEEP ? VARIANTS : 1;
    const size_t mark = tpv_scratch_mark(run);

    if (tpv_tile_open(run, &round->tile, err) < 0)
        return -1;
    round->largest_mp = tpv_tile_largest_mp(&round->tile, res);

    int rc = tpv_tile_mp_group(run, &round->tile, round->largest_mp, &round->mp_group, err);
    for (; rc == 0 && round->number < rounds; round->number++) {
        rc = tpv_mirror_open(&round->mirror, run, SCRATCH, err) < 0 ? -1 : play(round, res, err);
        tpv_mirror_close(&round->mirror);
        tpv_scratch_rewind(run, mark);
    }
    return rc;
}

static int check_kinds(struct tpv_run *run, enum tpv_expert_kind first, enum tpv_expert_kind last,
                       struct tpv_result *res, struct tpv_error *err)
{
    struct moe_round *round = calloc(1, sizeof *round);

    if (!round)
        return tpv_fail_memory(err);
    round->first_kind = first;
    round->last_kind = last;

    const int rc = play_all(run, round, res, err);
    if (rc == 0) {
        res->cases = (last - first + 1) * (unsigned)round->largest_mp * VARIANTS;
        tpv_result_metric(res, "stronger_cases", round->passes - res->cases, TPV_FOLD_MAX);
        tpv_result_metric(res, "error_to_limit_ratio", round->worst, TPV_FOLD_MAX);
    }
    free(round);
    return rc;
}

static size_t scratch(const struct tpv_run *run)
{
    (void)run;
    return SCRATCH;
}

static int linear(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    return check_kinds(run, TPV_EXPERT_GELU, TPV_EXPERT_GELU, res, err);
}

static int experts(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    return check_kinds(run, TPV_EXPERT_AFFINE, TPV_EXPERT_RELU, res, err);
}

const struct tpv_check tpv_check_moe_linear = { .scratch = scratch, .run = linear };
const struct tpv_check tpv_check_moe_experts = { .scratch = scratch, .run = experts };
