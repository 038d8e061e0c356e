#include "common/config/options.h"
#include "common/model/json.h"

#include <string.h>

static json_t *ranks_to_json(struct tpv_ranks ranks)
{
    json_t *list = json_array();

    TPV_FOR (rank, ranks)
        tpv_json_append(&list, json_integer(*rank));
    return list;
}

static struct tpv_ranks ranks_from_json(struct tpv_reader *reader, json_t *json)
{
    TPV_ARRAY(int) ranks = { 0 };
    json_t *item;
    size_t i;
    int rank;

    json_array_foreach (tpv_json_list(reader, json), i, item)
        if (tpv_json_read(reader, item, "i", &rank))
            TPV_PUSH(reader->pool, ranks, rank);
    return (struct tpv_ranks){ ranks.at, ranks.count };
}

json_t *tpv_finding_to_json(const struct tpv_finding *f)
{
    return json_pack("{s:s*, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o*, s:s, s:s, s:o}", "id",
                     f->id ? tpv_ids[f->id].name : NULL, "check", f->check, "verdict",
                     tpv_verdict_name(f->verdict), "ranks", ranks_to_json(f->ranks), "nodes",
                     tpv_names_to_json(f->nodes), "gpus", tpv_names_to_json(f->gpus), "adapters",
                     tpv_names_to_json(f->adapters), "switches", tpv_names_to_json(f->switches),
                     "suspects", f->suspects.count ? ranks_to_json(f->suspects) : NULL, "message",
                     f->message, "remedy", f->remedy, "evidence",
                     tpv_figures_to_json(f->evidence, TPV_MAX_EVIDENCE));
}

struct tpv_finding tpv_finding_from_json(struct tpv_reader *reader, json_t *json)
{
    json_t *ranks = NULL, *nodes = NULL, *gpus = NULL, *adapters = NULL, *switches = NULL,
           *suspects = NULL, *evidence = NULL;
    const char *id = NULL, *verdict = NULL;
    struct tpv_finding f = { 0 };

    tpv_json_read(reader, json, "{s?s, s:s, s:s, s:o, s:o, s:o, s?o, s?o, s?o, s:s, s:s, s?o}",
                  "id", &id, "check", &f.check, "verdict", &verdict, "ranks", &ranks, "nodes",
                  &nodes, "gpus", &gpus, "adapters", &adapters, "switches", &switches, "suspects",
                  &suspects, "message", &f.message, "remedy", &f.remedy, "evidence", &evidence);
    TPV_KEEP(reader, &f.check, &f.message, &f.remedy);
    f.id = tpv_id_from_name(id);
    f.verdict = (enum tpv_verdict)tpv_json_word(reader, tpv_verdict_word, verdict);
    f.ranks = ranks_from_json(reader, ranks);
    f.suspects = ranks_from_json(reader, suspects);
    f.nodes = tpv_names_from_json(reader, nodes);
    f.gpus = tpv_names_from_json(reader, gpus);
    f.adapters = tpv_names_from_json(reader, adapters);
    f.switches = tpv_names_from_json(reader, switches);

    const struct tpv_rates figures = tpv_figures_from_json(reader, evidence);
    for (int i = 0; i < TPV_MIN(figures.count, TPV_MAX_EVIDENCE); i++)
        f.evidence[i] = figures.at[i];
    return f;
}

json_t *tpv_metrics_to_json(const struct tpv_metrics *metrics)
{
    const struct tpv_first_wrong *wrong = &metrics->first_wrong;
    json_t *object = json_object(), *sizes = json_array();

    TPV_FOR (metric, metrics->numbers)
        json_object_set_new(object, metric->name, tpv_json_number(metric->value));
    if (metrics->network)
        json_object_set_new(object, "network", json_string(metrics->network));
    if (wrong->collective)
        json_object_set_new(
            object, "first_wrong",
            json_pack("{s:s, s:s, s:s, s:I, s:b, s:b}", "collective", wrong->collective, "operator",
                      wrong->reduction, "type", wrong->type, "bytes", (json_int_t)wrong->bytes,
                      "smaller_pass", wrong->smaller_pass, "everywhere", wrong->everywhere));
    TPV_FOR (row, metrics->sizes)
        tpv_json_append(&sizes,
                        json_pack("{s:s, s:I, s:o, s:o, s:o, s:o}", "collective", row->collective,
                                  "bytes", (json_int_t)row->bytes, "us", tpv_json_number(row->us),
                                  "algbw_gbps", tpv_json_number(row->algbw_gbps), "busbw_gbps",
                                  tpv_json_number(row->busbw_gbps), "expected_busbw_gbps",
                                  tpv_rate_to_json(row->expected_gbps)));
    if (metrics->sizes.count)
        json_object_set(object, "sizes", sizes);
    json_decref(sizes);
    return object;
}

