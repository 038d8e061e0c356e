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

#define TPV_MAX_CHILD_FDS 24

struct tpv_program {
    const char *file; /* looked up in PATH unless it has a slash; NULL for argv[0] */
    const char *const *argv;
    const char *const *changes; /* "NAME=VALUE" or, to unset it, "NAME"; of two the later holds */
    int change_count;
    const int *fds; /* copied to the child's descriptors from 3 on */
    int fd_count;
    int output; /* for its standard output and error; 0 to leave it this process's */
};

/* For the library, whose caller may be too large to fork. The child has this process's variables,
 * with the changes, and no standard input. Returns an error number. */
int tpv_process_spawn(struct tpv_process *process, const struct tpv_program *program);

/* Returns as fork does. The child has a session of its own and default signals, ignores
 * notices.h, and dies with the calling thread. */
pid_t tpv_process_fork(struct tpv_process *process);

/* In a process that has just been forked. */
void tpv_close_from(int first);

/* Takes in a status as waitpid gives it. */
void tpv_process_note(struct tpv_process *process, int status);

/* Takes in what has happened to it, and returns whether it has ended. */
bool tpv_process_has_ended(struct tpv_process *process);
bool tpv_process_ends_by(struct tpv_process *process, double deadline);

#endif
