/* A node's history on disk: FOLDER/NODE.history, which writers only add to, or replace whole. These
 * calls can hang with their file system: see common/base/apart.h. */
#ifndef TPV_HISTORY_STORE_H
#define TPV_HISTORY_STORE_H

#include "common/base/error.h"
#include "common/history/event.h"

#define TPV_HISTORY_SUFFIX ".history"
#define TPV_DAMAGED_SUFFIX ".damaged"     /* what the file was before a writer mended it */
#define TPV_HISTORY_BYTES (160 * TPV_KIB) /* beyond which a writer thins it */

struct tpv_history_file {
    const char *folder, *node;
};

/* Whether root's runs can trust the folder. One that is missing passes. */
int tpv_history_check_folder(const char *folder, struct tpv_error *err);

/* Whether a damaged copy is there. */
bool tpv_history_was_damaged(const struct tpv_history_file *file);

/* The text, which the caller frees, and which is empty for a node without a history. */
char *tpv_history_load(const struct tpv_history_file *file, size_t *size, struct tpv_error *err);

/* With mend, it sets a damaged file aside, and goes on with its sound lines. */
int tpv_history_add(const struct tpv_history_file *file, struct tpv_events events, bool mend,
                    struct tpv_error *err);

/* The same in a process of its own. */
int tpv_history_add_apart(const struct tpv_history_file *file, struct tpv_events events, bool mend,
                          double seconds, struct tpv_error *err);

/* Writes the events that are most worth keeping, in well under TPV_HISTORY_BYTES. */
void tpv_history_thin(FILE *out, struct tpv_events events);

#endif
