/* Lines for the slurmd log. Those that come from a job are the user's to choose, and root reads
 * them, so they are capped, cleaned and labelled with the job that they really came from. */
#ifndef TPV_HANDOFF_RELAY_H
#define TPV_HANDOFF_RELAY_H

#include "common/config/settings.h"

#include <stdbool.h>
#include <stddef.h>

#define TPV_RELAY_MAX_BYTES 65536
#define TPV_RELAY_MAX_LINES 65
#define TPV_RELAY_MAX_LINE 2048

/* Passes each acceptable line of a job's to emit. None can have the keys that mark root's lines,
 * action= and when=, except to say that the job was refused, or when=after. Returns whether a
 * retest was asked for. */
bool tpv_relay(const char *bytes, size_t size, unsigned job, void (*emit)(const char *line));

/* The same for the lines of root's own test, which keep those keys. */
void tpv_relay_own(const char *text, unsigned job, void (*emit)(const char *line));

/* Whether one of the lines is a summary, which is known by its first key. */
bool tpv_has_summary(const char *lines);

/* Writes the summary and the finding of a validation that gave no verdict of its own. */
void tpv_untested_lines(char *out, size_t size, unsigned job, const struct tpv_settings *settings,
                        int ranks, double seconds, const struct tpv_error *why);

#endif
