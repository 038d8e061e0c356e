#include "plugin/steps.h"

#include "core/clock.h"
#include "core/text.h"
#include "plugin/hosts.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A step that has just ended stays listed for a moment. */
#define LINGER_SECONDS 1.0

static bool asks_for_gpus(const char *record)
{
    static const char *const keys[] = { "TresPerJob", "TresPerStep", "TresPerNode", "TresPerSocket",
                                        "TresPerTask" };

    for (size_t i = 0; i < TPV_COUNT(keys); i++)
        if (tpv_field_gpus(tpv_field(record, keys[i])))
            return true;
    return false;
}

/* The part after "JOB." of the step's id; empty for a step of another job in the same array. */
static struct tpv_field step_name(const char *record, const struct tpv_slurm_job *job)
{
    const struct tpv_field id = tpv_field(record, "StepId");
    const int length = (int)strlen(job->name);

    if (id.length <= length || strncmp(id.text, job->name, (size_t)length) != 0 ||
        id.text[length] != '.')
        return (struct tpv_field){ "", 0 };
    return (struct tpv_field){ id.text + length + 1, id.length - length - 1 };
}

/* The batch, extern and interactive steps, and the one that holds srun, are shells around us. What
 * they run on a GPU, each rank sees for itself. A step inherits the job's request for GPUs, so it
 * shows none only if it gave that up or the job made none. */
static bool is_rival(const char *record, const struct tpv_slurm_job *job,
                     const struct tpv_subject *subject, const struct tpv_shape *shape)
{
    const struct tpv_field name = step_name(record, job);

    if (!isdigit((unsigned char)name.text[0]) || (unsigned)tpv_field_number(name) == subject->step)
        return false;
    if (subject->parent_step && tpv_field_is(name, subject->parent_step))
        return false;
    return (asks_for_gpus(record) || !asks_for_gpus(job->record)) &&
           tpv_hosts_overlap(&shape->nodes, tpv_field(record, "NodeList"));
}

static int find_rival(const char *steps, const struct tpv_slurm_job *job,
                      const struct tpv_subject *subject, const struct tpv_shape *shape,
                      struct tpv_error *err)
{
    for (size_t length; shape->gpus && *steps; steps += length + (steps[length] == '\n')) {
        length = strcspn(steps, "\n");
        char *record = strndup(steps, length);
        if (!record)
            return tpv_fail_memory(err);
        const bool rival = is_rival(record, job, subject, shape);
        free(record);

        const struct tpv_field id = tpv_field(steps, "StepId");
        if (rival)
            return tpv_fail(err, TPV_UNTESTED,
                            "Validate before other steps start, as sbatch --tp-validate does.",
                            "step %.*s holds GPUs of these nodes, and a test would disturb it",
                            id.length, id.text);
    }
    return 0;
}

static void describe_layout(char *out, const struct tpv_subject *subject,
                            const struct tpv_shape *shape, int gpus_per_node)
{
    struct tpv_words nodes = { 0 };
    int tasks = 0, fullest = 0;

    tpv_hosts_expand(&nodes,
                     (struct tpv_field){ subject->step_nodes, (int)strlen(subject->step_nodes) });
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
    tpv_words_clear(&nodes);
}

static void describe_gpus(char *out, const char *record)
{
    const int per_task = tpv_field_gpus(tpv_field(record, "TresPerTask"));
    const struct tpv_field bind = tpv_field(record, "TresBind");
    const char *gpu = memmem(bind.text, (size_t)bind.length, "gpu:", strlen("gpu:"));

    if (per_task)
        tpv_text_append(out, TPV_STEP_TEXT, " gpus-per-task=%d", per_task);
    if (gpu) {
        gpu += strlen("gpu:");
        tpv_text_append(out, TPV_STEP_TEXT, " gpu-bind=%.*s", (int)strcspn(gpu, "+; \n"), gpu);
    }
}

static void describe(char *out, const char *steps, const struct tpv_slurm_job *job,
                     const struct tpv_subject *subject, const struct tpv_shape *shape)
{
    char id[64];

    snprintf(id, sizeof id, "%s.%u", job->name, subject->step);
    char *own = tpv_record_find(steps, "StepId", id);
    if (own && subject->step_nodes && !subject->no_program) {
        describe_layout(out, subject, shape, tpv_field_gpus(tpv_field(own, "TresPerNode")));
        describe_gpus(out, own);
    }
    free(own);
}

int tpv_steps_survey(const struct tpv_slurm *slurm, const struct tpv_slurm_job *job,
                     const struct tpv_subject *subject, const struct tpv_shape *shape,
                     char description[static TPV_STEP_TEXT], struct tpv_error *err)
{
    const double deadline = tpv_now() + LINGER_SECONDS;
    char *steps;

    snprintf(description, TPV_STEP_TEXT, "container=%d",
             subject->container || tpv_field(job->record, "Container").length);
    if (!subject->step_nodes)
        return 0; /* the batch script has not started */
    for (;; tpv_sleep(LINGER_SECONDS / 4)) {
        if (tpv_slurm_call(slurm, TPV_WORDS("scontrol", "show", "step", job->name, "--oneliner"),
                           &steps, err) < 0)
            return -1;
        const int result = find_rival(steps, job, subject, shape, err);
        if (result == 0)
            describe(description, steps, job, subject, shape);
        free(steps);
        if (result == 0 || tpv_now() >= deadline)
            return result;
    }
}
