#ifndef TPV_BASE_PATH_H
#define TPV_BASE_PATH_H

#include <stddef.h>

/* In place: %j becomes the job or "none", %n the node, %t the time in UTC, and %% a %. Any other
 * stays as it is. */
void tpv_path_expand(char *path, size_t size);

#endif
