/* A table of bf16 rows that is shared out among ranks by vocabulary. */
#ifndef TPV_KERNELS_EMBEDDING_H
#define TPV_KERNELS_EMBEDDING_H

#include "kernels/tally.h"

struct tpv_table {
    uint64_t seed;
    uint32_t stream;
    uint32_t vocabulary, width;
};

/* Never zero, so that a row that is lost cannot pass for one that is masked. */
TPV_FN uint16_t tpv_table_bits(const struct tpv_table *table, uint64_t index)
{
    return tpv_bf16_bits((float)(1 + tpv_hash(table->seed, table->stream, index) % 255) / 256);
}

struct tpv_shard_args {
    uint64_t count;
    uint16_t *rows;
    uint64_t first_row;
    struct tpv_table table;
};

/* The rows that pad the vocabulary are zero. */
TPV_FN void tpv_shard_at(const struct tpv_shard_args *a, uint64_t i)
{
    const uint64_t index = a->first_row * a->table.width + i;

    a->rows[i] = index < (uint64_t)a->table.vocabulary * a->table.width
                     ? tpv_table_bits(&a->table, index)
                     : 0;
}

struct tpv_lookup_args {
    uint64_t count;
    const int32_t *ids;
    const uint16_t *rows;
    uint16_t *out;
    int64_t first_row, row_count;
    uint32_t width;
};

/* Tokens of other ranks give zeros. */
TPV_FN void tpv_lookup_at(const struct tpv_lookup_args *a, uint64_t i)
{
    const int64_t row = a->ids[i / a->width] - a->first_row;

    a->out[i] =
        row >= 0 && row < a->row_count ? a->rows[(uint64_t)row * a->width + i % a->width] : 0;
}

struct tpv_embedded_args {
    uint64_t count;
    const int32_t *ids;
    const uint16_t *sum;
    struct tpv_tally *tally;
    int64_t padding_row; /* -1: none */
    struct tpv_table table;
};

/* Verifies the sum against the whole table, and knows nothing of shards. */
TPV_FN void tpv_embedded_at(const struct tpv_embedded_args *a, uint64_t i)
{
    const int64_t id = a->ids[i / a->table.width];
    uint16_t expected = 0;

    if (id >= 0 && id < a->table.vocabulary && id != a->padding_row)
        expected = tpv_table_bits(&a->table, (uint64_t)id * a->table.width + i % a->table.width);
    if (a->sum[i] != expected)
        tpv_tally_wrong(a->tally, i, a->sum[i], expected);
}

#endif
