#include "plugin/requeue.h"

#include "common/base/hostlist.h"
#include "common/handoff/comment.h"
#include "plugin/hosts.h"

#include <stdlib.h>
#include <string.h>

/* 0 where that is not known. */
static int partition_size(const char *name)
{
    struct tpv_error ignored;
    partition_info_msg_t *all = tpv_partitions_load(&ignored);
    int size = 0;

    if (!all)
        return 0;
    for (uint32_t i = 0; name && i < all->record_count; i++)
        if (strcmp(all->partition_array[i].name, name) == 0)
            size = (int)all->partition_array[i].total_nodes;
    slurm_free_partition_info_msg(all);
    return size;
}

static int update_job(const struct tpv_gate *gate, const char *setting, struct tpv_error *err)
{
    char job[64];

    snprintf(job, sizeof job, "JobId=%s", gate->job.name);
    return tpv_slurm_call(&gate->slurm, TPV_WORDS("scontrol", "update", job, setting), NULL, err);
}

/* Slurm counts restarts of every cause, preemption among them. Ours are counted in the job's
 * comment, which survives a requeue. Where the site forbids that change, every restart counts. */
static int count_another(struct tpv_gate *gate, struct tpv_error *err)
{
    const int most = gate->request.settings.max_requeues;
    struct tpv_comment ours;

    if (tpv_job_record_load(&gate->job, gate->subject->job, err) < 0)
        return -1;

    const slurm_job_info_t *job = gate->job.info;
    tpv_comment_read(job->comment, &ours);

    const int requeues = (int)TPV_MIN(strtoul(ours.requeues, NULL, 10), job->restart_cnt);
    if (requeues >= most)
        return tpv_fail_with(err, TPV_ID_ERROR, "",
                             "it has been requeued %d times, and max-requeues is %d", requeues,
                             most);
    snprintf(ours.requeues, sizeof ours.requeues, "%d", requeues + 1);

    char *comment = tpv_comment_write(job->comment, &ours);
    const int result = comment ? tpv_job_change(&gate->job, comment, NULL) : -1;
    free(comment);
    if (result < 0 && job->restart_cnt >= most)
        return tpv_fail_with(err, TPV_ID_ERROR, "",
                             "it has restarted %d times, and max-requeues is %d", job->restart_cnt,
                             most);
    return 0;
}

static int count_distinct(const struct tpv_strings *names)
{
    int count = 0;

    for (int i = 0; i < names->count; i++)
        count += tpv_hosts_find(names, names->list[i]) == i;
    return count;
}

/* A job that can never start again is worse than one that has failed. */
static int check_allowed(struct tpv_gate *gate, struct tpv_error *err)
{
    const slurm_job_info_t *job = gate->job.info;
    const struct tpv_strings *culprits = &gate->listener.culprits;

    if (!job->batch_flag)
        return tpv_fail_with(err, TPV_ID_ERROR, "", "it is not a batch job");
    if (!job->requeue)
        return tpv_fail_with(err, TPV_ID_ERROR, "", "it was not submitted with --requeue");
    if (gate->listener.verdict == TPV_SETUP && !culprits->count)
        return tpv_fail_with(err, TPV_ID_ERROR, "",
                             "no node is at fault, so it would fail on others too");
    if (tpv_hosts_overlap(culprits, job->req_nodes))
        return tpv_fail_with(err, TPV_ID_ERROR, "", "its --nodelist asks for a faulty node");

    const int size = partition_size(job->partition);
    if (size && size - count_distinct(culprits) < (int)job->num_nodes)
        return tpv_fail_with(err, TPV_ID_ERROR, "", "its partition has too few other nodes");
    return count_another(gate, err);
}

/* "ExcNodeList=..." with the nodes that were excluded before; NULL without memory. */
static char *exclusion(const struct tpv_gate *gate)
{
    struct tpv_strings names = { 0 };
    char *setting = NULL;

    tpv_hosts_expand(&names, gate->job.info->exc_nodes);
    for (int i = 0; i < gate->listener.culprits.count; i++)
        tpv_strings_add(&names, "%s", gate->listener.culprits.list[i]);

    char *list = names.incomplete ? NULL : tpv_hostlist(names.list, (size_t)names.count);
    if (list && asprintf(&setting, "ExcNodeList=%s", list) < 0)
        setting = NULL;
    free(list);
    tpv_strings_clear(&names);
    return setting;
}

/* Only a pending job can be changed, so the requeue comes first, and with it SIGTERM. Slurm keeps a
 * requeued job waiting for far longer than the second call takes. */
static int send_back(const struct tpv_gate *gate, const char *excluded, struct tpv_error *err)
{
    fprintf(stderr, "tp-validate is requeueing job %s with %s\n", gate->job.name, excluded);
    if (tpv_slurm_call(&gate->slurm, TPV_WORDS("scontrol", "requeue", gate->job.name), NULL, err) <
        0)
        return -1;
    if (gate->listener.culprits.count && update_job(gate, excluded, err) < 0)
        fprintf(stderr, "tp-validate could not exclude the culprits: %s\n", err->message);
    return 0;
}

void tpv_requeue(struct tpv_gate *gate)
{
    struct tpv_error err = { .message = "out of memory" };

    tpv_hosts_add_missing(&gate->listener.culprits, &gate->replaced, &(struct tpv_strings){ 0 });

    char *excluded = exclusion(gate);
    if (!excluded || check_allowed(gate, &err) < 0 || send_back(gate, excluded, &err) < 0)
        fprintf(stderr, "tp-validate does not requeue job %s: %s\n", gate->job.name, err.message);
    free(excluded);
}
