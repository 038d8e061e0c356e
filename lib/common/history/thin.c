/* What a full history keeps. Each shelf has its own room, which the newest events fill. */
#include "common/history/store.h"

#include "common/base/map.h"
#include "common/catalog/verdict.h"

#include <stdarg.h>
#include <string.h>

enum shelf { STATE, GRAVE, MILD, ROUTINE, SHELVES };

static size_t length_of(const struct tpv_event *event)
{
    size_t length = 48;

    for (int i = 0; i < TPV_EVENT_FIELDS && event->fields[i]; i++)
        length += strlen(event->fields[i]) + 1;
    return length;
}

TPV_PRINTF(2) static bool is_first(struct tpv_map *seen, const char *format, ...)
{
    char key[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(key, sizeof key, format, args);
    va_end(args);
    return tpv_map_at(seen, key)->value++ == 0;
}

static enum shelf shelf_of_verdict(const char *word)
{
    const enum tpv_verdict verdict = tpv_verdict_from_name(word);

    return verdict >= TPV_FAIL ? GRAVE : verdict > TPV_PASS ? MILD : ROUTINE;
}

/* A lasting fault is told again by each health check, so one telling a day is enough. The rules
 * count failures that did not last, and the counters of flaps and Xids. */
static enum shelf shelf_of(const struct tpv_event *e, struct tpv_map *seen)
{
    const long long day = e->age / TPV_DAY;

    switch (e->kind) {
    case TPV_EVENT_RUN:
        if (is_first(seen, "run"))
            return STATE;
        return is_first(seen, "run %s %s %lld", e->run.when, e->run.verdict, day)
                   ? shelf_of_verdict(e->run.verdict)
                   : ROUTINE;
    case TPV_EVENT_FINDING:
        if (strcmp(e->finding.verdict, "fail") == 0 ||
            is_first(seen, "finding %s %s %s %lld", e->finding.id, e->finding.verdict,
                     e->finding.parts, day))
            return shelf_of_verdict(e->finding.verdict);
        return ROUTINE;
    case TPV_EVENT_ACTION:
        return is_first(seen, "action %s %s %lld", e->action.name, e->action.text, day) ? GRAVE
                                                                                        : ROUTINE;
    case TPV_EVENT_GPU:
        return is_first(seen, "gpu %s", e->gpu.uuid) ? STATE : GRAVE;
    case TPV_EVENT_COUNTER:
        if (is_first(seen, "counter %s %s", e->counter.part, e->counter.name))
            return STATE;
        return strcmp(e->counter.name, TPV_COUNTER_XID) == 0 ? GRAVE
               : tpv_counts_flaps(e->counter.name)           ? MILD
                                                             : ROUTINE;
    default:
        return is_first(seen, "rate %s %s", e->rate.part, e->rate.name) ? STATE : ROUTINE;
    }
}

void tpv_history_thin(FILE *out, struct tpv_events events)
{
    size_t room[SHELVES] = { 56 * TPV_KIB, 48 * TPV_KIB, 20 * TPV_KIB, 16 * TPV_KIB };
    struct tpv_map seen = { 0 };
    bool *kept = tpv_pool_alloc(&seen.pool, (size_t)events.count + 1, sizeof *kept);

    for (int i = events.count - 1; kept && i >= 0; i--) {
        const enum shelf shelf = shelf_of(&events.at[i], &seen);
        const size_t length = length_of(&events.at[i]);

        kept[i] = length <= room[shelf];
        room[shelf] = kept[i] ? room[shelf] - length : 0;
    }
    for (int i = 0; i < events.count; i++)
        if (kept ? kept[i] : i >= events.count / 2)
            tpv_event_write(out, &events.at[i]);
    tpv_map_free(&seen);
}
