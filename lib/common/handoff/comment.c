#include "common/handoff/comment.h"

#include "common/base/text.h"

#include <stdio.h>
#include <string.h>

#define START "tp-validate:"

/* The last fits any field. */
static const struct {
    const char *key;
    size_t offset;
} fields[] = {
    { "after=", offsetof(struct tpv_comment, after) },
    { "replaced=", offsetof(struct tpv_comment, replaced) },
    { "requeues=", offsetof(struct tpv_comment, requeues) },
    { "", offsetof(struct tpv_comment, verdict) },
};

size_t tpv_comment_read(const char *text, struct tpv_comment *out)
{
    const char *blank = text ? strrchr(text, ' ') : NULL, *word = blank ? blank + 1 : text;

    *out = (struct tpv_comment){ 0 };
    if (!word || strncmp(word, START, strlen(START)) != 0)
        return text ? strlen(text) : 0;
    for (word += strlen(START); *word; word += *word == ';') {
        const size_t length = strcspn(word, ";");
        size_t i = 0;

        while (strncmp(word, fields[i].key, strlen(fields[i].key)) != 0)
            i++;

        char *field = (char *)out + fields[i].offset;
        tpv_text_copy(field, TPV_MIN(length - strlen(fields[i].key) + 1, TPV_COMMENT_FIELD),
                      word + strlen(fields[i].key));
        tpv_text_clean(field);
        word += length;
    }
    return blank ? (size_t)(blank - text) : 0;
}

char *tpv_comment_write(const char *text, const struct tpv_comment *ours)
{
    struct tpv_comment old;
    const size_t own = tpv_comment_read(text, &old);
    char word[2 * sizeof *ours], *all;

    tpv_text_copy(word, sizeof word, ours->verdict);
    for (size_t i = 0; *fields[i].key; i++) {
        const char *field = (const char *)ours + fields[i].offset;

        if (*field)
            tpv_text_append(word, sizeof word, "%s%s%s", *word ? ";" : "", fields[i].key, field);
    }
    return asprintf(&all, "%.*s%s%s%s", (int)own, own ? text : "", own && *word ? " " : "",
                    *word ? START : "", word) < 0
               ? NULL
               : all;
}
