/* The job's place in the network, and findings on what many of its nodes share there. */
#ifndef TPV_DIAGNOSE_FABRIC_H
#define TPV_DIAGNOSE_FABRIC_H

#include "common/model/job.h"
#include "common/model/names.h"
#include "leader/locate/locator.h"

/* The place of each of these ranks, which ascend. A rail is a place among a node's ranks in the
 * job. False without memory. */
bool tpv_fabric_places(const struct tpv_job *job, const int *ranks, int count,
                       struct tpv_position *out);

/* A zone of the job, by one of its members. */
struct tpv_zone_case {
    enum tpv_zone_kind kind;
    int rank;
    bool one_leaf;
    const char *rail, *adapter; /* "the rail of GPU 3", or NULL for all; its adapter, or "" */
    enum tpv_verdict verdict;
    const char *check;
    const char *event, *particulars; /* "the run hangs", " (in collectives)" */
};
void tpv_report_zone(const struct tpv_job *job, const struct tpv_zone_case *zone,
                     struct tpv_report *report);

#endif
