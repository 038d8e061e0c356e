/* Who is in the job: tpv_job's members and nodes, from what the agents and ranks have said. */
#ifndef TPV_CONTROL_ROSTER_H
#define TPV_CONTROL_ROSTER_H

#include "common/model/job.h"

/* Lists size members. expected is an array with each rank's node as the launcher has it, or NULL;
 * it names those that never arrived. May be called again for a job that has grown. */
int tpv_roster_list(struct tpv_job *job, int size, const json_t *expected, struct tpv_error *err);

/* Takes in the startup: each member's facts and GPU, and who shares one. */
void tpv_roster_adopt(struct tpv_job *job, const struct tpv_trial *startup);

/* The index of that node, or -1. */
int tpv_roster_node(const struct tpv_job *job, const char *name);

void tpv_roster_clear(struct tpv_job *job);

#endif
