/* A node's history around one of root's runs. All its waits together stay under a second. */
#ifndef TPV_LEADER_HISTORY_MEMORY_H
#define TPV_LEADER_HISTORY_MEMORY_H

#include "leader/history/past.h"

/* Starts zeroed. */
struct tpv_memory {
    bool wanted;
    struct tpv_past past;
    char *text;
    struct tpv_error trouble; /* no id where there is none */
};

/* Before the run, if the settings want it. Fills in their since. */
void tpv_memory_recall(struct tpv_memory *memory, const char *node, struct tpv_settings *settings);

/* Applies the rules over time to a prolog's report, and stores the run. */
void tpv_memory_keep(struct tpv_memory *memory, struct tpv_report *report,
                     const struct tpv_settings *settings);

void tpv_memory_clear(struct tpv_memory *memory);

#endif
