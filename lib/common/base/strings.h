/* A growing list of strings, as exec takes them. */
#ifndef TPV_BASE_STRINGS_H
#define TPV_BASE_STRINGS_H

#include "common/base/error.h"

#include <stdbool.h>

/* Starts zeroed. Lack of memory is remembered, so that one test follows many additions. */
struct tpv_strings {
    const char **list; /* ends with NULL, once there is a word */
    int count;
    bool incomplete;
};

void tpv_strings_add(struct tpv_strings *words, const char *format, ...) TPV_PRINTF(2);

/* Adds the words of text, which an error calls by that name. Quotes and backslashes work as in a
 * shell; nothing is expanded. */
int tpv_strings_split(struct tpv_strings *words, const char *text, const char *name,
                      struct tpv_error *err);

/* Adds one string: start, and then the words, quoted so that tpv_strings_split gives them back. */
void tpv_strings_add_quoted(struct tpv_strings *to, const char *start,
                            const struct tpv_strings *words);

/* Adds the strings of a file in which each ends with '\0', as /proc has them, and closes it. */
void tpv_strings_read(struct tpv_strings *words, int fd);

/* Adds this process's own command line. */
void tpv_strings_of_process(struct tpv_strings *words);

void tpv_strings_clear(struct tpv_strings *words);

#endif
