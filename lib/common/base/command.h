/* Commands whose output is read under a deadline. No descriptor leaks to them. */
#ifndef TPV_BASE_COMMAND_H
#define TPV_BASE_COMMAND_H

#include "common/base/process.h"

#include <stdio.h>

/* The descriptor at which a child finds tpv_command.attached. */
#define TPV_ATTACHED_PATH "/proc/self/fd/3"

struct tpv_command {
    const char *const *argv; /* argv[0] is an absolute path */
    const char *const *env;  /* NULL: this process's */
    const char *attached;    /* the contents of a file for the child, or NULL */
    void (*prepare)(void);   /* runs in the child just before exec, or NULL */
    bool has_input; /* tpv_child_write feeds its standard input, which is otherwise empty */
    FILE *errors;   /* gets its standard error, which otherwise joins the output */
};

/* It starts as tpv_process_fork says. */
struct tpv_child {
    struct tpv_process process;
    int output; /* its standard output and error */
    int input;  /* or -1 */
};

/* 128 + N for signal N. A status that another part of the process has taken is never success. */
#define TPV_STATUS_UNKNOWN 255
int tpv_child_status(const struct tpv_child *child);

/* -1 with errno set. A program that cannot be run says so, and ends with status 127. */
int tpv_child_start(struct tpv_child *child, const struct tpv_command *command);

/* Returns the bytes read, 0 once the child has ended and all is read, or -1 with errno ETIMEDOUT or
 * EINTR. It returns within a tenth of a second, so that the caller can look for signals. */
ssize_t tpv_child_read(struct tpv_child *child, char *buffer, size_t size, double deadline);

/* Returns whether all of it was written. */
bool tpv_child_write(struct tpv_child *child, const char *text, double deadline);
void tpv_child_close_input(struct tpv_child *child);

/* Asks a child that still runs to end, and kills it after grace seconds. Releases all. */
void tpv_child_stop(struct tpv_child *child, double grace);

/* Runs a command to its end. Returns its status, or -1 with errno set, to ETIMEDOUT if it was too
 * slow. *output is what it printed so far, which the caller frees; NULL only without memory. */
int tpv_child_run(const struct tpv_command *command, double seconds, char **output);

#endif
