#include "plugin/shape.h"

#include "common/base/command.h"
#include "plugin/hosts.h"
#include "plugin/tres.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void count_gpus(struct tpv_shape *shape, const slurm_job_info_t *job)
{
    struct tpv_strings names = { 0 };

    tpv_hosts_expand(&names, job->nodes);
    for (int i = 0; i < names.count && i < (int)job->gres_detail_cnt; i++) {
        const bool in_order =
            i < shape->nodes.count && strcmp(shape->nodes.list[i], names.list[i]) == 0;
        const int node = in_order ? i : tpv_hosts_find(&shape->nodes, names.list[i]);
        const int gpus = tpv_tres_gpus(job->gres_detail_str[i]);

        if (node >= 0 && gpus) {
            shape->ranks[node] = gpus;
            shape->gpus = true;
        }
    }
    shape->nodes.incomplete |= names.incomplete;
    tpv_strings_clear(&names);
}

static void count_tasks(struct tpv_shape *shape, const struct tpv_subject *subject)
{
    if (subject->whole_job)
        tpv_counts_read(subject->job_tasks, shape->ranks, shape->nodes.count);
    else
        for (int node = 0; node < shape->nodes.count; node++)
            shape->ranks[node] = subject->step_tasks[node];
}

/* Only its folder is used. One whose name has a pattern is found nowhere, and so left alone. */
static char *find_output(const slurm_job_info_t *job)
{
    const char *file = job->std_out && *job->std_out ? job->std_out : "slurm.out";
    const bool relative = *file != '/';
    char *text;

    if (!job->batch_flag || !job->batch_host || (relative && !job->work_dir) ||
        asprintf(&text, "%s %s%s%s", job->batch_host, relative ? job->work_dir : "",
                 relative ? "/" : "", file) < 0)
        return NULL;
    return text;
}

int tpv_shape_make(struct tpv_shape *shape, const slurm_job_info_t *job,
                   const struct tpv_subject *subject, struct tpv_error *err)
{
    *shape = (struct tpv_shape){ 0 };
    tpv_hosts_expand(&shape->nodes, subject->whole_job ? job->nodes : subject->step_nodes);
    if (subject->whole_job)
        tpv_hosts_drop(&shape->nodes, subject->dropped);
    if (!shape->nodes.count)
        return tpv_fail(err, TPV_ID_SLURM_SILENT, "Slurm did not say which nodes to validate");
    shape->ranks = calloc((size_t)shape->nodes.count, sizeof *shape->ranks);
    if (!shape->ranks)
        return tpv_fail_memory(err);
    shape->output = find_output(job);
    count_gpus(shape, job);
    if (!shape->gpus)
        count_tasks(shape, subject);
    for (int node = 0; node < shape->nodes.count; node++)
        shape->total += shape->ranks[node];
    return shape->nodes.incomplete ? tpv_fail_memory(err) : 0;
}

bool tpv_shape_one_each(struct tpv_shape *shape)
{
    shape->total = shape->nodes.count;
    shape->ranks = calloc((size_t)shape->total + 1, sizeof *shape->ranks);
    for (int i = 0; shape->ranks && i < shape->total; i++)
        shape->ranks[i] = 1;
    return shape->ranks && !shape->nodes.incomplete;
}

void tpv_shape_clear(struct tpv_shape *shape)
{
    tpv_strings_clear(&shape->nodes);
    free(shape->ranks);
    free(shape->output);
    *shape = (struct tpv_shape){ 0 };
}

static bool is_even(const struct tpv_shape *shape)
{
    for (int node = 1; node < shape->nodes.count; node++)
        if (shape->ranks[node] != shape->ranks[0])
            return false;
    return true;
}

/* A file, since an argument could not hold a name for each rank of a large job. */
static char *host_file(const struct tpv_shape *shape, bool line_for_each_rank)
{
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);

    if (!file)
        return NULL;
    for (int node = 0; node < shape->nodes.count; node++)
        for (int i = 0; i < (line_for_each_rank ? shape->ranks[node] : 1); i++)
            fprintf(file, "%s\n", shape->nodes.list[node]);
    fclose(file);
    return text;
}

/* Either way a rank must see all GPUs of its node, or it could not reach its peers. Without a GPU
 * option Slurm refuses some steps, and gives others too few. */
char *tpv_shape_options(const struct tpv_shape *shape, struct tpv_strings *options)
{
    const bool even = is_even(shape);

    tpv_strings_add(options, "--nodelist=" TPV_ATTACHED_PATH);
    tpv_strings_add(options, "--ntasks=%d", shape->total);
    tpv_strings_add(options, "--distribution=%s", even ? "block" : "arbitrary");
    if (even) {
        tpv_strings_add(options, "--nodes=%d", shape->nodes.count);
        tpv_strings_add(options, "--ntasks-per-node=%d", shape->ranks[0]);
    }
    if (shape->gpus && even) {
        tpv_strings_add(options, "--gpus-per-node=%d", shape->ranks[0]);
    } else if (shape->gpus) {
        tpv_strings_add(options, "--gpus-per-task=1");
        tpv_strings_add(options, "--gpu-bind=none");
    }
    if (shape->without_gpus)
        tpv_strings_add(options, "--gres=none");
    return host_file(shape, !even);
}
