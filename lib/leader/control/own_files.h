/* The programs that are installed with this library, and the libraries that they need. */
#ifndef TPV_CONTROL_OWN_FILES_H
#define TPV_CONTROL_OWN_FILES_H

#include "common/base/error.h"
#include "common/handoff/container.h"

#include <limits.h>

#define TPV_RANK_PROGRAM "tpv-rank"

int tpv_own_program(const char *name, char path[static PATH_MAX], struct tpv_error *err);

/* Adds to an order its files from TPV_ORDER_RANK on, which the caller closes, also after a failure.
 */
int tpv_own_files_open(struct tpv_fds *order, struct tpv_error *err);

#endif
