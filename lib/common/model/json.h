/* The model as JSON, which exists only on the wire and on disk. A writer gives NULL without
 * memory. A reader refuses a member that is missing or of another type. */
#ifndef TPV_MODEL_JSON_H
#define TPV_MODEL_JSON_H

#include "common/base/text.h"
#include "common/model/facts.h"
#include "common/model/report.h"

#include <jansson.h>

/* Starts as { pool }. The first failure stands, and later calls do nothing. */
struct tpv_reader {
    struct tpv_pool *pool; /* for what the structs point to */
    bool closed;           /* unknown members are refused too; a report may gain some */
    bool failed;
    char why[JSON_ERROR_TEXT_LENGTH + 64];
};

/* json_unpack. Returns whether all has been read so far. */
bool tpv_json_read(struct tpv_reader *reader, json_t *json, const char *format, ...);
bool tpv_json_refuse(struct tpv_reader *reader, const char *format, ...) TPV_PRINTF(2);

/* Replaces text that is borrowed from the document with a clean copy. NULL becomes "". */
#define TPV_KEEP(reader, ...) tpv_json_keep(reader, (const char **[]){ __VA_ARGS__, NULL })
void tpv_json_keep(struct tpv_reader *reader, const char **texts[]);

/* The same into an array, of which it takes what fits. */
#define TPV_KEEP_IN(field, text) (tpv_text_copy(field, sizeof(field), text), tpv_text_clean(field))

/* The index of a word in a vocabulary. */
int tpv_json_word(struct tpv_reader *reader, const char *(*words)(size_t), const char *word);

/* Refuses all but an array. A member that may be left out is NULL, and passes. */
json_t *tpv_json_list(struct tpv_reader *reader, json_t *json);

/* A string of any bytes, cleaned by tpv_text_clean: Jansson itself refuses invalid UTF-8. */
json_t *tpv_json_text(const char *text);

/* Counts stay whole. What is not finite is null, and reads back as NAN. */
json_t *tpv_json_number(double value);
double tpv_number_from_json(struct tpv_reader *reader, json_t *json);

/* A rate that is 0 where it is not known, which is null in JSON or left out. */
json_t *tpv_rate_to_json(double value);
double tpv_rate_from_json(struct tpv_reader *reader, json_t *json);

json_t *tpv_names_to_json(struct tpv_names names);
struct tpv_names tpv_names_from_json(struct tpv_reader *reader, json_t *json);

json_t *tpv_figures_to_json(const struct tpv_figure *figures, int most);
struct tpv_rates tpv_figures_from_json(struct tpv_reader *reader, json_t *json);

json_t *tpv_error_to_json(const struct tpv_error *error);
void tpv_error_from_json(struct tpv_reader *reader, json_t *json, struct tpv_error *out);

/* null for no GPU. */
json_t *tpv_gpu_to_json(const struct tpv_gpu *gpu, int index);
void tpv_gpu_from_json(struct tpv_reader *reader, json_t *json, struct tpv_gpu *out, int *index);

json_t *tpv_facts_to_json(const struct tpv_facts *facts);
void tpv_facts_from_json(struct tpv_reader *reader, json_t *json, struct tpv_facts *f);

json_t *tpv_nccl_account_to_json(const struct tpv_nccl_account *account);
void tpv_nccl_account_from_json(struct tpv_reader *reader, json_t *json,
                                struct tpv_nccl_account *a);

json_t *tpv_finding_to_json(const struct tpv_finding *finding);
struct tpv_finding tpv_finding_from_json(struct tpv_reader *reader, json_t *json);

json_t *tpv_metrics_to_json(const struct tpv_metrics *metrics);
void tpv_metrics_from_json(struct tpv_reader *reader, json_t *json, struct tpv_metrics *out);

json_t *tpv_link_to_json(const struct tpv_link_rate *link);
struct tpv_link_rate tpv_link_from_json(struct tpv_reader *reader, json_t *json);

json_t *tpv_transfers_to_json(struct tpv_transfers transfers);
struct tpv_transfers tpv_transfers_from_json(struct tpv_reader *reader, json_t *json);

/* Objects within objects: by node, by part and by name. A rank's have the node "". */
json_t *tpv_counters_to_json(struct tpv_counters counters);
struct tpv_counters tpv_counters_from_json(struct tpv_reader *reader, json_t *json);

/* The reader's pool is that of out, which starts zeroed. */
json_t *tpv_result_to_json(const struct tpv_result *result);
void tpv_result_from_json(struct tpv_reader *reader, json_t *json, struct tpv_result *out);

/* The same for a report of any release. Its members that are not stored stay as they are. */
json_t *tpv_report_to_json(const struct tpv_report *report);
void tpv_report_from_json(struct tpv_reader *reader, json_t *json, struct tpv_report *r);

/* Appends to an array that becomes NULL, and so fails its json_pack, once anything is lost. */
void tpv_json_append(json_t **array, json_t *consumed);

#endif
