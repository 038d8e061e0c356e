/* Tokens on their way to an expert in FP8, with a scale for each 128 values, and back in bf16. */
#ifndef TPV_KERNELS_EXCHANGE_H
#define TPV_KERNELS_EXCHANGE_H

#include "kernels/tally.h"

#define TPV_EXCHANGE_GROUP 128

/* A row is one token for one expert. */
struct tpv_exchange_row {
    int32_t token, expert; /* a token's number differs from those of all other ranks' */
};

struct tpv_exchange_args {
    uint64_t count; /* of the rows' values */
    uint32_t width;
    uint64_t seed;
    const struct tpv_exchange_row *rows;
    uint8_t *narrow;
    float *scales;
    uint16_t *wide;
    struct tpv_tally *tally;
};

/* Between 2^-7 and 2. */
TPV_FN float tpv_exchange_draw(uint64_t seed, unsigned stream, uint64_t index)
{
    return tpv_f32_value(((uint32_t)tpv_hash(seed, stream, index) & 0x83ffffff) | 0x3c000000);
}

TPV_FN uint64_t tpv_exchange_index(const struct tpv_exchange_args *a, uint64_t i)
{
    return (uint64_t)a->rows[i / a->width].token * a->width + i % a->width;
}

TPV_FN float tpv_exchange_scale(const struct tpv_exchange_args *a, uint64_t i)
{
    return tpv_exchange_draw(a->seed, 1, tpv_exchange_index(a, i) / TPV_EXCHANGE_GROUP);
}

TPV_FN uint8_t tpv_exchange_value(const struct tpv_exchange_args *a, uint64_t i)
{
    return tpv_fp8_bits(TPV_E4M3, 224 * tpv_exchange_draw(a->seed, 0, tpv_exchange_index(a, i)));
}

/* An expert multiplies by a weight of its own. */
TPV_FN uint16_t tpv_exchange_answer(const struct tpv_exchange_args *a, uint64_t i, uint8_t value,
                                    float scale)
{
    const float weight = tpv_exchange_draw(a->seed, 2, (uint64_t)a->rows[i / a->width].expert);

    return tpv_bf16_bits(tpv_fp8_value(TPV_E4M3, value) * scale * weight);
}

TPV_FN void tpv_exchange_send_at(const struct tpv_exchange_args *a, uint64_t i)
{
    a->narrow[i] = tpv_exchange_value(a, i);
    if (i % TPV_EXCHANGE_GROUP == 0)
        a->scales[i / TPV_EXCHANGE_GROUP] = tpv_exchange_scale(a, i);
}

TPV_FN void tpv_exchange_expert_at(const struct tpv_exchange_args *a, uint64_t i)
{
    a->wide[i] = tpv_exchange_answer(a, i, a->narrow[i], a->scales[i / TPV_EXCHANGE_GROUP]);
}

TPV_FN void tpv_exchange_match_at(const struct tpv_exchange_args *a, uint64_t i)
{
    const uint16_t expected =
        tpv_exchange_answer(a, i, tpv_exchange_value(a, i), tpv_exchange_scale(a, i));

    if (a->wide[i] != expected)
        tpv_tally_wrong(a->tally, i, a->wide[i], expected);
}

#endif
