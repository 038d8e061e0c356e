#include "cmd/partners.h"

#include "cmd/act.h"
#include "common/base/apart.h"
#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/base/node_name.h"
#include "common/base/text.h"
#include "common/handoff/marker.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Any user can have a node blamed, and the job goes to the head of the queue. */
#define PAUSE_SECONDS 3600

#define ASK_SECONDS 10.0

int tpv_partition_of(const struct tpv_slurm *slurm, const char *node,
                     char name[static TPV_MAX_NAME], struct tpv_error *err)
{
    struct tpv_map partitions = { 0 };
    int most = -1;
    char *rows;

    if (tpv_slurm_call(slurm,
                       TPV_WORDS("sinfo", "--all", "--local", "--Node", "--noheader",
                                 "--format=%N %R %a %t %G"),
                       &rows, err) < 0)
        return -1;
    for (char *rest = rows, *row; (row = strsep(&rest, "\n"));) {
        const char *host = strsep(&row, " "), *partition = strsep(&row, " "),
                   *available = strsep(&row, " "), *state = strsep(&row, " ");

        if (!row || strcmp(available, "up") != 0)
            continue;

        struct tpv_entry *entry = tpv_map_at(&partitions, partition);
        if (strcmp(host, node) == 0)
            entry->data = entry;
        entry->value += strcmp(host, node) == 0 || (strstr(row, "gpu") && *state != 'd' &&
                                                    *state != 'f' && !strchr(state, '*'));
    }
    TPV_FOR_ENTRY (entry, partitions)
        if (entry->data && entry->value > most) {
            most = (int)entry->value;
            tpv_text_copy(name, TPV_MAX_NAME, entry->key);
        }
    tpv_map_free(&partitions);
    free(rows);
    return most > 0 ? most
                    : tpv_fail_with(err, TPV_ID_SLURM_SILENT, "Put it into one.",
                                    "%s is in no partition that is up", node);
}

void tpv_site_job_variables(const char *culprit)
{
    static const char *const kept[] = { "SLURM_CONF", "SLURM_CONF_SERVER", "PATH",
                                        "LD_LIBRARY_PATH" };
    char *values[TPV_COUNT(kept)];

    for (size_t i = 0; i < TPV_COUNT(kept); i++) {
        const char *value = getenv(kept[i]);

        values[i] = value ? strdup(value) : NULL;
    }
    clearenv();
    for (size_t i = 0; i < TPV_COUNT(kept); i++) {
        if (values[i])
            setenv(kept[i], values[i], 1);
        free(values[i]);
    }
    setenv(TPV_ENV_SITE_JOB, culprit, 1);
}

static int submit(const void *node, FILE *out, struct tpv_error *err)
{
    struct tpv_slurm slurm = { 0 };
    char partition[TPV_MAX_NAME], name[TPV_MAX_NAME + 32], *said = NULL;
    const int nodes =
        tpv_slurm_find(&slurm, err) < 0 ? -1 : tpv_partition_of(&slurm, node, partition, err);

    snprintf(name, sizeof name, "tp-validate-retest-%s", (const char *)node);
    if (nodes >= 0 && nodes < TPV_NODES_TO_CONVICT)
        return tpv_fail(err, TPV_ID_SLURM_SILENT,
                        "its partition has too few other nodes in service");
    if (nodes < 0 || tpv_slurm_call(&slurm,
                                    TPV_WORDS("squeue", "--all", "--noheader", "--user=root",
                                              "--name", name, "--format=%i"),
                                    &said, err) < 0)
        return -1;
    tpv_site_job_variables(node);
    if (!*said) {
        free(said);
        if (tpv_slurm_call(&slurm,
                           TPV_WORDS("sbatch", "--parsable", "--job-name", name, "--partition",
                                     partition, "--nodelist", node, "--nodes=3",
                                     "--gpus-per-node=1", "--exclusive", "--priority=TOP",
                                     "--time=15", "--deadline=now+2days", "--chdir=/",
                                     "--output=/dev/null", "--tp-validate=quick",
                                     "--tp-validate-args=--on-fail=stop --spares=0", "--wrap=true"),
                           &said, err) < 0)
            return -1;
    }
    fputs(said, out);
    free(said);
    return 0;
}

void tpv_partners_ask(const struct tpv_settings *settings, double deadline)
{
    const struct tpv_marker marker = tpv_marker(tpv_state_folder(), TPV_MARKER_PARTNERS, 0);
    char node[TPV_MAX_NAME], text[256], *job;
    struct tpv_error err;
    size_t size;

    tpv_node_own_name(node, sizeof node);
    if (fabs(tpv_marker_age(&marker)) < PAUSE_SECONDS)
        return;
    tpv_marker_leave(&marker, "asked");
    if (tpv_apart(submit, node, TPV_MIN(ASK_SECONDS, deadline - tpv_now()), &job, &size, &err) <
        0) {
        tpv_log_action("failed", "%s cannot be tested with partners: %s", node, err.message);
        return;
    }
    snprintf(text, sizeof text, "job %.32s will test %s with partners", job, node);
    tpv_log_action("retest", "%s", text);
    tpv_note_action(settings, "retest", text);
    free(job);
}
