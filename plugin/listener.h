/* Hears what the validating step's tasks say (see common/handoff/protocol.h), and shows it to the
 * user. */
#ifndef TPV_PLUGIN_LISTENER_H
#define TPV_PLUGIN_LISTENER_H

#include "common/base/strings.h"
#include "common/handoff/progress.h"

#include <stdio.h>

/* Starts zeroed, but for its first three members. */
struct tpv_listener {
    FILE *report; /* where the whole report goes, if it is asked for */
    const char *key;
    bool terminal; /* the user gets sentences in place of the lines */

    bool started, assembled, stalled, refused, has_verdict;
    int entering, entered; /* tasks that have a container */
    enum tpv_verdict verdict;
    char notes[2048];
    char lines[8192];            /* the summary and the findings, as far as they fit */
    char complaint[512];         /* the first lines that were not ours: srun's errors come so */
    char address[256];           /* the leader's, where it travels through srun */
    struct tpv_strings logged;   /* nodes whose slurmd log has the summary */
    struct tpv_strings released; /* nodes where the user's tasks no longer wait */
    struct tpv_strings culprits; /* nodes */

    bool quiet;       /* lines that are not ours are only kept as the complaint */
    bool has_speaker; /* only the first task that reports is heard */
    long speaker;
    char input[2048], text[65536];
    size_t input_length;
    struct tpv_meter meter;
};

void tpv_listener_hear(struct tpv_listener *listener, const char *bytes, size_t size);

/* A sentence of the plugin's own, which a terminal gets wrapped. */
void tpv_listener_say(struct tpv_listener *listener, const char *format, ...) TPV_PRINTF(2);

/* Makes it ready for another step. */
void tpv_listener_reset(struct tpv_listener *listener);

#endif
