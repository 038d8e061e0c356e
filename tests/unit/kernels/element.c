#include "kernels/element.h"
#include "tests/support/suite.h"

#include <math.h>

START_TEST(the_hash_gives_the_published_values)
{
    ck_assert_uint_eq(tpv_hash(42, 0, 0), 0xbdd732262feb6e95);
    ck_assert_uint_eq(tpv_hash(42, 0, 1), 0x28efe333b266f103);
    ck_assert_uint_eq(tpv_hash(42, 1, 0), 0x83d38e0edbd43334);
}
END_TEST

static const struct {
    enum tpv_dtype type;
    uint64_t infinity;
} halves[] = { { TPV_F16, 0x7c00 }, { TPV_BF16, 0x7f80 } };

START_TEST(every_half_survives_and_ties_round_to_even)
{
    const enum tpv_dtype type = halves[_i].type;
    unsigned wrong = 0;

    for (uint64_t bits = 0; bits + 1 < halves[_i].infinity; bits++) {
        const float value = tpv_decode(type, bits), next = tpv_decode(type, bits + 1);
        const float tie = value + (next - value) / 2;

        wrong += tpv_encode(type, value) != bits || tpv_encode(type, -value) != (bits | 0x8000);
        wrong += tpv_encode(type, tie) != bits + bits % 2;
        wrong += tpv_encode(type, nextafterf(tie, 0)) != bits;
        wrong += tpv_encode(type, nextafterf(tie, INFINITY)) != bits + 1;
    }
    ck_assert_uint_eq(wrong, 0);
    ck_assert_uint_eq(tpv_encode(type, INFINITY), halves[_i].infinity);
    ck_assert(isnan(tpv_decode(type, tpv_encode(type, NAN))));
}
END_TEST

static const struct {
    enum tpv_dtype type;
    uint64_t largest;
    float value, least;
} bytes[] = { { TPV_E4M3, 0x7e, 448, 0x1p-9F }, { TPV_E5M2, 0x7b, 57344, 0x1p-16F } };

START_TEST(every_fp8_survives_rounds_to_even_and_saturates)
{
    const enum tpv_dtype type = bytes[_i].type;
    unsigned wrong = 0;

    for (uint64_t bits = 0; bits < bytes[_i].largest; bits++) {
        const float value = tpv_decode(type, bits), tie = (value + tpv_decode(type, bits + 1)) / 2;

        wrong += tpv_encode(type, value) != bits || tpv_encode(type, -value) != (bits | 0x80);
        wrong += tpv_encode(type, tie) != bits + bits % 2;
        wrong += tpv_encode(type, nextafterf(tie, 0)) != bits;
        wrong += tpv_encode(type, nextafterf(tie, INFINITY)) != bits + 1;
    }
    ck_assert_uint_eq(wrong, 0);
    ck_assert_float_eq(tpv_decode(type, bytes[_i].largest), bytes[_i].value);
    ck_assert_float_eq(tpv_decode(type, 1), bytes[_i].least);
    ck_assert_uint_eq(tpv_encode(type, INFINITY), bytes[_i].largest);
    ck_assert(isnan(tpv_decode(type, 0xff)));
}
END_TEST

START_TEST(fp16_has_its_known_ends)
{
    ck_assert_float_eq(tpv_f16_value(0x3c00), 1);
    ck_assert_float_eq(tpv_f16_value(1), 0x1p-24F);
    ck_assert_uint_eq(tpv_f16_bits(65519), 0x7bff);
    ck_assert_uint_eq(tpv_f16_bits(65520), 0x7c00);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_hash_gives_the_published_values);
    tcase_add_loop_test(tests, every_half_survives_and_ties_round_to_even, 0, 2);
    tcase_add_loop_test(tests, every_fp8_survives_rounds_to_even_and_saturates, 0, 2);
    tcase_add_test(tests, fp16_has_its_known_ends);
}
