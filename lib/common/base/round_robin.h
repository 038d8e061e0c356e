/* Round-robin pairings: over all rounds, each player meets every other once. */
#ifndef TPV_BASE_ROUND_ROBIN_H
#define TPV_BASE_ROUND_ROBIN_H

#include <stdint.h>

static inline int tpv_tournament_rounds(int players)
{
    return players < 2 ? 0 : players - 1 + players % 2;
}

/* -1 for the player who sits out. Rounds wrap round. */
static inline int tpv_tournament_partner(int players, int round, int player)
{
    const int circle = tpv_tournament_rounds(players);

    if (circle == 0)
        return -1;
    round %= circle;
    if (player == circle)
        return (int)((int64_t)round * ((circle + 1) / 2) % circle);

    const int partner = (round - player + circle) % circle;
    if (partner != player)
        return partner;
    return circle < players ? circle : -1;
}

#endif
