/* Work on a file system that may hang. It gets a process of its own, which nobody has to wait for.
 */
#ifndef TPV_BASE_APART_H
#define TPV_BASE_APART_H

#include "common/base/error.h"

#include <stdbool.h>
#include <stdio.h>

/* Returns 0, or -1 with err set. */
typedef int tpv_apart_work(const void *arg, FILE *out, struct tpv_error *err);

/* Work that is late goes on for up to half a minute, and fails here as TPV_ID_TIMEOUT. Unless
 * output is NULL, the caller frees what the work wrote, which ends with '\0'. */
int tpv_apart(tpv_apart_work *work, const void *arg, double seconds, char **output, size_t *size,
              struct tpv_error *err);

/* Returns whether the pipe's writer has ended by the deadline. */
bool tpv_copy_to_end(int from, FILE *to, double deadline);

#endif
