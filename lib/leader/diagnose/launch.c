#include "leader/diagnose/launch.h"

#include "common/base/text.h"
#include "common/model/names.h"
#include "common/net/messages.h"
#include "leader/diagnose/diagnose.h"
#include "leader/report/fold.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHOWN_VALUES 4
#define LEAST_OPEN_FILES 1024

void tpv_launch_say(json_t *chorus, const char *check, int rank, enum tpv_verdict verdict,
                    enum tpv_scope scope, const char *remedy, const char *format, ...)
{
    char message[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    json_t *said =
        json_pack("{s:s, s:i, s:o, s:o}", "verdict", tpv_verdict_name(verdict), "scope", scope,
                  "message", tpv_json_text(message), "remedy", tpv_json_text(remedy));
    tpv_chorus_add(chorus, check, said, rank);
    json_decref(said);
}

void tpv_launch_say_error(json_t *chorus, const char *check, int rank, enum tpv_scope scope,
                          const struct tpv_error *error)
{
    json_t *said = tpv_error_to_json(error);

    json_object_set_new(said, "scope", json_integer(scope));
    tpv_chorus_add(chorus, check, said, rank);
    json_decref(said);
}

/* {value: [ranks]} */
static json_t *sort_by_value(const struct tpv_job *job, const struct tpv_uniform *rule)
{
    json_t *holders = json_object();

    for (int rank = 0; rank < job->size; rank++) {
        char value[128] = "";

        if (job->members[rank].facts)
            rule->value_of(job->members[rank].facts, rule->key, value, sizeof value);
        tpv_text_clean(value);
        if (value[0] && !json_object_get(holders, value))
            json_object_set_new(holders, value, json_array());
        json_array_append_new(json_object_get(holders, value), json_integer(rank));
    }
    return holders;
}

/* The nodes of the value that most have are no culprits, unless another is as common. */
static size_t majority_of(json_t *holders)
{
    size_t most = 0, second = 0;
    const char *value;
    json_t *ranks;

    json_object_foreach (holders, value, ranks) {
        second = TPV_MAX(second, TPV_MIN(most, json_array_size(ranks)));
        most = TPV_MAX(most, json_array_size(ranks));
    }
    return most > second ? most : 0;
}

static void report_difference(const struct tpv_job *job, const struct tpv_uniform *rule,
                              json_t *holders, struct tpv_report *report)
{
    int *ranks = calloc((size_t)job->size, sizeof *ranks), shown = 0;
    const char **nodes = calloc((size_t)job->size, sizeof *nodes), *value;
    struct tpv_finding finding = { "launch", TPV_SETUP, .nodes = nodes, .remedy = rule->remedy,
                                   .id = TPV_ID_RANKS_DIFFER };
    const size_t majority = majority_of(holders);
    char list[1600] = "";
    json_t *holding;

    json_object_foreach (ranks &&nodes ? holders : NULL, value, holding) {
        const int count = (int)json_array_size(holding);

        for (int i = 0; i < count; i++) {
            ranks[i] = (int)json_integer_value(json_array_get(holding, (size_t)i));
            if ((size_t)count != majority)
                nodes[finding.nnodes++] = tpv_node_name(job, ranks[i]);
        }
        if (shown++ >= SHOWN_VALUES)
            continue;
        tpv_text_append(list, sizeof list, "%s%s", list[0] ? "; " : "", value);
        if (rule->describe)
            tpv_text_append(list, sizeof list, " (%s)", rule->describe(job->members[*ranks].facts));
        tpv_text_append(list, sizeof list, " on %s", tpv_name_nodes(job, ranks, count).text);
    }
    tpv_report_add(report, &finding, "%s differs between ranks: %s%s", rule->what, list,
                   shown > SHOWN_VALUES ? "; and more" : "");
    free(ranks);
    free(nodes);
}

bool tpv_launch_is_uniform(const struct tpv_job *job, const struct tpv_uniform *rule,
                           struct tpv_report *report)
{
    json_t *holders = sort_by_value(job, rule);
    const bool uniform = json_object_size(holders) <= 1;

