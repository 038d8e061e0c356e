#include "rank/checks/device/marches.h"

#define EVERY_BYTE 0x0101010101010101ULL

enum key { KEY_RANDOM, KEY_ZEROS, KEY_ALTERNATING, KEY_BYTE, KEY_ONE_BIT };

static const struct {
    const char *name;
    enum tpv_memory_kind kind;
    enum key key;
    int inversions; /* passes that verify the pattern and leave its complement */
} marches[TPV_MARCHES] = {
    { "a random pattern inverted at full speed", TPV_MEMORY_UNIQUE, KEY_RANDOM, 8 },
    { "each word's own address", TPV_MEMORY_OFFSET, KEY_ZEROS, 1 },
    { "zeros and ones", TPV_MEMORY_CONSTANT, KEY_ZEROS, 2 },
    { "alternating bits", TPV_MEMORY_CONSTANT, KEY_ALTERNATING, 2 },
    { "a walking bit", TPV_MEMORY_SHIFTING, KEY_ONE_BIT, 2 },
    { "a random byte", TPV_MEMORY_CONSTANT, KEY_BYTE, 2 },
    { "a copied random block", TPV_MEMORY_BLOCK, KEY_RANDOM, 1 },
    { "every 20th cell while the rest are rewritten", TPV_MEMORY_ISLANDS, KEY_RANDOM, 0 },
};

static uint64_t draw_key(enum key key, uint64_t seed, unsigned round)
{
    const uint64_t random = tpv_hash(seed, 3, round);

    switch (key) {
    case KEY_ZEROS:
        return 0;
    case KEY_ALTERNATING:
        return 0xAA * EVERY_BYTE;
    case KEY_BYTE:
        return (random & 0xff) * EVERY_BYTE;
    case KEY_ONE_BIT:
        return 1ULL << round / TPV_MARCHES % 64;
    default:
        return random;
    }
}

static int lay_islands(struct tpv_region *region, struct tpv_memory_pattern pattern,
                       struct tpv_error *err)
{
    const struct tpv_memory_pattern ground = { TPV_MEMORY_CONSTANT, pattern.key };

    if (tpv_region_pass(region, TPV_MEMORY_WRITE, ground, err) < 0)
        return -1;
    for (int flood = 0; flood < 2; flood++)
        if (tpv_region_pass(region, TPV_MEMORY_WRITE, pattern, err) < 0)
            return -1;
    return 0;
}

static int lay(struct tpv_region *region, struct tpv_memory_pattern pattern, struct tpv_error *err)
{
    if (pattern.kind == TPV_MEMORY_ISLANDS)
        return lay_islands(region, pattern, err);
    if (pattern.kind == TPV_MEMORY_BLOCK)
        return tpv_region_spread(region, pattern, err);
    return tpv_region_pass(region, TPV_MEMORY_WRITE, pattern, err);
}

int tpv_march_begin(struct tpv_march *march, struct tpv_region *region, uint64_t seed,
                    unsigned round, struct tpv_error *err)
{
    const unsigned which = round % TPV_MARCHES;
    struct tpv_memory_pattern *pattern = &march->left;

    march->name = marches[which].name;
    *pattern = (struct tpv_memory_pattern){ marches[which].kind,
                                            draw_key(marches[which].key, seed, round) };
    if (lay(region, *pattern, err) < 0)
        return -1;
    for (int i = 0; i < marches[which].inversions; i++, pattern->invert = ~pattern->invert)
        if (tpv_region_pass(region, TPV_MEMORY_INVERT, *pattern, err) < 0)
            return -1;
    return 0;
}

int tpv_march_end(const struct tpv_march *march, struct tpv_region *region, struct tpv_result *res,
                  struct tpv_error *err)
{
    if (tpv_region_pass(region, TPV_MEMORY_VERIFY, march->left, err) < 0)
        return -1;
    return tpv_region_report_damage(region, march->name, res, err);
}
