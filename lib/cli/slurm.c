#include "cli/slurm.h"

#include "cli/child.h"
#include "cli/fields.h"
#include "cli/protocol.h"
#include "core/text.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define USUAL_PLACES "/usr/local/bin:/usr/bin:/opt/slurm/bin"
#define MAX_WORDS 8
#define MAX_ANCESTORS 8

static bool try_folder(struct tpv_slurm *slurm, const char *folder, size_t length)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%.*s/scontrol", (int)length, folder);
    if (folder[0] != '/' || access(path, X_OK) < 0)
        return false;
    snprintf(slurm->bin, sizeof slurm->bin, "%.*s", (int)length, folder);
    return true;
}

static bool try_list(struct tpv_slurm *slurm, const char *list)
{
    for (size_t length; list && *list; list += length + (list[length] == ':')) {
        length = strcspn(list, ":");
        if (try_folder(slurm, list, length))
            return true;
    }
    return false;
}

/* Looks beside the program of that process, if its name starts so, and in ../bin from there. */
static bool try_process(struct tpv_slurm *slurm, const char *process, const char *name)
{
    char link[64], path[PATH_MAX] = "";

    snprintf(link, sizeof link, "/proc/%s/exe", process);
    char *slash = readlink(link, path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    if (!slash || strncmp(slash + 1, name, strlen(name)) != 0)
        return false;
    *slash = '\0';
    if (try_folder(slurm, path, strlen(path)))
        return true;
    tpv_text_append(path, sizeof path, "/../bin");
    return try_folder(slurm, path, strlen(path));
}

static bool step_to_parent(char pid[static 16])
{
    char line[256];
    bool found = false;

    snprintf(line, sizeof line, "/proc/%s/status", pid);
    FILE *status = fopen(line, "re");
    if (!status)
        return false;
    while (!found && fgets(line, sizeof line, status))
        found = sscanf(line, "PPid: %15s", pid) == 1;
    fclose(status);
    return found;
}

static bool try_ancestors(struct tpv_slurm *slurm)
{
    char pid[16] = "self";

    for (int i = 0; i < MAX_ANCESTORS && step_to_parent(pid); i++)
        if (try_process(slurm, pid, "slurm"))
            return true;
    return false;
}

static int try_usual_places(struct tpv_slurm *slurm, struct tpv_error *err)
{
    if (try_list(slurm, USUAL_PLACES))
        return 0;
    return tpv_fail(err, TPV_UNTESTED, "Install Slurm's commands on this node.",
                    "scontrol is neither with Slurm's daemons nor in " USUAL_PLACES);
}

int tpv_slurm_find_own(struct tpv_slurm *slurm, struct tpv_error *err)
{
    return try_process(slurm, "self", "") ? 0 : try_usual_places(slurm, err);
}

/* Only a prolog gets here, and its PATH, if it has one, is the administrator's. */
int tpv_slurm_find(struct tpv_slurm *slurm, struct tpv_error *err)
{
    if (try_list(slurm, getenv(TPV_ENV_SLURM_BIN)) || try_list(slurm, getenv("PATH")) ||
        try_ancestors(slurm))
        return 0;
    return try_usual_places(slurm, err);
}

/* A job that requeues itself is signalled, with all its processes, before it has finished asking.
 */
static void outlive_requeue(void)
{
    signal(SIGTERM, SIG_IGN);
}

static int explain(const struct tpv_slurm *slurm, const char *const *words, int status, char *said,
                   struct tpv_error *err)
{
    static const char remedy[] = "See whether slurmctld is up and answers.";
    const int error = errno;
    char call[96] = "";

    for (size_t i = 0; i < 3 && words[i]; i++)
        tpv_text_append(call, sizeof call, "%s%s", i ? " " : "", words[i]);
    if (status < 0 && error == ETIMEDOUT)
        return tpv_fail(err, TPV_UNTESTED, remedy, "`%s` did not return within %.0f s", call,
                        slurm->seconds);
    if (status < 0 || !said)
        return tpv_fail(err, TPV_UNTESTED, remedy, "cannot run `%s`: %s", call, strerror(error));
    said[strcspn(said, "\n")] = '\0';
    tpv_text_clean(said);
    return tpv_fail(err, TPV_UNTESTED, remedy, "`%s` failed: %s", call, said);
}

int tpv_slurm_call(const struct tpv_slurm *slurm, const char *const *words, char **output,
                   struct tpv_error *err)
{
    char path[PATH_MAX + 16], *said;
    const char *argv[MAX_WORDS + 1] = { path };
    const struct tpv_command command = { .argv = argv, .prepare = outlive_requeue };

    snprintf(path, sizeof path, "%s/%s", slurm->bin, words[0]);
    for (size_t i = 1; i < MAX_WORDS && words[i]; i++)
        argv[i] = words[i];

    const int status = tpv_child_run(&command, slurm->seconds, &said);
    const int result = status == 0 && said ? 0 : explain(slurm, words, status, said, err);
    if (result == 0 && output)
        *output = said;
    else
        free(said);
    return result;
}

static void name_job(struct tpv_slurm_job *job)
{
    const struct tpv_field array = tpv_field(job->record, "ArrayJobId");
    const struct tpv_field task = tpv_field(job->record, "ArrayTaskId");

    if (array.length && task.length)
        snprintf(job->name, sizeof job->name, "%.*s_%.*s", array.length, array.text, task.length,
                 task.text);
    else
        tpv_text_copy(job->name, sizeof job->name, job->id);
}

int tpv_slurm_job_load(const struct tpv_slurm *slurm, const char *id, struct tpv_slurm_job *job,
                       struct tpv_error *err)
{
    char *records;

    *job = (struct tpv_slurm_job){ 0 };
    tpv_text_copy(job->id, sizeof job->id, id);
    if (tpv_slurm_call(slurm, TPV_WORDS("scontrol", "show", "job", id, "--details"), &records,
                       err) < 0)
        return -1;
    job->record = tpv_record_find(records, "JobId", id);
    free(records);
    if (!job->record)
        return tpv_fail(err, TPV_UNTESTED, "See whether the job still runs.",
                        "scontrol does not list job %s", id);
    name_job(job);
    return 0;
}

void tpv_slurm_job_clear(struct tpv_slurm_job *job)
{
    free(job->record);
    job->record = NULL;
}
