#include "leader/diagnose/launch.h"

#include "common/base/text.h"
#include "common/model/names.h"
#include "leader/diagnose/diagnose.h"
#include "leader/diagnose/like_nodes.h"
#include "leader/diagnose/odd.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_OPEN_FILES 1024

static bool review_versions(const struct tpv_job *job, struct tpv_report *report)
{
    static const struct tpv_property properties[] = {
        { "the release of tp-validate", TPV_ID_RANKS_DIFFER, .between = "ranks" },
        { "NCCL", TPV_ID_RANKS_DIFFER,
          "Use the same NCCL everywhere: check LD_LIBRARY_PATH, or give --nccl-library.",
          .between = "ranks" },
    };
    struct tpv_odd_search ours = { &properties[0] }, nccl = { &properties[1] };

    for (int rank = 0; rank < job->size; rank++) {
        const struct tpv_facts *facts = &job->members[rank].facts;

        tpv_odd_add(&ours, (struct tpv_sample){ rank }, "%s", facts->version);
        tpv_odd_add(&nccl, (struct tpv_sample){ rank, .remark = facts->nccl_path }, "%s",
                    facts->nccl_version);
    }

    const bool same_checks = tpv_odd_finish(&ours, report);
    return (tpv_odd_finish(&nccl, report) && same_checks) ||
           tpv_is_waived(&job->settings.waivers, TPV_ID_RANKS_DIFFER);
}

/* A newer release on the library path is a common choice, and works. */
static void review_hidden_nccl(const struct tpv_job *job, struct tpv_report *report)
{
    const struct tpv_facts *facts = &job->members[0].facts;

    if (facts->hidden_nccl && facts->nccl_version[0] &&
        strverscmp(facts->nccl_version, facts->hidden_version) < 0)
        tpv_report_add(
            report, TPV_FINDING(TPV_ID_NCCL_HIDDEN),
            "the program will load NCCL %s from %s, and not its environment's %s from %s",
            facts->nccl_version, facts->nccl_path, facts->hidden_version, facts->hidden_nccl);
}

static void review_world(const struct tpv_job *job, struct tpv_report *report)
{
    const int tasks = job->members[0].facts.tasks, world = job->launched ? job->size : 1;

    if (tasks > world)
        tpv_report_add(report,
                       TPV_FINDING(TPV_ID_WORLD_OF_ONE, .evidence = { TPV_FIGURE("tasks", tasks),
                                                                      TPV_FIGURE("ranks", world) }),
                       "the step has %d tasks, but this one can reach only %d, so nothing "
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

/* NCCL's threads and the program's own poll, so each GPU wants a CPU at the least. A prolog has
 * slurmd's CPUs, which say nothing of the job's. */
static void review_cpus(const struct tpv_job *job, struct tpv_merger *merger)
{
    for (int rank = 0; rank < job->size && !job->settings.prolog; rank++) {
        const struct tpv_member *member = &job->members[rank];
        const int cpus = member->facts.cpus;

        if (member->short_of_cpus && member->sharers == 1 && tpv_gpu_exists(&member->facts.gpu))
            tpv_merger_add(merger, rank,
                           TPV_FINDING(TPV_ID_FEW_CPUS, .scope = TPV_SCOPE_NODE,
                                       .evidence = { TPV_FIGURE("cpus", cpus),
                                                     TPV_FIGURE("gpus", member->cpu_sharers) }),
                           "the work of %d GPUs is confined to %d CPU %s", member->cpu_sharers,
                           cpus, cpus == 1 ? "core" : "cores");
    }
}

static void review_topology(const struct tpv_job *job, struct tpv_merger *merger)
{
    for (int rank = 0; rank < job->size && job->nodes > 1; rank++)
        if (job->members[rank].facts.bad_topology)
            tpv_merger_add(merger, rank, TPV_FINDING(TPV_ID_TOPOLOGY, .scope = TPV_SCOPE_NODE),
                           "its SLURM_TOPOLOGY_ADDR is refused, since %s",
                           job->members[rank].facts.bad_topology);
}

bool tpv_review_launch(const struct tpv_job *job, struct tpv_report *report)
{
    struct tpv_merger merger = { report };
    bool workable = review_versions(job, report);

    if (job->settings.checks & ~tpv_catalog_of_kind(TPV_PASSIVE))
        review_gpus(job, &merger);
    if (job->settings.checks & tpv_catalog_of_kind(TPV_COLLECTIVE)) {
        review_world(job, report);
        review_hidden_nccl(job, report);
        review_open_files(job, &merger);
        review_cpus(job, &merger);
        workable &= tpv_review_tuning(job, report);
    }
    review_topology(job, &merger);
    tpv_compare_nodes(job, report);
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
