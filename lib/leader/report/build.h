/* The frame of a report, before any finding. */
#ifndef TPV_REPORT_BUILD_H
#define TPV_REPORT_BUILD_H

#include "common/model/job.h"
#include "common/model/report.h"

/* A passing report of no ranks. NULL when out of memory. */
struct tpv_report *tpv_report_new(const struct tpv_settings *settings, const char *bootstrap,
                                  int world);

/* Takes over a document that the leader has sent. */
void tpv_report_adopt(struct tpv_report *report, json_t *consumed);

/* Lists the job's ranks, and what they have in common. */
void tpv_report_describe_job(struct tpv_report *report, const struct tpv_job *job);

/* For each of the job's nodes, what its tasks are told: the verdict, the leading findings and the
 * node's own, with long lists cut short. An array. */
json_t *tpv_report_digests(const struct tpv_report *report, const struct tpv_job *job);

#endif
