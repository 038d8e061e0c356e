#include "leader/history/past.h"

#include "common/base/map.h"
#include "common/base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_SAMPLES 5
#define MOST_FINDINGS 24
#define MOST_PARTS 16

static const char *whole(struct tpv_past *past, double value)
{
    char text[48];

    snprintf(text, sizeof text, "%.0f", value);
    return tpv_pool_text(&past->pool, text);
}
#define WHOLE(past, value) whole(past, (double)(value))

static void note(struct tpv_past *past, struct tpv_event event)
{
    event.time = past->now.time;
    event.age = past->age;
    TPV_PUSH(&past->pool, past->news, event);
}

/* Across a boot only the wall clock knows the time, and it is believed only where it goes forward.
 */
void tpv_past_open(struct tpv_past *past)
{
    const struct tpv_event *last = NULL;

    TPV_FOR (event, past->events)
        last = event->kind == TPV_EVENT_RUN && *event->run.uptime ? event : last;
    past->interval = past->now.uptime;
    if (last && *past->now.boot && strcmp(last->run.boot, past->now.boot) == 0)
        past->interval -= TPV_MIN(strtoll(last->run.uptime, NULL, 10), past->now.uptime);
    else if (last)
        past->interval =
            TPV_MAX(past->now.time - last->time, *past->now.boot ? past->now.uptime : 0);
    past->age = (last ? last->age : 1) + past->interval;
}

/* GPUs by their UUID, and counters and rates by part and name. */
static struct tpv_entry *entry_of(struct tpv_map *map, enum tpv_event_kind kind, const char *part,
                                  const char *name)
{
    char key[256];

    snprintf(key, sizeof key, "%d %s %s", kind, part, kind == TPV_EVENT_GPU ? "" : name);
    return tpv_map_at(map, key);
}

static void find_latest(const struct tpv_past *past, struct tpv_map *latest)
{
    TPV_FOR (event, past->events)
        if (event->kind >= TPV_EVENT_GPU)
            entry_of(latest, event->kind, event->fields[0], event->fields[1])->data = event;
}

static bool is_true_counter(const struct tpv_event *event)
{
    return event && event->kind == TPV_EVENT_COUNTER &&
           strcmp(event->counter.name, TPV_COUNTER_XID) != 0;
}

void tpv_past_counters(const struct tpv_past *past, double clock, char *out, size_t size)
{
    struct tpv_map latest = { 0 }, parts = { 0 };

    *out = '\0';
    find_latest(past, &latest);
    TPV_FOR_ENTRY (entry, latest) {
        const struct tpv_event *event = entry->data;

        if (!is_true_counter(event) || !*past->now.boot ||
            strcmp(event->counter.boot, past->now.boot) != 0)
            continue;
        tpv_text_append(out, size, "%s/%s=%s ", event->counter.part, event->counter.name,
                        event->counter.value);

        struct tpv_entry *part = tpv_map_at(&parts, event->counter.part);
        part->value = fmax(part->value, (double)event->age);
    }
    TPV_FOR_ENTRY (part, parts)
        tpv_text_append(out, size, "%s/" TPV_COUNTER_CLOCK "=%.0f ", part->key,
                        1e3 * (clock - ((double)past->age - part->value)));
    if (strlen(out) + 1 == size)
        *out = '\0'; /* a counter that is missing would read as 0 */
    tpv_map_free(&latest);
    tpv_map_free(&parts);
}

static void note_counter(struct tpv_past *past, struct tpv_map *latest, const char *part,
                         const char *name, double value)
{
    struct tpv_entry *entry = entry_of(latest, TPV_EVENT_COUNTER, part, name);
    const struct tpv_event *old = entry->data;
    const char *text = WHOLE(past, value);

    if (entry->value++ == 0 && (!old || strcmp(old->counter.value, text) != 0 ||
                                strcmp(old->counter.boot, past->now.boot) != 0))
        note(past,
             (struct tpv_event){ TPV_EVENT_COUNTER, .counter = { part, name, text, past->now.boot,
                                                                 WHOLE(past, past->interval) } });
}

/* The report leaves out those at 0, as after they have been cleared. */
static void note_counters(struct tpv_past *past, struct tpv_map *latest,
                          const struct tpv_report *report)
{
    struct tpv_map read = { 0 };

    TPV_FOR (counter, report->counters)
        if (strcmp(counter->node, past->node) == 0 &&
            !tpv_text_lists(TPV_PART_NODE "," TPV_PART_JOB, counter->part)) {
            tpv_map_at(&read, counter->part);
            note_counter(past, latest, counter->part, counter->name, counter->value);
        }
    TPV_FOR_ENTRY (entry, *latest) {
        const struct tpv_event *old = entry->data;

        if (is_true_counter(old) && tpv_map_find(&read, old->counter.part))
            note_counter(past, latest, old->counter.part, old->counter.name, 0);
    }
    tpv_map_free(&read);
}

static void note_gpu(struct tpv_past *past, struct tpv_map *latest,
                     const struct tpv_report_rank *rank)
{
    const struct tpv_event now = { TPV_EVENT_GPU,
                                   .gpu = { rank->gpu.uuid, rank->gpu.pci, rank->gpu.name,
                                            rank->serial, rank->vbios, rank->driver } };
    struct tpv_entry *entry = entry_of(latest, TPV_EVENT_GPU, rank->gpu.uuid, "");
    const struct tpv_event *old = entry->data;
    bool changed = !old;

    for (int i = 0; old && i < TPV_EVENT_FIELDS; i++)
        changed |= now.fields[i] && *now.fields[i] && strcmp(now.fields[i], old->fields[i]) != 0;
    if (changed && entry->value++ == 0)
        note(past, now);
}

