#ifndef TPV_BASE_TEXT_H
#define TPV_BASE_TEXT_H

#include "common/base/util.h"

#include <stdbool.h>

/* Copies what fits, and always terminates. NULL reads as "". */
void tpv_text_copy(char *out, size_t size, const char *text);

/* Appends what fits to a terminated buffer. */
void tpv_text_append(char *out, size_t size, const char *format, ...) TPV_PRINTF(3);

/* How many entries a comma-separated list has; none for NULL or "". */
size_t tpv_text_entries(const char *list);

bool tpv_text_lists(const char *list, const char *entry);

/* Makes text one line of valid UTF-8, in place: each byte of a control character or of a broken
 * sequence becomes '?'. */
void tpv_text_clean(char *text);

/* Scripts know our log lines by their keys, so text that goes into a line may bring none of its
 * own: "action=drain" becomes "action:drain". */
void tpv_text_disarm(char *text);

/* Cuts text to at most width bytes, of which the last are then "...". */
void tpv_text_shorten(char *text, size_t width);

/* How much of the text goes into a row with that much room. A wider word stays whole: it may be a
 * path or a list that someone will paste. */
size_t tpv_text_row(const char *text, size_t room);

/* "" or ".": what makes text end as a sentence does. */
const char *tpv_text_full_stop(const char *text);

/* "196 KiB", "1.5 GiB". The value lasts to the end of the full expression that holds the call. */
struct tpv_size_text {
    char text[24];
};
struct tpv_size_text tpv_size_text(size_t bytes);
#define TPV_SIZE(bytes) (tpv_size_text(bytes).text)

#endif
