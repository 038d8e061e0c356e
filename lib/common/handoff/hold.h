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

#define TPV_ENV_HOLD "SLURM_TP_VALIDATE_HOLD" /* SECONDS of its own running that a task waits */
#define TPV_ENV_HOLD_KEY "SLURM_TP_VALIDATE_KEY"

/* What the program is told: the verdict, a blank, and the culprit nodes as a host list. */
#define TPV_OUTCOME_TEXT 8192

/* The variables of a task. set is given NULL to unset one. */
struct tpv_task_variables {
    void *arg;
    const char *(*get)(void *arg, const char *name);
    void (*set)(void *arg, const char *name, const char *value);
};

extern const struct tpv_task_variables tpv_own_variables; /* this process's */

/* Sets TP_VALIDATE_VERDICT and TP_VALIDATE_CULPRITS, unless outcome is NULL or empty. */
void tpv_outcome_export(const struct tpv_task_variables *variables, const char *outcome);

/* A socket for tpv_hold_task. It stays in the network namespace in which it was made. */
int tpv_hold_socket(void);

/* In each of the node's tasks, which number that many. Takes the socket over. Returns once the
 * program may start, and otherwise exits. */
void tpv_hold_task(const struct tpv_task_variables *variables, int socket, int tasks);

/* Returns false where no task has called within that many seconds. */
bool tpv_hold_release(const char *key, const char *node, int status, const char *outcome,
                      double seconds);

#endif
