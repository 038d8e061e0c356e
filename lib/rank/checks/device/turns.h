/* Keeps ranks out of each other's measurements. */
#ifndef TPV_RANK_CHECKS_DEVICE_TURNS_H
#define TPV_RANK_CHECKS_DEVICE_TURNS_H

#include "rank/comm/team.h"

/* Runs each member's work while the others wait. A member that has none, or whose work fails,
 * still stays to the end, so that nobody is left waiting for it. */
static inline int tpv_take_turns(const struct tpv_team *team,
                                 int (*work)(void *arg, struct tpv_error *err), void *arg,
                                 struct tpv_error *err)
{
    int status = 0;

    for (int turn = 0; turn < team->size; turn++) {
        if (turn == team->rank && work)
            status = work(arg, err);
        if (tpv_team_barrier(team, err) < 0)
            return -1;
    }
    return status;
}

#endif
