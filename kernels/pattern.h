/* Test data that any rank can compute for any other, with its exact reduction. */
#ifndef TPV_KERNELS_PATTERN_H
#define TPV_KERNELS_PATTERN_H

#include "kernels/tally.h"

enum tpv_pattern_kind {
    /* Every bit is drawn: for data that is only moved. */
    TPV_PATTERN_BITS,
    /* 1 + h mod 15, from stream + owner. Its sum is exact in every type up to 17 ranks. */
    TPV_PATTERN_SMALL,
    /* Reduces exactly in any order, with any operator and rank count, and costs the same to
     * verify in any world: each element draws a window of ranks, and the rest are neutral. */
    TPV_PATTERN_EXACT,
};

/* Owners that stand for a collective's result instead of one rank's data. */
#define TPV_REDUCED (-1)  /* the reduction over all ranks */
#define TPV_GATHERED (-2) /* each rank's share in turn */

struct tpv_pattern {
    enum tpv_pattern_kind kind;
    enum tpv_dtype type;
    enum tpv_reduction reduction;
    int ranks;
    int owner;
    uint32_t stream; /* below 2^24 */
    uint64_t seed;
    uint64_t first; /* the index, in the owner's data, of the first element */
    uint64_t share; /* TPV_GATHERED: elements from each rank */
};

#define TPV_PATTERN_WINDOW 8

TPV_FN uint64_t tpv_pattern_encode(enum tpv_dtype type, int64_t value)
{
    return tpv_dtype_is_float(type) ? tpv_encode(type, (float)(int32_t)value) : (uint64_t)value;
}

/* The widest terms of which a window's sum still fits the type's digits. */
TPV_FN uint64_t tpv_pattern_mask(enum tpv_dtype type)
{
    switch (type) {
    case TPV_F32:
        return (1U << 21) - 1;
    case TPV_F16:
        return 255;
    case TPV_I32:
        return (1U << 27) - 1;
    case TPV_I64:
        return (1ULL << 59) - 1;
    case TPV_E4M3:
        return 1;
    case TPV_E5M2:
        return 0;
    case TPV_BF16:
    case TPV_U8:
        break;
    }
    return 15;
}

TPV_FN int64_t tpv_pattern_term(const struct tpv_pattern *p, uint64_t hash, unsigned place)
{
    const uint64_t drawn = hash + place * (hash >> 29 | 1);

    if (p->reduction == TPV_PROD)
        return 1 + (int64_t)(hash >> (8 + place) & (place != TPV_PATTERN_WINDOW - 1));
    return 1 + (int64_t)(drawn & tpv_pattern_mask(p->type));
}

TPV_FN int64_t tpv_pattern_neutral(const struct tpv_pattern *p)
{
    if (p->reduction == TPV_MINIMUM)
        return 1 + (int64_t)tpv_pattern_mask(p->type);
    return p->reduction == TPV_PROD;
}

TPV_FN int64_t tpv_pattern_combine(enum tpv_reduction reduction, int64_t a, int64_t b)
{
    switch (reduction) {
    case TPV_SUM:
        return a + b;
    case TPV_PROD:
        return a * b;
    case TPV_MINIMUM:
        return a < b ? a : b;
    default:
        return a > b ? a : b;
    }
}

TPV_FN int64_t tpv_pattern_exact(const struct tpv_pattern *p, int owner, uint64_t index)
{
    const uint64_t hash = tpv_hash(p->seed, p->stream, index);
    const unsigned ranks = (unsigned)p->ranks;
    int64_t value = tpv_pattern_neutral(p);

    if (owner != TPV_REDUCED) {
        const unsigned turned = (unsigned)owner + (unsigned)((hash >> 32) * ranks >> 32);
        const unsigned place = turned >= ranks ? turned - ranks : turned;

        return place < TPV_PATTERN_WINDOW ? tpv_pattern_term(p, hash, place) : value;
    }
    for (unsigned place = 0; place < ranks && place < TPV_PATTERN_WINDOW; place++)
        value = tpv_pattern_combine(p->reduction, value, tpv_pattern_term(p, hash, place));
    return value;
}

TPV_FN int64_t tpv_pattern_small(const struct tpv_pattern *p, int owner, uint64_t index)
{
    const int first = owner == TPV_REDUCED ? 0 : owner;
    const int end = owner == TPV_REDUCED ? p->ranks : owner + 1;
    int64_t sum = 0;

    for (int r = first; r < end; r++)
        sum += 1 + (int64_t)(tpv_hash(p->seed, p->stream + (uint32_t)r, index) % 15);
    return sum;
}

/* The bits of element i. */
TPV_FN uint64_t tpv_pattern_bits(const struct tpv_pattern *p, uint64_t i)
{
    const int gathered = p->owner == TPV_GATHERED && p->share > 0;
    const int owner = gathered ? (int)(i / p->share) : p->owner;
    const uint64_t index = p->first + (gathered ? i % p->share : i);

    if (p->kind == TPV_PATTERN_BITS)
        return tpv_hash(p->seed ^ (uint64_t)owner * 0xD6E8FEB86659FD93ULL, p->stream, index) >>
               (64 - 8 * tpv_dtype_size(p->type));
    return tpv_pattern_encode(p->type, p->kind == TPV_PATTERN_SMALL
                                           ? tpv_pattern_small(p, owner, index)
                                           : tpv_pattern_exact(p, owner, index));
}

struct tpv_fill_args {
    uint64_t count;
    void *data;
    struct tpv_pattern pattern;
};

TPV_FN void tpv_fill_at(const struct tpv_fill_args *a, uint64_t i)
{
    tpv_store_bits(a->data, a->pattern.type, i, tpv_pattern_bits(&a->pattern, i));
}

struct tpv_match_args {
    uint64_t count;
    const void *data;
    const void *expected; /* NULL: the pattern */
    struct tpv_tally *tally;
    struct tpv_pattern pattern;
};

TPV_FN void tpv_match_at(const struct tpv_match_args *a, uint64_t i)
{
    const uint64_t got = tpv_load_bits(a->data, a->pattern.type, i);
    const uint64_t expected = a->expected ? tpv_load_bits(a->expected, a->pattern.type, i)
                                          : tpv_pattern_bits(&a->pattern, i);

    if (got != expected)
        tpv_tally_wrong(a->tally, i, got, expected);
}

#define TPV_GUARD_BYTES 256

/* The two bands round an output; count is the bytes of both. */
struct tpv_guard_args {
    uint64_t count;
    const uint8_t *data;
    uint64_t bytes;
    struct tpv_tally *tally;
    uint8_t poison;
};

TPV_FN void tpv_guard_at(const struct tpv_guard_args *a, uint64_t i)
{
    const uint8_t got = (a->data - TPV_GUARD_BYTES)[i < TPV_GUARD_BYTES ? i : i + a->bytes];

    if (got != a->poison)
        tpv_tally_wrong(a->tally, i, got, a->poison);
}

/* The drills' one means of damage. */
struct tpv_flip_args {
    uint64_t count;
    uint8_t *byte;
    uint64_t stride;
    uint8_t mask;
};

TPV_FN void tpv_flip_at(const struct tpv_flip_args *a, uint64_t i)
{
    a->byte[i * a->stride] ^= a->mask;
}

#endif
