#include "rank/checks/model/shard.h"

TPV_KERNEL_EACH("model", tpv_shard, struct tpv_shard_args)
TPV_KERNEL_EACH("model", tpv_lookup, struct tpv_lookup_args)

#define VOCABULARY_UNIT 64

int tpv_shard_rows(int vocabulary, int ranks)
{
    int unit = VOCABULARY_UNIT;

    if (ranks == 1)
        return vocabulary;
    while (unit % ranks != 0)
        unit += VOCABULARY_UNIT;
    return (int)tpv_round_up((size_t)vocabulary, (size_t)unit) / ranks;
}

int tpv_padding_row(int vocabulary, int padding_index)
{
    if (padding_index == TPV_NO_PADDING)
        return -1;
    return padding_index < 0 ? vocabulary + padding_index : padding_index;
}

static uint16_t *row_at(const struct tpv_shard *shard, int row)
{
    return shard->rows + (size_t)(row - shard->first_row) * shard->table.width;
}

static int generate(struct tpv_device *dev, const struct tpv_shard *shard, int first, int count,
                    struct tpv_error *err)
{
    const struct tpv_shard_args args = {
        .count = (uint64_t)count * shard->table.width,
        .rows = row_at(shard, first),
        .first_row = (uint64_t)first,
        .table = shard->table,
    };

    return tpv_shard(dev, &args, err);
}

int tpv_shard_generate(struct tpv_device *dev, const struct tpv_shard *shard, struct tpv_error *err)
{
    return generate(dev, shard, shard->first_row, shard->row_count, err);
}

int tpv_shard_look_up(struct tpv_device *dev, const struct tpv_shard *shard, int padding_index,
                      const int32_t *ids, int tokens, uint16_t *out, struct tpv_error *err)
{
    const int padding = tpv_padding_row((int)shard->table.vocabulary, padding_index);
    const struct tpv_lookup_args args = {
        .count = (uint64_t)tokens * shard->table.width,
        .ids = ids,
        .rows = shard->rows,
        .out = out,
        .first_row = shard->first_row,
        .row_count = shard->row_count,
        .width = shard->table.width,
    };

    if (padding < shard->first_row || padding >= shard->first_row + shard->row_count)
        return tpv_lookup(dev, &args, err);

    /* The owner zeroes the padding row, and restores it for the next case. */
    if (tpv_device_set(dev, row_at(shard, padding), 0, args.width * sizeof *out, err) < 0 ||
        tpv_lookup(dev, &args, err) < 0)
        return -1;
    return generate(dev, shard, padding, 1, err);
}
