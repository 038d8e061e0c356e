#include "leader/report/build.h"

#include "tpvalidate.h"

#include <stdlib.h>

#define LEADING_FINDINGS 8
#define MOST_FINDINGS 24
#define LONGEST_LIST 256

static json_t *slurm_job(void)
{
    const char *text = getenv("SLURM_JOB_ID");
    char *end;
    const long long id = text ? strtoll(text, &end, 10) : 0;

    return id > 0 && !*end ? json_integer(id) : json_null();
}

static json_t *site_choices(const struct tpv_settings *settings)
{
    json_t *site = json_object();

    if (settings->expect_gpus >= 0)
        json_object_set_new(site, "expect-gpus", json_sprintf("%d", settings->expect_gpus));
    if (settings->expect_nvlinks >= 0)
        json_object_set_new(site, "expect-nvlinks", json_sprintf("%d", settings->expect_nvlinks));
    if (settings->expect_ports[0])
        json_object_set_new(site, "expect-ports", tpv_json_text(settings->expect_ports));
    if (settings->thresholds[0])
        json_object_set_new(site, "threshold", tpv_json_text(settings->thresholds));
    if (settings->waive[0])
        json_object_set_new(site, "waive", tpv_json_text(settings->waive));
    if (settings->sysroot[0])
        json_object_set_new(site, "sysroot", tpv_json_text(settings->sysroot));
    return site;
}

struct tpv_report *tpv_report_new(const struct tpv_settings *settings, const char *bootstrap,
                                  int world)
{
    struct tpv_report *report = calloc(1, sizeof *report);

    if (!report)
        return NULL;
    report->verbose = settings->verbose;
    report->json = json_pack("{s:i, s:s, s:s, s:s, s:s, s:s, s:s, s:o, s:I, s:f, s:b, s:i, s:b, "
                             "s:n, s:o, s:[], s:[], s:[], "
                             "s:[]}",
                             "schema", TPV_REPORT_SCHEMA, "version", PACKAGE_VERSION, "verdict",
                             "pass", "level", tpv_level_name(settings->level), "backend",
                             settings->backend == TPV_BACKEND_HOST ? "host" : "cuda", "bootstrap",
                             bootstrap, "when", tpv_when_name(settings->when), "job", slurm_job(),
                             "seed", (json_int_t)settings->seed, "seconds", 0.0, "drill",
                             settings->ndrills > 0, "world", world, "shared", false, "nccl", "site",
                             site_choices(settings), "findings", "ranks", "checks", "links");
    if (report->json)
        return report;
    tpv_report_free(report);
    return NULL;
}

void tpv_report_adopt(struct tpv_report *report, json_t *consumed)
{
    json_decref(report->json);
    report->json = consumed;
}

void tpv_report_describe_job(struct tpv_report *report, const struct tpv_job *job)
{
    json_t *ranks = json_array();

    for (int r = 0; r < job->size; r++) {
        const struct tpv_member *member = &job->members[r];
        json_t *gpu = json_object_get(member->facts, "gpu");
        json_t *nccl = json_object_get(member->facts, "nccl");
        const char *node = member->node < 0 ? "unknown" : job->node_names[member->node];

        json_array_append_new(ranks, json_pack("{s:i, s:o, s:O?, s:{}}", "rank", r, "node",
                                               tpv_json_text(node), "gpu", gpu, "rates"));
        if (member->sharers > 1)
            json_object_set_new(report->json, "shared", json_true());
        if (nccl && json_is_null(json_object_get(report->json, "nccl")))
            json_object_set(report->json, "nccl", nccl);
    }
    json_object_set_new(report->json, "ranks", ranks);
    json_object_set_new(report->json, "world", json_integer(job->size));
}

static json_t *shortened(json_t *finding)
{
    json_t *copy = json_copy(finding), *list;
    const char *key;

    json_object_foreach (finding, key, list) {
        if (json_array_size(list) <= LONGEST_LIST)
            continue;

        json_t *part = json_array();
        for (size_t i = 0; i < LONGEST_LIST; i++)
            json_array_append(part, json_array_get(list, i));
        json_object_set_new(copy, key, part);
    }
    return copy;
}

static void share_out(json_t *finding, bool leading, json_t *by_node)
{
    json_t *copy = shortened(finding), *value;
    const char *key;
    size_t i;

    if (leading) {
        json_object_foreach (by_node, key, value)
            json_array_append(value, copy);
    } else {
        json_array_foreach (json_object_get(finding, "nodes"), i, value) {
            json_t *list = json_object_get(by_node, json_string_value(value));

            if (json_array_size(list) < MOST_FINDINGS)
                json_array_append(list, copy);
        }
    }
    json_decref(copy);
}

json_t *tpv_report_digests(const struct tpv_report *report, const struct tpv_job *job)
{
    json_t *digests = json_array(), *by_node = json_object(), *finding;
    size_t i;

    for (int node = 0; node < job->nodes; node++) {
        json_t *digest = json_copy(report->json);

        json_object_update_new(
            digest, json_pack("{s:[], s:[], s:[], s:[]}", "ranks", "checks", "links", "findings"));
        json_object_set(by_node, job->node_names[node], json_object_get(digest, "findings"));
        json_array_append_new(digests, digest);
    }
    json_array_foreach (json_object_get(report->json, "findings"), i, finding)
        share_out(finding, i < LEADING_FINDINGS, by_node);
    json_decref(by_node);
    return digests;
}
