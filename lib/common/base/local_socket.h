/* Sockets between the processes of one user on one node. */
#ifndef TPV_BASE_LOCAL_SOCKET_H
#define TPV_BASE_LOCAL_SOCKET_H

#include "common/base/process.h"

/* Names are abstract, so that they need no file system. Each returns a socket of messages that does
 * not block, or -1. Anybody on the node can take a name, so a call fails for another user's. */
int tpv_local_listen(const char *name);
int tpv_local_call(const char *name);

/* The process at the other end, or 0 where it is another user's. */
pid_t tpv_peer_of_own_user(int connection);

struct tpv_fds {
    int at[TPV_MAX_CHILD_FDS], count;
};

bool tpv_fds_send(int connection, const struct tpv_fds *fds);

/* Does not wait. Gives none at the end of the connection, and for any other message. */
void tpv_fds_receive(int connection, struct tpv_fds *fds);

#endif
