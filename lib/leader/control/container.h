/* The agents' side of common/handoff/container.h. */
#ifndef TPV_CONTROL_CONTAINER_H
#define TPV_CONTROL_CONTAINER_H

#include "common/base/process.h"
#include "common/base/strings.h"
#include "common/net/messages.h"

/* A task's hold on its node's container. */
struct tpv_container {
    int connection;              /* or -1 */
    struct tpv_process launcher; /* where this task has started it */
};

bool tpv_container_wanted(const struct tpv_settings *settings);

/* Starts the node's container, or finds the one that another task of the step has started; alone
 * says that there is none. Fills in start's container or no_container. */
void tpv_container_open(struct tpv_container *container, struct tpv_start *start, bool alone,
                        double deadline);
void tpv_container_close(struct tpv_container *container);

/* Has a rank started with those descriptors. Returns the connection that stands for it, or -1. */
int tpv_container_start_rank(const struct tpv_start *start, const int fds[static 3],
                             const struct tpv_strings *changes, struct tpv_error *err);

/* Waits until the rank has ended or the deadline has passed, and takes in what has happened. */
void tpv_container_watch_rank(int connection, struct tpv_process *rank, double deadline);
void tpv_container_kill_rank(int connection);

#endif
