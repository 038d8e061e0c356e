/* docs/report.schema.json describes the document. */
#include "common/model/json.h"

static json_t *findings_to_json(struct tpv_findings findings)
{
    json_t *list = json_array();

    TPV_FOR (finding, findings)
        tpv_json_append(&list, tpv_finding_to_json(finding));
    return list;
}

static json_t *text_or_null(const char *text)
{
    return text && *text ? json_string(text) : json_null();
}

static json_t *use_to_json(enum tpv_nccl_use use)
{
    return use == TPV_USE_UNKNOWN ? json_null() : json_boolean(use == TPV_USE_ON);
}

#define CONNECTIONS_FORMAT "{s:i, s:i, s:i, s:i}"

static json_t *nccl_to_json(const struct tpv_report_nccl *n)
{
    const struct tpv_nccl_connections *c = &n->connections;

    if (!*n->version)
        return json_null();

    json_t *settings = json_object();
    TPV_FOR (setting, n->settings)
        json_object_set_new(settings, setting->name, json_string(setting->value));
    return json_pack(
        "{s:s, s:s, s:s*, s:s*, s:o, s:o, s:o, s:o, s:o, s:o, s:i, s:o, s:o, s:" CONNECTIONS_FORMAT
        "}",
        "version", n->version, "path", n->path, "source", tpv_nccl_source_word(n->origin.source),
        "found", tpv_nccl_found_word(n->origin.found), "settings", settings, "network",
        text_or_null(n->network), "plugin", text_or_null(n->plugin), "gpudirect",
        use_to_json(n->gpudirect), "nvls", use_to_json(n->nvls), "mnnvl", use_to_json(n->mnnvl),
        "clique", n->clique, "adapters", tpv_figures_to_json(n->adapters.at, n->adapters.count),
        "warnings", tpv_names_to_json(n->warnings), "connections", "peer", c->peer, "shared_memory",
        c->shared_memory, "network", c->network, "gpudirect", c->direct);
}

static json_t *gpu_to_json(const struct tpv_report_rank *rank)
{
    json_t *gpu = tpv_gpu_to_json(&rank->gpu, rank->gpu_index);

    if (json_is_object(gpu))
        json_object_update_new(
            gpu, json_pack("{s:o, s:o, s:o}", "serial", text_or_null(rank->serial), "vbios",
                           text_or_null(rank->vbios), "driver", text_or_null(rank->driver)));
    return gpu;
}

#define COVERAGE_FORMAT "{s:I, s:I, s:i}"

static json_t *coverage_to_json(const struct tpv_coverage *c)
{
    return c->known
               ? json_pack(COVERAGE_FORMAT, "node_pairs", (json_int_t)c->node_pairs,
                           "timed_node_pairs", (json_int_t)c->timed_pairs, "rdma_ports", c->ports)
               : NULL;
}

static json_t *tables_to_json(const struct tpv_report *r)
{
    json_t *ranks = json_array(), *checks = json_array(), *links = json_array();

    TPV_FOR (rank, r->ranks)
        tpv_json_append(
            &ranks,
            json_pack("{s:i, s:s, s:o, s:o, s:o, s:o}", "rank", (int)(rank - r->ranks.at), "node",
                      rank->node, "switch", text_or_null(rank->leaf), "gpu", gpu_to_json(rank),
                      "rates", tpv_figures_to_json(rank->rates.at, rank->rates.count), "expected",
                      tpv_figures_to_json(rank->expected.at, rank->expected.count)));
    TPV_FOR (check, r->checks)
        tpv_json_append(&checks,
                        json_pack("{s:s, s:s, s:I, s:f, s:s, s:o}", "name", check->name, "status",
                                  tpv_status_word(check->status), "cases", (json_int_t)check->cases,
                                  "seconds", check->seconds, "detail", check->detail, "metrics",
                                  tpv_metrics_to_json(&check->metrics)));
    TPV_FOR (link, r->links)
        tpv_json_append(&links, tpv_link_to_json(link));
    return json_pack("{s:s*, s:o*, s:o, s:o*, s:o, s:o, s:o, s:o, s:o, s:o*}", "answer",
                     tpv_report_answer(r), "coverage", coverage_to_json(&r->coverage), "findings",
                     findings_to_json(r->findings), "waived",
                     r->waived.count ? findings_to_json(r->waived) : NULL, "ranks", ranks, "checks",
                     checks, "links", links, "transfers", tpv_transfers_to_json(r->transfers),
                     "counters", tpv_counters_to_json(r->counters), "baseline",
                     r->baseline.given ? json_pack("{s:i, s:i}", "compared", r->baseline.compared,
                                                   "dropped", r->baseline.dropped)
                                       : NULL);
}

