#include "common/slurmctl/slurm.h"

#include "common/base/clock.h"
#include "common/base/command.h"
#include "common/base/text.h"
#include "common/handoff/protocol.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define USUAL_PLACES "/usr/local/bin:/usr/bin:/opt/slurm/bin"
#define MAX_WORDS 20
#define CALL_SECONDS 30.0

/* A refusal comes at once. A command that finds no slurmctld tries for seconds by itself. */
#define REFUSAL_SECONDS 1.0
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
    return tpv_fail_with(err, TPV_ID_SLURM_SILENT, "Install Slurm's commands on this node.",
                         "scontrol is neither with Slurm's daemons nor in " USUAL_PLACES);
}

int tpv_slurm_find_own(struct tpv_slurm *slurm, struct tpv_error *err)
{
    return try_process(slurm, "self", "") ? 0 : try_usual_places(slurm, err);
}

/* A prolog's PATH, if it has one, is the administrator's. */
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

/* The commands take filters and formats from variables that are named after them. */
static const char **environment(void)
{
    static const char *const dropped[] = { "SQUEUE_",   "SINFO_", "SCANCEL_",
                                           "SCONTROL_", "SACCT_", "SLURM_TIME_FORMAT=" };
    size_t count = 0;

    while (environ[count])
        count++;

    const char **kept = calloc(count + 2, sizeof *kept);
    if (!kept)
        return NULL;
    count = 0;
    for (char **variable = environ; *variable; variable++) {
        size_t i = 0;

        while (i < TPV_COUNT(dropped) && strncmp(*variable, dropped[i], strlen(dropped[i])) != 0)
            i++;
        if (i == TPV_COUNT(dropped))
            kept[count++] = *variable;
    }
    kept[count] = "SLURM_TIME_FORMAT=%s";
    return kept;
}

static int call_slurm(const char *const *argv, double seconds, char **output, struct tpv_error *err)
{
    const char **env = environment();
    FILE *errors = fdopen(memfd_create("errors", MFD_CLOEXEC), "r");
    const struct tpv_command command = { argv, env, .prepare = outlive_requeue, .errors = errors };
    const int status = env && errors ? tpv_child_run(&command, seconds, output) : -1;
    const char *name = strrchr(argv[0], '/') + 1;
    char complaint[400] = "";

    if (status < 0 && errno == ETIMEDOUT) {
        tpv_error_set(err, TPV_ID_SLURM_SILENT, "%s did not return within %.0f s", name, seconds);
    } else if (status < 0 || !*output) {
        tpv_error_set(err, TPV_ID_SLURM_SILENT, "cannot run %s: %s", name, strerror(errno));
    } else if (status > 0) {
        rewind(errors);
        if (fgets(complaint, sizeof complaint, errors))
            complaint[strcspn(complaint, "\n")] = '\0';
        tpv_text_clean(complaint);
        tpv_error_set(err, TPV_ID_SLURM_SILENT, "%s failed: %s", name, complaint);
    }
    if (errors)
        fclose(errors);
    free(env);
    return status == 0 && *output ? 0 : -1;
}

int tpv_slurm_call(const struct tpv_slurm *slurm, const char *const *words, char **output,
                   struct tpv_error *err)
{
    char path[PATH_MAX + 16], *said = NULL;
    const char *argv[MAX_WORDS + 3] = { path, "-M", slurm->cluster };
    size_t count = slurm->cluster ? 3 : 1;
    double began;
    int result;

    snprintf(path, sizeof path, "%s/%s", slurm->bin, words[0]);
    for (size_t i = 1; i < MAX_WORDS && words[i]; i++)
        argv[count++] = words[i];
    argv[count] = NULL;
    do {
        began = tpv_now();
        free(said);
        said = NULL;
        result = call_slurm(argv, CALL_SECONDS, &said, err);
    } while (result < 0 && tpv_now() - began > REFUSAL_SECONDS && tpv_now() < slurm->deadline);

    if (result < 0 || !output) {
        free(said);
        return result;
    }

    const size_t length = strlen(said);
    if (length > 0 && said[length - 1] == '\n')
        said[length - 1] = '\0';
    *output = said;
    return 0;
}

bool tpv_slurm_setting(const char *config, const char *key, char *value, size_t size)
{
    for (const char *line = config; line; line = strchr(line + 1, '\n')) {
        const char *name = line + (*line == '\n');

        if (strncmp(name, key, strlen(key)) != 0 || name[strlen(key)] != ' ')
            continue;
        name += strlen(key) + strspn(name + strlen(key), " =");
        snprintf(value, size, "%.*s", (int)strcspn(name, "\n"), name);
        return true;
    }
    *value = '\0';
    return false;
}
