/* tp-validate accept: tests the nodes together, and again without the culprits, until the rest
 * pass. Its report is the last test's, with the findings for which nodes were left out. */
#include "cmd/accept/accept.h"

#include "cmd/partners.h"
#include "cmd/site_job.h"
#include "common/base/text.h"
#include "common/base/whole_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The report of more would not fit what srun may hand over. */
#define MOST_NODES 1024

static enum tpv_verdict verdict_of(json_t *report_or_finding)
{
    const char *verdict = tpv_verdict_name(TPV_UNTESTED);

    json_unpack(report_or_finding, "{s:s}", "verdict", &verdict);
    return tpv_verdict_from_name(verdict);
}

static json_t *list_in(json_t *object, const char *name)
{
    json_t *list = NULL;

    json_unpack(object, "{s:o}", name, &list);
    return list;
}

static int count_in_test(const struct tpv_acceptance *a)
{
    int count = 0;

    TPV_FOR_ENTRY (node, a->nodes)
        count += node->value == TPV_NODE_IN_TEST;
    return count;
}

static json_t *test(struct tpv_acceptance *a, int round, struct tpv_error *err)
{
    struct tpv_strings placing = { 0 };
    int count;
    char *list = tpv_accept_list(a, TPV_NODE_IN_TEST, &count);

    fprintf(stderr, "tp-validate is testing %d of %d nodes, in round %d: %.200s\n", count,
            a->nodes.count, round, list ? list : "");
    tpv_accept_renew(a);
    tpv_strings_add(&placing, "--job-name=tp-validate-accept");
    tpv_strings_add(&placing, "--partition=%s", a->partition);
    tpv_strings_add(&placing, "--nodelist=%s", list ? list : "");
    tpv_strings_add(&placing, "--nodes=%d", count);
    if (*a->reservation)
        tpv_strings_add(&placing, "--reservation=%s", a->reservation);
    placing.incomplete |= !list;

    json_t *report = tpv_site_job_run(a->call, &a->slurm, &placing, err);
    tpv_strings_clear(&placing);
    free(list);
    return report;
}

/* Leaves out the nodes that the report's gravest findings name, and keeps those
 * findings. Milder ones may be their effects, and come again if they are not. */
static void leave_out_culprits(struct tpv_acceptance *a, json_t *report, json_t *kept)
{
    enum tpv_verdict gravest = TPV_UNTESTED;
    json_t *finding, *name;
    size_t i, k;

    json_array_foreach (list_in(report, "findings"), i, finding) {
        if (verdict_of(finding) < gravest || !json_array_size(list_in(finding, "nodes")))
            continue;
        gravest = verdict_of(finding);
        json_array_foreach (list_in(finding, "nodes"), k, name) {
            const char *text = "";
            struct tpv_entry *node =
                json_unpack(name, "s", &text) == 0 ? tpv_map_find(&a->nodes, text) : NULL;

            if (node)
                node->value = TPV_NODE_CULPRIT;
        }

        /* The next test numbers its ranks anew. */
        json_t *copy = json_deep_copy(finding);
        json_object_set_new(copy, "ranks", json_array());
        json_object_del(copy, "suspects");
        json_array_append_new(kept, copy);
    }
}

static json_t *finding_for(const struct tpv_entry *node)
{
    char message[512] = "";

    tpv_text_append(message, sizeof message, "%s was left out, since Slurm has it as %s", node->key,
                    (const char *)node->data);
    return json_pack("{s:s, s:s, s:s, s:[], s:[s], s:[], s:s, s:s}", "id",
                     tpv_ids[TPV_ID_LEFT_OUT].name, "check", "launch", "verdict",
                     tpv_verdict_name(TPV_WARN), "ranks", "nodes", node->key, "gpus", "message",
                     message, "remedy", tpv_ids[TPV_ID_LEFT_OUT].remedy);
}

static void merge(const struct tpv_acceptance *a, json_t *report, json_t *kept)
{
    json_t *sorted = json_array(), *finding;
    enum tpv_verdict verdict = verdict_of(report);
    size_t i;

    json_array_extend(kept, list_in(report, "findings"));
    TPV_FOR_ENTRY (node, a->nodes)
        if (node->value == TPV_NODE_UNUSABLE)
            json_array_append_new(kept, finding_for(node));
    for (enum tpv_verdict gravity = TPV_HARDWARE; gravity > TPV_PASS; gravity--) {
        json_array_foreach (kept, i, finding) {
            if (verdict_of(finding) != gravity)
                continue;
            json_array_append(sorted, finding);
            verdict = TPV_MAX(verdict, gravity);
        }
    }
    json_object_set_new(report, "findings", sorted);
    json_object_set_new(report, "verdict", json_string(tpv_verdict_name(verdict)));
}

