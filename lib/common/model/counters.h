/* Error counters, which a later run on the same node compares with its own. */
#ifndef TPV_MODEL_COUNTERS_H
#define TPV_MODEL_COUNTERS_H

#include "common/base/pool.h"

#include <stdio.h>

/* A part is a GPU's UUID, a port such as "mlx5_0:1", or one of these. */
#define TPV_PART_NODE "node"
#define TPV_PART_JOB "job"

/* Of the node: when the run began, on the clock of the kernel's log. */
#define TPV_COUNTER_CLOCK "clock_ms"

/* Of the counters of a part that was read, those at 0 are left out, except for its first. */
struct tpv_counter {
    const char *node; /* NULL in a rank's result */
    const char *part, *name;
    double value;
};

struct tpv_counters {
    struct tpv_counter *at;
    int count;
};

/* Writes that node's as one line of words, each "PART/NAME=VALUE". */
void tpv_counters_write(FILE *out, struct tpv_counters counters, const char *node);

/* Finds one in such a line. False where the line does not have the part. */
bool tpv_counter_find(const char *line, const char *part, const char *name, double *value);

#endif