json_t *tpv_report_to_json(const struct tpv_report *r)
{
    json_t *site = json_object();

    TPV_FOR (option, r->site)
        json_object_set_new(site, option->name, json_string(option->value));

    json_t *json = json_pack(
        "{s:i, s:s, s:s, s:s, s:s, s:s, s:s*, s:s*, s:o, s:I, s:f, s:b, s:i, s:b, s:o, s:o}",
        "schema", TPV_REPORT_SCHEMA, "version", r->version, "verdict", tpv_verdict_name(r->verdict),
        "level", tpv_level_word(r->level), "backend", tpv_backend_word(r->backend), "bootstrap",
        r->bootstrap, "when", tpv_when_word(r->when), "time", *r->time ? r->time : NULL, "job",
        r->job ? json_integer(r->job) : json_null(), "seed", (json_int_t)r->seed, "seconds",
        r->seconds, "drill", r->drill, "world", r->world, "shared", r->shared, "nccl",
        nccl_to_json(&r->nccl), "site", site);
    if (json_object_update_new(json, tables_to_json(r)) == 0)
        return json;
    json_decref(json);
    return NULL;
}

static struct tpv_findings findings_from_json(struct tpv_reader *reader, json_t *json)
{
    struct tpv_findings findings = { 0 };
    json_t *item;
    size_t i;

    json_array_foreach (tpv_json_list(reader, json), i, item)
        TPV_PUSH(reader->pool, findings, tpv_finding_from_json(reader, item));
    return findings;
}

/* Of a member that may be null or left out. */
static const char *optional_text(struct tpv_reader *reader, json_t *json)
{
    const char *text = NULL;

    if (json && !json_is_null(json))
        tpv_json_read(reader, json, "s", &text);
    return tpv_pool_text(reader->pool, text);
}

static enum tpv_nccl_use use_from_json(struct tpv_reader *reader, json_t *json)
{
    int on;

    if (!json || json_is_null(json) || !tpv_json_read(reader, json, "b", &on))
        return TPV_USE_UNKNOWN;
    return on ? TPV_USE_ON : TPV_USE_OFF;
}

static void nccl_from_json(struct tpv_reader *reader, json_t *json, struct tpv_report_nccl *n)
{
    json_t *settings = NULL, *network = NULL, *plugin = NULL, *gpudirect = NULL, *nvls = NULL,
           *mnnvl = NULL, *adapters = NULL, *warnings = NULL, *value;
    struct tpv_nccl_connections *c = &n->connections;
    const char *name, *source = NULL, *found = NULL;

    if (!json_is_null(json))
        tpv_json_read(reader, json,
                      "{s:s, s:s, s?s, s?s, s?o, s?o, s?o, s?o, s?o, s?o, s?i, s?o, s?o, "
                      "s?" CONNECTIONS_FORMAT "}",
                      "version", &n->version, "path", &n->path, "source", &source, "found", &found,
                      "settings", &settings, "network", &network, "plugin", &plugin, "gpudirect",
                      &gpudirect, "nvls", &nvls, "mnnvl", &mnnvl, "clique", &n->clique, "adapters",
                      &adapters, "warnings", &warnings, "connections", "peer", &c->peer,
                      "shared_memory", &c->shared_memory, "network", &c->network, "gpudirect",
                      &c->direct);
    TPV_KEEP(reader, &n->version, &n->path);
    n->origin.source =
        source ? tpv_json_word(reader, tpv_nccl_source_word, source) : TPV_SOURCE_UNKNOWN;
    n->origin.found = found ? tpv_json_word(reader, tpv_nccl_found_word, found) : TPV_FOUND_UNKNOWN;
    json_object_foreach (settings, name, value)
        TPV_PUSH(reader->pool, n->settings,
                 { tpv_pool_text(reader->pool, name), optional_text(reader, value) });
    n->network = optional_text(reader, network);
    n->plugin = optional_text(reader, plugin);
    n->gpudirect = use_from_json(reader, gpudirect);
    n->nvls = use_from_json(reader, nvls);
    n->mnnvl = use_from_json(reader, mnnvl);
    n->adapters = tpv_figures_from_json(reader, adapters);
    n->warnings = tpv_names_from_json(reader, warnings);
}

static struct tpv_report_rank rank_from_json(struct tpv_reader *reader, json_t *json)
{
    struct tpv_report_rank rank = { 0 };
    json_t *gpu = NULL, *rates = NULL, *serial = NULL, *vbios = NULL, *driver = NULL, *leaf = NULL,
           *expected = NULL;

    tpv_json_read(reader, json, "{s:s, s:o, s?o, s?o, s?o}", "node", &rank.node, "gpu", &gpu,
                  "rates", &rates, "switch", &leaf, "expected", &expected);
    TPV_KEEP(reader, &rank.node);
    tpv_gpu_from_json(reader, gpu, &rank.gpu, &rank.gpu_index);
    if (json_is_object(gpu))
        tpv_json_read(reader, gpu, "{s?o, s?o, s?o}", "serial", &serial, "vbios", &vbios, "driver",
                      &driver);
    rank.serial = optional_text(reader, serial);
    rank.vbios = optional_text(reader, vbios);
    rank.driver = optional_text(reader, driver);
    rank.rates = tpv_figures_from_json(reader, rates);
    rank.leaf = optional_text(reader, leaf);
    rank.expected = tpv_figures_from_json(reader, expected);
    return rank;
}

