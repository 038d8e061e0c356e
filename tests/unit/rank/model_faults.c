/* Logic errors, planted beneath the checks in one rank's kernel launches or in the transport. */
#include "kernels/embedding.h"
#include "kernels/join.h"
#include "kernels/layer.h"
#include "kernels/router.h"
#include "rank/checks/run.h"
#include "rank/device/ops.h"
#include "tests/support/harness.h"
#include "tests/support/suite.h"

enum { RANKS = 4, CULPRIT = 1 };

union arguments {
    struct tpv_shard_args shard;
    struct tpv_lookup_args lookup;
    struct tpv_join_args join;
    struct tpv_layer layer;
    struct tpv_router router;
};

struct plant {
    const struct tpv_check *check;
    const char *symptom;
    const char *kernel;
    void (*before)(union arguments *args);
    void (*after)(union arguments *args);
};

static void shard_one_row_off(union arguments *args)
{
    args->shard.first_row++;
}

/* The second sum has a table of its own. */
static void second_table_one_row_off(union arguments *args)
{
    static uint64_t first_seed;

    if (!first_seed)
        first_seed = args->shard.table.seed;
    args->shard.first_row += args->shard.table.seed != first_seed;
}

/* Random ids would hardly ever notice. */
static void last_row_masked(union arguments *args)
{
    args->lookup.row_count--;
}

static void ranks_not_interleaved(union arguments *args)
{
    args->join.run = args->join.share;
}

static void token_to_next_rank(union arguments *args)
{
    int32_t *chosen = args->router.chosen.data;

    chosen[0] = (chosen[0] + args->router.experts / RANKS) % args->router.experts;
}

static void expert_out_of_range(union arguments *args)
{
    *(int32_t *)args->router.chosen.data = INT32_MAX;
}

/* The counts stay right, and only the rows go astray. */
static void rows_swapped(union arguments *args)
{
    const struct tpv_tensor sent = args->router.sent;
    const int features = args->router.features;

    for (int d = 0; d < features; d++) {
        const float first = tpv_get(sent, d);

        tpv_put(sent, d, tpv_get(sent, (int)sent.count - features + d));
        tpv_put(sent, (int)sent.count - features + d, first);
    }
}

static void nan_in_y(union arguments *args)
{
    tpv_put(args->router.y, 0, NAN);
}

static void nan_in_gradient(union arguments *args)
{
    tpv_put(args->layer.dweights, (int)args->layer.dweights.count - 1, NAN);
}

static void dx_not_written(union arguments *args)
{
    args->router.count--;
}

static void write_past_the_end(union arguments *args)
{
    tpv_put(args->layer.dbias, (int)args->layer.dbias.count, 0);
}

/* The original limits let any error in these types pass. */
static void bf16_gradient_a_tenth_high(union arguments *args)
{
    const struct tpv_tensor dweights = args->layer.dweights;

    for (int i = 0; dweights.type == TPV_BF16 && i < (int)dweights.count; i++)
        tpv_put(dweights, i, 1.1F * tpv_get(dweights, i));
}

static void idle_expert_not_zero(union arguments *args)
{
    if (args->layer.first_row[1] == 0 && args->layer.first_row[args->layer.experts] > 0)
        tpv_put(args->layer.dbias, 0, 1e-12F);
}

static void gate_term_dropped(union arguments *args)
{
    memset(args->router.dx_gate.data, 0, args->router.dx_gate.count * sizeof(float));
}

static const struct plant plants[] = {
    { &tpv_check_tp_allgather, "along dimension 1", "tpv_join", ranks_not_interleaved },
    { &tpv_check_embedding, "1024 tokens", "tpv_shard", shard_one_row_off },
    { &tpv_check_embedding, "custom", "tpv_shard", second_table_one_row_off },
    { &tpv_check_embedding, "elements wrong", "tpv_lookup", last_row_masked },
    { &tpv_check_moe_linear, "the chosen experts", "tpv_router_choose", NULL, token_to_next_rank },
    { &tpv_check_moe_experts, "the chosen experts", "tpv_router_choose", NULL,
      expert_out_of_range },
    { &tpv_check_moe_experts, "the tokens received", "tpv_router_dispatch", NULL, rows_swapped },
    { &tpv_check_moe_linear, "of y is nan", "tpv_router_combine", NULL, nan_in_y },
    { &tpv_check_moe_experts, "dW1 is nan", "tpv_layer_gradient", NULL, nan_in_gradient },
    { &tpv_check_moe_ddp, "nan", "tpv_layer_gradient", NULL, nan_in_gradient },
    { &tpv_check_moe_linear, "dx is -nan", "tpv_router_collect", dx_not_written },
    { &tpv_check_moe_ddp, "overwritten", "tpv_layer_gradient", NULL, write_past_the_end },
    { &tpv_check_moe_linear, "bf16", "tpv_layer_gradient", NULL, bf16_gradient_a_tenth_high },
    { &tpv_check_moe_experts, "idle expert", "tpv_layer_gradient", NULL, idle_expert_not_zero },
    { &tpv_check_moe_experts, "dx", "tpv_router_collect", gate_term_dropped },
};

