#include "common/history/event.h"

#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_FIELD 700
#define LATEST 99999999999 /* so that sums cannot overflow */

const char *const tpv_event_names[TPV_EVENT_KINDS][TPV_EVENT_FIELDS + 2] = {
    { "run", "when", "job", "level", "verdict", "drill", "boot", "uptime" },
    { "finding", "id", "verdict", "parts", "drill", "message" },
    { "action", "action", "text" },
    { "gpu", "uuid", "pci", "name", "serial", "vbios", "driver" },
    { "counter", "part", "name", "value", "boot", "interval" },
    { "rate", "part", "name", "usual", "samples", "lows" },
};

int tpv_counts_flaps(const char *name)
{
    return strcmp(name, "link_downed") == 0 ? 1 : strcmp(name, "carrier_changes") == 0 ? 2 : 0;
}

static char *next_field(char **rest)
{
    char *field = *rest, *tab = field ? strchr(field, '\t') : NULL;

    *rest = tab ? tab + 1 : NULL;
    if (tab)
        *tab = '\0';
    return field;
}

static long long next_number(char **rest)
{
    const char *digit = next_field(rest);
    long long number = 0;

    for (; digit && *digit >= '0' && *digit <= '9' && number <= LATEST; digit++)
        number = 10 * number + (*digit - '0');
    return digit && !*digit && number <= LATEST ? number : -1;
}

static bool read_event(char *line, struct tpv_event *event)
{
    event->time = next_number(&line);
    event->age = next_number(&line);

    const char *kind = next_field(&line);
    while (kind && event->kind < TPV_EVENT_KINDS &&
           strcmp(kind, tpv_event_names[event->kind][0]) != 0)
        event->kind++;
    if (!kind || event->kind == TPV_EVENT_KINDS || event->time < 0 || event->age < 0)
        return false;
    for (int i = 0; tpv_event_names[event->kind][i + 1]; i++)
        event->fields[i] = next_field(&line);
    return line && strcmp(line, ".") == 0;
}

struct tpv_events tpv_events_read(char *text, size_t size, struct tpv_pool *pool)
{
    struct tpv_events events = { 0 };
    char *const last = text + size;
    size_t lines = 1;
    long long age = 0;

    for (const char *at = text; (at = memchr(at, '\n', (size_t)(last - at))); at++)
        lines++;
    events.at = tpv_pool_alloc(pool, lines, sizeof *events.at);
    for (char *line = text, *end; events.at && line < last; line = end + 1) {
        struct tpv_event *event = &events.at[events.count];

        end = memchr(line, '\n', (size_t)(last - line));
        end = end ? end : last;
        *end = '\0';

        /* After a crash, what was never written can read as zeros. */
        const size_t length = strlen(line);
        const bool whole = length >= 2 && strcmp(line + length - 2, "\t.") == 0;
        const long long version = length ? next_number(&line) : TPV_HISTORY_VERSION;
        *event = (struct tpv_event){ 0 };
        if (version == TPV_HISTORY_VERSION && whole && read_event(line, event)) {
            age = event->age = event->age ? event->age : age;
            events.count++;
        } else if (version > TPV_HISTORY_VERSION && whole) {
            events.later++;
        } else if (version != TPV_HISTORY_VERSION || (whole && event->kind == TPV_EVENT_KINDS)) {
            events.damaged++;
        }
    }
    return events;
}

void tpv_event_write(FILE *out, const struct tpv_event *event)
{
    const char *const *names = tpv_event_names[event->kind];
    char field[2 * LONGEST_FIELD];

    fprintf(out, "%d\t%lld\t%lld\t%s", TPV_HISTORY_VERSION, event->time, event->age, names[0]);
    for (int i = 0; names[i + 1]; i++) {
        tpv_text_copy(field, sizeof field, event->fields[i]);
        tpv_text_shorten(field, LONGEST_FIELD);
        tpv_text_clean(field);
        fprintf(out, "\t%s", field);
    }
    fputs("\t.\n", out);
}
