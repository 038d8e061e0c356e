/* The leader's end of every agent's connection. It listens, keeps what each rank has said, and
 * holds the ranks' meetings; what follows from that is up to trial.c. */
#ifndef TPV_CONTROL_HUB_H
#define TPV_CONTROL_HUB_H

#include "common/config/config.h"
#include "common/model/job.h"
#include "common/net/meeting.h"
#include "common/net/messages.h"
#include "common/net/tcp.h"
#include "common/net/wire.h"

#include <sys/resource.h>

/* Times are on the hub's own clock. */
struct tpv_connection {
    struct tpv_wire wire;
    int rank; /* -1 until it has said hello */
    struct tpv_hello hello;
    bool local;   /* the agent is a thread of the leader */
    bool writing; /* the socket is watched for room too */
    struct tpv_connection *next_caller;

    bool alive, planned, stopping; /* of its process */
    bool crowded;                  /* see struct tpv_plan */
    struct tpv_outcome now;
    struct tpv_facts facts; /* of its latest process */
    struct tpv_pool pool;   /* for what any of its facts have pointed to */
    struct tpv_pulse pulse;
    double heard, progressed, stopped_since;
    struct tpv_meeting *meetings; /* of the teams whose first member this is */
};

struct tpv_hub {
    int epoll, listener;
    struct tpv_endpoint endpoint;
    struct tpv_connection *callers; /* owns every conn */
    int ncallers;
    struct tpv_connection **connections; /* by rank; NULL until it arrives */
    int capacity, arrived;
    bool out_of_files;
    struct rlimit callers_limit; /* on open files; zeroed unless the hub has raised it */

    /* Stands still while the leader itself is suspended, which must not look like a hang. */
    double clock, real_time;

    double verdict_due;
    struct tpv_pool pool; /* for the roster */
    struct tpv_progress progress;
    int32_t drill_nodes[TPV_MAX_DRILLS];
    bool any_shared, one_host;
};

/* For up to capacity ranks. With an address, it also listens there for other tasks' agents. */
int tpv_hub_open(struct tpv_hub *hub, int capacity, const char *address, double verdict_due,
                 struct tpv_error *err);
void tpv_hub_close(struct tpv_hub *hub);

/* Takes over a connected socket, on which an agent will say hello. */
int tpv_hub_attach(struct tpv_hub *hub, int fd, struct tpv_error *err);

/* Handles what comes in within that many seconds, or whatever comes first. */
void tpv_hub_poll(struct tpv_hub *hub, double seconds);

/* Waits for that many ranks in all, then stops listening. False if some never arrived. */
bool tpv_hub_gather(struct tpv_hub *hub, int size, double deadline);

/* Follows every tpv_wire_put on a conn. */
void tpv_hub_sent(struct tpv_hub *hub, struct tpv_connection *conn);

/* Gives up on an agent. */
void tpv_hub_hang_up(struct tpv_hub *hub, struct tpv_connection *conn);

/* Readies a conn for what its next process will say. */
void tpv_connection_reset(struct tpv_hub *hub, struct tpv_connection *conn);

/* A rank's first mishap stands, and what happens while its trial is being ended is none. */
void tpv_connection_settle(struct tpv_hub *hub, struct tpv_connection *conn,
                           enum tpv_rank_state state, const struct tpv_error *error);

/* Takes in one message from a rank that has arrived. */
void tpv_connection_hear(struct tpv_hub *hub, struct tpv_connection *conn,
                         const struct tpv_frame *frame);

#endif
