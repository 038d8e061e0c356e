#include "plugin/requeue.h"

#include "plugin/hosts.h"
#include "report/hostlist.h"

#include <stdlib.h>

/* 0 where that is not known. */
static int partition_size(const struct tpv_gate *gate)
{
    const struct tpv_field name = tpv_field(gate->job.record, "Partition");
    char text[256], *record;
    struct tpv_error err;

    snprintf(text, sizeof text, "%.*s", name.length, name.text);
    if (tpv_slurm_call(&gate->slurm, TPV_WORDS("scontrol", "show", "partition", text), &record,
                       &err) < 0)
        return 0;
    const int size = tpv_field_number(tpv_field(record, "TotalNodes"));
    free(record);
    return size;
}

static int count_distinct(const struct tpv_words *names)
{
    int count = 0;

    for (int i = 0; i < names->count; i++)
        count += tpv_hosts_find(names, names->list[i]) == i;
    return count;
}

/* A job that can never start again is worse than one that has failed. */
static int check_allowed(const struct tpv_gate *gate, struct tpv_error *err)
{
    const char *job = gate->job.record;
    const struct tpv_words *culprits = &gate->listener.culprits;
    const int restarts = tpv_field_number(tpv_field(job, "Restarts"));

    if (!tpv_field_number(tpv_field(job, "BatchFlag")))
        return tpv_fail(err, TPV_FAIL, "", "it is not a batch job");
    if (!tpv_field_number(tpv_field(job, "Requeue")))
        return tpv_fail(err, TPV_FAIL, "", "it was not submitted with --requeue");
    if (restarts >= gate->request.settings.max_requeues)
        return tpv_fail(err, TPV_FAIL, "", "it has restarted %d times, and max-requeues is %d",
                        restarts, gate->request.settings.max_requeues);
    if (tpv_hosts_overlap(culprits, tpv_field(job, "ReqNodeList")))
        return tpv_fail(err, TPV_FAIL, "", "its --nodelist asks for a faulty node");

    const int size = partition_size(gate);
    if (size && size - count_distinct(culprits) < tpv_field_number(tpv_field(job, "NumNodes")))
        return tpv_fail(err, TPV_FAIL, "", "its partition has too few other nodes");
    return 0;
}

/* "ExcNodeList=..." with the nodes that were excluded before; NULL without memory. */
static char *exclusion(const struct tpv_gate *gate)
{
    struct tpv_words names = { 0 };
    char *setting = NULL;

    tpv_hosts_expand(&names, tpv_field(gate->job.record, "ExcNodeList"));
    for (int i = 0; i < gate->listener.culprits.count; i++)
        tpv_words_add(&names, "%s", gate->listener.culprits.list[i]);

    char *list = names.incomplete ? NULL : tpv_hostlist(names.list, (size_t)names.count);
    if (list && asprintf(&setting, "ExcNodeList=%s", list) < 0)
        setting = NULL;
    free(list);
    tpv_words_clear(&names);
    return setting;
}

/* Only a pending job can be changed, so the requeue comes first, and with it SIGTERM. Slurm keeps a
 * requeued job waiting for far longer than the second call takes. */
static int send_back(const struct tpv_gate *gate, const char *excluded, struct tpv_error *err)
{
    char job[64];

    snprintf(job, sizeof job, "JobId=%s", gate->job.name);
    fprintf(stderr, "tp-validate is requeueing job %s with %s\n", gate->job.name, excluded);
    if (tpv_slurm_call(&gate->slurm, TPV_WORDS("scontrol", "requeue", gate->job.name), NULL, err) <
        0)
        return -1;
    if (gate->listener.culprits.count &&
        tpv_slurm_call(&gate->slurm, TPV_WORDS("scontrol", "update", job, excluded), NULL, err) < 0)
        fprintf(stderr, "tp-validate could not exclude the culprits: %s\n", err->message);
    return 0;
}

void tpv_requeue(const struct tpv_gate *gate)
{
    struct tpv_error err = { .message = "out of memory" };
    char *excluded = exclusion(gate);

    if (!excluded || check_allowed(gate, &err) < 0 || send_back(gate, excluded, &err) < 0)
        fprintf(stderr, "tp-validate does not requeue job %s: %s\n", gate->job.name, err.message);
    free(excluded);
}
