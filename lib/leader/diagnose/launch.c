#include "leader/diagnose/launch.h"

#include "common/base/text.h"
#include "common/model/names.h"
#include "leader/diagnose/diagnose.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define SHOWN_VALUES 4
#define LEAST_OPEN_FILES 1024

/* holders has the ranks of each value. The nodes of the value that most have are no culprits,
 * unless another is as common. */
static void report_difference(const struct tpv_job *job, const struct tpv_uniform *rule,
                              struct tpv_map *holders, struct tpv_report *report)
{
    struct tpv_finding finding = { TPV_ID_RANKS_DIFFER, .remedy = rule->remedy,
                                   .evidence = { TPV_FIGURE("values", holders->count) } };
    int most = 0, second = 0, shown = 0;
    char list[1600] = "";

    TPV_FOR_ENTRY (value, *holders) {
        second = TPV_MAX(second, TPV_MIN(most, value->members.count));
        most = TPV_MAX(most, value->members.count);
    }
    TPV_FOR_ENTRY (value, *holders) {
        const struct tpv_ranks ranks = { value->members.at, value->members.count };

        TPV_FOR (rank, ranks)
            if (ranks.count < most || most == second)
                TPV_PUSH(&holders->pool, finding.nodes, tpv_report_rank(report, *rank)->node);
        if (!ranks.count || shown++ >= SHOWN_VALUES)
            continue;
        tpv_text_append(list, sizeof list, "%s%s", list[0] ? "; " : "", value->key);
        if (rule->describe)
            tpv_text_append(list, sizeof list, " (%s)",
                            rule->describe(&job->members[*ranks.at].facts));
        tpv_text_append(list, sizeof list, " on %s", tpv_name_nodes(report, ranks).text);
    }
    tpv_report_add(report, &finding, "%s differs between ranks: %s%s", rule->what, list,
                   shown > SHOWN_VALUES ? "; and more" : "");
}

bool tpv_launch_is_uniform(const struct tpv_job *job, const struct tpv_uniform *rule,
                           struct tpv_report *report)
{
    struct tpv_map holders = { 0 };

    for (int rank = 0; rank < job->size; rank++) {
        char value[128] = "";

        rule->value_of(&job->members[rank].facts, rule->what, value, sizeof value);
        if (!value[0])
            continue;

        struct tpv_entry *entry = tpv_map_at(&holders, value);
        TPV_PUSH(&holders.pool, entry->members, rank);
    }

    const bool uniform = holders.count <= 1;
    if (!uniform)
        report_difference(job, rule, &holders, report);
    tpv_map_free(&holders);
    return uniform || tpv_is_waived(&job->settings.waivers, TPV_ID_RANKS_DIFFER);
}

static void own_version(const struct tpv_facts *facts, const char *what, char *out, size_t size)
{
    (void)what;
    tpv_text_copy(out, size, facts->version);
}

static void nccl_version(const struct tpv_facts *facts, const char *what, char *out, size_t size)
{
    (void)what;
    tpv_text_copy(out, size, facts->nccl_version);
}

static const char *nccl_path(const struct tpv_facts *facts)
{
    return facts->nccl_path ? facts->nccl_path : "";
}

static void driver_version(const struct tpv_facts *facts, const char *what, char *out, size_t size)
{
    const int cuda = facts->cuda_version;

    (void)what;
    if (cuda)
        snprintf(out, size, "%s%sCUDA %d.%d", facts->driver_release,
                 facts->driver_release[0] ? " for " : "", cuda / 1000, cuda % 1000 / 10);
}

static bool review_versions(const struct tpv_job *job, struct tpv_report *report)
{
    static const struct tpv_uniform ours = { "the release of tp-validate", NULL, own_version,
                                             NULL };
    static const struct tpv_uniform nccl = {
        "NCCL", "Use the same NCCL everywhere: check LD_LIBRARY_PATH, or give --nccl-library.",
        nccl_version, nccl_path
    };
    static const struct tpv_uniform driver = {
        "the NVIDIA driver", "Install the same driver on these nodes, or exclude the odd ones.",
        driver_version, NULL
    };
    const bool same_checks = tpv_launch_is_uniform(job, &ours, report);

    tpv_launch_is_uniform(job, &driver, report);
    return tpv_launch_is_uniform(job, &nccl, report) && same_checks;
}

