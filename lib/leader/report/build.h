/* The frame of a report, before any finding. */
#ifndef TPV_REPORT_BUILD_H
#define TPV_REPORT_BUILD_H

#include "common/model/job.h"
#include "common/model/report.h"

/* A passing report of no ranks. NULL when out of memory. */
struct tpv_report *tpv_report_new(const struct tpv_settings *settings, const char *bootstrap,
                                  int world);

/* Lists the job's ranks, and what they have in common. */
void tpv_report_describe_job(struct tpv_report *report, const struct tpv_job *job);

/* For each of the job's nodes, the findings that its tasks are told: the leading ones and the
 * node's own, with long lists cut short. NULL when out of memory. */
struct tpv_findings *tpv_report_digests(const struct tpv_report *report, const struct tpv_job *job,
                                        struct tpv_pool *pool);

#endif
