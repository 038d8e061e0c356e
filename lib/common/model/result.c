#include "common/model/result.h"

#include "common/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int tpv_result_init(struct tpv_result *res, struct tpv_error *err)
{
    *res = (struct tpv_result){
        .findings = json_array(),
        .metrics = json_object(),
        .rates = json_object(),
        .links = json_array(),
        .extra = json_object(),
    };
    if (res->findings && res->metrics && res->rates && res->links && res->extra)
        return 0;
    tpv_result_clear(res);
    return tpv_fail_memory(err);
}

void tpv_result_clear(struct tpv_result *res)
{
    json_decref(res->findings);
    json_decref(res->metrics);
    json_decref(res->rates);
    json_decref(res->links);
    json_decref(res->extra);
    *res = (struct tpv_result){ 0 };
}

void tpv_result_note(struct tpv_result *res, const char *format, ...)
{
    char clause[sizeof res->detail];
    va_list args;

    va_start(args, format);
    vsnprintf(clause, sizeof clause, format, args);
    va_end(args);
    if (!strstr(res->detail, clause))
        tpv_text_append(res->detail, sizeof res->detail, "%s%s", res->detail[0] ? "; " : "",
                        clause);
}

void tpv_result_wrong(struct tpv_result *res, const char *format, ...)
{
    va_list args;

    if (res->wrong++ > 0)
        return;
    va_start(args, format);
    vsnprintf(res->symptom, sizeof res->symptom, format, args);
    va_end(args);
}

__attribute__((format(printf, 6, 0))) static void
add_finding(struct tpv_result *res, enum tpv_verdict verdict, enum tpv_scope scope, int peer,
            const char *remedy, const char *format, va_list args)
{
    char message[1024];

    vsnprintf(message, sizeof message, format, args);
    json_t *finding =
        json_pack("{s:s, s:i, s:i, s:o, s:o}", "verdict", tpv_verdict_name(verdict), "scope", scope,
                  "peer", peer, "message", tpv_json_text(message), "remedy", tpv_json_text(remedy));

    /* A finding that cannot be kept must still keep the check from passing. */
    if (json_array_append_new(res->findings, finding) < 0)
        tpv_result_wrong(res, "%s", message);
}

void tpv_result_finding(struct tpv_result *res, enum tpv_verdict verdict, enum tpv_scope scope,
                        const char *remedy, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add_finding(res, verdict, scope, -1, remedy, format, args);
    va_end(args);
}

void tpv_result_link_finding(struct tpv_result *res, enum tpv_verdict verdict, int peer_job_rank,
                             const char *remedy, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add_finding(res, verdict, TPV_SCOPE_GPU, peer_job_rank, remedy, format, args);
    va_end(args);
}

static json_t *last_finding(const struct tpv_result *res)
{
    return json_array_get(res->findings, json_array_size(res->findings) - 1);
}

void tpv_result_identify(struct tpv_result *res, enum tpv_id id)
{
    json_object_set_new(last_finding(res), "id", json_string(tpv_id_name(id)));
}

void tpv_result_name_gpu(struct tpv_result *res, const char *uuid)
{
    json_object_set_new(last_finding(res), "gpu", tpv_json_text(uuid));
}

void tpv_result_metric(struct tpv_result *res, const char *name, double value, enum tpv_fold fold)
{
    json_object_set_new(res->metrics, name, json_pack("[f, i]", value, fold));
}

void tpv_result_rate(struct tpv_result *res, const char *name, double value)
{
    json_object_set_new(res->rates, name, tpv_json_number(value));
}

void tpv_result_link_rate(struct tpv_result *res, int peer_job_rank, const char *name, double value)
{
    json_array_append_new(res->links, json_pack("{s:i, s:s, s:o}", "peer", peer_job_rank, "name",
                                                name, "value", tpv_json_number(value)));
}

static void keep_unless_empty(json_t *record, const char *key, json_t *value)
{
    if (json_array_size(value) || json_object_size(value))
        json_object_set(record, key, value);
}

json_t *tpv_result_record(const struct tpv_result *res, const char *check, double seconds)
{
    json_t *record = json_pack("{s:s, s:f, s:I, s:I, s:o, s:o, s:O}", "check", check, "seconds",
                               seconds, "cases", (json_int_t)res->cases, "wrong",
                               (json_int_t)res->wrong, "symptom", tpv_json_text(res->symptom),
                               "detail", tpv_json_text(res->detail), "findings", res->findings);

    /* The leader holds every rank's records, and most of these are empty. */
    keep_unless_empty(record, "metrics", res->metrics);
    keep_unless_empty(record, "rates", res->rates);
    keep_unless_empty(record, "links", res->links);
    keep_unless_empty(record, "extra", res->extra);
    return record;
}