static double fatal_xid(const struct tpv_report *report, const char *uuid)
{
    TPV_FOR (finding, report->findings)
        if ((finding->id == TPV_ID_OLD_XID ||
             (finding->id == TPV_ID_XID && finding->verdict == TPV_HARDWARE)) &&
            tpv_names_have(finding->gpus, uuid))
            return finding->evidence[0].value;
    return 0;
}

static bool has_read_xids(const struct tpv_report *report)
{
    TPV_FOR (check, report->checks)
        if (tpv_catalog_find(check->name) == tpv_catalog_with_role(TPV_NEEDS_NO_DRIVER))
            return check->cases > 0;
    return false;
}

static void note_xid(struct tpv_past *past, struct tpv_map *latest, const struct tpv_report *report,
                     const char *uuid)
{
    const struct tpv_event *old = entry_of(latest, TPV_EVENT_COUNTER, uuid, TPV_COUNTER_XID)->data;
    const double code = fatal_xid(report, uuid);

    if (code > 0 || (old && strcmp(old->counter.value, "0") != 0 && has_read_xids(report)))
        note_counter(past, latest, uuid, TPV_COUNTER_XID, code);
}

/* Rates are kept as whole thousandths, which no locale spells in its own way. */
static void note_rate(struct tpv_past *past, struct tpv_map *latest, const char *uuid,
                      const char *name, double value, double floor)
{
    struct tpv_entry *entry = entry_of(latest, TPV_EVENT_RATE, uuid, name);
    const struct tpv_event *old = entry->data;
    double usual = old ? strtod(old->rate.usual, NULL) : 0,
           samples = old ? strtod(old->rate.samples, NULL) : 0;
    const double was_low = old ? strtod(old->rate.lows, NULL) : 0;
    const bool learns = samples < FIRST_SAMPLES;
    const double lows = !learns && 1e3 * value < floor * usual ? was_low + 1 : 0;

    if (learns)
        usual += (1e3 * value - usual) / ++samples;
    if (entry->value++ == 0 && (learns || lows > 0 || was_low > 0))
        note(past, (struct tpv_event){ TPV_EVENT_RATE,
                                       .rate = { uuid, name, WHOLE(past, usual),
                                                 WHOLE(past, samples), WHOLE(past, lows) } });
}

void tpv_past_note_state(struct tpv_past *past, const struct tpv_report *report,
                         const struct tpv_settings *settings)
{
    const bool timed_fairly = !report->shared && !report->drill && report->verdict <= TPV_WARN;
    struct tpv_map latest = { 0 };
    char name[96];

    find_latest(past, &latest);
    note_counters(past, &latest, report);
    TPV_FOR (rank, report->ranks) {
        if (!*rank->gpu.uuid || strcmp(rank->node, past->node) != 0)
            continue;
        note_gpu(past, &latest, rank);
        note_xid(past, &latest, report, rank->gpu.uuid);
        for (int i = 0; timed_fairly && i < rank->rates.count; i++) {
            snprintf(name, sizeof name, "%s@%s", rank->rates.at[i].name,
                     tpv_level_name(report->level));
            if (rank->rates.at[i].value > 0)
                note_rate(past, &latest, rank->gpu.uuid, tpv_pool_text(&past->pool, name),
                          rank->rates.at[i].value,
                          tpv_threshold(settings, TPV_THRESHOLD_SUNK) / 100);
        }
    }
    tpv_map_free(&latest);
}

static void add_part(char *out, size_t size, const char *part)
{
    if (*part && !tpv_text_lists(out, part) && tpv_text_entries(out) < MOST_PARTS)
        tpv_text_append(out, size, "%s%s", *out ? "," : "", part);
}

void tpv_finding_parts(const struct tpv_report *report, const struct tpv_finding *finding,
                       char *out, size_t size)
{
    *out = '\0';
    TPV_FOR (gpu, finding->gpus)
        add_part(out, size, *gpu);
    TPV_FOR (rank, finding->suspects)
        add_part(out, size, tpv_report_rank(report, *rank)->gpu.uuid);
    TPV_FOR (adapter, finding->adapters)
        add_part(out, size, *adapter);
}

void tpv_past_note_run(struct tpv_past *past, const struct tpv_report *report)
{
    const char *drill = report->drill ? "drill" : "";
    const bool in_time = past->age > 0, alone = strcmp(report->bootstrap, "local") == 0;
    enum tpv_verdict verdict = TPV_PASS;
    const int first = past->news.count;
    char parts[1024];

    note(past, (struct tpv_event){
                   TPV_EVENT_RUN, .run = { alone ? tpv_when_word(report->when) : "retest",
                                           report->job ? WHOLE(past, report->job) : "",
                                           tpv_level_name(report->level), "", drill, past->now.boot,
                                           in_time ? WHOLE(past, past->now.uptime) : "" } });
    TPV_FOR (finding, report->findings) {
        if ((finding->nodes.count && !tpv_names_have(finding->nodes, past->node)) ||
            past->news.count - first > MOST_FINDINGS)
            continue;
        verdict = TPV_MAX(verdict, finding->verdict);
        tpv_finding_parts(report, finding, parts, sizeof parts);
        note(past, (struct tpv_event){
                       TPV_EVENT_FINDING,
                       .finding = { tpv_ids[finding->id].name, tpv_verdict_name(finding->verdict),
                                    tpv_pool_text(&past->pool, parts), drill, finding->message } });
    }
    if (past->news.count > first)
        past->news.at[first].run.verdict = tpv_verdict_name(verdict);
}
