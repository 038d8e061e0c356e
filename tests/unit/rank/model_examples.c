/* Worked examples of the tensor-parallel checks and the embedding. */
#include "common/base/clock.h"
#include "kernels/pattern.h"
#include "rank/checks/model/shard.h"
#include "rank/device/ops.h"
#include "tests/support/harness.h"
#include "tests/support/suite.h"

enum { MOST_SEEN = 6, MOST_ELEMENTS = 48 };

/* What rank 0 verified, and against what. */
static struct {
    float data[MOST_ELEMENTS], expected[MOST_ELEMENTS];
} seen[MOST_SEEN];
static int nseen;
static struct tpv_device_ops spying_ops;

static int spy(struct tpv_device *dev, const struct tpv_kernel *kernel, struct tpv_grid grid,
               const void *args, struct tpv_error *err)
{
    const struct tpv_match_args *match = args;

    (void)dev, (void)grid, (void)err;
    if (strcmp(kernel->name, "tpv_match") == 0) {
        memcpy(seen[nseen].data, match->data, match->count * sizeof(float));
        memcpy(seen[nseen++].expected, match->expected, match->count * sizeof(float));
    }
    kernel->host(args);
    return 0;
}

static void install_spy(struct tpv_run *run, void *claimed_size)
{
    if (run->rank != 0)
        return;
    nseen = 0;
    spying_ops = *run->dev->ops;
    spying_ops.launch = spy;
    run->dev->ops = &spying_ops;
    if (claimed_size)
        run->size = *(int *)claimed_size;
}

static void watch(const struct tpv_check *check, int ranks, int *claimed_size)
{
    const struct harness harness = { ranks, .prepare = install_spy, .arg = claimed_size };
    struct tpv_result results[2];
    struct tpv_error err;

    ck_assert_msg(harness_run(&harness, check, results, &err) == 0, "%s", err.message);
    for (int r = 0; r < ranks; r++)
        tpv_result_clear(&results[r]);
}

static void expect_seen(int index, const float *expected, size_t count)
{
    ck_assert_int_gt(nseen, index);
    for (size_t i = 0; i < count; i++) {
        ck_assert_float_eq(seen[index].data[i], expected[i]);
        ck_assert_float_eq(seen[index].expected[i], expected[i]);
    }
}

START_TEST(two_ranks_sum)
{
    watch(&tpv_check_tp_allreduce, 2, NULL);
    expect_seen(0, (const float[]){ 0, 3, 6, 9, 12, 15, 18, 21 }, 8);
    expect_seen(1, (const float[]){ 26, 28, 30, 32, 34, 36, 38, 40 }, 8);
}
END_TEST

/* Positive integers whose sum is below 2^24 add up exactly in any order. */
START_TEST(sums_stay_exact_in_the_largest_worlds)
{
    int sizes[] = { 1024, 1025, 1183, 2189, 40000, TPV_MAX_RANKS };

    for (size_t s = 0; s < TPV_COUNT(sizes); s++) {
        watch(&tpv_check_tp_allreduce, 1, &sizes[s]);
        for (int form = 0; form < 2; form++) {
            ck_assert_float_gt(seen[form].expected[7], 8.0F * (float)sizes[s]);
            ck_assert_float_lt(seen[form].expected[7], 0x1p24F);
        }
    }
}
END_TEST

START_TEST(two_ranks_join_along_each_dimension)
{
    static const float joined[]
                             [MOST_ELEMENTS] = {
                                 { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                   16, 17, 18, 19, 20, 21, 22, 23, 0,  2,  4,  6,  8,  10, 12, 14,
                                   16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42, 44, 46 },
                                 { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 0,  2,  4,  6,
                                   8,  10, 12, 14, 16, 18, 20, 22, 12, 13, 14, 15, 16, 17, 18, 19,
                                   20, 21, 22, 23, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42, 44, 46 },
                                 { 0,  1,  2,  3,  0,  2,  4,  6,  4,  5,  6,  7,  8,  10, 12, 14,
                                   8,  9,  10, 11, 16, 18, 20, 22, 12, 13, 14, 15, 24, 26, 28, 30,
                                   16, 17, 18, 19, 32, 34, 36, 38, 20, 21, 22, 23, 40, 42, 44, 46 },
                             };

    watch(&tpv_check_tp_allgather, 2, NULL);
    for (int d = 0; d < 3; d++)
        expect_seen(d, joined[d], MOST_ELEMENTS);
}
END_TEST

