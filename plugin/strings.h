/* A growing list of strings, as exec takes them. */
#ifndef TPV_PLUGIN_STRINGS_H
#define TPV_PLUGIN_STRINGS_H

#include "common/base/error.h"

#include <stdbool.h>

#define TPV_MAX_ARGS_BYTES 16384

/* Starts zeroed. Lack of memory is remembered, so that one test follows many additions. */
struct tpv_strings {
    const char **list; /* ends with NULL, once there is a word */
    int count;
    bool incomplete;
};

void tpv_strings_add(struct tpv_strings *words, const char *format, ...) TPV_PRINTF(2);

/* Adds the words of --tp-validate-args. Quotes and backslashes work as in a shell; nothing is
 * expanded. */
int tpv_strings_split(struct tpv_strings *words, const char *text, struct tpv_error *err);

/* Adds this process's own command line. */
void tpv_strings_of_process(struct tpv_strings *words);

void tpv_strings_clear(struct tpv_strings *words);

#endif
