/* Operands for a large matrix product whose every element is known. The rows of A and the columns
 * of B repeat with short prime periods, so a small table, worked out in integers, holds all the
 * answers. The values are small enough for fp32 to sum them exactly in any order. */
#ifndef TPV_KERNELS_PRODUCT_H
#define TPV_KERNELS_PRODUCT_H

#include "kernels/tally.h"

#define TPV_PRODUCT_ROWS 61
#define TPV_PRODUCT_COLUMNS 67
#define TPV_PRODUCT_ANSWERS (TPV_PRODUCT_ROWS * TPV_PRODUCT_COLUMNS)

/* C is side by side, stored by columns. A is stored by rows and B by columns, each depth long. */
struct tpv_product_args {
    uint64_t count;
    uint64_t seed;
    uint32_t side, depth; /* depth is at most 8192 */
    enum tpv_dtype type;  /* of A and B */
    void *a, *b;
    float *c, *answers;
    struct tpv_tally *tally;
};

TPV_FN int tpv_product_a(const struct tpv_product_args *p, uint32_t row, uint32_t k)
{
    return (int)((uint32_t)tpv_hash(p->seed, row % TPV_PRODUCT_ROWS, k) % 127) - 63;
}

TPV_FN int tpv_product_b(const struct tpv_product_args *p, uint32_t column, uint32_t k)
{
    return (int)((uint32_t)tpv_hash(~p->seed, column % TPV_PRODUCT_COLUMNS, k) % 63) - 31;
}

TPV_FN void tpv_product_operands_at(const struct tpv_product_args *p, uint64_t i)
{
    const uint32_t line = (uint32_t)i / p->depth;
    const uint32_t k = (uint32_t)i % p->depth;

    tpv_store(p->a, p->type, i, (float)tpv_product_a(p, line, k));
    tpv_store(p->b, p->type, i, (float)tpv_product_b(p, line, k));
}

TPV_FN void tpv_product_answers_at(const struct tpv_product_args *p, uint64_t i)
{
    const uint32_t row = (uint32_t)i % TPV_PRODUCT_ROWS;
    const uint32_t column = (uint32_t)i / TPV_PRODUCT_ROWS;
    int sum = 0;

    for (uint32_t k = 0; k < p->depth; k++)
        sum += tpv_product_a(p, row, k) * tpv_product_b(p, column, k);
    p->answers[i] = (float)sum;
}

/* Also poisons C for the next product. */
TPV_FN void tpv_product_match_at(const struct tpv_product_args *p, uint64_t i)
{
    const uint32_t row = (uint32_t)i % p->side % TPV_PRODUCT_ROWS;
    const uint32_t column = (uint32_t)i / p->side % TPV_PRODUCT_COLUMNS;
    const float expected = p->answers[column * TPV_PRODUCT_ROWS + row];

    if (p->c[i] != expected)
        tpv_tally_wrong(p->tally, i, tpv_f32_bits(p->c[i]), tpv_f32_bits(expected));
    p->c[i] = tpv_f32_value(~0U);
}

#endif
