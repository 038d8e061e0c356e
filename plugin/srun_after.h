/* --after in an srun within an allocation. One with its own has lost it by the time it exits. */
#ifndef TPV_PLUGIN_SRUN_AFTER_H
#define TPV_PLUGIN_SRUN_AFTER_H

#include "plugin/gate.h"

/* In the main thread, before the step is launched. All of these must last. */
void tpv_srun_after_prepare(const struct tpv_site *site, const struct tpv_user_options *user,
                            struct tpv_subject *subject);

/* As srun exits with the status of a program that has started. */
void tpv_srun_after_run(int status);

#endif
