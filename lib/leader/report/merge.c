#include "leader/report/fold.h"

#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "common/model/result.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_SIZE 400

void tpv_chorus_add(json_t *chorus, const char *check, const json_t *said, int rank)
{
    const json_t *peer_value = json_object_get(said, "peer");
    const int peer = peer_value ? (int)json_integer_value(peer_value) : -1;
    char key[2048];

    /* A link's finding is its own, though both ends may report it. */
    snprintf(key, sizeof key, "%s %s %d %d %d %s", check, tpv_json_get_text(said, "verdict"),
             (int)tpv_json_get_int(said, "scope"), peer < 0 ? -1 : TPV_MIN(rank, peer),
             peer < 0 ? -1 : TPV_MAX(rank, peer), tpv_json_get_text(said, "message"));
    tpv_text_clean(key);

    json_t *voice = json_object_get(chorus, key);
    if (!voice) {
        voice = json_pack("{s:s, s:O, s:b, s:[]}", "check", check, "said", said, "link", peer >= 0,
                          "ranks");
        json_object_set_new(chorus, key, voice);
    } else if (peer >= 0) {
        return;
    }
    json_array_append_new(json_object_get(voice, "ranks"), json_integer(rank));
    if (peer >= 0)
        json_array_append_new(json_object_get(voice, "ranks"), json_integer(peer));
}

struct singers {
    int count;
    int *ranks, *gpus;
    const char **nodes;
    bool one_node, all_gpus;
};

static void append_list(char *name, const char *prefix, char *consumed)
{
    const int room = NAME_SIZE / 2 - 16;

    if (consumed)
        tpv_text_append(name, NAME_SIZE, "%s%.*s%s", prefix, room, consumed,
                        strlen(consumed) > (size_t)room ? "..." : "");
    free(consumed);
}

static void name_singers(char *name, const struct tpv_report *report, const struct singers *s,
                         enum tpv_scope scope, bool link)
{
    const size_t count = (size_t)s->count;

    name[0] = '\0';
    if (link) {
        snprintf(name, NAME_SIZE, "%s to %s", TPV_RANK(report, s->ranks[0]),
                 TPV_RANK(report, s->ranks[1]));
    } else if (scope == TPV_SCOPE_GPU && count == 1) {
        tpv_text_copy(name, NAME_SIZE, TPV_RANK(report, s->ranks[0]));
    } else if (scope != TPV_SCOPE_JOB) {
        append_list(name, "", tpv_hostlist(s->nodes, count));
        if (scope == TPV_SCOPE_GPU && s->one_node && s->all_gpus)
            append_list(name, " GPUs ", tpv_ranklist(s->gpus, count));
        else if (scope == TPV_SCOPE_GPU)
            append_list(name, " ranks ", tpv_ranklist(s->ranks, count));
    }
}

static void list_singers(struct singers *s, const struct tpv_report *report, const json_t *ranks)
{
    s->one_node = true;
    s->all_gpus = !json_is_true(json_object_get(report->json, "shared"));
    for (int i = 0; i < s->count; i++) {
        s->ranks[i] = (int)json_integer_value(json_array_get(ranks, (size_t)i));

        const json_t *entry =
            json_array_get(json_object_get(report->json, "ranks"), (size_t)s->ranks[i]);
        const json_t *gpu = json_object_get(entry, "gpu");
        s->nodes[i] = tpv_json_get_text(entry, "node");
        s->gpus[i] = (int)tpv_json_get_int(gpu, "index");
        s->one_node &= strcmp(s->nodes[i], s->nodes[0]) == 0;
        s->all_gpus &= json_is_object(gpu);
    }
}

static void report_voice(struct tpv_report *report, const json_t *voice)
{
    const json_t *said = json_object_get(voice, "said"), *ranks = json_object_get(voice, "ranks");
    const enum tpv_scope scope = (enum tpv_scope)tpv_json_get_int(said, "scope");
    const size_t count = json_array_size(ranks);
    struct singers s = { .count = (int)count,
                         .ranks = calloc(count + 1, sizeof(int)),
                         .gpus = calloc(count + 1, sizeof(int)),
                         .nodes = calloc(count + 1, sizeof(char *)) };
    struct tpv_finding finding = {
        .check = tpv_json_get_text(voice, "check"),
        .verdict = tpv_verdict_from_name(tpv_json_get_text(said, "verdict")),
        .remedy = tpv_json_get_text(said, "remedy"),
        .ranks = s.ranks,
        .nodes = s.nodes,
        .id = tpv_id_from_name(tpv_json_get_text(said, "id")),
        .gpu = count == 1 ? tpv_json_get_text(said, "gpu") : NULL,
    };
    char name[NAME_SIZE] = "";

    if (s.ranks && s.gpus && s.nodes) {
        list_singers(&s, report, ranks);
        name_singers(name, report, &s, scope, json_is_true(json_object_get(voice, "link")));
        finding.nranks = scope == TPV_SCOPE_GPU ? s.count : 0;
        finding.nnodes = scope == TPV_SCOPE_NODE ? s.count : 0;
    }
    tpv_report_add(report, &finding, "%s%s%s", name, name[0] ? ": " : "",
                   tpv_json_get_text(said, "message"));
    free(s.ranks);
    free(s.gpus);
    free(s.nodes);
}

void tpv_chorus_report(json_t *chorus, struct tpv_report *report)
{
    const char *key;
    json_t *voice;

    json_object_foreach (chorus, key, voice)
        report_voice(report, voice);
}

void tpv_fold_findings(struct tpv_report *report, const struct tpv_trial *trial)
{
    json_t *chorus = json_object(), *record, *said;
    const char *check;
    size_t k;

    for (int i = 0; trial->outcomes && i < trial->size; i++)
        json_object_foreach (trial->outcomes[i].records, check, record)
            json_array_foreach (json_object_get(record, "findings"), k, said)
                tpv_chorus_add(chorus, check, said, trial->ranks[i]);
    tpv_chorus_report(chorus, report);
    json_decref(chorus);
}
