/* What one part of a job leaves for another on the same node, in a folder of root's. */
#ifndef TPV_HANDOFF_MARKER_H
#define TPV_HANDOFF_MARKER_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

enum tpv_marker_kind {
    TPV_MARKER_RETEST, /* the job's validation blamed this node; it has text if there were others */
    TPV_MARKER_UNLOGGED, /* holds the lines of a validation that ended without any */
    TPV_MARKER_BARRED,   /* holds why the prolog is taking the job off this node */
    TPV_MARKER_SINCE,    /* holds the node's counters at the job's latest gate */
    TPV_MARKER_AFTER,    /* a failure of the job's has been looked into */
    TPV_MARKER_FAILED,   /* a task of the job has ended badly here */
    TPV_MARKER_PARTNERS, /* of no job: the site has asked for a test with other nodes */
};

struct tpv_marker {
    char folder[PATH_MAX], name[NAME_MAX];
};

struct tpv_marker tpv_marker(const char *folder, enum tpv_marker_kind kind, unsigned job);

/* -1 with errno set. */
int tpv_marker_leave(const struct tpv_marker *marker, const char *text);

/* Returns a descriptor of the marker, or -1 where there is none. Unless size is 0, text gets its
 * text. */
int tpv_marker_open(const struct tpv_marker *marker, char *text, size_t size);

/* The same, but removes it, and returns whether there was one. */
bool tpv_marker_take(const struct tpv_marker *marker, char *text, size_t size);

/* Seconds since it was left, by the wall clock; infinite where there is none. */
double tpv_marker_age(const struct tpv_marker *marker);

/* Removes the markers that no epilog has taken for a month. */
void tpv_markers_sweep(const char *folder);

#endif
