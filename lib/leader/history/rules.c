/* The rules over time. Evidence that has once convicted a part is spent, so that the part can pass
 * again after its repair. */
#include "leader/history/past.h"

#include "common/base/map.h"
#include "common/base/text.h"
#include "common/model/names.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MEMORY_DAYS 30
#define TIMES_THAT_WARN 2
#define TIMES_THAT_PROVE 3
#define LOWS_THAT_WARN 3

/* A healthy node's tests may hang now and then, for reasons outside it. */
#define LEAST_SHARE_OF_HANGS 0.03

struct hearing {
    const struct tpv_past *past;
    struct tpv_report *report;
    const struct tpv_settings *settings;
};

/* The past's events, and then the news. NULL gives the first. */
static const struct tpv_event *next_event(const struct tpv_past *past,
                                          const struct tpv_event *event)
{
    const struct tpv_events *old = &past->events, *news = &past->news;

    if (!event && old->count)
        return old->at;
    if (!event || (old->count && event == &old->at[old->count - 1]))
        return news->count ? news->at : NULL;
    return news->count && event == &news->at[news->count - 1] ? NULL : event + 1;
}
#define FOR_EVENT(event, past)                                                                     \
    for (const struct tpv_event *event = NULL; (event = next_event(past, event));)

static bool is_within(const struct tpv_past *past, const struct tpv_event *event, int days)
{
    return past->age - event->age < (long long)days * TPV_DAY;
}

static bool is_finding(const struct tpv_event *event, enum tpv_id id)
{
    return event->kind == TPV_EVENT_FINDING && strcmp(event->finding.id, tpv_ids[id].name) == 0;
}

static bool convicts(const struct tpv_event *event, enum tpv_id id)
{
    return is_finding(event, id) && strcmp(event->finding.verdict, "hardware") == 0;
}

static bool is_counter(const struct tpv_event *event, const struct tpv_event *like)
{
    return event->kind == TPV_EVENT_COUNTER &&
           strcmp(event->counter.part, like->counter.part) == 0 &&
           strcmp(event->counter.name, like->counter.name) == 0;
}

/* Of a gain over more than a day, only a day's share counts. A counter that has fallen was cleared,
 * and that of a new boot has counted the link's training. */
static double flaps_of(const struct tpv_past *past, const struct tpv_event *latest,
                       const char *adapter)
{
    const struct tpv_event *before = NULL;
    double gained = 0;

    FOR_EVENT(event, past)
    {
        if (convicts(event, TPV_ID_PORT_FLAPS) && tpv_text_lists(event->finding.parts, adapter))
            gained = 0;
        if (!is_counter(event, latest))
            continue;
        if (before && strcmp(before->counter.boot, event->counter.boot) == 0 &&
            is_within(past, event, 1)) {
            const double interval = fmax(strtod(event->counter.interval, NULL), 1);
            const double left = (double)(TPV_DAY - (past->age - event->age));

            gained +=
                fmax(strtod(event->counter.value, NULL) - strtod(before->counter.value, NULL), 0) *
                fmin(left / interval, 1);
        }
        before = event;
    }
    return floor(gained / tpv_counts_flaps(latest->counter.name));
}

static void adapter_of(const char *port, char *out, size_t size)
{
    tpv_text_copy(out, TPV_MIN(strcspn(port, ":") + 1, size), port);
}

/* Only a port that has flapped again is spoken of. */
static void judge_flaps(const struct hearing *r)
{
    const double limit = tpv_threshold(r->settings, TPV_THRESHOLD_FLAPS);
    struct tpv_map ports = { 0 };
    int flapping = 0;
    char adapter[64];

    TPV_FOR (counter, r->report->counters) {
        const struct tpv_event like = { .counter = { counter->part, counter->name } };

        if (!tpv_counts_flaps(counter->name))
            continue;
        adapter_of(counter->part, adapter, sizeof adapter);

        struct tpv_entry *port = tpv_map_at(&ports, counter->part);
        port->value = fmax(port->value, flaps_of(r->past, &like, adapter));
        TPV_FOR (event, r->past->news)
            port->data = is_counter(event, &like) ? event : port->data;
    }
    TPV_FOR_ENTRY (port, ports)
        flapping += 2 * port->value >= limit;
    TPV_FOR_ENTRY (port, ports) {
        const bool all = flapping == ports.count && ports.count > 1;

        adapter_of(port->key, adapter, sizeof adapter);
        if (port->data && port->value > 0 && port->value >= limit)
            tpv_report_add(r->report,
                           TPV_FINDING(TPV_ID_PORT_FLAPS, .verdict = all ? TPV_WARN : TPV_HARDWARE,
                                       .check = "history", .nodes = TPV_ONE_NAME(r->past->node),
                                       .adapters = TPV_ONE_NAME(adapter),
                                       .evidence = { { "flaps_per_day", port->value } }),
                           "%s: port %s has lost its link %.0f times within a day%s", r->past->node,
                           port->key, port->value,
                           all ? ", and the node's other ports have flapped too" : "");
    }
    tpv_map_free(&ports);
}

static int rank_of(const struct tpv_report *report, const char *uuid)
{
    TPV_FOR (rank, report->ranks)
        if (*uuid && strcmp(rank->gpu.uuid, uuid) == 0)
            return (int)(rank - report->ranks.at);
    return -1;
}

/* Of that GPU, or of the node where the run does not have it. */
TPV_PRINTF(4)
static void find(const struct hearing *r, struct tpv_finding *draft, const char *uuid,
                 const char *format, ...)
{
    const int rank = rank_of(r->report, uuid);
    char message[512];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    draft->check = "history";
    draft->nodes = TPV_ONE_NAME(r->past->node);
    draft->ranks = (struct tpv_ranks){ &rank, rank >= 0 };
    tpv_report_add(r->report, draft, "%s: %s",
                   rank >= 0 ? tpv_name_subject(r->report, TPV_SCOPE_GPU, draft->ranks).text
                             : r->past->node,
                   message);
}

