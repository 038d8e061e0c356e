#ifndef TPV_BASE_NODE_NAME_H
#define TPV_BASE_NODE_NAME_H

#include <stddef.h>

/* Slurm's name for this node, or else the host's without its domain. */
void tpv_node_own_name(char *out, size_t size);

#endif
