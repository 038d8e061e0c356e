/* Tells the validating step whose software to test. */
#ifndef TPV_PLUGIN_SOFTWARE_H
#define TPV_PLUGIN_SOFTWARE_H

#include "plugin/gate.h"

/* Fills in the gate's software, and adds to the description of its step. */
void tpv_software_describe(struct tpv_gate *gate);

#endif
