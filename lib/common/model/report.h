/* All that a run has found. Every format and accessor derives from this. */
#ifndef TPV_MODEL_REPORT_H
#define TPV_MODEL_REPORT_H

#include "common/model/gpu.h"
#include "common/model/nccl_log.h"
#include "common/model/nccl_origin.h"
#include "common/model/nccl_settings.h"
#include "common/model/result.h"

#define TPV_REPORT_SCHEMA 1

/* In order of gravity. */
enum tpv_status {
    TPV_STATUS_SKIP,
    TPV_STATUS_PASS,
    TPV_STATUS_WARN,
    TPV_STATUS_ERROR,
    TPV_STATUS_FAIL
};
const char *tpv_status_word(size_t status); /* a tpv_vocabulary */

struct tpv_report_rank {
    const char *node;
    struct tpv_gpu gpu;
    int gpu_index;
    struct tpv_rates rates, expected;
    const char *serial, *vbios, *driver, *leaf; /* each may be NULL */
};

struct tpv_report_check {
    const char *name;
    enum tpv_status status;
    long long cases;
    double seconds;
    const char *detail;
    struct tpv_metrics metrics;
};

struct tpv_site_option {
    const char *name, *value;
};

struct tpv_report_nccl {
    const char *version, *path; /* "" without NCCL */
    struct tpv_nccl_origin origin;
    struct tpv_nccl_settings settings; /* the first rank's */

    /* From the first trial's logs. Text may be NULL. */
    const char *network, *plugin;
    enum tpv_nccl_use gpudirect, nvls, mnnvl; /* on where any rank has it on */
    int clique;
    struct tpv_nccl_connections connections; /* of all ranks */
    struct tpv_rates adapters;               /* the first rank's, in Gb/s */
    struct tpv_names warnings;
};

/* How much of the network a run has tried. */
struct tpv_coverage {
    bool known;
    long long node_pairs, timed_pairs;
    int ports; /* that data was sent through */
};

struct tpv_findings {
    struct tpv_finding *at;
    int count;
};

/* tp-validate-report(5) describes the members. All text is one line of valid UTF-8. A task other
 * than the leader has no ranks, checks, links and transfers, and only its own node's counters. */
struct tpv_report {
    struct tpv_pool pool;
    const char *version, *bootstrap;
    const char *time; /* "" in a report that was stored without it */
    enum tpv_verdict verdict;
    enum tpv_level level;
    enum tpv_backend backend;
    enum tpv_when when;
    long long job; /* 0 outside Slurm */
    long long seed;
    double seconds;
    int world;
    bool drill, shared;
    struct tpv_report_nccl nccl;
    TPV_ARRAY(struct tpv_site_option) site;
    struct {
        bool given;
        int compared, dropped;
    } baseline;

    struct tpv_findings findings; /* gravest first */
    struct tpv_findings waived;
    TPV_ARRAY(struct tpv_report_rank) ranks;
    TPV_ARRAY(struct tpv_report_check) checks;
    TPV_ARRAY(struct tpv_link_rate) links;
    struct tpv_transfers transfers;
    struct tpv_coverage coverage;
    struct tpv_counters counters;

    /* Not stored. */
    struct tpv_waivers waivers;
    bool leader, node_leader, verbose;
    const char **handed_out; /* tpv_report_finding's text for each field of each finding */
};

/* The message stands as given, so it names the culprit itself. Keeps the findings in order of
 * gravity, and raises the verdict and the check's status to match, unless the finding is waived. */
void tpv_report_add(struct tpv_report *report, const struct tpv_finding *draft, const char *format,
                    ...) TPV_PRINTF(3);

/* Whether it holds such a finding, waived or not. rank is one that it must concern, or -1. */
bool tpv_report_has(const struct tpv_report *report, const struct tpv_finding *like, int rank);

/* Of a run after a program has failed: "fault", "program", "none" or "unknown". Else NULL. */
const char *tpv_report_answer(const struct tpv_report *report);

/* A rank that the report does not list has no node and no GPU. */
const struct tpv_report_rank *tpv_report_rank(const struct tpv_report *report, int rank);

/* "12 of 66 pairs of nodes timed, 96 RDMA ports tested"; or "". */
struct tpv_coverage_text {
    char text[128];
};
struct tpv_coverage_text tpv_report_coverage(const struct tpv_report *report);

/* The ranks' distinct nodes. */
struct tpv_names tpv_report_nodes(const struct tpv_report *report, struct tpv_pool *pool);

/* Those of the check that has timed collectives by size; empty where none has. */
const struct tpv_metrics *tpv_report_timings(const struct tpv_report *report);

#endif
