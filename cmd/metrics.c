#include "cmd/metrics.h"

#include "cmd/act.h"
#include "common/base/apart.h"
#include "common/base/map.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define WAIT_SECONDS 0.5
#define MOST_BYTES TPV_MIB
#define LAST "tp_validate_last_"

enum { RUN, STATUS, HISTORY, DRAIN, LIMIT, GAUGES };

/* They stand first in the file, and each series stays until a run sets it anew. */
static const struct {
    const char *name, *help;
} gauges[GAUGES] = {
    { LAST "run_timestamp_seconds", "When the latest run of this kind ended." },
    { LAST "exit_status", "The status of its verdict; 5 is untested." },
    { LAST "history_usable", "0 where the latest run could not use the history." },
    { LAST "drain_timestamp_seconds", "When this node was last drained." },
    { LAST "drain_limit_timestamp_seconds",
      "When max-drained last kept this faulty node in service." },
};

struct update {
    const char *path;
    const char *report; /* NULL keeps the old */
    struct tpv_map series;
};

static void set(struct update *update, int gauge, const char *when, double value)
{
    char name[128];

    snprintf(name, sizeof name, "%s%s%s%s", gauges[gauge].name, when ? "{when=\"" : "",
             when ? when : "", when ? "\"}" : "");
    tpv_map_at(&update->series, name)->value = value;
}

/* Returns what follows those gauges. */
static const char *carry_over(char *text, struct tpv_map *series)
{
    while (*text && memmem(text, strcspn(text, "\n"), LAST, strlen(LAST)) && strchr(text, '\n')) {
        char *value = strsep(&text, "\n");
        const char *name = strsep(&value, " ");

        if (*name != '#' && value && !tpv_map_find(series, name))
            tpv_map_at(series, name)->value = strtod(value, NULL);
    }
    return text;
}

static void compose(FILE *out, struct update *update, char *old)
{
    const char *old_report = carry_over(old, &update->series);

    for (int i = 0; i < GAUGES; i++) {
        fprintf(out, "# HELP %s %s\n# TYPE %s gauge\n", gauges[i].name, gauges[i].help,
                gauges[i].name);
        TPV_FOR_ENTRY (entry, update->series)
            if (strcspn(entry->key, "{") == strlen(gauges[i].name) &&
                strncmp(entry->key, gauges[i].name, strlen(gauges[i].name)) == 0)
                fprintf(out, "%s %.0f\n", entry->key, entry->value);
    }
    fputs(update->report ? update->report : old_report, out);
}

/* Its process's end frees all. The collector reads only names that end in ".prom". */
static int rewrite(const void *arg, FILE *unused, struct tpv_error *err)
{
    static char old[MOST_BYTES];
    struct update update = *(const struct update *)arg;
    char draft[TPV_MAX_PATH + 16];
    struct stat about;

    (void)unused;
    tpv_text_copy(draft, sizeof draft, update.path);
    flock(open(dirname(draft), O_RDONLY | O_DIRECTORY | O_CLOEXEC), LOCK_EX);
    if (lstat(update.path, &about) == 0 && !S_ISREG(about.st_mode))
        return tpv_fail(err, TPV_ID_REPORT_FILE, "it is not a plain file");
    tpv_file_bytes(old, sizeof old, update.path);
    snprintf(draft, sizeof draft, "%s.draft", update.path);
    unlink(draft);
    umask(022);

    FILE *out = fopen(draft, "wxe");
    if (out)
        compose(out, &update, old);
    if (!out || fclose(out) != 0 || rename(draft, update.path) < 0)
        return tpv_fail(err, TPV_ID_REPORT_FILE, "%s", strerror(errno));
    return 0;
}

static void apply(struct update *update)
{
    struct tpv_error err;

    if (*update->path && tpv_apart(rewrite, update, WAIT_SECONDS, NULL, NULL, &err) < 0)
        tpv_log_action("failed", "the metrics in %s are not kept: %s", update->path, err.message);
    tpv_map_free(&update->series);
}

void tpv_metrics_note_run(const struct tpv_settings *settings, tpv_report *report)
{
    char *text = report && *settings->metrics ? tpv_report_format(report, "prometheus") : NULL;
    struct update update = { settings->metrics, text ? text : "" };
    const char *when = tpv_when_word(settings->when);

    set(&update, RUN, when, (double)time(NULL));
    set(&update, STATUS, when,
        report ? tpv_report_status(report) : tpv_verdict_status(TPV_UNTESTED));
    if (report)
        set(&update, HISTORY, NULL, 1);
    for (size_t i = 0; report && i < tpv_report_findings(report); i++)
        if (tpv_finding_id(report, i) == TPV_ID_HISTORY_UNUSABLE)
            set(&update, HISTORY, NULL, 0);
    apply(&update);
    free(text);
}

void tpv_metrics_note_drain(const struct tpv_settings *settings, bool within_limit)
{
    struct update update = { settings->metrics };

    set(&update, within_limit ? DRAIN : LIMIT, NULL, (double)time(NULL));
    apply(&update);
}
