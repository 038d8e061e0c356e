/* A step must be launched before its credential expires, however long its validation takes. So its
 * tasks start at once, and wait before they become the program. They are released by a task of ours
 * on their own node, over a local socket that is named after the validation's key. */
#ifndef TPV_HANDOFF_HOLD_H
#define TPV_HANDOFF_HOLD_H

#include <signal.h>
#include <stdbool.h>

/* In place of an exit status. */
#define TPV_START_PROGRAM (-1)

/* Starts the program too. It is a last resort, since it would kill one that has started. */
#define TPV_START_SIGNAL (SIGRTMAX - 7)

/* A socket for tpv_hold_wait. It stays in the network namespace in which it was made. */
int tpv_hold_socket(void);

/* In each of the node's tasks, which number that many. Takes the socket over. Returns whether the
 * task was released within that many seconds of its own running, and then with what. */
bool tpv_hold_wait(int socket, const char *key, const char *node, int tasks, double seconds,
                   int *status);

/* Returns false where no task has called within that many seconds. */
bool tpv_hold_release(const char *key, const char *node, int status, double seconds);

#endif
