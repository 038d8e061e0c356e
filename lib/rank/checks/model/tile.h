/* The model checks run in tiles of about four ranks, all at once, so that every GPU takes part and
 * a rank's work is the same in any world. */
#ifndef TPV_RANK_CHECKS_MODEL_TILE_H
#define TPV_RANK_CHECKS_MODEL_TILE_H

#include "rank/checks/run.h"

/* A tile has fewer ranks only in a smaller world, and the ranks left over make some larger. */
#define TPV_TILE_RANKS 4
#define TPV_TILE_MOST (2 * TPV_TILE_RANKS - 1)

struct tpv_tile {
    int size, place;
    int members[TPV_TILE_MOST]; /* ranks of the run */
    uint64_t seed;              /* its own, so that data that strays from another tile is wrong */
    struct tpv_comm *comm;
};

/* Fills in size, place and members, without contacting anyone. */
int tpv_tile_find(const struct tpv_team *world, struct tpv_tile *tile, struct tpv_error *err);

/* Every rank of the run makes the calls below. */
int tpv_tile_open(struct tpv_run *run, struct tpv_tile *tile, struct tpv_error *err);

/* The model-parallel group is the places with the same place / mp, so the last may be short. It is
 * NULL where mp is 1. The data-parallel group is those with the same place % mp. */
int tpv_tile_mp_group(struct tpv_run *run, const struct tpv_tile *tile, int mp,
                      struct tpv_comm **out, struct tpv_error *err);
int tpv_tile_dp_group(struct tpv_run *run, const struct tpv_tile *tile, int mp,
                      struct tpv_comm **out, struct tpv_error *err);

/* The model-parallel sizes run from 1 to this. Notes in res what is left out. */
int tpv_tile_largest_mp(const struct tpv_tile *tile, struct tpv_result *res);

#endif