START_TEST(the_vocabulary_is_padded_and_shared_out)
{
    static const int rows[][3] = {
        { 65576, 2, 32800 }, { 65576, 4, 16400 }, { 65576, 8, 8200 }, { 65533, 2, 32768 },
        { 65533, 4, 16384 }, { 65533, 8, 8192 },  { 3333, 2, 1696 },  { 3333, 4, 848 },
        { 3333, 8, 424 },    { 70, 2, 64 },       { 70, 4, 32 },      { 3333, 1, 3333 },
        { 3333, 3, 1152 },   { 3333, 6, 576 },    { 70, 7, 64 },
    };

    for (size_t i = 0; i < TPV_COUNT(rows); i++)
        ck_assert_int_eq(tpv_shard_rows(rows[i][0], rows[i][1]), rows[i][2]);
}
END_TEST

static struct tpv_device *open_host(void)
{
    struct tpv_device *dev;
    struct tpv_error err;

    ck_assert_int_eq(tpv_device_open(TPV_BACKEND_HOST, 0, tpv_now() + 100, &dev, &err), 0);
    return dev;
}

START_TEST(rows_beyond_the_vocabulary_are_zero)
{
    static const int real_rows[] = { 32, 32, 6, 0 };
    uint16_t rows[32];
    const struct tpv_shard shard = { { 42, 0, 70, 1 }, 32 * _i, 32, rows };
    struct tpv_device *dev = open_host();
    struct tpv_error err;

    ck_assert_int_eq(tpv_shard_generate(dev, &shard, &err), 0);
    for (int row = 0; row < 32; row++)
        ck_assert_int_eq(rows[row] != 0, row < real_rows[_i]);
    tpv_device_close(dev);
}
END_TEST

/* Row v is (v + 1, 2v + 2), and the last row is the padding. */
START_TEST(each_rank_looks_up_its_own_tokens)
{
    static const int32_t ids[] = { 0, 63, 64, 69, 5 };
    static const float addends[][10] = { { 1, 2, 64, 128, 0, 0, 0, 0, 6, 12 },
                                         { 0, 0, 0, 0, 65, 130, 0, 0, 0, 0 } };
    uint16_t rows[64 * 2], out[10];
    const struct tpv_shard shard = { { 42, 0, 70, 2 }, 64 * _i, 64, rows };
    struct tpv_device *dev = open_host();
    struct tpv_error err;

    for (int i = 0; i < 64 * 2; i++) {
        const int value = (shard.first_row + i / 2 + 1) * (i % 2 + 1);

        rows[i] = tpv_bf16_bits((float)value);
    }
    ck_assert_int_eq(tpv_shard_look_up(dev, &shard, -1, ids, 5, out, &err), 0);
    for (int i = 0; i < 10; i++)
        ck_assert_float_eq(tpv_decode(TPV_BF16, out[i]), addends[_i][i]);
    tpv_device_close(dev);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, two_ranks_sum);
    tcase_add_test(tests, sums_stay_exact_in_the_largest_worlds);
    tcase_add_test(tests, two_ranks_join_along_each_dimension);
    tcase_add_test(tests, the_vocabulary_is_padded_and_shared_out);
    tcase_add_loop_test(tests, rows_beyond_the_vocabulary_are_zero, 0, 4);
    tcase_add_loop_test(tests, each_rank_looks_up_its_own_tokens, 0, 2);
}