static void review_world(const struct tpv_job *job, struct tpv_report *report)
{
    const int tasks = job->members[0].facts.tasks, world = job->launched ? job->size : 1;

    if (tasks > world)
        tpv_report_add(report,
                       TPV_FINDING(TPV_ID_WORLD_OF_ONE, .evidence = { TPV_FIGURE("tasks", tasks),
                                                                      TPV_FIGURE("ranks", world) }),
                       "the step has %d tasks, but this one is in a world of %d, so nothing "
                       "between them is tested",
                       tasks, world);
}

static void review_gpus(const struct tpv_job *job, struct tpv_merger *merger)
{
    struct node_gpus {
        int rank; /* one of the node's */
        int allocated, visible;
        double tested;
    } *nodes = calloc((size_t)job->nodes + 1, sizeof *nodes);

    if (!nodes) {
        tpv_report_add(merger->report, TPV_FINDING(TPV_ID_HOST_MEMORY),
                       "the GPUs could not be counted");
        return;
    }
    for (int rank = 0; rank < job->size; rank++) {
        const struct tpv_member *member = &job->members[rank];
        struct node_gpus *node = &nodes[member->node < 0 ? job->nodes : member->node];

        node->rank = rank;
        node->allocated = TPV_MAX(node->allocated, member->facts.allocated);
        node->visible = TPV_MAX(node->visible, member->facts.visible);
        node->tested += 1.0 / TPV_MAX(member->sharers, 1);
    }
    for (const struct node_gpus *node = nodes; node < nodes + job->nodes; node++) {
        const int tested = (int)lround(node->tested), seen = TPV_MAX(node->visible, tested);
        const bool hidden = node->visible < node->allocated;
        const struct tpv_finding *finding = TPV_FINDING(
            hidden ? TPV_ID_GPUS_HIDDEN : TPV_ID_GPUS_WITHOUT_RANK, .scope = TPV_SCOPE_NODE,
            .evidence = { TPV_FIGURE("allocated_gpus", node->allocated),
                          TPV_FIGURE("visible_gpus", seen), TPV_FIGURE("tested_gpus", tested) });

        if (!node->visible || tested >= node->allocated)
            continue;
        if (hidden)
            tpv_merger_add(merger, node->rank, finding,
                           "Slurm allocated %d GPUs, but the job sees %d", node->allocated, seen);
        else
            tpv_merger_add(merger, node->rank, finding,
                           "only %d of the %d allocated GPUs are tested", tested, node->allocated);
    }
    free(nodes);
}

/* Over sockets, an all-to-all takes two connections for each peer. */
static void review_open_files(const struct tpv_job *job, struct tpv_merger *merger)
{
    const int wanted = TPV_MAX(LEAST_OPEN_FILES, 2 * job->size);

    for (int rank = 0; rank < job->size; rank++) {
        const int limit = job->members[rank].facts.open_files;

        if (limit && limit < wanted)
            tpv_merger_add(merger, rank,
                           TPV_FINDING(TPV_ID_OPEN_FILES, .verdict = TPV_WARN,
                                       .scope = TPV_SCOPE_NODE,
                                       .evidence = { TPV_FIGURE("limit_files", limit),
                                                     TPV_FIGURE("wanted_files", wanted) }),
                           "a process may open only %d files, and NCCL may need %d", limit, wanted);
    }
}

bool tpv_review_launch(const struct tpv_job *job, struct tpv_report *report)
{
    struct tpv_merger merger = { report };
    bool workable = review_versions(job, report);

    if (job->settings.checks & ~tpv_catalog_of_kind(TPV_PASSIVE))
        review_gpus(job, &merger);
    if (job->settings.checks & tpv_catalog_of_kind(TPV_COLLECTIVE)) {
        review_world(job, report);
        review_open_files(job, &merger);
        workable &= tpv_review_tuning(job, report);
    }
    tpv_review_step(job, report);
    if (job->settings.idle_layout)
        tpv_report_add(report, TPV_FINDING(TPV_ID_IDLE_OPTION),
                       "no group of --tp and --pp was tested, since the check groups is left out");
    if (job->settings.idle_duration)
        tpv_report_add(
            report,
            TPV_FINDING(TPV_ID_IDLE_OPTION, .remedy = "Add --level=deep, or leave --duration out."),
            "no burn-in ran for --duration, since the check burn-in is left out");
    tpv_merger_finish(&merger);
    return workable;
}
