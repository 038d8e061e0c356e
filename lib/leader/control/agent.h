/* A rank's agent starts, watches and ends its process, and connects it to the leader. It never
 * touches a GPU, so it still answers when the rank cannot. */
#ifndef TPV_CONTROL_AGENT_H
#define TPV_CONTROL_AGENT_H

#include "common/net/tcp.h"
#include "leader/control/rank_process.h"

struct tpv_agent {
    struct tpv_start start;
    int job_size;
    struct tpv_rank_process child;
    struct tpv_rank_process next; /* started ahead, and waiting for its plan */
    json_t *next_order;           /* which that follows; NULL where there is none */
    struct tpv_error failure;     /* why the first process did not start */
    struct tpv_wire hub;
    bool welcome; /* until then nothing of the rank's is passed on, so the agent can call again */
    struct tpv_pulse sent;
    double sent_at;
    json_t *verdict;
};

/* Starts the first process at once, so that it readies itself while the ranks find each other. */
void tpv_agent_open(struct tpv_agent *agent, const struct tpv_start *start, int job_size);

/* Serves the hub on that socket, which it takes over, until the verdict. Returns that, or NULL
 * where the hub hung up or was overdue. */
json_t *tpv_agent_serve(struct tpv_agent *agent, int hub_fd, const struct tpv_endpoint *hub);

/* Leaves no process behind. */
void tpv_agent_close(struct tpv_agent *agent);

/* Seconds between an agent's signs of life. */
double tpv_agent_heartbeat(int job_size);

#endif
