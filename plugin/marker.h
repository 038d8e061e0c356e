/* What a step leaves for its job's epilog on the same node, in a folder of root's. */
#ifndef TPV_PLUGIN_MARKER_H
#define TPV_PLUGIN_MARKER_H

#include "plugin/site.h"

#include <stddef.h>

enum tpv_marker {
    TPV_MARKER_RETEST,   /* the job's validation blamed this node */
    TPV_MARKER_UNLOGGED, /* holds the lines of a validation that ended without any */
};

/* A failure is logged. */
void tpv_marker_leave(const struct tpv_site *site, enum tpv_marker kind, unsigned job,
                      const char *text);

/* Removes the marker, and returns whether there was one. Unless size is 0, text gets its text. */
bool tpv_marker_take(const struct tpv_site *site, enum tpv_marker kind, unsigned job, char *text,
                     size_t size);

#endif
