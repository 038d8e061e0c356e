/* Starting and reaping child processes. No shell is involved. */
#ifndef TPV_BASE_PROCESS_H
#define TPV_BASE_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* Starts zeroed. */
struct tpv_process {
    pid_t pid;
    bool stopped, ended;
    bool vanished; /* it ended, and the caller took or ignored its status */
    int status;    /* as waitpid gives it */
};

/* For the library, whose caller may be too large to fork. The child's descriptors from 3 on are
 * copies of those given, and it has no standard input. Returns an error number. */
int tpv_process_spawn(struct tpv_process *process, const char *program, char *const argv[],
                      char *const env[], const int *fds, int count);

/* Returns as fork does. The child has a session of its own and default signals, ignores
 * notices.h, and dies with the calling thread. */
pid_t tpv_process_fork(struct tpv_process *process);

/* In a process that has just been forked. */
void tpv_close_from(int first);

/* Takes in what has happened to it, and returns whether it has ended. */
bool tpv_process_has_ended(struct tpv_process *process);
bool tpv_process_ends_by(struct tpv_process *process, double deadline);

#endif
