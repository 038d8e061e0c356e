/* Runs the validating step, and runs it again if its ranks never found each other. */
#ifndef TPV_PLUGIN_ATTEMPT_H
#define TPV_PLUGIN_ATTEMPT_H

#include "plugin/gate.h"

/* 0 where gate->listener holds a verdict or a refusal; otherwise err says why there is none. */
int tpv_attempts_run(struct tpv_gate *gate, const char *step_description, struct tpv_error *err);

#endif
