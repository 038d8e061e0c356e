/* Ranks and nodes as a message names them. Long lists are cut. Each value lasts to the end of the
 * full expression that holds the call. */
#ifndef TPV_MODEL_NAMES_H
#define TPV_MODEL_NAMES_H

#include "common/model/job.h"
#include "common/model/report.h"

struct tpv_name {
    char text[400];
};

/* "n[1-3]" */
struct tpv_name tpv_name_nodes(const struct tpv_job *job, const int *ranks, int count);

/* "n2 GPU 5 (0000:9b:00.0)" for one, else "ranks 0-3,7 on n[1-2]". */
struct tpv_name tpv_name_ranks(const struct tpv_job *job, const struct tpv_report *report,
                               const int *ranks, int count);

/* What to do about the broken nodes of these ranks. repair is a sentence for their administrator.
 */
struct tpv_name tpv_name_remedy(const struct tpv_job *job, const int *ranks, int count,
                                const char *repair);

const char *tpv_node_name(const struct tpv_job *job, int rank);

#endif
