/* Words as people type them. Only ASCII has letter case here, whatever the caller's locale. */
#ifndef TPV_CONFIG_WORDS_H
#define TPV_CONFIG_WORDS_H

#include "common/base/util.h"

#include <stdbool.h>

/* Why input was refused. Roomier than a tpv_error, since it may list every valid word. */
struct tpv_refusal {
    char text[1900];
};

void tpv_refusal_set(struct tpv_refusal *why, const char *format, ...) TPV_PRINTF(2);
#define tpv_refuse(...) (tpv_refusal_set(__VA_ARGS__), -1)

/* The user's text in quotes, shortened. It lasts to the end of the full expression. */
struct tpv_quoted {
    char text[96];
};
struct tpv_quoted tpv_quoted(const char *text);
#define TPV_QUOTED(text_) (tpv_quoted(text_).text)

/* Valid words, by index; NULL past the last. */
typedef const char *tpv_vocabulary(size_t index);

#define TPV_VOCABULARY(function, ...)                                                              \
    static const char *function(size_t index)                                                      \
    {                                                                                              \
        static const char *const words[] = { __VA_ARGS__ };                                        \
        return index < TPV_COUNT(words) ? words[index] : NULL;                                     \
    }

/* Ignores letter case, and takes '_' for '-'. */
bool tpv_word_equal(const char *a, const char *b);

/* The index of word, or -1. */
int tpv_word_find(tpv_vocabulary *words, const char *word);

/* The valid word that is fewest slips of the finger away, and how many that is. */
const char *tpv_word_nearest(tpv_vocabulary *words, const char *word, size_t *slips);

/* As tpv_word_find, but refuses with the nearest word and all valid ones. kind is a noun. */
int tpv_word_choose(tpv_vocabulary *words, const char *kind, const char *word,
                    struct tpv_refusal *why);

/* The bytes of blank that text starts with. No-break spaces count, as pasted text has them. */
size_t tpv_blank_span(const char *text);

/* Drops blanks at both ends, in place. */
char *tpv_trim(char *text);

/* Ends text at its first separator, and returns what follows, trimmed; NULL without one. */
char *tpv_cut(char *text, const char *separators);

/* Takes the next item of a list, trimmed and never empty; NULL after the last. */
char *tpv_next_item(char **rest, const char *separators);

#endif
