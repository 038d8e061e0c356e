/* A report is its JSON document: every format and accessor derives from that. */
#ifndef TPV_MODEL_REPORT_H
#define TPV_MODEL_REPORT_H

#include "common/base/error.h"
#include "common/model/json.h"

#include <stdbool.h>

#define TPV_REPORT_SCHEMA 1

/* json holds, beyond the members of the first example in docs/reports.md:
 *   version, job (Slurm's id, or null), world (the rank count, also where ranks is left out),
 *   shared (ranks share a GPU), nccl ({version, path} or null),
 *   site ({option: value} for each expectation, threshold and waiver in force),
 *   ranks[].gpu.index, ranks[].rates ({name: value}), links ([{from, to, name, value}]),
 *   findings[].suspects (ranks; only where no culprit is certain).
 * The metrics of `collectives` hold sizes: [{collective, bytes, us, algbw_gbps, busbw_gbps}].
 * A task other than the leader has empty ranks, checks and links. */
struct tpv_report {
    json_t *json;
    bool leader, node_leader;
    bool verbose;
    json_t *texts; /* what tpv_report_finding has handed out */
};

/* Culprits come from ranks, which also names their nodes and GPUs, and from nodes. */
struct tpv_finding {
    const char *check; /* a check's name, or "launch", "bootstrap", "baseline" or "report" */
    enum tpv_verdict verdict;
    const int *ranks;
    int nranks;
    const char *const *nodes;
    int nnodes;
    const int *suspects;
    int nsuspects;
    const char *remedy;
    enum tpv_id id;
    const char *gpu; /* the UUID of a culprit that has no rank, or NULL */
};

/* The message stands as given, so it names the culprit itself. Keeps the findings in order of
 * gravity, and raises the verdict and the check's status to match. */
void tpv_report_add(struct tpv_report *report, const struct tpv_finding *finding,
                    const char *format, ...) TPV_PRINTF(3);

enum tpv_verdict tpv_report_gravest(const struct tpv_report *report);

/* "n2 GPU 5 (0000:9b:00.0)", or "n2 rank 5" without a GPU. */
struct tpv_rank_text {
    char text[192];
};
struct tpv_rank_text tpv_report_rank_text(const struct tpv_report *report, int rank);
#define TPV_RANK(report, rank) (tpv_report_rank_text(report, rank).text)

#endif
