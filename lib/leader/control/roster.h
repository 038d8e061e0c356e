/* Who is in the job: tpv_job's members and nodes, from what the agents and ranks have said. */
#ifndef TPV_CONTROL_ROSTER_H
#define TPV_CONTROL_ROSTER_H

#include "common/model/job.h"

/* Lists size members, in the hub's memory. expected_nodes, unless NULL, names the nodes of those
 * that never arrived. May be called again for a job that has grown. */
int tpv_roster_list(struct tpv_job *job, int size, const char *const *expected_nodes,
                    struct tpv_error *err);

/* Takes in the trial that started the ranks: each member's facts, and who shares a GPU. */
void tpv_roster_adopt(struct tpv_job *job, const struct tpv_trial *startup);

/* The index of that node, or -1. */
int tpv_roster_node(const struct tpv_job *job, const char *name);

#endif
