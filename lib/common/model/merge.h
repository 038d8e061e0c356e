/* From what single ranks have found to the report, in which what many say alike is one finding. */
#ifndef TPV_MODEL_MERGE_H
#define TPV_MODEL_MERGE_H

#include "common/base/map.h"
#include "common/model/job.h"
#include "common/model/report.h"

/* Starts as { report }. */
struct tpv_merger {
    struct tpv_report *report;
    struct tpv_map alike;
};

/* The draft's scope says whom it names. */
void tpv_merger_add(struct tpv_merger *merger, int rank, const struct tpv_finding *draft,
                    const char *format, ...) TPV_PRINTF(4);

/* Adds them all to the report, and frees the merger. */
void tpv_merger_finish(struct tpv_merger *merger);

/* The one way by which a trial's findings enter the report; wrong data and errors of unknown cause
 * are left to the diagnosis. A retest adds what the report lacks: any fault, and all that passive
 * checks find. */
void tpv_report_take_findings(struct tpv_report *report, const struct tpv_trial *trial);

#endif
