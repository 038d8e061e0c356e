#include "cmd/evict.h"

#include "common/base/text.h"
#include "common/handoff/protocol.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JOB_FIELDS                                                                                 \
    "JobID: ,State: ,BatchFlag: ,Requeue: ,ArrayJobID: ,ArrayTaskID: ,NodeList: ,Reason: "
#define LONGEST_COMMENT 1500

enum { ID, STATE, BATCH, REQUEUE, ARRAY, TASK, NODES, REASON, FIELDS };

static bool lists_node(const struct tpv_slurm *slurm, const char *list, const char *node)
{
    struct tpv_error ignored;
    bool listed = false;
    char *names;

    if (!*list || tpv_slurm_call(slurm, TPV_WORDS("scontrol", "--", "show", "hostnames", list),
                                 &names, &ignored) < 0)
        return false;
    for (char *rest = names, *name; (name = strsep(&rest, "\n"));)
        listed |= strcmp(name, node) == 0;
    free(names);
    return listed;
}

int tpv_running_job_load(const struct tpv_slurm *slurm, unsigned id, const char *node,
                         struct tpv_running_job *job, struct tpv_error *err)
{
    char *rows;

    *job = (struct tpv_running_job){ .id = id };
    snprintf(job->name, sizeof job->name, "%u", id);
    if (tpv_slurm_call(slurm,
                       TPV_WORDS("squeue", "--all", "--local", "--noheader", "--jobs", job->name,
                                 "--states=all", "--Format", JOB_FIELDS),
                       &rows, err) < 0)
        return -1;

    /* One task of an array has the array's own id, and Slurm then lists them all. */
    for (char *rest = rows, *row; (row = strsep(&rest, "\n"));) {
        const char *fields[FIELDS];

        for (int i = 0; i < FIELDS; i++)
            fields[i] = strsep(&row, " ");
        if (!fields[REASON] || strtoul(fields[ID], NULL, 10) != id)
            continue;
        job->on_node =
            tpv_text_lists("RUNNING,CONFIGURING,SUSPENDED,STOPPED,SIGNALING", fields[STATE]) &&
            lists_node(slurm, fields[NODES], node);
        job->timed_out = strcmp(fields[REASON], "TimeLimit") == 0;
        job->batch = strtoul(fields[BATCH], NULL, 10) > 0;
        job->requeueable = job->batch && strtoul(fields[REQUEUE], NULL, 10) > 0;
        if (strcmp(fields[TASK], "N/A") != 0)
            snprintf(job->name, sizeof job->name, "%lu_%lu", strtoul(fields[ARRAY], NULL, 10),
                     strtoul(fields[TASK], NULL, 10));
    }
    free(rows);
    return 0;
}

/* A field of free text is asked for alone, so that all of the answer is that field. */
static int read_text(const struct tpv_slurm *slurm, const struct tpv_running_job *job,
                     const char *format, char **text, struct tpv_error *err)
{
    if (tpv_slurm_call(slurm,
                       TPV_WORDS("squeue", "--all", "--local", "--noheader", "--states=all",
                                 "--jobs", job->name, format),
                       text, err) < 0)
        return -1;
    if (strcmp(*text, "(null)") == 0)
        **text = '\0';
    return 0;
}

/* Sets the key to the old text, the separator and the new. */
static int extend(const struct tpv_slurm *slurm, const struct tpv_running_job *job, const char *key,
                  const char *old, const char *separator, const char *more, struct tpv_error *err)
{
    char id[64], *setting;

    snprintf(id, sizeof id, "JobId=%s", job->name);
    if (asprintf(&setting, "%s=%s%s%s", key, old, *old ? separator : "", more) < 0)
        return tpv_fail_memory(err);

    const int result =
        tpv_slurm_call(slurm, TPV_WORDS("scontrol", "update", id, setting), NULL, err);
    free(setting);
    return result;
}