static struct tpv_report_check check_from_json(struct tpv_reader *reader, json_t *json)
{
    struct tpv_report_check check = { 0 };
    const char *status = NULL;
    json_t *metrics = NULL;

    tpv_json_read(reader, json, "{s:s, s:s, s:I, s:F, s:s, s:o}", "name", &check.name, "status",
                  &status, "cases", &check.cases, "seconds", &check.seconds, "detail",
                  &check.detail, "metrics", &metrics);
    TPV_KEEP(reader, &check.name, &check.detail);
    check.status = (enum tpv_status)tpv_json_word(reader, tpv_status_word, status);
    tpv_metrics_from_json(reader, metrics, &check.metrics);
    return check;
}

static void tables_from_json(struct tpv_reader *reader, json_t *json, struct tpv_report *r)
{
    json_t *findings, *waived = NULL, *ranks, *checks, *links = NULL, *baseline = NULL,
                      *counters = NULL, *transfers = NULL, *coverage = NULL, *item;
    size_t i;

    if (!tpv_json_read(reader, json, "{s:o, s?o, s:o, s:o, s?o, s?o, s?o, s?o, s?o}", "findings",
                       &findings, "waived", &waived, "ranks", &ranks, "checks", &checks, "links",
                       &links, "baseline", &baseline, "counters", &counters, "transfers",
                       &transfers, "coverage", &coverage))
        return;
    r->findings = findings_from_json(reader, findings);
    r->counters = tpv_counters_from_json(reader, counters);
    r->waived = findings_from_json(reader, waived);
    json_array_foreach (tpv_json_list(reader, ranks), i, item)
        TPV_PUSH(reader->pool, r->ranks, rank_from_json(reader, item));
    json_array_foreach (tpv_json_list(reader, checks), i, item)
        TPV_PUSH(reader->pool, r->checks, check_from_json(reader, item));
    json_array_foreach (tpv_json_list(reader, links), i, item)
        TPV_PUSH(reader->pool, r->links, tpv_link_from_json(reader, item));
    r->transfers = tpv_transfers_from_json(reader, transfers);
    r->coverage.known =
        coverage && tpv_json_read(reader, coverage, COVERAGE_FORMAT, "node_pairs",
                                  &r->coverage.node_pairs, "timed_node_pairs",
                                  &r->coverage.timed_pairs, "rdma_ports", &r->coverage.ports);
    r->baseline.given =
        baseline && tpv_json_read(reader, baseline, "{s:i, s:i}", "compared", &r->baseline.compared,
                                  "dropped", &r->baseline.dropped);
}

void tpv_report_from_json(struct tpv_reader *reader, json_t *json, struct tpv_report *r)
{
    const char *verdict, *level, *backend, *when = NULL, *name, *text;
    json_t *job = json_null(), *nccl = json_null(), *site = NULL, *value;
    int schema, drill, shared = false;

    if (!tpv_json_read(
            reader, json,
            "{s:i, s?s, s:s, s:s, s:s, s:s, s?s, s?s, s?o, s:I, s:F, s:b, s?i, s?b, s?o, s?o}",
            "schema", &schema, "version", &r->version, "verdict", &verdict, "level", &level,
            "backend", &backend, "bootstrap", &r->bootstrap, "when", &when, "time", &r->time, "job",
            &job, "seed", &r->seed, "seconds", &r->seconds, "drill", &drill, "world", &r->world,
            "shared", &shared, "nccl", &nccl, "site", &site))
        return;
    if (schema != TPV_REPORT_SCHEMA)
        tpv_json_refuse(reader, "it has schema %d, and this release reads %d", schema,
                        TPV_REPORT_SCHEMA);
    r->verdict = (enum tpv_verdict)tpv_json_word(reader, tpv_verdict_word, verdict);
    r->level = (enum tpv_level)tpv_json_word(reader, tpv_level_word, level);
    r->backend = (enum tpv_backend)tpv_json_word(reader, tpv_backend_word, backend);
    r->when = when ? (enum tpv_when)tpv_json_word(reader, tpv_when_word, when) : TPV_WHEN_UNKNOWN;
    r->drill = drill;
    r->shared = shared;
    if (!json_is_null(job))
        tpv_json_read(reader, job, "I", &r->job);
    nccl_from_json(reader, nccl, &r->nccl);
    TPV_KEEP(reader, &r->version, &r->bootstrap, &r->time);
    json_object_foreach (site, name, value)
        if (tpv_json_read(reader, value, "s", &text))
            TPV_PUSH(reader->pool, r->site,
                     { tpv_pool_text(reader->pool, name), tpv_pool_text(reader->pool, text) });
    tables_from_json(reader, json, r);
    r->world = r->world ? r->world : r->ranks.count;
    if (reader->pool->exhausted)
        tpv_json_refuse(reader, "out of host memory");
}