/* A line is written as an Xid appears, so each stands for one time. */
static void judge_xid(const struct hearing *r, const struct tpv_event *latest)
{
    int times = 0;

    FOR_EVENT(event, r->past)
    {
        if (convicts(event, TPV_ID_XID_RETURNS) &&
            tpv_text_lists(event->finding.parts, latest->counter.part))
            times = 0;
        times += is_counter(event, latest) &&
                 strcmp(event->counter.value, latest->counter.value) == 0 &&
                 is_within(r->past, event, MEMORY_DAYS);
    }
    if (times >= TIMES_THAT_WARN)
        find(r,
             TPV_FINDING(TPV_ID_XID_RETURNS,
                         .verdict = times >= TIMES_THAT_PROVE ? TPV_HARDWARE : TPV_WARN,
                         .evidence = { { "xid_code", strtod(latest->counter.value, NULL) },
                                       TPV_FIGURE("times_count", times) }),
             latest->counter.part,
             "Xid %s has come %d times in %d days, with a reset or a reboot between",
             latest->counter.value, times, MEMORY_DAYS);
}

static void judge_rate(const struct hearing *r, const struct tpv_event *latest)
{
    const double usual = strtod(latest->rate.usual, NULL) / 1e3,
                 lows = strtod(latest->rate.lows, NULL);

    if (lows >= LOWS_THAT_WARN)
        find(r, TPV_FINDING(TPV_ID_RATE_SINKS, .evidence = { { "low_runs_count", lows } }),
             latest->rate.part,
             "its %.*s has been under %g%% of its own usual %.0f in %.0f tests in a row",
             (int)strcspn(latest->rate.name, "@"), latest->rate.name,
             tpv_threshold(r->settings, TPV_THRESHOLD_SUNK), usual, lows);
}

/* Leaves those that the other list has too. An empty one suspects any. */
static void keep_common(char *parts, size_t size, const char *other)
{
    char all[1024], *rest = all;

    if (!*other)
        return;
    tpv_text_copy(all, sizeof all, *parts ? parts : other);
    *parts = '\0';
    for (const char *part; (part = strsep(&rest, ","));)
        if (tpv_text_lists(other, part))
            tpv_text_append(parts, size, "%s%s", *parts ? "," : "", part);
    if (!*parts)
        tpv_text_copy(parts, size, TPV_PART_NODE);
}

/* A GPU that has been swapped takes its past with it. */
static bool has_left(const struct hearing *r, const char *parts)
{
    const struct tpv_event *last = NULL;

    FOR_EVENT(event, r->past)
    {
        if (event->kind != TPV_EVENT_GPU)
            continue;
        if (strcmp(event->gpu.uuid, parts) == 0)
            last = event;
        else if (last && strcmp(event->gpu.pci, last->gpu.pci) == 0 &&
                 strncmp(parts, "GPU-", strlen("GPU-")) == 0)
            return rank_of(r->report, parts) < 0;
    }
    return false;
}

static void judge_suspicion(const struct hearing *r, const struct tpv_finding *latest)
{
    const bool wrong = latest->id == TPV_ID_WRONG_DATA_ONCE;
    char own[1024], parts[1024];
    int times = 1, runs = 1;

    tpv_finding_parts(r->report, latest, own, sizeof own);
    tpv_text_copy(parts, sizeof parts, own);
    TPV_FOR (event, r->past->events) {
        if (convicts(event, TPV_ID_REPEAT_SUSPECT)) {
            times = runs = 1;
            tpv_text_copy(parts, sizeof parts, own);
        }
        runs += event->kind == TPV_EVENT_RUN && times > 1;
        if (!is_finding(event, latest->id) || !is_within(r->past, event, MEMORY_DAYS) ||
            (*event->finding.drill != '\0') != r->report->drill ||
            has_left(r, event->finding.parts))
            continue;
        times++;
        keep_common(parts, sizeof parts, event->finding.parts);
    }
    if (times >= TIMES_THAT_WARN && (wrong || times >= LEAST_SHARE_OF_HANGS * runs))
        find(r,
             TPV_FINDING(TPV_ID_REPEAT_SUSPECT,
                         .verdict = wrong && times >= TIMES_THAT_PROVE ? TPV_HARDWARE : TPV_WARN,
                         .evidence = { TPV_FIGURE("times_count", times) }),
             parts, "%d of the site's tests in %d days have %s", times, MEMORY_DAYS,
             wrong ? "seen wrong data" : "hung");
}

void tpv_past_judge(const struct tpv_past *past, struct tpv_report *report,
                    const struct tpv_settings *settings)
{
    const struct hearing r = { past, report, settings };
    struct tpv_finding unrepeated = { 0 };

    TPV_FOR (finding, report->findings)
        if (finding->id == TPV_ID_WRONG_DATA_ONCE || (finding->id == TPV_ID_HANG && !unrepeated.id))
            unrepeated = *finding;
    if (unrepeated.id)
        judge_suspicion(&r, &unrepeated);
    judge_flaps(&r);
    TPV_FOR (event, past->news) {
        if (event->kind == TPV_EVENT_RATE)
            judge_rate(&r, event);
        else if (event->kind == TPV_EVENT_COUNTER &&
                 strcmp(event->counter.name, TPV_COUNTER_XID) == 0 &&
                 strcmp(event->counter.value, "0") != 0)
            judge_xid(&r, event);
    }
}
