/* What follows the site's own test: the node is drained, the job kept off it, and its owner told.
 */
#ifndef TPV_CMD_ACT_H
#define TPV_CMD_ACT_H

#include "common/config/settings.h"

struct tpv_fault {
    const char *message;
    bool drains;
    bool corrupts;       /* it keeps a job off even where the node cannot be drained */
    bool only_with_gpus; /* a node without GPUs shows it too */
};

/* The job that this prolog is for, or 0. */
unsigned tpv_prolog_job(enum tpv_when when);

/* Forgets what an earlier prolog of that job has left on this node. */
void tpv_act_afresh(unsigned job);

/* In an epilog. Says so on standard error, if it has. */
bool tpv_job_has_timed_out(double deadline);

/* Says what it does on standard error, and returns the command's exit status by the deadline.
 * Under slurmd, what Slurm has not answered by then is carried on in the background. */
int tpv_act(const struct tpv_settings *settings, const struct tpv_fault *fault, double deadline);

#endif