static void expect_symptom(const struct harness *harness, const struct tpv_check *check,
                           const char *symptom)
{
    struct tpv_result results[RANKS];
    struct tpv_error err;
    bool seen = false;

    ck_assert_msg(harness_run(harness, check, results, &err) == 0, "%s", err.message);
    for (int r = 0; r < RANKS; r++)
        seen |= results[r].wrong > 0 && strstr(results[r].symptom, symptom);
    ck_assert_msg(seen, "no rank saw \"%s\"; the culprit saw \"%s\"", symptom,
                  results[CULPRIT].symptom);
    for (int r = 0; r < RANKS; r++)
        tpv_result_clear(&results[r]);
}

static const struct plant *planted;
static struct tpv_device_ops faulty_ops;

static int faulty_launch(struct tpv_device *dev, const struct tpv_kernel *kernel,
                         struct tpv_grid grid, const void *args, struct tpv_error *err)
{
    union arguments copy;

    (void)dev, (void)grid, (void)err;
    if (strcmp(kernel->name, planted->kernel) != 0) {
        kernel->host(args);
        return 0;
    }
    memcpy(&copy, args, kernel->args_size);
    if (planted->before)
        planted->before(&copy);
    kernel->host(&copy);
    if (planted->after)
        planted->after(&copy);
    return 0;
}

static void spoil_launches(struct tpv_run *run, void *arg)
{
    (void)arg;
    if (run->rank != CULPRIT)
        return;
    faulty_ops = *run->dev->ops;
    faulty_ops.launch = faulty_launch;
    run->dev->ops = &faulty_ops;
}

START_TEST(an_error_in_a_kernel_is_caught)
{
    const struct harness harness = { RANKS, 0, { .seed = 42 }, spoil_launches };

    planted = &plants[_i];
    expect_symptom(&harness, planted->check, planted->symptom);
}
END_TEST

static struct tpv_transport faulty_transport;
static _Thread_local struct tpv_comm *first_pair;

static void spoil_transport(struct tpv_run *run, void *arg)
{
    (void)arg;
    run->transport = &faulty_transport;
}

static void expect_with_submit(int (*submit)(struct tpv_comm *, const struct tpv_op *, size_t,
                                             struct tpv_error *),
                               const struct tpv_check *check, const char *symptom)
{
    const struct harness harness = { RANKS, 0, { .seed = 42, .tp = 2 }, spoil_transport };

    faulty_transport = tpv_transport_host;
    faulty_transport.submit = submit;
    expect_symptom(&harness, check, symptom);
}

/* Every operation on a pair of ranks goes to the first pair that was used. */
static int submit_to_wrong_pair(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                                struct tpv_error *err)
{
    if (comm->team.size == 2 && !first_pair)
        first_pair = comm;
    return tpv_transport_host.submit(comm->team.size == 2 ? first_pair : comm, ops, count, err);
}

START_TEST(a_gradient_averaged_over_the_wrong_group_is_caught)
{
    expect_with_submit(submit_to_wrong_pair, &tpv_check_moe_ddp, "the gradient tagged mp");
}
END_TEST

START_TEST(a_collective_in_the_wrong_group_is_caught)
{
    expect_with_submit(submit_to_wrong_pair, &tpv_check_groups, "in the data-parallel group");
}
END_TEST

static int submit_one_bit_off(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                              struct tpv_error *err)
{
    const int rc = tpv_transport_host.submit(comm, ops, count, err);

    if (ops->kind == TPV_ALLREDUCE && comm->team.rank == CULPRIT)
        *(uint32_t *)ops->recv ^= 1;
    return rc;
}

START_TEST(replicas_that_differ_in_the_last_bit_are_caught)
{
    expect_with_submit(submit_one_bit_off, &tpv_check_moe_ddp, "differs in its bits");
}
END_TEST

static int submit_low_halves(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                             struct tpv_error *err)
{
    const int rc = tpv_transport_host.submit(comm, ops, count, err);

    *(uint64_t *)ops->recv &= UINT32_MAX;
    return rc;
}

START_TEST(int64_cut_to_32_bits_is_caught)
{
    expect_with_submit(submit_low_halves, &tpv_check_allgather_i64_lazy, "64-bit values");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_error_in_a_kernel_is_caught, 0, TPV_COUNT(plants));
    tcase_add_test(tests, a_gradient_averaged_over_the_wrong_group_is_caught);
    tcase_add_test(tests, a_collective_in_the_wrong_group_is_caught);
    tcase_add_test(tests, replicas_that_differ_in_the_last_bit_are_caught);
    tcase_add_test(tests, int64_cut_to_32_bits_is_caught);
}
