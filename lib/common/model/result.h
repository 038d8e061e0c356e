/* What one rank learns from one check. */
#ifndef TPV_MODEL_RESULT_H
#define TPV_MODEL_RESULT_H

#include "common/base/error.h"
#include "common/model/json.h"

#include <stdbool.h>

/* Whom a finding names. */
enum tpv_scope {
    TPV_SCOPE_GPU,  /* this rank, its GPU and its node */
    TPV_SCOPE_NODE, /* this node */
    TPV_SCOPE_JOB,  /* nobody */
};

/* How the ranks' values of a metric become the report's. */
enum tpv_fold { TPV_FOLD_MIN, TPV_FOLD_MAX, TPV_FOLD_SUM };

struct tpv_result {
    unsigned cases;    /* run to their end, right or wrong; with none, the check was skipped */
    unsigned wrong;    /* calls of tpv_result_wrong */
    char symptom[512]; /* the first of them */
    char detail[1024];
    json_t *findings; /* [{verdict, scope, peer, message, remedy}] */
    json_t *metrics;  /* {name: [value, fold]} */
    json_t *rates;    /* {name: value} */
    json_t *links;    /* [{peer, name, value}] */
    json_t *extra;    /* {name: any}: the lowest rank's joins the report's metrics as it is */
};

int tpv_result_init(struct tpv_result *res, struct tpv_error *err);
void tpv_result_clear(struct tpv_result *res);

/* Adds a clause to the detail, once: what ran, or what was skipped and why. */
void tpv_result_note(struct tpv_result *res, const char *format, ...) TPV_PRINTF(2);

/* Wrong data whose source this rank cannot know. Retests will look for the culprit. */
void tpv_result_wrong(struct tpv_result *res, const char *format, ...) TPV_PRINTF(2);

/* Something this rank can judge by itself. The report puts the culprit's name in front, as in
 * "n2 GPU 5 (0000:9b:00.0): MESSAGE", and merges equal findings of several ranks. A message is a
 * clause in lower case; a remedy is a sentence or two. */
void tpv_result_finding(struct tpv_result *res, enum tpv_verdict verdict, enum tpv_scope scope,
                        const char *remedy, const char *format, ...) TPV_PRINTF(5);

/* The same, of the link between this rank and another, named by its rank in the job. */
void tpv_result_link_finding(struct tpv_result *res, enum tpv_verdict verdict, int peer_job_rank,
                             const char *remedy, const char *format, ...) TPV_PRINTF(5);

/* Of the finding that was added last: its id, and the GPU that it names in place of the rank's. */
void tpv_result_identify(struct tpv_result *res, enum tpv_id id);
void tpv_result_name_gpu(struct tpv_result *res, const char *uuid);

/* Names are lower_snake_case and end in their unit. */
void tpv_result_metric(struct tpv_result *res, const char *name, double value, enum tpv_fold fold);

/* A speed of this rank's GPU or of its link to a peer: more is better. The report keeps each, and
 * they are compared with their like and with a baseline. */
void tpv_result_rate(struct tpv_result *res, const char *name, double value);
void tpv_result_link_rate(struct tpv_result *res, int peer_job_rank, const char *name,
                          double value);

/* The record that travels: the members above, less empty tables, with check and seconds. */
json_t *tpv_result_record(const struct tpv_result *res, const char *check, double seconds);

#endif
