/* The step that the user is about to run, which may be shaped unlike the validation's. */
#include "leader/diagnose/launch.h"

#include "leader/diagnose/retest.h"

#include <string.h>

static bool step_hides_peers(const struct tpv_job *job)
{
    const struct tpv_step_shape *step = &job->members[0].facts.step;

    return step->binds_gpus && step->tasks_per_node > 1 && step->gpus_per_node != 1;
}

bool tpv_binding_hides_peers(const struct tpv_job *job)
{
    for (int rank = 1; rank < job->size; rank++) {
        const struct tpv_member *member = &job->members[rank], *before = member - 1;

        if (member->node == before->node && member->facts.visible == 1 &&
            strcmp(member->facts.gpu.uuid, before->facts.gpu.uuid) != 0)
            return true;
    }
    return false;
}

void tpv_review_step(const struct tpv_job *job, struct tpv_report *report)
{
    const struct tpv_step_shape *step = &job->members[0].facts.step;
    const int tasks = step->tasks_per_node, gpus = step->gpus_per_node;

    if (step->cpus_per_node && step->cpus_per_node < gpus && !job->members[0].short_of_cpus)
        tpv_report_add(
            report,
            TPV_FINDING(TPV_ID_FEW_CPUS, .evidence = { TPV_FIGURE("cpus", step->cpus_per_node),
                                                       TPV_FIGURE("gpus", gpus) }),
            "the step has %d GPUs on a node, and takes only %d of the job's CPUs there", gpus,
            step->cpus_per_node);
    if (step->container && !job->settings.in_container)
        tpv_report_add(report, TPV_FINDING(TPV_ID_CONTAINER),
                       "the step runs in a container, but the host's software was tested");
    if (gpus > 0 && tasks > gpus)
        tpv_report_add(
            report,
            TPV_FINDING(TPV_ID_TASKS_SHARE_GPUS,
                        .evidence = { TPV_FIGURE("tasks", tasks), TPV_FIGURE("gpus", gpus) }),
            "the step's tasks share GPUs: %d tasks on a node with %d", tasks, gpus);
    if (step_hides_peers(job))
        tpv_report_add(report, TPV_FINDING(TPV_ID_BINDING, .verdict = TPV_WARN),
                       "the step's binding hides each task's peer GPUs, which can keep NCCL off "
                       "NVLink or make it fail");
}

/* Binding matters between neighbours, and alike on every node, so the first node's ranks do. */
static int list_neighbours(const struct tpv_retests *retests, int *out)
{
    const struct tpv_member *members = retests->job->members;
    int count = 0;

    for (int i = 0; i < retests->size && count < TPV_MAX_LOCAL_RANKS; i++)
        if (members[retests->ranks[i]].node == members[retests->ranks[0]].node)
            out[count++] = i;
    return count;
}

static bool fails_bound(struct tpv_retests *retests, struct tpv_group *group)
{
    const struct tpv_variation how = { .own_gpu_only = true };

    group->result = TPV_GROUP_UNKNOWN;
    return tpv_retests_run(retests, group, 1, &how) && group->result == TPV_GROUP_FAILED;
}

void tpv_try_binding(struct tpv_job *job, const struct tpv_trial *first, struct tpv_report *report)
{
    const int check = tpv_catalog_with_role(TPV_PROBES_ANY_GROUP);
    struct tpv_retests retests = { job, report, first, check, .probe = TPV_CHECK_BIT(check) };
    int ranks[TPV_MAX_LOCAL_RANKS], failures = 0;
    struct tpv_group group = { .ranks = ranks };

    /* Ranks without a GPU have nothing to be bound to. */
    if (!step_hides_peers(job) || !(first->checks & retests.probe) ||
        !job->members[0].facts.gpu.uuid[0])
        return;
    if (tpv_retests_open(&retests, NULL))
        group.size = list_neighbours(&retests, ranks);
    while (group.size > 1 && failures < 2 && fails_bound(&retests, &group))
        failures++;
    if (failures == 2)
        tpv_report_add(report, TPV_FINDING(TPV_ID_BINDING),
                       "collectives on %s fail when each task sees only its own GPU, as in this "
                       "step%s, and pass when it sees them all",
                       tpv_report_rank(report, retests.ranks[0])->node,
                       tpv_symptom_particulars(group.note).text);
    tpv_retests_close(&retests);
}
