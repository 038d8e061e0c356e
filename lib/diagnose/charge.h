/* From a culprit to its finding. */
#ifndef TPV_DIAGNOSE_CHARGE_H
#define TPV_DIAGNOSE_CHARGE_H

#include "diagnose/detour.h"

/* excuse, unless NULL, is why the culprit need not be broken, and makes the finding a warning. */
void tpv_charge(const struct tpv_inquiry *inquiry, const struct tpv_culprit *culprit,
                const struct tpv_detour *detour, const char *excuse);

/* Reports a failing group as a mistake in the set-up, if the detour shows it to be one. */
bool tpv_charge_setup(const struct tpv_inquiry *inquiry, const struct tpv_group *group,
                      const struct tpv_detour *detour);

/* Lists the job's ranks that a culprit stands for; out has room for the inquiry's. */
int tpv_culprit_ranks(const struct tpv_inquiry *inquiry, const struct tpv_culprit *culprit,
                      int *out);

#endif
