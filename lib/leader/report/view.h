/* Reading a report for people and monitors. Any member may be missing or of another type, and all
 * text comes back as one line of valid UTF-8. */
#ifndef TPV_REPORT_VIEW_H
#define TPV_REPORT_VIEW_H

#include "common/model/report.h"

/* The macros' values last to the end of the full expression that holds them. */
struct tpv_field {
    char text[2048];
};

/* A member as text; "" where it is missing or null. */
struct tpv_field tpv_field(const json_t *object, const char *key);
#define TPV_FIELD(object, key) (tpv_field(object, key).text)

/* An array of names or of ranks, compressed as Slurm does, in at most width bytes. */
struct tpv_field tpv_list(const json_t *array, size_t width);
#define TPV_LIST(array, width) (tpv_list(array, width).text)

/* Cuts text to at most width bytes, of which the last are then "...". */
void tpv_shorten(char *text, size_t width);

/* "" or ".": what makes text end as a sentence does. */
const char *tpv_full_stop(const char *text);

/* The ranks' distinct nodes, as a new array. */
json_t *tpv_view_nodes(const json_t *report);

json_int_t tpv_view_world(const json_t *report);
const json_t *tpv_view_rank(const json_t *report, json_int_t rank);
const json_t *tpv_view_check(const json_t *report, const char *name);

/* The rows of bandwidth by size, or NULL. */
const json_t *tpv_view_sizes(const json_t *report);

/* Whether a member is that text, or is true. */
bool tpv_view_is(const json_t *object, const char *key, const char *text);
bool tpv_view_flag(const json_t *object, const char *key);

enum tpv_verdict tpv_view_verdict(const json_t *report_or_finding);

#endif
