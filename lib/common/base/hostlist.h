/* Lists as Slurm writes them. The caller frees each result; NULL means out of memory. */
#ifndef TPV_BASE_HOSTLIST_H
#define TPV_BASE_HOSTLIST_H

#include <stddef.h>

/* "n[1-3,7],login", from names in any order and with repeats. */
char *tpv_hostlist(const char *const *names, size_t count);

/* "0-3,7", likewise. */
char *tpv_ranklist(const int *ranks, size_t count);

#endif
