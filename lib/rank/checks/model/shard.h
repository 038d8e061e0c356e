/* One rank's rows of an embedding table. */
#ifndef TPV_RANK_CHECKS_MODEL_SHARD_H
#define TPV_RANK_CHECKS_MODEL_SHARD_H

#include "kernels/embedding.h"
#include "rank/device/device.h"

#define TPV_NO_PADDING INT32_MIN

struct tpv_shard {
    struct tpv_table table;
    int first_row, row_count;
    uint16_t *rows; /* on the device */
};

/* The rows that each of the ranks owns, with those that pad the vocabulary. */
int tpv_shard_rows(int vocabulary, int ranks);

/* The row that a padding index means, or -1 for none. A negative index counts from the end. */
int tpv_padding_row(int vocabulary, int padding_index);

int tpv_shard_generate(struct tpv_device *dev, const struct tpv_shard *shard,
                       struct tpv_error *err);

/* Writes this rank's addend, [tokens][width]. */
int tpv_shard_look_up(struct tpv_device *dev, const struct tpv_shard *shard, int padding_index,
                      const int32_t *ids, int tokens, uint16_t *out, struct tpv_error *err);

#endif
