/* From a culprit to its finding. */
#ifndef TPV_DIAGNOSE_CULPRIT_H
#define TPV_DIAGNOSE_CULPRIT_H

#include "common/model/names.h"
#include "leader/diagnose/workaround.h"

/* Searches for what works round each culprit of the conclusion, and reports it as the proof
 * allows. Does the same for a failure that is unexplained, but reports that only if it has a known
 * cause. Returns whether it has one. open is what works round it. */
bool tpv_report_culprits(struct tpv_retests *retests, const struct tpv_conclusion *found,
                         struct tpv_workaround *open);

/* Lists the job's ranks that a culprit stands for; out has room for all ranks of the retests. */
int tpv_culprit_ranks(const struct tpv_retests *retests, const struct tpv_culprit *culprit,
                      int *out);

/* What to do about the broken nodes of these ranks. repair is a sentence for their administrator.
 */
struct tpv_name tpv_hardware_remedy(const struct tpv_job *job, const struct tpv_report *report,
                                    struct tpv_ranks ranks, const char *repair);

#endif
