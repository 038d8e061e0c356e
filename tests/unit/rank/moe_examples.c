/* The reference must give the values of tests/data/moe-example.json, and the kernels must agree
 * with it on the same inputs. */
#include "rank/checks/model/ddp.h"
#include "rank/checks/model/moe_case.h"
#include "tests/support/harness.h"
#include "tests/support/suite.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOE_EXAMPLES = 4, MOST_RANKS = 4, MOST_VALUES = 64 };

static json_t *examples;
static struct tpv_moe_model moe;
static struct tpv_ddp_model ddp;

static void load_examples(void)
{
    const char *source = getenv("TPV_SOURCE");
    char path[TPV_MAX_PATH];

    snprintf(path, sizeof path, "%s/tests/data/moe-example.json", source ? source : "..");
    examples = json_load_file(path, 0, NULL);
    ck_assert_msg(examples, "cannot read %s; set TPV_SOURCE", path);
}

static int number(const json_t *object, const char *key)
{
    return (int)json_integer_value(json_object_get(object, key));
}

static const json_t *item(const json_t *object, const char *key, int index)
{
    return json_array_get(json_object_get(object, key), (size_t)index);
}

static size_t flatten(const json_t *value, double *out)
{
    size_t count = 0;

    if (json_is_number(value))
        out[count++] = json_number_value(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        count += flatten(json_array_get(value, i), out + count);
    return count;
}

static size_t read_values(const json_t *object, const char *key, double *out)
{
    const size_t count = flatten(json_object_get(object, key), out);

    ck_assert_msg(count > 0, "the example has no %s", key);
    return count;
}

static void expect_values(const json_t *object, const char *key, const double *got)
{
    double expected[MOST_VALUES] = { 0 };
    const size_t count = read_values(object, key, expected);

    for (size_t i = 0; i < count; i++)
        ck_assert_msg(fabs(got[i] - expected[i]) < 1e-10, "%s[%zu] is %.12g instead of %.12g", key,
                      i, got[i], expected[i]);
}

/* Names of a layer's values; those of its gradients have a d in front. */
static const char *const weight_keys[] = { "dW1", "dW2", "dW3" };
static const char *const bias_keys[] = { "db1", "db2", "db3" };

static void read_layers(const json_t *object, struct tpv_dense *layers, int count)
{
    for (int l = 0; l < count; l++) {
        read_values(object, weight_keys[l] + 1, layers[l].weights);
        read_values(object, bias_keys[l] + 1, layers[l].bias);
    }
}

static void read_group(const json_t *object, struct tpv_moe_group *group)
{
    const int features = moe.shape.features;
    double dy[MOST_VALUES] = { 0 };
    const int count = (int)read_values(object, "dy", dy);

    read_values(object, "x", group->x);
    read_values(object, "Wg", group->gate.weights);
    read_values(object, "bg", group->gate.bias);
    for (int i = 0; i < count * TPV_MOE_PASSES; i++)
        group->dy[i] = dy[i / features / TPV_MOE_PASSES * features + i % features];
}

static void read_moe(const json_t *example, enum tpv_dtype type)
{
    const char *kind = json_string_value(json_object_get(example, "kind"));
    const struct tpv_moe_shape shape = {
        .kind = strcmp(kind, "affine") == 0 ? TPV_EXPERT_AFFINE
                : strcmp(kind, "relu") == 0 ? TPV_EXPERT_RELU
                                            : TPV_EXPERT_GELU,
        .type = type,
        .ranks = number(example, "W"),
        .mp = number(example, "mp"),
        .experts = number(example, "E"),
        .tokens = number(example, "B"),
        .features = number(example, "D"),
        .hidden = number(example, "H"),
    };

    tpv_moe_model_init(&moe, &shape);
    for (int group = 0; group < shape.ranks / shape.mp; group++)
        read_group(item(example, "groups", group), &moe.groups[group]);
    for (int g = 0; g < shape.ranks * shape.experts; g++)
        read_layers(item(example, "experts", g), moe.experts[g], tpv_moe_depth(&shape));
}

/* The example names each received row by its source and slot. */
static void expect_received(const json_t *rank, const struct tpv_moe_expected *got)
{
    const int features = moe.shape.features;
    double order[MOST_VALUES] = { 0 };

    ck_assert_int_eq(2 * got->rows, read_values(rank, "recv_order", order));
    for (int row = 0; row < got->rows; row++) {
        const int source = (int)order[2 * row], slot = (int)order[2 * row + 1];
        const int token = tpv_moe_slice(&moe.shape, source).first + slot / TPV_CHOICES;

        ck_assert_mem_eq(got->received + row * features,
                         moe.groups[source / moe.shape.mp].x + token * features,
                         (size_t)features * sizeof(double));
    }
}

static void expect_send_order(const json_t *rank, const struct tpv_moe_expected *got)
{
    double order[MOST_VALUES] = { 0 };
    int32_t chosen[TPV_MOE_SLOTS] = { 0 };
    const int slots = (int)read_values(rank, "send_order", order);
    const struct tpv_router router = { .tokens = slots / TPV_CHOICES, .chosen = { chosen } };

    for (int slot = 0; slot < slots; slot++)
        chosen[slot] = (int32_t)got->chosen[slot];
    for (int place = 0; place < slots; place++)
        ck_assert_int_eq(tpv_router_place(&router, (int)order[place]), place);
}

static void expect_gradients(const json_t *rank, const struct tpv_moe_gradients *got)
{
    expect_values(rank, "dx", got->dx);
    expect_values(rank, "dWg", got->dgate);
    expect_values(rank, "dbg", got->dgate_bias);
    for (int l = 0; l < tpv_moe_depth(&moe.shape); l++) {
        expect_values(rank, weight_keys[l], got->dweights[l]);
        expect_values(rank, bias_keys[l], got->dbias[l]);
    }
}

START_TEST(the_moe_reference_gives_the_example)
{
    static struct tpv_moe_expected got;
    const json_t *example = item(examples, "moe", _i);

    read_moe(example, TPV_F32);
    for (int r = 0; r < moe.shape.ranks; r++) {
        const json_t *rank = item(example, "ranks", r);

        tpv_moe_reference(&moe, r, &got);
        expect_values(rank, "logits", got.logits);
        expect_values(rank, "idx", got.chosen);
        expect_values(rank, "score", got.scores);
        expect_values(rank, "send_count", got.send_counts);
        expect_values(rank, "recv_count", got.receive_counts);
        expect_values(rank, "y", got.y);
        expect_send_order(rank, &got);
        expect_received(rank, &got);
        for (int pass = 0; pass < TPV_MOE_PASSES; pass++)
            expect_gradients(rank, &got.passes[pass]);
    }
}
END_TEST

static size_t scratch(const struct tpv_run *run)
{
    (void)run;
    return TPV_MAX(TPV_MOE_CASE_BYTES, TPV_DDP_SCRATCH);
}

static void expect_pass(int (*run)(struct tpv_run *, struct tpv_result *, struct tpv_error *),
                        int ranks)
{
    const struct tpv_check check = { .scratch = scratch, .run = run };
    struct tpv_result results[MOST_RANKS];
    struct tpv_error err;

    ck_assert_msg(harness_run(&(struct harness){ ranks }, &check, results, &err) == 0, "%s",
                  err.message);
    for (int r = 0; r < ranks; r++) {
        ck_assert_msg(results[r].wrong == 0, "%s", results[r].symptom);
        tpv_result_clear(&results[r]);
    }
}

static int run_moe(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    static struct tpv_moe_case cases[MOST_RANKS];
    struct tpv_moe_case *c = &cases[run->rank];
    struct tpv_tile tile;
    struct tpv_comm *mp_group;
    struct tpv_mirror mirror;

    if (tpv_tile_open(run, &tile, err) < 0 ||
        tpv_tile_mp_group(run, &tile, moe.shape.mp, &mp_group, err) < 0 ||
        tpv_mirror_open(&mirror, run, TPV_MOE_CASE_BYTES, err) < 0)
        return -1;
    tpv_moe_stage(c, &moe, run->rank, &mirror);
    if (tpv_mirror_upload(&mirror, err) < 0 ||
        tpv_moe_execute(tile.comm, mp_group, c, 1, err) < 0 ||
        tpv_mirror_download(&mirror, res, err) < 0)
        return -1;
    tpv_moe_compare(c, &mirror, res);
    tpv_mirror_close(&mirror);
    return 0;
}

START_TEST(the_moe_kernels_agree_on_the_example)
{
    for (enum tpv_dtype type = TPV_F32; type <= TPV_BF16; type++) {
        read_moe(item(examples, "moe", _i), type);
        expect_pass(run_moe, moe.shape.ranks);
    }
}
END_TEST

START_TEST(steered_routings_do_what_they_say)
{
    static struct tpv_moe_expected got;
    struct tpv_moe_shape shape = { .ranks = 4, .mp = 2, .experts = 4, .tokens = 4, .features = 16 };

    shape.routing = TPV_ROUTING_ONE_RANK;
    tpv_moe_model_draw(&moe, &shape, 6);
    for (int r = 0; r < shape.ranks; r++) {
        tpv_moe_reference(&moe, r, &got);
        ck_assert_int_eq(got.rows, r == 2 ? 16 : 0);
    }
    shape.routing = TPV_ROUTING_TIED;
    tpv_moe_model_draw(&moe, &shape, 6);
    tpv_moe_reference(&moe, 0, &got);

    const int second = (int)got.chosen[1];
    ck_assert_double_eq(got.logits[second], got.logits[second + 1]);
}
END_TEST

static int run_ddp(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_comm *groups[TPV_DDP_LAYERS];
    struct tpv_tile tile;
    double worst = 0;

    if (tpv_tile_open(run, &tile, err) < 0 ||
        tpv_tile_mp_group(run, &tile, ddp.mp, &groups[TPV_TAG_MP], err) < 0 ||
        tpv_tile_dp_group(run, &tile, ddp.mp, &groups[TPV_TAG_DP], err) < 0)
        return -1;
    groups[TPV_TAG_WORLD] = tile.comm;
    return tpv_ddp_case(run, &ddp, groups, res, &worst, err);
}

/* The ranks that are not first in their data-parallel group start with zeros. */
START_TEST(averaged_gradients_are_those_of_the_example)
{
    const json_t *example = json_object_get(examples, "ddp");
    struct tpv_ddp_expected got;

    ddp = (struct tpv_ddp_model){ number(example, "W"), number(example, "mp"), number(example, "B"),
                                  number(example, "D") };
    tpv_ddp_model_init(&ddp);
    for (int r = 0; r < ddp.mp; r++)
        read_layers(item(example, "params", r), ddp.layers[r], TPV_DDP_LAYERS);
    for (int r = 0; r < ddp.ranks; r++)
        read_values(item(example, "ranks", r), "x", ddp.x[r]);
    for (int r = 0; r < ddp.ranks; r++) {
        const json_t *synced = json_object_get(item(example, "ranks", r), "synced");

        tpv_ddp_reference(&ddp, r, &got);
        for (int l = 0; l < TPV_DDP_LAYERS; l++) {
            expect_values(synced, weight_keys[l], got.averaged[l]);
            expect_values(synced, bias_keys[l], got.averaged[l] + ddp.width * ddp.width);
        }
    }
    expect_pass(run_ddp, ddp.ranks);
}
END_TEST

START_TEST(no_drawn_input_lands_on_a_kink)
{
    for (uint64_t seed = 0; seed < 2000; seed++) {
        ddp = (struct tpv_ddp_model){ 4, 2, TPV_DDP_ROWS, TPV_DDP_WIDTH };
        tpv_ddp_model_draw(&ddp, seed);
        for (int i = 0; i < ddp.ranks * ddp.rows; i++) {
            const struct tpv_dense *layers = ddp.layers[i / ddp.rows % ddp.mp];
            double first[TPV_DDP_WIDTH], second[TPV_DDP_WIDTH], nearest = 1;

            tpv_dense_forward(&layers[0], ddp.x[i / ddp.rows] + i % ddp.rows * ddp.width, first);
            tpv_dense_forward(&layers[1], first, second);
            for (int k = 0; k < ddp.width; k++)
                nearest = fmin(nearest, fabs(second[k]));
            ck_assert(nearest >= 0x1p-17);
        }
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, load_examples, NULL);
    tcase_add_loop_test(tests, the_moe_reference_gives_the_example, 0, MOE_EXAMPLES);
    tcase_add_loop_test(tests, the_moe_kernels_agree_on_the_example, 0, MOE_EXAMPLES);
    tcase_add_test(tests, steered_routings_do_what_they_say);
    tcase_add_test(tests, averaged_gradients_are_those_of_the_example);
    tcase_add_test(tests, no_drawn_input_lands_on_a_kink);
}
