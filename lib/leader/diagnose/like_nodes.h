/* Nodes with the same model of GPU should be alike. What they all share is design. */
#ifndef TPV_DIAGNOSE_LIKE_NODES_H
#define TPV_DIAGNOSE_LIKE_NODES_H

#include "common/model/job.h"
#include "common/model/report.h"

/* A node, as its ranks add up. */
struct tpv_node {
    int rank, ranks;               /* the one that speaks for it, and how many it has */
    const struct tpv_facts *facts; /* that rank's */
};
struct tpv_nodes {
    struct tpv_node *at; /* by the job's numbers; the caller frees them */
    int count;           /* 0 without memory, which is reported */
};
struct tpv_nodes tpv_list_nodes(const struct tpv_job *job, struct tpv_report *report);

/* Their GPUs, versions, ports and settings. */
void tpv_compare_nodes(const struct tpv_job *job, struct tpv_report *report);

#endif