    if (!uniform)
        report_difference(job, rule, holders, report);
    json_decref(holders);
    return uniform;
}

static void text_fact(const json_t *facts, const char *key, char *out, size_t size)
{
    tpv_text_copy(out, size, tpv_json_get_text(facts, key));
}

static void nccl_fact(const json_t *facts, const char *key, char *out, size_t size)
{
    text_fact(json_object_get(facts, "nccl"), key, out, size);
}

static const char *nccl_path(const json_t *facts)
{
    return tpv_json_get_text(json_object_get(facts, "nccl"), "path");
}

static void driver_fact(const json_t *facts, const char *key, char *out, size_t size)
{
    const int cuda = (int)tpv_json_get_int(facts, key);
    const char *release = tpv_json_get_text(facts, "driver_release");

    if (cuda)
        snprintf(out, size, "%s%sCUDA %d.%d", release, release[0] ? " for " : "", cuda / 1000,
                 cuda % 1000 / 10);
}

static bool judge_versions(const struct tpv_job *job, struct tpv_report *report)
{
    static const struct tpv_uniform ours = { "the release of tp-validate",
                                             "Install the same release on every node.", "version",
                                             text_fact, NULL };
    static const struct tpv_uniform nccl = {
        "NCCL", "Use the same NCCL everywhere: check LD_LIBRARY_PATH, or give --nccl-library.",
        "version", nccl_fact, nccl_path
    };
    static const struct tpv_uniform driver = {
        "the NVIDIA driver", "Install the same driver on these nodes, or exclude the odd ones.",
        "driver", driver_fact, NULL
    };
    const bool same_checks = tpv_launch_is_uniform(job, &ours, report);

    tpv_launch_is_uniform(job, &driver, report);
    return tpv_launch_is_uniform(job, &nccl, report) && same_checks;
}

static void judge_world(const struct tpv_job *job, struct tpv_report *report)
{
    const int tasks = (int)tpv_json_get_int(job->members[0].facts, "tasks");
    const int world = job->launched ? job->size : 1;
    const struct tpv_finding finding = {
        "launch",
        TPV_SETUP,
        .remedy = "Launch with srun --mpi=pmix, so that the tasks find each other.",
    };

    if (tasks > world)
        tpv_report_add(report, &finding,
                       "the step has %d tasks, but this one is in a world of %d, so nothing "
                       "between them is tested",
                       tasks, world);
}

struct node_gpus {
    int rank; /* one of the node's, plus 1 */
    int allocated, visible;
    double tested;
};

static void judge_node_gpus(const struct node_gpus *node, json_t *chorus)
{
    const int tested = (int)(node->tested + 0.5);
    struct tpv_error hidden;

    if (!node->visible || tested >= node->allocated)
        return;
    if (node->visible < node->allocated) {
        (void)tpv_fail_as(
            &hidden, TPV_ID_GPUS_HIDDEN, TPV_SETUP,
            "Leave CUDA_VISIBLE_DEVICES to Slurm, and compare gres.conf with nvidia-smi.",
            "Slurm allocated %d GPUs, but the job sees %d", node->allocated,
            TPV_MAX(node->visible, tested));
        tpv_launch_say_error(chorus, "launch", node->rank - 1, TPV_SCOPE_NODE, &hidden);
        return;
    }
    tpv_launch_say(chorus, "launch", node->rank - 1, TPV_WARN, TPV_SCOPE_NODE,
                   "Start one rank for each GPU, as srun --tp-validate does.",
                   "only %d of the %d allocated GPUs are tested", tested, node->allocated);
}

static void judge_gpus(const struct tpv_job *job, json_t *chorus)
{
    struct node_gpus *nodes = calloc((size_t)job->nodes + 1, sizeof *nodes);

    for (int rank = 0; nodes && rank < job->size; rank++) {
        const struct tpv_member *member = &job->members[rank];

        if (member->node < 0)
            continue;

        struct node_gpus *node = &nodes[member->node];
        node->rank = rank + 1;
        node->allocated = TPV_MAX(node->allocated, tpv_json_get_int(member->facts, "allocated"));
        node->visible = TPV_MAX(node->visible, tpv_json_get_int(member->facts, "visible"));
        node->tested += 1.0 / TPV_MAX(member->sharers, 1);
    }
    for (int node = 0; nodes && node < job->nodes; node++)
        judge_node_gpus(&nodes[node], chorus);
    free(nodes);
}

/* Over sockets, an all-to-all takes two connections for each peer. */
static void judge_open_files(const struct tpv_job *job, json_t *chorus)
{
    const int wanted = TPV_MAX(LEAST_OPEN_FILES, 2 * job->size);

    for (int rank = 0; rank < job->size; rank++) {
        const int limit = (int)tpv_json_get_int(job->members[rank].facts, "open_files");

        if (limit && limit < wanted)
            tpv_launch_say(chorus, "launch", rank, TPV_WARN, TPV_SCOPE_NODE,
                           "Raise ulimit -n, and LimitNOFILE for slurmd.",
                           "a process may open only %d files, and NCCL may need %d", limit, wanted);
    }
}

static void judge_idle_options(const struct tpv_settings *settings, struct tpv_report *report)
{
    struct tpv_finding finding = { "launch", TPV_WARN, .remedy = NULL };

    if (settings->idle_layout) {
        finding.remedy = "Choose that check too, or leave the options out.";
        tpv_report_add(report, &finding,
                       "no group of --tp and --pp was tested, since the check groups is left out");
    }
    if (settings->idle_duration) {
        finding.remedy = "Add --level=deep, or leave --duration out.";
        tpv_report_add(report, &finding,
                       "no burn-in ran for --duration, since the check burn-in is left out");
    }
}

bool tpv_review_launch(const struct tpv_job *job, struct tpv_report *report)
{
    json_t *chorus = json_object();
    bool workable = judge_versions(job, report);

    if (job->settings.checks & ~tpv_catalog_of_kind(TPV_PASSIVE))
        judge_gpus(job, chorus);
    if (job->settings.checks & tpv_catalog_of_kind(TPV_COLLECTIVE)) {
        judge_world(job, report);
        judge_open_files(job, chorus);
        workable &= tpv_review_tuning(job, report);
    }
    tpv_review_step(job, report);
    judge_idle_options(&job->settings, report);
    tpv_chorus_report(chorus, report);
    json_decref(chorus);
    return workable;
}
