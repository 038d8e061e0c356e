#ifndef TPV_PLUGIN_SLURM_LOG_H
#define TPV_PLUGIN_SLURM_LOG_H

#include <slurm/spank.h>

/* On a node, this reaches the slurmd log and never the user. */
static inline void tpv_log_line(const char *line)
{
    slurm_info("%s", line);
}

#endif
