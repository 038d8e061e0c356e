/* Lists as Slurm writes them. The caller frees each result; NULL means out of memory. */
#ifndef TPV_BASE_HOSTLIST_H
#define TPV_BASE_HOSTLIST_H

#include "common/base/strings.h"

#include <stddef.h>

/* "n[1-3,7],login", from names in any order and with repeats. */
char *tpv_hostlist(const char *const *names, size_t count);

/* The reverse: adds the names of such a list, in which blanks separate too. It refuses more than
 * TPV_MAX_HOSTS. The error is a clause that quotes nothing. */
#define TPV_MAX_HOSTS 65536
int tpv_host_names(struct tpv_strings *names, const char *list, struct tpv_error *err);

/* "0-3,7", likewise. */
char *tpv_ranklist(const int *ranks, size_t count);

#endif
