/* A mistake that every node shares is the launch's or the site's, and has no culprit. */
#include "leader/diagnose/diagnose.h"

#include <string.h>

static enum tpv_id id_of(const json_t *finding)
{
    return tpv_id_from_name(tpv_json_get_text(finding, "id"));
}

static bool is_mistake(const json_t *finding)
{
    return tpv_verdict_from_name(tpv_json_get_text(finding, "verdict")) == TPV_SETUP &&
           !(tpv_id_traits(id_of(finding)) & (TPV_UNUSABLE | TPV_CORRUPTS));
}

/* How many nodes the findings of that id name between them. */
static size_t count_nodes(const json_t *findings, enum tpv_id id)
{
    json_t *nodes = json_object(), *finding, *node;
    size_t i, k;

    json_array_foreach (findings, i, finding)
        if (id_of(finding) == id)
            json_array_foreach (json_object_get(finding, "nodes"), k, node)
                json_object_set_new(nodes, json_string_value(node), json_true());

    const size_t count = json_object_size(nodes);
    json_decref(nodes);
    return count;
}

void tpv_excuse_shared_mistakes(const struct tpv_job *job, struct tpv_report *report)
{
    json_t *findings = json_object_get(report->json, "findings"), *shared = json_array(), *finding;
    size_t i;

    json_array_foreach (findings, i, finding) {
        const bool jobs_own = tpv_id_traits(id_of(finding)) & TPV_JOBS_OWN;
        const size_t named = jobs_own ? count_nodes(findings, id_of(finding))
                                      : json_array_size(json_object_get(finding, "nodes"));

        /* One node cannot be compared with another, so only the kind of mistake can tell. */
        if (is_mistake(finding) && named == (size_t)job->nodes && (job->nodes > 1 || jobs_own) &&
            id_of(finding) != TPV_ID_RANKS_DIFFER)
            json_array_append(shared, finding);
    }
    json_array_foreach (shared, i, finding)
        json_object_update_new(finding, json_pack("{s:[], s:[], s:[]}", "ranks", "nodes", "gpus"));
    json_decref(shared);
}
