/* A node's past, and what one more run adds to it. Nothing here touches a file or a clock. */
#ifndef TPV_LEADER_HISTORY_PAST_H
#define TPV_LEADER_HISTORY_PAST_H

#include "common/history/event.h"
#include "common/model/report.h"

struct tpv_moment {
    long long time, uptime;
    char boot[16]; /* "" where it is not known */
};

/* Starts zeroed, but for its first three members. */
struct tpv_past {
    const char *node;
    struct tpv_moment now;
    struct tpv_events events;

    struct tpv_pool pool;
    long long age, interval; /* now, and since the previous run */
    struct tpv_events news;  /* for the file */
};

/* Works out the age. */
void tpv_past_open(struct tpv_past *past);

/* The counters of this boot, as settings.since has them. clock is the present on that line's. */
void tpv_past_counters(const struct tpv_past *past, double clock, char *out, size_t size);

/* Adds the report's GPUs, counters and rates to the news, where they have changed. */
void tpv_past_note_state(struct tpv_past *past, const struct tpv_report *report,
                         const struct tpv_settings *settings);

/* After that: adds to the report what only the past shows. */
void tpv_past_judge(const struct tpv_past *past, struct tpv_report *report,
                    const struct tpv_settings *settings);

/* Adds the run, and those of its findings that concern the node. */
void tpv_past_note_run(struct tpv_past *past, const struct tpv_report *report);

/* The UUIDs and adapters that a finding names or suspects, with commas between. */
void tpv_finding_parts(const struct tpv_report *report, const struct tpv_finding *finding,
                       char *out, size_t size);

#endif
