/* What follows the site's own test: the node is drained, the job kept off it, and its owner told.
 */
#ifndef TPV_CMD_ACT_H
#define TPV_CMD_ACT_H

#include "cmd/fault.h"

/* For the log. */
void tpv_log_action(const char *action, const char *format, ...) TPV_PRINTF(2);

/* For the node's history, which gets at most a fifth of a second. */
void tpv_note_action(const struct tpv_settings *settings, const char *action, const char *text);

/* The plugin's folder of markers. */
const char *tpv_state_folder(void);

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
