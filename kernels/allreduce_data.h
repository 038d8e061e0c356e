/* Data whose sum depends on the order and precision of adding, with every awkward value among it,
 * and the plain loop that says what the custom all-reduce must make of it. */
#ifndef TPV_KERNELS_ALLREDUCE_DATA_H
#define TPV_KERNELS_ALLREDUCE_DATA_H

#include "kernels/tally.h"

struct tpv_awkward_args {
    uint64_t count;
    void *data;
    enum tpv_dtype type;
    int rank, ranks;
    int repeats; /* how often the sum was all-reduced again */
    uint64_t seed;
    const uint64_t *salt;    /* optional, on the device: gives each replay of a graph new data */
    struct tpv_tally *tally; /* for tpv_awkward_match */
};

TPV_FN uint32_t tpv_awkward_edge(enum tpv_dtype type, uint32_t sign_bit, unsigned which)
{
    const uint32_t infinity = type == TPV_F32 ? 0x7f800000 : type == TPV_F16 ? 0x7c00 : 0x7f80;

    switch (which) {
    case 0:
        return infinity;
    case 1:
        return infinity - 1;
    case 2:
        return sign_bit - 1; /* a NaN; with the sign, the mark of an empty mailbox */
    default:
        return which & 1; /* zero, or the least subnormal */
    }
}

/* The ranks' terms of one element are of one kind, so that small ones are not lost in large. */
TPV_FN uint32_t tpv_awkward_bits(const struct tpv_awkward_args *a, int rank, uint64_t index)
{
    const uint64_t seed = a->seed + (a->salt ? *a->salt : 0);
    const uint32_t sign_bit = a->type == TPV_F32 ? 0x80000000 : 0x8000;
    const uint64_t drawn = tpv_hash(seed, 1 + (uint64_t)rank, index);
    const uint32_t any = (uint32_t)drawn & (sign_bit | (sign_bit - 1));

    switch (tpv_hash(seed, 0, index / 2) % 16) {
    case 0:
        return any;
    case 1:
        return (any & sign_bit) | tpv_awkward_edge(a->type, sign_bit, drawn >> 32 & 7);
    case 2:
        return sign_bit;
    case 3: /* subnormal, or nearly */
        return any & (sign_bit | ((sign_bit >> 7) - 1));
    default: /* from 2 up, over a few powers of two */
        return (any & (sign_bit | ((sign_bit >> (a->type == TPV_F16 ? 3 : 5)) - 1))) |
               sign_bit >> 1;
    }
}

TPV_FN uint64_t tpv_awkward_sum(const struct tpv_awkward_args *a, uint64_t index)
{
    float total = tpv_decode(a->type, tpv_awkward_bits(a, 0, index));

    for (int r = 1; r < a->ranks; r++)
        total += tpv_decode(a->type, tpv_awkward_bits(a, r, index));
    for (int i = 0; i < a->repeats; i++) {
        const float term = tpv_decode(a->type, tpv_encode(a->type, total));

        total = term;
        for (int r = 1; r < a->ranks; r++)
            total += term;
    }
    return tpv_encode(a->type, total);
}

TPV_FN int tpv_is_nan(enum tpv_dtype type, uint64_t bits)
{
    return (tpv_f32_bits(tpv_decode(type, bits)) & 0x7fffffff) > 0x7f800000;
}

TPV_FN void tpv_awkward_fill_at(const struct tpv_awkward_args *a, uint64_t i)
{
    tpv_store_bits(a->data, a->type, i, tpv_awkward_bits(a, a->rank, i));
}

TPV_FN void tpv_awkward_match_at(const struct tpv_awkward_args *a, uint64_t i)
{
    const uint64_t got = tpv_load_bits(a->data, a->type, i), expected = tpv_awkward_sum(a, i);

    if (got != expected && !(tpv_is_nan(a->type, got) && tpv_is_nan(a->type, expected)))
        tpv_tally_wrong(a->tally, i, got, expected);
}

#endif
