/* Reports on disk. */
#ifndef TPV_REPORT_FILES_H
#define TPV_REPORT_FILES_H

#include "common/model/report.h"

/* Before the checks: whether tpv_report_write will be able to. Leaves an existing file alone. */
int tpv_report_check_path(const char *path, struct tpv_error *err);

/* Atomically. */
int tpv_report_write(const struct tpv_report *report, const char *path, struct tpv_error *err);

/* Before the checks: reads a stored report of any release. */
int tpv_baseline_load(const char *path, json_t **out, struct tpv_error *err);

/* Warns of each rate that has really dropped since the baseline. */
void tpv_baseline_compare(struct tpv_report *report, const json_t *baseline);

#endif