static void sizes_from_json(struct tpv_reader *reader, json_t *json, struct tpv_metrics *out)
{
    json_t *item, *us, *algbw, *busbw;
    const char *collective;
    json_int_t bytes;
    size_t i;

    json_array_foreach (tpv_json_list(reader, json), i, item) {
        json_t *expected = NULL;

        if (tpv_json_read(reader, item, "{s:s, s:I, s:o, s:o, s:o, s?o}", "collective", &collective,
                          "bytes", &bytes, "us", &us, "algbw_gbps", &algbw, "busbw_gbps", &busbw,
                          "expected_busbw_gbps", &expected))
            TPV_PUSH(reader->pool, out->sizes,
                     { tpv_pool_text(reader->pool, collective), (size_t)bytes,
                       tpv_number_from_json(reader, us), tpv_number_from_json(reader, algbw),
                       tpv_number_from_json(reader, busbw), tpv_rate_from_json(reader, expected) });
    }
}

static void first_wrong_from_json(struct tpv_reader *reader, json_t *json,
                                  struct tpv_first_wrong *out)
{
    int smaller_pass = 0, everywhere = 0;
    json_int_t bytes = 0;

    tpv_json_read(reader, json, "{s:s, s:s, s:s, s:I, s:b, s:b}", "collective", &out->collective,
                  "operator", &out->reduction, "type", &out->type, "bytes", &bytes, "smaller_pass",
                  &smaller_pass, "everywhere", &everywhere);
    TPV_KEEP(reader, &out->collective, &out->reduction, &out->type);
    out->bytes = (size_t)bytes;
    out->smaller_pass = smaller_pass;
    out->everywhere = everywhere;
}

void tpv_metrics_from_json(struct tpv_reader *reader, json_t *json, struct tpv_metrics *out)
{
    const char *name;
    json_t *value;

    if (!json_is_object(json))
        tpv_json_refuse(reader, "a check's metrics are not an object");
    json_object_foreach (json, name, value) {
        if (strcmp(name, "sizes") == 0)
            sizes_from_json(reader, value, out);
        else if (strcmp(name, "first_wrong") == 0)
            first_wrong_from_json(reader, value, &out->first_wrong);
        else if (strcmp(name, "network") == 0 && tpv_json_read(reader, value, "s", &out->network))
            TPV_KEEP(reader, &out->network);
        else if (reader->closed || json_is_number(value) || json_is_null(value))
            TPV_PUSH(reader->pool, out->numbers,
                     { tpv_pool_text(reader->pool, name), tpv_number_from_json(reader, value) });
    }
}

json_t *tpv_link_to_json(const struct tpv_link_rate *link)
{
    return json_pack("{s:i, s:i, s:s, s:o, s:o}", "from", link->from, "to", link->to, "name",
                     link->name, "value", tpv_json_number(link->value), "expected",
                     tpv_rate_to_json(link->expected));
}

struct tpv_link_rate tpv_link_from_json(struct tpv_reader *reader, json_t *json)
{
    struct tpv_link_rate link = { 0 };
    json_t *value = NULL, *expected = NULL;

    tpv_json_read(reader, json, "{s:i, s:i, s:s, s:o, s?o}", "from", &link.from, "to", &link.to,
                  "name", &link.name, "value", &value, "expected", &expected);
    TPV_KEEP(reader, &link.name);
    link.value = tpv_number_from_json(reader, value);
    link.expected = tpv_rate_from_json(reader, expected);
    return link;
}

static json_t *member_object(json_t *object, const char *name)
{
    json_t *member = NULL;

    if (json_unpack(object, "{s:o}", name, &member) < 0 &&
        json_object_set_new(object, name, member = json_object()) < 0)
        return NULL;
    return member;
}