static void say_fates(const struct tpv_acceptance *a, bool passed, FILE *out)
{
    const char *const labels[] = { [TPV_NODE_IN_TEST] = passed ? "Accepted" : "Not accepted",
                                   [TPV_NODE_UNUSABLE] = "Left out, as out of service",
                                   [TPV_NODE_CULPRIT] = "Left out, as culprits" };

    for (enum tpv_fate fate = TPV_NODE_IN_TEST; fate <= TPV_NODE_CULPRIT; fate++) {
        int count;
        char *list = tpv_accept_list(a, fate, &count);

        if (list && count)
            fprintf(out, "%s: %s\n", labels[fate], list);
        free(list);
    }
}

static bool print(const tpv_report *report, const char *format)
{
    char *text = tpv_report_format(report, format);
    const bool written = text && fputs(text, stdout) >= 0 && fflush(stdout) == 0;

    free(text);
    return written;
}

static void keep(const tpv_report *report, const char *path)
{
    char *text = tpv_report_format(report, "json");
    struct tpv_error err;

    if (tpv_whole_file_write(path, text, &err) < 0)
        tpv_fail_call(&err);
    free(text);
}

static int deliver(const struct tpv_acceptance *a, json_t *json, bool passed)
{
    const char *format = tpv_config_get(a->call->config, "format"), *path = a->call->report;
    const bool for_people = tpv_text_lists("text,nodes", format);
    char *text = json_dumps(json, JSON_COMPACT);
    tpv_report *report = text ? tpv_report_parse(text) : NULL;
    const int status = report ? tpv_report_status(report) : tpv_verdict_status(TPV_UNTESTED);

    if (!report || !print(report, for_people ? "nodes" : format))
        tpv_refuse_call("the report cannot be printed");
    say_fates(a, passed, for_people ? stdout : stderr);

    if (report && path)
        keep(report, path);
    tpv_report_free(report);
    free(text);
    return status;
}

/* A test may also end without a report because a prolog has drained one of its nodes. */
static int accept_all(struct tpv_acceptance *a)
{
    struct tpv_error err, later;
    json_t *last = NULL, *kept = json_array(), *latest = json_array(); /* which are also in last */
    bool passed = false, current = false;

    tpv_error_set_with(&err, TPV_ID_LEFT_OUT, NULL, "Slurm has all of these nodes out of service");
    for (int round = 1, before = 0, left; (left = count_in_test(a)) && left != before; round++) {
        json_t *report = test(a, round, &err);

        before = left;
        if (report) {
            json_array_extend(kept, latest);
            json_array_clear(latest);
            json_decref(last);
            last = report;
            passed = verdict_of(report) <= TPV_WARN;
            if (passed)
                break;
            leave_out_culprits(a, report, latest);
        }
        current = report;
        tpv_accept_survey(a, &later);
    }

    int status = last ? 0 : tpv_fail_call(&err);
    if (last && !passed && !current)
        tpv_fail_call(&err);
    if (last) {
        merge(a, last, kept);
        status = deliver(a, last, passed);
    } else {
        say_fates(a, false, stderr);
    }
    json_decref(last);
    json_decref(kept);
    json_decref(latest);
    return status;
}

int tpv_accept_run(const struct tpv_call *call)
{
    struct tpv_acceptance a = { call };
    struct tpv_strings names = { 0 };
    struct tpv_error err;
    int status;

    if (!tpv_call_nodes(call, &names))
        return TPV_EXIT_USAGE;
    for (int i = 0; i < names.count; i++)
        tpv_map_at(&a.nodes, names.list[i]);

    if (call->report && tpv_whole_file_check(call->report, &err) < 0) {
        status = tpv_refuse_call("%s. %s", err.message, err.remedy);
    } else if (a.nodes.count > MOST_NODES) {
        status = tpv_refuse_call(
            "accept takes at most %d nodes at a time; divide them by rack or by switch",
            MOST_NODES);
    } else if (tpv_slurm_find(&a.slurm, &err) < 0 || tpv_accept_survey(&a, &err) < 0) {
        status = tpv_fail_call(&err);
        status = err.id == TPV_ID_BAD_OPTION ? TPV_EXIT_USAGE : status;
    } else {
        if (geteuid() == 0)
            tpv_site_job_variables("");
        status = tpv_accept_reserved(&a, accept_all);
    }
    tpv_map_free(&a.nodes);
    tpv_strings_clear(&names);
    return status;
}
