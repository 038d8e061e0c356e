/* A growing list of strings, as exec takes them. */
#ifndef TPV_PLUGIN_WORDS_H
#define TPV_PLUGIN_WORDS_H

#include "core/error.h"

#include <stdbool.h>

#define TPV_MAX_ARGS_BYTES 16384

/* Starts zeroed. Lack of memory is remembered, so that one test follows many additions. */
struct tpv_words {
    const char **list; /* ends with NULL, once there is a word */
    int count;
    bool incomplete;
};

void tpv_words_add(struct tpv_words *words, const char *format, ...) TPV_PRINTF(2);

/* Adds the words of --tp-validate-args. Quotes and backslashes work as in a shell; nothing is
 * expanded. */
int tpv_words_split(struct tpv_words *words, const char *text, struct tpv_error *err);

/* Adds this process's own command line. */
void tpv_words_of_process(struct tpv_words *words);

void tpv_words_clear(struct tpv_words *words);

#endif
