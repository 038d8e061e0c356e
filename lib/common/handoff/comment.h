/* Our word at the end of a job's comment, such as "tp-validate:pass;after=hardware:n2;requeues=1".
 * The job's owner can write one too, so root never acts on it. */
#ifndef TPV_HANDOFF_COMMENT_H
#define TPV_HANDOFF_COMMENT_H

#include <stddef.h>

#define TPV_COMMENT_FIELD 200

/* Each is empty where there is nothing to say. */
struct tpv_comment {
    char verdict[TPV_COMMENT_FIELD];  /* VERDICT[:CULPRITS] of the latest gate */
    char after[TPV_COMMENT_FIELD];    /* the same after a failure; or "program", or "none" */
    char replaced[TPV_COMMENT_FIELD]; /* nodes for which spares stand in */
    char requeues[TPV_COMMENT_FIELD];
};

/* Returns the length of the owner's own text. NULL reads as "". */
size_t tpv_comment_read(const char *text, struct tpv_comment *out);

/* The owner's part of that text, and then ours. The caller frees it. NULL without memory. */
char *tpv_comment_write(const char *text, const struct tpv_comment *ours);

#endif
