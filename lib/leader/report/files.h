/* Stored reports. */
#ifndef TPV_REPORT_FILES_H
#define TPV_REPORT_FILES_H

#include "common/model/report.h"

/* Reads a stored report of any release into one that starts zeroed. The caller frees its pool. */
int tpv_report_load(const char *path, struct tpv_report *out, struct tpv_error *err);

/* Warns of each rate that has really dropped since the baseline. */
void tpv_baseline_compare(struct tpv_report *report, const struct tpv_report *baseline);

#endif
