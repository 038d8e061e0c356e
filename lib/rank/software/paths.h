/* Small questions about files. */
#ifndef TPV_RANK_SOFTWARE_PATHS_H
#define TPV_RANK_SOFTWARE_PATHS_H

#include "common/config/settings.h"

typedef char tpv_path[TPV_MAX_PATH];

/* Each says whether there is such a file, and leaves out empty if not. */
bool tpv_path_exists(tpv_path out, const char *format, ...) TPV_PRINTF(2);
bool tpv_path_matches(tpv_path out, const char *folder, const char *pattern); /* the last match */
bool tpv_path_of_command(tpv_path out, const char *name); /* as Slurm finds it */

/* Cuts off the last name. */
void tpv_path_up(tpv_path path);

/* Asks the loader which files an ELF object would load, which runs nothing of it. A path for which
 * it has no answer stays as it is. Returns whether there is an NCCL among them. */
bool tpv_path_of_linked(const char *object, tpv_path nccl, tpv_path cublas);

#endif