json_t *tpv_counters_to_json(struct tpv_counters counters)
{
    json_t *nodes = json_object();

    TPV_FOR (counter, counters)
        json_object_set_new(
            member_object(member_object(nodes, counter->node ? counter->node : ""), counter->part),
            counter->name, tpv_json_number(counter->value));
    return nodes;
}

struct tpv_counters tpv_counters_from_json(struct tpv_reader *reader, json_t *json)
{
    struct tpv_counters counters = { 0 };
    json_t *parts, *values;
    const char *node, *part;

    json_object_foreach (json, node, parts)
        json_object_foreach (parts, part, values) {
            const struct tpv_rates figures = tpv_figures_from_json(reader, values);
            const char *own_node = node, *own_part = part;

            TPV_KEEP(reader, &own_node, &own_part);
            TPV_FOR (figure, figures)
                TPV_PUSH(reader->pool, counters,
                         { own_node, own_part, figure->name, figure->value });
        }
    return counters;
}

#define RESULT_FORMAT "{s:s, s:f, s:i, s:i, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}"

json_t *tpv_result_to_json(const struct tpv_result *res)
{
    json_t *findings = json_array(), *folds = json_array(), *links = json_array();

    TPV_FOR (f, res->findings)
        tpv_json_append(&findings,
                        json_pack("[i, i, o]", f->scope, f->peer, tpv_finding_to_json(f)));
    TPV_FOR (metric, res->metrics.numbers)
        tpv_json_append(&folds, json_integer(metric->fold));
    TPV_FOR (link, res->links)
        tpv_json_append(&links, tpv_link_to_json(link));
    return json_pack(RESULT_FORMAT, "check", tpv_catalog[res->check].name, "seconds", res->seconds,
                     "cases", (int)res->cases, "wrong", (int)res->wrong, "symptom", res->symptom,
                     "detail", res->detail, "findings", findings, "metrics",
                     tpv_metrics_to_json(&res->metrics), "folds", folds, "rates",
                     tpv_figures_to_json(res->rates.at, res->rates.count), "links", links,
                     "counters", tpv_counters_to_json(res->counters), "expected",
                     tpv_figures_to_json(res->expected.at, res->expected.count), "transfers",
                     tpv_transfers_to_json(res->transfers));
}

void tpv_result_from_json(struct tpv_reader *reader, json_t *json, struct tpv_result *out)
{
    json_t *findings, *metrics, *folds, *rates, *links, *counters, *expected, *transfers, *item,
        *said;
    const char *check;
    int cases, wrong, scope, peer, fold;
    size_t i;

    if (!tpv_json_read(reader, json, RESULT_FORMAT, "check", &check, "seconds", &out->seconds,
                       "cases", &cases, "wrong", &wrong, "symptom", &out->symptom, "detail",
                       &out->detail, "findings", &findings, "metrics", &metrics, "folds", &folds,
                       "rates", &rates, "links", &links, "counters", &counters, "expected",
                       &expected, "transfers", &transfers))
        return;
    TPV_KEEP(reader, &out->symptom, &out->detail);
    out->check = tpv_json_word(reader, tpv_check_word, check);
    out->cases = (unsigned)cases;
    out->wrong = (unsigned)wrong;
    out->rates = tpv_figures_from_json(reader, rates);
    out->expected = tpv_figures_from_json(reader, expected);
    out->transfers = tpv_transfers_from_json(reader, transfers);
    out->counters = tpv_counters_from_json(reader, counters);
    json_array_foreach (tpv_json_list(reader, findings), i, item) {
        if (!tpv_json_read(reader, item, "[i, i, o]", &scope, &peer, &said))
            return;

        struct tpv_finding finding = tpv_finding_from_json(reader, said);
        finding.scope = (enum tpv_scope)scope;
        finding.peer = peer;
        TPV_PUSH(reader->pool, out->findings, finding);
    }
    json_array_foreach (tpv_json_list(reader, links), i, item)
        TPV_PUSH(reader->pool, out->links, tpv_link_from_json(reader, item));
    tpv_metrics_from_json(reader, metrics, &out->metrics);
    for (int k = 0; k < out->metrics.numbers.count; k++)
        if (tpv_json_read(reader, json_array_get(folds, (size_t)k), "i", &fold))
            out->metrics.numbers.at[k].fold = (enum tpv_fold)fold;
}
