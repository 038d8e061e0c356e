/* What one rank learns from one check. */
#ifndef TPV_MODEL_RESULT_H
#define TPV_MODEL_RESULT_H

#include "common/config/settings.h"
#include "common/model/counters.h"
#include "common/model/finding.h"
#include "common/model/transfer.h"

/* How the ranks' values of a metric become the report's. */
enum tpv_fold { TPV_FOLD_MIN, TPV_FOLD_MAX, TPV_FOLD_SUM };

struct tpv_metric {
    const char *name;
    double value;
    enum tpv_fold fold;
};

/* One timed case of `collectives`. */
struct tpv_timing {
    const char *collective;
    size_t bytes;
    double us, algbw_gbps, busbw_gbps;
    double expected_gbps; /* the bus bandwidth, or 0 */
};

/* The smallest case of `collectives` that gave wrong data. */
struct tpv_first_wrong {
    const char *collective; /* NULL where there is none */
    const char *reduction, *type;
    size_t bytes;
    bool smaller_pass, everywhere;
};

/* Of all but the numbers, the report has the lowest rank's. */
struct tpv_metrics {
    TPV_ARRAY(struct tpv_metric) numbers;
    TPV_ARRAY(struct tpv_timing) sizes;
    struct tpv_first_wrong first_wrong;
    const char *network; /* that NCCL chose, or NULL */
};

struct tpv_rates {
    struct tpv_figure *at;
    int count;
};

struct tpv_link_rate {
    int from, to; /* ranks of the job; a rank leaves from to the leader */
    const char *name;
    double value;
    double expected; /* or 0 */
};

/* Its pool holds all that it points to, except text that lasts as long as the program. */
struct tpv_result {
    struct tpv_pool pool;
    const struct tpv_waivers *waivers; /* NULL in the leader */
    int check;                         /* into the catalogue */
    double seconds;
    unsigned cases;      /* run to their end, right or wrong; with none, the check was skipped */
    unsigned wrong;      /* calls of tpv_result_wrong */
    const char *symptom; /* the first of them */
    const char *detail;
    TPV_ARRAY(struct tpv_finding) findings;
    struct tpv_metrics metrics;
    struct tpv_rates rates, expected;
    TPV_ARRAY(struct tpv_link_rate) links;
    struct tpv_transfers transfers;
    struct tpv_counters counters;
};

void tpv_result_init(struct tpv_result *res, int check, const struct tpv_waivers *waivers);
void tpv_result_clear(struct tpv_result *res);

/* Adds a clause to the detail, once: what ran, or what was skipped and why. */
void tpv_result_note(struct tpv_result *res, const char *format, ...) TPV_PRINTF(2);

/* Wrong data whose source this rank cannot know. Retests will look for the culprit. */
void tpv_result_wrong(struct tpv_result *res, const char *format, ...) TPV_PRINTF(2);

/* Something this rank can judge by itself; a note, if it is waived. The report puts the culprit's
 * name in front, as in "n2 GPU 5 (0000:9b:00.0): MESSAGE", and merges what ranks say alike. */
void tpv_result_add(struct tpv_result *res, const struct tpv_finding *draft, const char *format,
                    ...) TPV_PRINTF(3);

/* Names are as those of figures. */
void tpv_result_metric(struct tpv_result *res, const char *name, double value, enum tpv_fold fold);

/* A speed of this rank's GPU or of its link to a peer: more is better. The report keeps each, and
 * they are compared with their like and with a baseline. expected is 0 where it is not known. */
void tpv_result_rate(struct tpv_result *res, const char *name, double value, double expected);
void tpv_result_link_rate(struct tpv_result *res, int peer_job_rank, const char *name, double value,
                          double expected);

/* Each gives NULL where there is none of that name. */
struct tpv_metric *tpv_metric_named(const struct tpv_metrics *metrics, const char *name);
struct tpv_figure *tpv_rate_named(struct tpv_rates rates, const char *name);

void tpv_rate_set(struct tpv_pool *pool, struct tpv_rates *rates, const char *name, double value);

#endif
