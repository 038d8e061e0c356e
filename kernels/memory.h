/* The patterns of the memory tests, and one pass of them over memory. */
#ifndef TPV_KERNELS_MEMORY_H
#define TPV_KERNELS_MEMORY_H

#include "kernels/tally.h"

enum tpv_memory_kind {
    TPV_MEMORY_UNIQUE,   /* a hash of key and offset, different in every cell */
    TPV_MEMORY_BLOCK,    /* the same, but it repeats every TPV_MEMORY_PERIOD bytes */
    TPV_MEMORY_OFFSET,   /* each word holds its own offset */
    TPV_MEMORY_CONSTANT, /* each word holds the key */
    TPV_MEMORY_SHIFTING, /* the key, rotated one bit further in each word */
    TPV_MEMORY_ISLANDS, /* the key in every 20th cell, which writes leave alone; ~key in the rest */
};

#define TPV_MEMORY_PERIOD (1U << 20)

struct tpv_memory_pattern {
    enum tpv_memory_kind kind;
    uint64_t key;
    uint64_t invert; /* all ones for the pattern's complement */
};

/* What one thread moves with one instruction. */
struct __attribute__((aligned(16))) tpv_cell {
    uint64_t low, high;
};

enum tpv_memory_action {
    TPV_MEMORY_WRITE,
    TPV_MEMORY_VERIFY,
    TPV_MEMORY_INVERT, /* verifies, and leaves the complement */
};

struct tpv_memory_args {
    uint64_t count; /* of cells */
    struct tpv_cell *cells;
    uint64_t first;          /* the first cell's place in the pattern */
    struct tpv_tally *tally; /* of words, numbered as in the pattern */
    struct tpv_memory_pattern pattern;
};

#define TPV_MEMORY_THREADS 256
#define TPV_MEMORY_DEPTH 4 /* cells that a thread has in flight */

/* Counting every word of a dead memory bank would outlast the timeout. */
#define TPV_MEMORY_MOST_WRONG 1000000

TPV_FN uint64_t tpv_memory_rotate(uint64_t value, uint64_t bits)
{
    return value << (bits & 63) | value >> (-bits & 63);
}

/* One-to-one like tpv_hash, at a third of its cost, which would limit the fastest memories. */
TPV_FN struct tpv_cell tpv_memory_hash(uint64_t key, uint64_t place)
{
    const uint64_t spread = (key + place) * 0x9E3779B97F4A7C15ULL;
    const uint64_t low = spread ^ spread >> 32;
    const struct tpv_cell cell = { low, low * 0xBF58476D1CE4E5B9ULL };

    return cell;
}

TPV_FN int tpv_memory_is_island(const struct tpv_memory_pattern *p, uint64_t place)
{
    return p->kind == TPV_MEMORY_ISLANDS && (place + (uint32_t)p->key) % 20 == 0;
}

TPV_FN struct tpv_cell tpv_memory_cell(const struct tpv_memory_pattern *p, uint64_t place)
{
    struct tpv_cell cell = { p->key, p->key };

    if (p->kind == TPV_MEMORY_UNIQUE) {
        cell = tpv_memory_hash(p->key, place);
    } else if (p->kind == TPV_MEMORY_BLOCK) {
        cell = tpv_memory_hash(p->key, place % (TPV_MEMORY_PERIOD / sizeof cell));
    } else if (p->kind == TPV_MEMORY_OFFSET) {
        cell.low = place * sizeof cell;
        cell.high = cell.low + sizeof cell.low;
    } else if (p->kind == TPV_MEMORY_SHIFTING) {
        cell.low = tpv_memory_rotate(p->key, 2 * place);
        cell.high = tpv_memory_rotate(cell.low, 1);
    } else if (p->kind == TPV_MEMORY_ISLANDS && !tpv_memory_is_island(p, place)) {
        cell.low = cell.high = ~p->key;
    }
    cell.low ^= p->invert;
    cell.high ^= p->invert;
    return cell;
}

TPV_FN void tpv_memory_compare(struct tpv_tally *tally, uint64_t word, uint64_t got,
                               uint64_t expected)
{
    const volatile struct tpv_tally *so_far = tally;

    if (got != expected &&
        (so_far->wrong < TPV_MEMORY_MOST_WRONG || ~word > so_far->first_inverted))
        tpv_tally_wrong(tally, word, got, expected);
}

/* got is what cell i holds, unless the action only writes. */
TPV_FN void tpv_memory_visit(const struct tpv_memory_args *a, enum tpv_memory_action action,
                             uint64_t i, struct tpv_cell got)
{
    const uint64_t place = a->first + i;
    struct tpv_cell cell = tpv_memory_cell(&a->pattern, place);

    if (action != TPV_MEMORY_WRITE && (got.low != cell.low || got.high != cell.high)) {
        tpv_memory_compare(a->tally, 2 * place, got.low, cell.low);
        tpv_memory_compare(a->tally, 2 * place + 1, got.high, cell.high);
    }
    if (action == TPV_MEMORY_INVERT) {
        cell.low = ~cell.low;
        cell.high = ~cell.high;
    }
    if (action != TPV_MEMORY_VERIFY && !tpv_memory_is_island(&a->pattern, place))
        a->cells[i] = cell;
}

#endif
