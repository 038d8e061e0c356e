/* Runs the validating step: again if Slurm did not answer, and in another way if it was refused or
 * its ranks never found each other. */
#ifndef TPV_PLUGIN_ATTEMPT_H
#define TPV_PLUGIN_ATTEMPT_H

#include "plugin/gate.h"

/* 0 where gate->listener holds a verdict or a refusal; otherwise err says why there is none. */
int tpv_attempts_run(struct tpv_gate *gate, struct tpv_error *err);

/* Lets a step that has answered come to its end, and first has it start the program if so told. */
void tpv_attempt_finish(struct tpv_gate *gate, bool start_program);

#endif
