#include "common/base/util.h"
#include "rank/checks/verify.h"
#include "tests/support/harness.h"
#include "tests/support/suite.h"

START_TEST(small_integers_begin_as_published)
{
    static const float expected[] = { 14, 2, 4, 10, 11, 13, 11, 9 };
    const struct tpv_pattern pattern = { .kind = TPV_PATTERN_SMALL, .type = TPV_BF16, .seed = 42 };

    for (size_t i = 0; i < TPV_COUNT(expected); i++)
        ck_assert_float_eq(tpv_decode(TPV_BF16, tpv_pattern_bits(&pattern, i)), expected[i]);
}
END_TEST

/* Rounds to the type after every step, as a ring does. */
static uint64_t reduce_step(const struct tpv_pattern *p, uint64_t a, uint64_t b)
{
    if (!tpv_dtype_is_float(p->type))
        return (uint64_t)tpv_pattern_combine(p->reduction, (int64_t)a, (int64_t)b);
    return tpv_encode(p->type,
                      (float)tpv_pattern_combine(p->reduction, (int64_t)tpv_decode(p->type, a),
                                                 (int64_t)tpv_decode(p->type, b)));
}

static const int worlds[] = { 1, 2, 7, 8, 9, 300, 16384 };

START_TEST(the_exact_pattern_reduces_exactly_in_any_world)
{
    struct tpv_pattern p = { .kind = TPV_PATTERN_EXACT, .ranks = worlds[_i], .seed = 7 };
    const uint64_t elements = p.ranks > 1000 ? 8 : 200;
    unsigned wrong = 0;

    for (p.type = TPV_F32; p.type <= TPV_E5M2; p.type++) {
        for (p.reduction = TPV_SUM; p.reduction <= TPV_MAXIMUM; p.reduction++) {
            for (uint64_t i = 0; i < elements; i++) {
                p.owner = p.ranks - 1;
                uint64_t bits = tpv_pattern_bits(&p, i);

                while (p.owner-- > 0)
                    bits = reduce_step(&p, bits, tpv_pattern_bits(&p, i));
                p.owner = TPV_REDUCED;
                wrong += bits != tpv_pattern_bits(&p, i);
                wrong += p.type == TPV_U8 && bits > UINT8_MAX;
            }
        }
    }
    ck_assert_uint_eq(wrong, 0);
}
END_TEST

enum damage { INTACT, UNWRITTEN, ONE_BIT, OVERRUN, UNDERRUN };
static enum damage damage;

/* More outputs than the verifier holds at once, of which the first is damaged. */
static int verify_many(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    const struct tpv_pattern pattern = { .kind = TPV_PATTERN_SMALL, .type = TPV_F32 };
    const size_t count = 9;

    for (int k = 0; k < 700; k++) {
        void *memory;

        if (tpv_output(run, TPV_F32, count, &memory, err) < 0 ||
            tpv_pattern_fill(run->dev, &pattern, memory, count - (k == 0 && damage == UNWRITTEN),
                             err) < 0)
            return -1;

        uint32_t *words = memory;
        if (k == 0 && damage >= ONE_BIT)
            words[damage == ONE_BIT ? 4 : damage == OVERRUN ? (int)count : -1] ^= 1;
        if (tpv_expect_pattern(run, &pattern, memory, count, err, "output %d", k) < 0)
            return -1;
    }

    const int failed = tpv_verify_collect(run, res, err);
    res->cases = (unsigned)failed;
    return failed < 0 ? -1 : 0;
}

static size_t some_scratch(const struct tpv_run *run)
{
    (void)run;
    return TPV_MIB;
}

START_TEST(the_verifier_finds_each_kind_of_damage)
{
    static const char *const symptoms[] = { "",
                                            "output 0: 1 of 9 elements wrong; element 8 is -nan",
                                            "element 4", "beside", "beside" };
    static const struct harness harness = { .ranks = 1 };
    const struct tpv_check check = { .scratch = some_scratch, .run = verify_many };
    struct tpv_result res;
    struct tpv_error err;

    damage = (enum damage)_i;
    ck_assert_int_eq(harness_run(&harness, &check, &res, &err), 0);
    ck_assert_uint_eq(res.wrong, damage != INTACT);
    ck_assert_uint_eq(res.cases, res.wrong);
    ck_assert_ptr_nonnull(strstr(res.symptom, symptoms[_i]));
    tpv_result_clear(&res);
}
END_TEST

static size_t too_much_on_one_rank(const struct tpv_run *run)
{
    return run->rank == 1 ? (size_t)1 << 60 : TPV_MIB;
}

START_TEST(too_little_memory_on_one_rank_stops_the_check_on_all)
{
    static const struct harness harness = { .ranks = 2 };
    const struct tpv_check check = { .scratch = too_much_on_one_rank, .run = verify_many };
    struct tpv_result results[2];
    struct tpv_error err;

    ck_assert_int_eq(harness_run(&harness, &check, results, &err), 0);

    const struct tpv_finding *finding = results[1].findings.at;
    ck_assert_str_eq(tpv_verdict_name(finding->verdict), "untested");
    ck_assert_ptr_nonnull(strstr(finding->message, "wanted 1 EiB"));
    ck_assert_ptr_nonnull(strstr(results[0].detail, "not run"));
    ck_assert_int_eq(results[0].findings.count, 0);
    tpv_result_clear(&results[0]);
    tpv_result_clear(&results[1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, small_integers_begin_as_published);
    tcase_add_loop_test(tests, the_exact_pattern_reduces_exactly_in_any_world, 0,
                        TPV_COUNT(worlds));
    tcase_add_loop_test(tests, the_verifier_finds_each_kind_of_damage, INTACT, UNDERRUN + 1);
    tcase_add_test(tests, too_little_memory_on_one_rank_stops_the_check_on_all);
}
