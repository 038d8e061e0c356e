/* A step's own --time runs from its creation, but is meant for the program. */
#ifndef TPV_PLUGIN_STEP_TIME_H
#define TPV_PLUGIN_STEP_TIME_H

#include "plugin/gate.h"

/* Often, during the validation: lifts the limit once that has taken more than a moment. */
void tpv_step_time_lift(struct tpv_gate *gate);

/* After it: sets the limit again, longer by the minutes that were begun. */
void tpv_step_time_repay(struct tpv_gate *gate);

#endif
