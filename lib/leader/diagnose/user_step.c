/* The step that the user is about to run, which may be shaped unlike the validation's. */
#include "leader/diagnose/launch.h"

#include "common/model/names.h"
#include "leader/diagnose/retest.h"

#include <stdlib.h>
#include <string.h>

/* The value of a word "key=value", up to the end of the text; "" where it is missing. */
static const char *step_word(const struct tpv_job *job, const char *key)
{
    const char *word = tpv_json_get_text(job->members[0].facts, "step");
    const size_t length = strlen(key);

    for (; *word; word += strspn(word, " ")) {
        if (strncmp(word, key, length) == 0 && word[length] == '=')
            return word + length + 1;
        word += strcspn(word, " ");
    }
    return "";
}

static long step_number(const struct tpv_job *job, const char *key)
{
    return strtol(step_word(job, key), NULL, 10);
}

static bool step_hides_peers(const struct tpv_job *job)
{
    const char *binding = step_word(job, "gpu-bind");
    const size_t length = strcspn(binding, " ");

    if (step_number(job, "max-tasks-per-node") < 2 || step_number(job, "gpus-per-node") == 1 ||
        memmem(binding, length, "none", 4))
        return false;
    return step_number(job, "gpus-per-task") > 0 || memchr(binding, ':', length) ||
           memmem(binding, length, "closest", 7);
}

bool tpv_binding_hides_peers(const struct tpv_job *job)
{
    for (int rank = 1; rank < job->size; rank++) {
        const struct tpv_member *member = &job->members[rank], *before = member - 1;

        if (member->node == before->node && tpv_json_get_int(member->facts, "visible") == 1 &&
            strcmp(member->gpu.uuid, before->gpu.uuid) != 0)
            return true;
    }
    return false;
}

void tpv_review_step(const struct tpv_job *job, struct tpv_report *report)
{
    const long tasks = step_number(job, "max-tasks-per-node");
    const long gpus = step_number(job, "gpus-per-node");
    struct tpv_finding finding = { "launch", TPV_WARN, .remedy = NULL };

    if (step_number(job, "container")) {
        finding.remedy = "To test the container's NCCL, run tp-validate inside it.";
        tpv_report_add(report, &finding,
                       "the step runs in a container, but the host's software was tested");
    }
    if (gpus > 0 && tasks > gpus) {
        finding.remedy = "If the tasks use NCCL, which refuses that, start one for each GPU.";
        tpv_report_add(report, &finding,
                       "the step's tasks share GPUs: %ld tasks on a node with %ld", tasks, gpus);
    }
    if (step_hides_peers(job)) {
        finding.remedy = TPV_UNBIND_REMEDY;
        tpv_report_add(report, &finding,
                       "the step's binding hides each task's peer GPUs, which can keep NCCL off "
                       "NVLink or make it fail");
    }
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
    const struct tpv_trial how = { .own_gpu_only = true };

    group->result = TPV_GROUP_UNKNOWN;
    return tpv_retests_run(retests, group, 1, &how) && group->result == TPV_GROUP_FAILED;
}

void tpv_try_binding(struct tpv_job *job, const struct tpv_trial *first, struct tpv_report *report)
{
    const int check = tpv_catalog_find("collectives");
    struct tpv_retests retests = { job, report, first, check, .probe = TPV_CHECK_BIT(check) };
    const struct tpv_finding finding = { "launch", TPV_SETUP, .remedy = TPV_UNBIND_REMEDY };
    int ranks[TPV_MAX_LOCAL_RANKS], failures = 0;
    struct tpv_group group = { .ranks = ranks };

    /* Ranks without a GPU have nothing to be bound to. */
    if (!step_hides_peers(job) || !(first->checks & retests.probe) || !job->members[0].gpu.uuid[0])
        return;
    if (tpv_retests_open(&retests, NULL))
        group.size = list_neighbours(&retests, ranks);
    while (group.size > 1 && failures < 2 && fails_bound(&retests, &group))
        failures++;
    if (failures == 2)
        tpv_report_add(report, &finding,
                       "collectives on %s fail when each task sees only its own GPU, as in this "
                       "step%s, and pass when it sees them all",
                       tpv_node_name(job, retests.ranks[0]),
                       tpv_symptom_particulars(group.note).text);
    tpv_retests_close(&retests);
}
