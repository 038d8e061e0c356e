#include "rank/checks/model/tile.h"

#include <stdlib.h>

struct tile_card {
    int node, rank;
};

static int by_node(const void *left, const void *right)
{
    const struct tile_card *a = left, *b = right;

    return a->node != b->node ? a->node - b->node : a->rank - b->rank;
}

/* Where it can be, a count that gives a tile the same GPUs on each of its nodes: some networks do
 * not join their rails. */
static int count_tiles(const struct tpv_team *world)
{
    const int most = TPV_MAX(1, world->size / TPV_TILE_RANKS);
    int per_node = 1;

    for (int r = 1; r < world->size; r++)
        per_node += world->seats[r].node == world->seats[0].node;
    for (int tiles = most; per_node < world->size && tiles * TPV_TILE_MOST >= world->size; tiles--)
        if (tiles % per_node == 0 || per_node % tiles == 0)
            return tiles;
    return most;
}

/* Deals the ranks out node by node, which spreads each tile over as many nodes as there can be,
 * however the launcher numbered them. */
int tpv_tile_find(const struct tpv_team *world, struct tpv_tile *tile, struct tpv_error *err)
{
    const int tiles = count_tiles(world);
    struct tile_card *deck = calloc((size_t)world->size, sizeof *deck);
    int mine = 0;

    if (!deck)
        return tpv_fail_memory(err);
    for (int r = 0; r < world->size; r++)
        deck[r] = (struct tile_card){ world->seats[r].node, r };
    qsort(deck, (size_t)world->size, sizeof *deck, by_node);
    while (deck[mine].rank != world->rank)
        mine++;

    *tile = (struct tpv_tile){ .place = mine / tiles };
    for (int i = mine % tiles; i < world->size; i += tiles)
        tile->members[tile->size++] = deck[i].rank;
    free(deck);
    return 0;
}

int tpv_tile_open(struct tpv_run *run, struct tpv_tile *tile, struct tpv_error *err)
{
    if (tpv_tile_find(&run->team, tile, err) < 0)
        return -1;
    tile->seed = tpv_hash(run->seed, 0, (uint64_t)tile->members[0]);
    return tpv_run_group(run, tile->members, tile->size, &tile->comm, err);
}

int tpv_tile_mp_group(struct tpv_run *run, const struct tpv_tile *tile, int mp,
                      struct tpv_comm **out, struct tpv_error *err)
{
    const int first = tile->place / mp * mp;

    *out = NULL;
    if (mp == 1)
        return 0;
    return tpv_run_group(run, tile->members + first, TPV_MIN(mp, tile->size - first), out, err);
}

int tpv_tile_dp_group(struct tpv_run *run, const struct tpv_tile *tile, int mp,
                      struct tpv_comm **out, struct tpv_error *err)
{
    int members[TPV_TILE_MOST] = { 0 }, size = 0;

    for (int place = tile->place % mp; place < tile->size; place += mp)
        members[size++] = tile->members[place];
    return tpv_run_group(run, members, size, out, err);
}

int tpv_tile_largest_mp(const struct tpv_tile *tile, struct tpv_result *res)
{
    if (tile->size >= TPV_TILE_RANKS)
        return 2;
    tpv_result_note(res, "model-parallel size 2 skipped: it needs %d ranks", TPV_TILE_RANKS);
    return 1;
}
