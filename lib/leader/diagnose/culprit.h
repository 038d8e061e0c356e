/* From a culprit to its finding. */
#ifndef TPV_DIAGNOSE_CULPRIT_H
#define TPV_DIAGNOSE_CULPRIT_H

#include "common/model/names.h"
#include "leader/diagnose/workaround.h"

/* excuse, unless NULL, is why the culprit need not be broken, and makes the finding a warning. */
void tpv_report_culprit(const struct tpv_retests *retests, const struct tpv_culprit *culprit,
                        const struct tpv_workaround *workaround, const char *excuse);

/* Reports a failing group as a mistake in the set-up, if the workaround shows it to be one. */
bool tpv_report_as_setup(const struct tpv_retests *retests, const struct tpv_group *group,
                         const struct tpv_workaround *workaround);

/* Lists the job's ranks that a culprit stands for; out has room for all ranks of the retests. */
int tpv_culprit_ranks(const struct tpv_retests *retests, const struct tpv_culprit *culprit,
                      int *out);

/* What to do about the broken nodes of these ranks. repair is a sentence for their administrator.
 */
struct tpv_name tpv_hardware_remedy(const struct tpv_retests *retests, struct tpv_ranks ranks,
                                    const char *repair);

#endif
