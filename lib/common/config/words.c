#include "common/config/words.h"

#include "common/base/text.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_WORD 48
#define NO_BREAK_SPACE "\xc2\xa0"

void tpv_refusal_set(struct tpv_refusal *why, const char *format, ...)
{
    /* Built aside, since callers put a place in front of the text that why holds. */
    struct tpv_refusal built;
    va_list args;

    va_start(args, format);
    vsnprintf(built.text, sizeof built.text, format, args);
    va_end(args);
    tpv_text_clean(built.text);
    *why = built;
}

struct tpv_quoted tpv_quoted(const char *text)
{
    struct tpv_quoted out;

    snprintf(out.text, sizeof out.text, "'%.80s%s'", text, strlen(text) > 80 ? "..." : "");
    return out;
}

static int fold(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A' + 'a';
    return c == '_' ? '-' : c;
}

bool tpv_word_equal(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return !*a && !*b;
}

int tpv_word_find(tpv_vocabulary *words, const char *word)
{
    for (size_t i = 0; words(i); i++)
        if (tpv_word_equal(words(i), word))
            return (int)i;
    return -1;
}

/* Edit distance, where swapping two neighbours is one slip. */
static size_t count_slips(const char *a, const char *b)
{
    const size_t rows = strnlen(a, LONGEST_WORD), columns = strnlen(b, LONGEST_WORD);
    int cost[LONGEST_WORD + 1][LONGEST_WORD + 1];

    for (size_t i = 0; i <= LONGEST_WORD; i++)
        cost[i][0] = cost[0][i] = (int)i;
    for (size_t i = 1; i <= rows; i++)
        for (size_t j = 1; j <= columns; j++) {
            const int x = fold(a[i - 1]), y = fold(b[j - 1]);
            int best = TPV_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

            best = TPV_MIN(best, cost[i - 1][j - 1] + (x != y));
            if (i > 1 && j > 1 && x == fold(b[j - 2]) && y == fold(a[i - 2]))
                best = TPV_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return (size_t)cost[rows][columns];
}

const char *tpv_word_nearest(tpv_vocabulary *words, const char *word, size_t *slips)
{
    const char *nearest = NULL;

    *slips = SIZE_MAX;
    for (size_t i = 0; words(i); i++) {
        const size_t count = count_slips(words(i), word);

        if (count < *slips) {
            *slips = count;
            nearest = words(i);
        }
    }
    return nearest;
}

int tpv_word_choose(tpv_vocabulary *words, const char *kind, const char *word,
                    struct tpv_refusal *why)
{
    const int index = tpv_word_find(words, word);
    size_t slips;

    if (index >= 0)
        return index;
    if (*word)
        tpv_refusal_set(why, "unknown %s %s; the nearest is '%s'.", kind, TPV_QUOTED(word),
                        tpv_word_nearest(words, word, &slips));
    else
        tpv_refusal_set(why, "the %s is missing.", kind);
    for (size_t i = 0; words(i); i++)
        tpv_text_append(why->text, sizeof why->text, "%s%s", i ? ", " : " Choose from: ", words(i));
    return -1;
}

size_t tpv_blank_span(const char *text)
{
    size_t span = strspn(text, " \t\r\n");

    while (strncmp(text + span, NO_BREAK_SPACE, 2) == 0)
        span += 2 + strspn(text + span + 2, " \t\r\n");
    return span;
}

char *tpv_trim(char *text)
{
    text += tpv_blank_span(text);
    for (char *at = text; *at;) {
        const size_t span = tpv_blank_span(at);

        if (!at[span])
            *at = '\0';
        else
            at += span + 1;
    }
    return text;
}

char *tpv_cut(char *text, const char *separators)
{
    char *separator = strpbrk(text, separators);

    if (!separator)
        return NULL;
    *separator = '\0';
    tpv_trim(text);
    return tpv_trim(separator + 1);
}

char *tpv_next_item(char **rest, const char *separators)
{
    while (*rest) {
        char *item = tpv_trim(strsep(rest, separators));

        if (*item)
            return item;
    }
    return NULL;
}
