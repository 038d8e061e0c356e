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

/* What a node's tasks are told. */
struct tpv_digest {
    struct tpv_findings
        findings; /* the leading ones and the node's own, with long lists cut short */
    struct tpv_counters counters;
};

/* One for each of the job's nodes. NULL when out of memory. */
struct tpv_digest *tpv_report_digests(const struct tpv_report *report, const struct tpv_job *job,
                                      struct tpv_pool *pool);

#endif
