/* --after: was it the program or the machine? */
#ifndef TPV_PLUGIN_AFTER_H
#define TPV_PLUGIN_AFTER_H

#include "plugin/gate.h"

/* Whether an exit status calls for that question, and is not that of a stop that somebody asked
 * for. Under --kill-on-bad-exit one task's failure gets the others SIGTERM, which srun then
 * reports. */
bool tpv_after_is_due(int status, bool may_kill_on_bad_exit);

/* Answers it for a subject whose failure is set, unless the options or the job's state forbid. */
void tpv_after_run(const struct tpv_site *site, const struct tpv_user_options *user,
                   struct tpv_subject *subject);

#endif
