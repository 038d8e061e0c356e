/* The agents that run as threads of the leader: its own rank's, and outside PMIx every rank's. */
#ifndef TPV_CONTROL_CREW_H
#define TPV_CONTROL_CREW_H

#include "control/hub.h"

struct tpv_hand;

struct tpv_crew {
    int size;
    struct tpv_hand *hands[TPV_MAX_LOCAL_RANKS];
};

/* Starts agents until there are that many; they will say hello to the hub. */
int tpv_crew_grow(struct tpv_crew *crew, int size, struct tpv_hub *hub,
                  const struct tpv_start *start, int job_size, struct tpv_error *err);

/* Waits for the agents, which end their processes once the hub has hung up. */
void tpv_crew_dismiss(struct tpv_crew *crew);

#endif
