#include "plugin/steps.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "plugin/hosts.h"
#include "plugin/tres.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A step that has just ended stays listed for a moment. */
#define LINGER_SECONDS 1.0

static bool asks_for_gpus(const job_step_info_t *step)
{
    return tpv_tres_gpus(step->tres_per_step) || tpv_tres_gpus(step->tres_per_node) ||
           tpv_tres_gpus(step->tres_per_socket) || tpv_tres_gpus(step->tres_per_task);
}

/* The batch, extern and interactive steps, and the one that holds srun, are shells around us. What
 * they run on a GPU, each rank sees for itself. A step inherits the job's request for GPUs, so it
 * shows none only if it gave that up or the job made none. */
static bool is_rival(const job_step_info_t *step, const slurm_job_info_t *job,
                     const struct tpv_subject *subject, const struct tpv_shape *shape)
{
    const unsigned id = step->step_id.step_id;

    if (id > SLURM_MAX_NORMAL_STEP_ID || id == subject->step ||
        (subject->parent_step && id == strtoul(subject->parent_step, NULL, 10)))
        return false;
    return shape->gpus && (asks_for_gpus(step) || !tpv_job_asks_for_gpus(job)) &&
           tpv_hosts_overlap(&shape->nodes, step->nodes);
}

static void describe_layout(char *out, const struct tpv_subject *subject,
                            const struct tpv_shape *shape, int gpus_per_node)
{
    struct tpv_strings nodes = { 0 };
    int tasks = 0, fullest = 0;

    tpv_hosts_expand(&nodes, subject->step_nodes);
    for (int i = 0; i < nodes.count; i++) {
        tasks += subject->step_tasks[i];
        fullest = subject->step_tasks[i] > subject->step_tasks[fullest] ? i : fullest;
    }
    const int node = nodes.count ? tpv_hosts_find(&shape->nodes, nodes.list[fullest]) : -1;
    if (node >= 0)
        tpv_text_append(out, TPV_STEP_TEXT, " tasks=%d nodes=%d max-tasks-per-node=%d", tasks,
                        nodes.count, subject->step_tasks[fullest]);
    if (node >= 0 && shape->gpus)
        tpv_text_append(out, TPV_STEP_TEXT, " gpus-per-node=%d",
                        gpus_per_node ? gpus_per_node : shape->ranks[node]);
    tpv_strings_clear(&nodes);
}

static void describe_gpus(char *out, const job_step_info_t *step)
{
    const int per_task = tpv_tres_gpus(step->tres_per_task);
    const char *gpu = step->tres_bind ? strstr(step->tres_bind, "gpu:") : NULL;

    if (per_task)
        tpv_text_append(out, TPV_STEP_TEXT, " gpus-per-task=%d", per_task);
    if (gpu) {
        gpu += strlen("gpu:");
        tpv_text_append(out, TPV_STEP_TEXT, " gpu-bind=%.*s", (int)strcspn(gpu, "+; \n"), gpu);
    }
}

/* The validation has all of the job's CPUs, and so sees for itself where those are too few. */
static void describe_cpus(char *out, const job_step_info_t *step, const slurm_job_info_t *job,
                          const struct tpv_subject *subject)
{
    struct tpv_strings nodes = { 0 };

    tpv_hosts_expand(&nodes, subject->step_nodes);

    const unsigned count = (unsigned)TPV_MAX(nodes.count, 1);
    const unsigned cpus = (step->num_cpus + count - 1) / count;
    if (cpus > 0 && cpus < job->num_cpus / TPV_MAX(job->num_nodes, 1))
        tpv_text_append(out, TPV_STEP_TEXT, " cpus-per-node=%u", cpus);
    tpv_strings_clear(&nodes);
}

static int survey(const job_step_info_response_msg_t *steps, const struct tpv_job_record *job,
                  const struct tpv_subject *subject, const struct tpv_shape *shape, bool passive,
                  struct tpv_own_step *own, struct tpv_error *err)
{
    const job_step_info_t *found = NULL;

    for (const job_step_info_t *step = steps->job_steps;
         step < steps->job_steps + steps->job_step_count; step++) {
        if (step->step_id.job_id != subject->job)
            continue; /* of another task in the same array */
        if (step->step_id.step_id == subject->step && !subject->failure)
            found = step;
        if (!passive && is_rival(step, job->info, subject, shape))
            return tpv_fail_with(
                err, TPV_ID_GPU_BUSY,
                "Validate before other steps start, or only read with --tp-validate=passive.",
                "step %s.%u holds GPUs of these nodes, and a test would disturb it", job->name,
                step->step_id.step_id);
    }
    if (found && found->time_limit < NO_VAL)
        own->minutes = found->time_limit;
    if (found && !subject->no_program) {
        describe_layout(own->description, subject, shape, tpv_tres_gpus(found->tres_per_node));
        describe_gpus(own->description, found);
        describe_cpus(own->description, found, job->info, subject);
    }
    return 0;
}

int tpv_steps_survey(const struct tpv_job_record *job, const struct tpv_subject *subject,
                     const struct tpv_shape *shape, bool passive, struct tpv_own_step *own,
                     struct tpv_error *err)
{
    double deadline = 0;

    if (!subject->step_nodes && !subject->failure)
        return 0; /* the batch script has not started, or we only look */
    for (;; tpv_sleep(LINGER_SECONDS / 4)) {
        job_step_info_response_msg_t *steps = tpv_steps_load(subject->job, err);

        if (!steps)
            return -1;

        const int result = survey(steps, job, subject, shape, passive, own, err);
        slurm_free_job_step_info_response_msg(steps);
        if (deadline == 0)
            deadline = tpv_now() + LINGER_SECONDS;
        if (result == 0 || tpv_now() >= deadline)
            return result;
    }
}
