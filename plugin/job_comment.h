/* The verdict in the job's record: see common/handoff/comment.h. */
#ifndef TPV_PLUGIN_JOB_COMMENT_H
#define TPV_PLUGIN_JOB_COMMENT_H

#include "plugin/gate.h"

/* Writes the gate's verdict, or with an answer what was found after a failure. Where Slurm is slow
 * or refuses, the record goes without it. */
void tpv_job_comment(struct tpv_gate *gate, const char *answer);

#endif
