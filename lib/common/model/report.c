#include "common/model/report.h"

#include "tpvalidate.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void tpv_report_free(tpv_report *report)
{
    if (!report)
        return;
    json_decref(report->json);
    json_decref(report->texts);
    free(report);
}

static enum tpv_verdict verdict_of(const json_t *object)
{
    return tpv_verdict_from_name(tpv_json_get_text(object, "verdict"));
}

enum tpv_verdict tpv_report_gravest(const struct tpv_report *report)
{
    return verdict_of(report->json);
}

static json_t *rank_entry(const struct tpv_report *report, int rank)
{
    return json_array_get(json_object_get(report->json, "ranks"), (size_t)rank);
}

struct tpv_rank_text tpv_report_rank_text(const struct tpv_report *report, int rank)
{
    const json_t *entry = rank_entry(report, rank), *gpu = json_object_get(entry, "gpu");
    const char *node = tpv_json_get_text(entry, "node"), *pci = tpv_json_get_text(gpu, "pci");
    const int index = (int)tpv_json_get_int(gpu, "index");
    struct tpv_rank_text out;

    if (!json_is_object(gpu))
        snprintf(out.text, sizeof out.text, "%s%srank %d", node, node[0] ? " " : "", rank);
    else if (json_is_true(json_object_get(report->json, "shared")))
        snprintf(out.text, sizeof out.text, "%s rank %d on GPU %d (%s)", node, rank, index, pci);
    else
        snprintf(out.text, sizeof out.text, "%s GPU %d (%s)", node, index, pci);
    return out;
}

static void append_once(json_t *list, json_t *seen, const char *text)
{
    if (!text[0] || json_object_get(seen, text))
        return;
    json_object_set_new(seen, text, json_true());
    json_array_append_new(list, tpv_json_text(text));
}

static json_t *numbers(const int *values, int count)
{
    json_t *list = json_array();

    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(values[i]));
    return list;
}

static json_t *to_json(const struct tpv_report *report, const struct tpv_finding *finding,
                       const char *message)
{
    json_t *nodes = json_array(), *gpus = json_array(), *seen = json_object();

    for (int i = 0; i < finding->nranks; i++) {
        const json_t *entry = rank_entry(report, finding->ranks[i]);

        append_once(nodes, seen, tpv_json_get_text(entry, "node"));
        append_once(gpus, seen, tpv_json_get_text(json_object_get(entry, "gpu"), "uuid"));
    }
    for (int i = 0; i < finding->nnodes; i++)
        append_once(nodes, seen, finding->nodes[i]);
    if (finding->gpu)
        append_once(gpus, seen, finding->gpu);
    json_decref(seen);

    json_t *json =
        json_pack("{s:o, s:s, s:o, s:o, s:o, s:o, s:o}", "check", tpv_json_text(finding->check),
                  "verdict", tpv_verdict_name(finding->verdict), "ranks",
                  numbers(finding->ranks, finding->nranks), "nodes", nodes, "gpus", gpus, "message",
                  tpv_json_text(message), "remedy", tpv_json_text(finding->remedy));
    if (finding->id != TPV_ID_NONE)
        json_object_set_new(json, "id", json_string(tpv_id_name(finding->id)));
    if (finding->nsuspects > 0)
        json_object_set_new(json, "suspects", numbers(finding->suspects, finding->nsuspects));
    return json;
}

static void raise_status(struct tpv_report *report, const char *check, enum tpv_verdict verdict)
{
    static const char *const statuses[] = { "skip", "pass", "warn", "error", "fail" };
    const size_t wanted = TPV_MIN(1 + (size_t)verdict, TPV_COUNT(statuses) - 1);
    json_t *entry;
    size_t i;

    json_array_foreach (json_object_get(report->json, "checks"), i, entry) {
        if (strcmp(tpv_json_get_text(entry, "name"), check) != 0)
            continue;
        for (size_t lower = 0; lower < wanted; lower++)
            if (strcmp(tpv_json_get_text(entry, "status"), statuses[lower]) == 0)
                json_object_set_new(entry, "status", json_string(statuses[wanted]));
    }
}

void tpv_report_add(struct tpv_report *report, const struct tpv_finding *finding,
                    const char *format, ...)
{
    json_t *findings = json_object_get(report->json, "findings");
    size_t place = json_array_size(findings);
    char message[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    /* Without memory for the new verdict the old one goes too, and a missing one reads as fail. */
    if (finding->verdict > tpv_report_gravest(report) &&
        json_string_set(json_object_get(report->json, "verdict"),
                        tpv_verdict_name(finding->verdict)) < 0)
        json_object_del(report->json, "verdict");
    raise_status(report, finding->check, finding->verdict);

    while (place > 0 && verdict_of(json_array_get(findings, place - 1)) < finding->verdict)
        place--;

    /* A retest sees again what the first trial saw. */
    json_t *json = to_json(report, finding, message);
    for (size_t i = 0; json && i < place; i++) {
        const json_t *earlier = json_array_get(findings, i);

        if (json_equal(json_object_get(earlier, "message"), json_object_get(json, "message")) &&
            json_equal(earlier, json)) {
            json_decref(json);
            return;
        }
    }
    json_array_insert_new(findings, place, json);
}
