/* All-to-all connects every pair, so a large world runs it in tiles. Rank r is in tile r % count.
 */
#ifndef TPV_BASE_TILES_H
#define TPV_BASE_TILES_H

/* In a group of up to this many, `collectives` uses the link between every two ranks. */
#define TPV_ALLTOALL_RANKS 64

/* With a power of two, a tile has the same GPUs on each of its nodes, which matters where the
 * network does not join its rails. */
static inline int tpv_alltoall_tiles(int ranks)
{
    int tiles = 1;

    while (tiles * TPV_ALLTOALL_RANKS < ranks)
        tiles *= 2;
    return tiles;
}

#endif
