/* One line of a node's history: "VERSION TIME AGE KIND FIELD... .", with tabs between.
 * tp-validate-report(5) describes it. A line that lacks its end was cut short, and counts for
 * nothing. */
#ifndef TPV_HISTORY_EVENT_H
#define TPV_HISTORY_EVENT_H

#include "common/base/pool.h"

#include <stdio.h>

#define TPV_HISTORY_VERSION 1
#define TPV_EVENT_FIELDS 7
#define TPV_DAY 86400

enum tpv_event_kind {
    TPV_EVENT_RUN,
    TPV_EVENT_FINDING,
    TPV_EVENT_ACTION,
    TPV_EVENT_GPU,
    TPV_EVENT_COUNTER,
    TPV_EVENT_RATE,
    TPV_EVENT_KINDS
};

struct tpv_event {
    enum tpv_event_kind kind;
    long long time; /* by the wall clock */

    /* Seconds that the node has lived, which no clock's jump and no boot takes back. A line that is
     * written with 0 has that of the line before it. */
    long long age;
    union {
        const char *fields[TPV_EVENT_FIELDS];
        struct {
            const char *when, *job, *level, *verdict, *drill, *boot, *uptime;
        } run;
        struct {
            const char *id, *verdict, *parts, *drill, *message;
        } finding;
        struct {
            const char *name, *text;
        } action;
        struct {
            const char *uuid, *pci, *name, *serial, *vbios, *driver;
        } gpu;
        struct {
            const char *part, *name, *value, *boot, *interval;
        } counter;
        struct {
            const char *part, *name, *usual, *samples, *lows;
        } rate;
    };
};

/* No true counter: the GPU's fatal Xid, or 0 once it has none. */
#define TPV_COUNTER_XID "fatal_xid"

/* How much a counter of that name gains with each loss of a port's link, or 0. */
int tpv_counts_flaps(const char *name);

/* The kind's name, and then those of its fields. */
extern const char *const tpv_event_names[TPV_EVENT_KINDS][TPV_EVENT_FIELDS + 2];

struct tpv_events {
    struct tpv_event *at;
    int count;
    int damaged, later; /* lines that are none of ours, and that are a later release's */
};

/* Cuts the text up, and points into it. text[size] is '\0'. */
struct tpv_events tpv_events_read(char *text, size_t size, struct tpv_pool *pool);

/* A field may be NULL, and any text. */
void tpv_event_write(FILE *out, const struct tpv_event *event);

#endif
