#include "leader/history/memory.h"

#include "common/base/apart.h"
#include "common/base/clock.h"
#include "common/base/sysfs.h"
#include "common/history/store.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WAIT_SECONDS 0.35

/* A prolog may test several times, and must wait only once. */
static bool has_hung;

/* The first byte says whether a damaged copy is there. */
static int load(const void *file, FILE *out, struct tpv_error *err)
{
    size_t size;
    char *text = tpv_history_check_folder(((const struct tpv_history_file *)file)->folder, err) < 0
                     ? NULL
                     : tpv_history_load(file, &size, err);

    if (!text)
        return -1;
    fputc(tpv_history_was_damaged(file), out);
    fwrite(text, 1, size, out);
    free(text);
    return 0;
}

static struct tpv_moment read_moment(const char *sysroot)
{
    struct tpv_moment now = { .time = time(NULL) };
    char uptime[64];

    if (tpv_file_text(uptime, sizeof uptime, "%s/proc/uptime", sysroot))
        tpv_file_text(now.boot, sizeof now.boot, "%s/proc/sys/kernel/random/boot_id", sysroot);
    now.uptime = strtoll(uptime, NULL, 10);
    return now;
}

void tpv_memory_recall(struct tpv_memory *memory, const char *node, struct tpv_settings *settings)
{
    const struct tpv_history_file file = { settings->history, node };
    struct tpv_past *past = &memory->past;
    size_t size;

    memory->wanted = geteuid() == 0 && strcmp(settings->history, TPV_NO_HISTORY) != 0;
    if (!memory->wanted)
        return;
    *past = (struct tpv_past){ node, read_moment(settings->sysroot) };
    if (tpv_apart(load, &file, has_hung ? 0 : WAIT_SECONDS, &memory->text, &size,
                  &memory->trouble) < 0) {
        has_hung |= memory->trouble.id == TPV_ID_TIMEOUT;
        return;
    }
    past->events = tpv_events_read(memory->text + 1, size - 1, &past->pool);
    if (memory->text[0] || past->events.damaged)
        tpv_error_set_with(&memory->trouble, TPV_ID_HISTORY_UNUSABLE,
                           "Read that copy, and then remove it.",
                           "it was damaged, and %s" TPV_DAMAGED_SUFFIX " is what it held", node);
    tpv_past_open(past);
    if (settings->prolog)
        tpv_past_counters(past, tpv_now(), settings->since, sizeof settings->since);
}

void tpv_memory_keep(struct tpv_memory *memory, struct tpv_report *report,
                     const struct tpv_settings *settings)
{
    struct tpv_past *past = &memory->past;
    const struct tpv_history_file file = { settings->history, past->node };
    struct tpv_error err;

    if (!memory->wanted || !report->node_leader)
        return;
    if (memory->text && settings->prolog) {
        tpv_past_note_state(past, report, settings);
        tpv_past_judge(past, report, settings);
    }
    tpv_past_note_run(past, report);
    if (tpv_history_add_apart(&file, past->news, past->events.damaged, has_hung ? 0 : WAIT_SECONDS,
                              &err) < 0 &&
        !memory->trouble.id) {
        has_hung |= err.id == TPV_ID_TIMEOUT;
        memory->trouble = err;
    }
    if (memory->trouble.id && settings->prolog)
        tpv_report_add(report,
                       TPV_FINDING(TPV_ID_HISTORY_UNUSABLE, .check = "history",
                                   .nodes = TPV_ONE_NAME(past->node),
                                   .remedy = memory->trouble.id == TPV_ID_HISTORY_UNUSABLE
                                                 ? memory->trouble.remedy
                                                 : NULL),
                       "the history in %s: %s", settings->history, memory->trouble.message);
    memory->wanted = false;
}

void tpv_memory_clear(struct tpv_memory *memory)
{
    tpv_pool_free(&memory->past.pool);
    free(memory->text);
}
