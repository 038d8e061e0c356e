/* What can be wrong with an RDMA port, and how each trouble is told and judged. */
#ifndef TPV_DIAGNOSE_ADAPTER_TROUBLES_H
#define TPV_DIAGNOSE_ADAPTER_TROUBLES_H

#include "common/model/job.h"
#include "common/model/names.h"
#include "leader/diagnose/adapter_table.h"

struct tpv_port_review {
    const struct tpv_job *job;
    struct tpv_report *report;
    struct tpv_port_table table;
    bool nccl_worked; /* across nodes, and not over sockets */
};

/* What is to be said of one port. */
struct tpv_port_case {
    enum tpv_id id;
    enum tpv_verdict verdict;
    const struct tpv_transfer *sample;
    const char *remedy; /* or NULL */
    char clause[900];
};

struct tpv_port_trouble {
    bool (*has)(const struct tpv_port_review *r, const struct tpv_port_row *row);

    /* nodes is how many have this trouble. */
    struct tpv_port_case (*describe)(const struct tpv_port_review *r,
                                     const struct tpv_port_row *row, int nodes);
    const char *event; /* where a switch or a rail may be behind it, else NULL */
};

static inline int tpv_port_node(const struct tpv_port_review *r, const struct tpv_port_row *row)
{
    return r->job->members[row->own->rank].node;
}

static inline bool tpv_is_wrong(const struct tpv_transfer *failure)
{
    return failure->end == TPV_TRANSFER_WRONG;
}

/* Nearest to the adapter first, until one without has. */
extern const struct tpv_port_trouble tpv_port_troubles[];

/* "n2 mlx5_3 port 1 (of GPU 3, 0000:9b:00.0)" */
struct tpv_name tpv_name_port(const struct tpv_port_review *r, const struct tpv_port_row *row);

/* "at 4 KiB, no answer in 3 s" */
struct tpv_name tpv_tell_failure(const struct tpv_transfer *failure);

#endif