int tpv_running_job_annotate(const struct tpv_slurm *slurm, const struct tpv_running_job *job,
                             const char *note, struct tpv_error *err)
{
    char *comment;

    if (read_text(slurm, job, "--Format=admin_comment:", &comment, err) < 0)
        return -1;

    /* The site's own text stays; only our earlier notes make room. */
    char *ours = strstr(comment, TPV_LOG_PREFIX);
    if (ours && strlen(comment) > LONGEST_COMMENT)
        ours[ours > comment ? -1 : 0] = '\0';

    const int result =
        strstr(comment, note) ? 0 : extend(slurm, job, "AdminComment", comment, " ", note, err);
    free(comment);
    return result;
}

static bool requires_node(const struct tpv_slurm *slurm, const struct tpv_running_job *job,
                          const char *node)
{
    struct tpv_error ignored;
    char *list;

    if (read_text(slurm, job, "--format=%n", &list, &ignored) < 0)
        return false;

    /* scontrol would take a list that starts so for the name of a file. */
    const bool required = list[0] != '/' && lists_node(slurm, list, node);
    free(list);
    return required;
}

/* Only a pending job can be changed. Slurm keeps a requeued one waiting for far longer than this.
 */
static int exclude(const struct tpv_slurm *slurm, const struct tpv_running_job *job,
                   const char *node, struct tpv_error *err)
{
    char *excluded;

    if (read_text(slurm, job, "--format=%x", &excluded, err) < 0)
        return -1;

    const int result = extend(slurm, job, "ExcNodeList", excluded, ",", node, err);
    free(excluded);
    return result;
}

/* Readies a job to be cancelled. Returns whether slurmctld launches nothing of it until all its
 * prologs have ended. */
static bool ready_to_cancel(const struct tpv_slurm *slurm, const struct tpv_running_job *job,
                            const char *why)
{
    char *config, flags[256] = "", parameters[1024] = "", id[16];
    struct tpv_error ignored;

    snprintf(id, sizeof id, "%u", job->id);
    if (tpv_slurm_call(slurm, TPV_WORDS("scontrol", "show", "config"), &config, &ignored) == 0) {
        tpv_slurm_setting(config, "PrologFlags", flags, sizeof flags);
        tpv_slurm_setting(config, "SlurmctldParameters", parameters, sizeof parameters);
        free(config);
    }
    if (job->on_node)
        tpv_slurm_call(slurm, TPV_WORDS("scontrol", "notify", id, why), NULL, &ignored);

    /* Under a step manager, srun and salloc never hear that a job was cancelled in its prolog, and
     * wait for as long as its reason is "Prolog". A hold changes that reason. */
    if (job->on_node && !job->batch && strcasestr(parameters, "enable_stepmgr"))
        tpv_slurm_call(slurm, TPV_WORDS("scontrol", "hold", job->name), NULL, &ignored);
    return tpv_text_lists(flags, "Alloc") && !tpv_text_lists(flags, "NoHold") &&
           (!job->batch || tpv_text_lists(flags, "DeferBatch"));
}

int tpv_evict(const struct tpv_slurm *slurm, const struct tpv_running_job *job, const char *node,
              bool in_service, const char *why, enum tpv_evicted *outcome, struct tpv_error *err)
{
    const bool requeue = job->requeueable && !(in_service && requires_node(slurm, job, node));
    const bool barred = !requeue && ready_to_cancel(slurm, job, why);
    struct tpv_running_job now;
    struct tpv_error ignored;

    /* Slurm would fail only a job's first step, and let the next one onto the node. The order is
     * refused if another node's, or our own from before a stall, came first. */
    if (job->on_node &&
        tpv_slurm_call(slurm,
                       requeue ? TPV_WORDS("scontrol", "requeue", job->name)
                               : TPV_WORDS("scancel", job->name),
                       NULL, err) < 0 &&
        (tpv_running_job_load(slurm, job->id, node, &now, &ignored) < 0 || now.on_node))
        return -1;

    *outcome = requeue ? TPV_EVICTED_REQUEUED : barred ? TPV_EVICTED_BARRED : TPV_EVICTED_CANCELLED;
    if (requeue && in_service)
        exclude(slurm, job, node, &ignored); /* or else the next prolog here sends it back again */
    return 0;
}
