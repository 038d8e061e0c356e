/* The agents that run as threads of the leader: its own rank's, and outside PMIx every rank's. */
#ifndef TPV_CONTROL_LOCAL_AGENTS_H
#define TPV_CONTROL_LOCAL_AGENTS_H

#include "leader/control/hub.h"

struct tpv_agent_thread;

struct tpv_local_agents {
    int size;
    struct tpv_agent_thread *threads[TPV_MAX_LOCAL_RANKS];
};

/* Starts agents until there are that many; they will say hello to the hub. */
int tpv_local_agents_grow(struct tpv_local_agents *agents, int size, struct tpv_hub *hub,
                          const struct tpv_start *start, int job_size, struct tpv_error *err);

/* Waits for the agents, which end their processes once the hub has hung up. */
void tpv_local_agents_join(struct tpv_local_agents *agents);

#endif
