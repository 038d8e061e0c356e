#include "common/base/strings.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"

void tpv_strings_add(struct tpv_strings *words, const char *format, ...)
{
    const char **list = reallocarray(words->list, (size_t)words->count + 2, sizeof *list);
    char *word;
    va_list args;

    if (!list) {
        words->incomplete = true;
        return;
    }
    va_start(args, format);
    if (vasprintf(&word, format, args) < 0)
        words->incomplete = true;
    else
        list[words->count++] = word;
    va_end(args);
    list[words->count] = NULL;
    words->list = list;
}

/* Copies one word, and returns what follows it; NULL where a quote stays open. */
static const char *take_word(const char *text, char *word)
{
    char quote = '\0';

    for (; *text && (quote || !strchr(BLANKS, *text)); text++) {
        if (*text == quote)
            quote = '\0';
        else if (!quote && (*text == '\'' || *text == '"'))
            quote = *text;
        else if (*text == '\\' && text[1] && (!quote || (quote == '"' && strchr("\"\\", text[1]))))
            *word++ = *++text;
        else
            *word++ = *text;
    }
    *word = '\0';
    return quote ? NULL : text;
}

int tpv_strings_split(struct tpv_strings *words, const char *text, const char *name,
                      struct tpv_error *err)
{
    char *word = malloc(strlen(text) + 1);

    if (!word)
        return tpv_fail_memory(err);
    while (text && *(text += strspn(text, BLANKS)))
        if ((text = take_word(text, word)))
            tpv_strings_add(words, "%s", word);
    free(word);
    return text ? 0
                : tpv_fail_with(err, TPV_ID_BAD_OPTION, "Close it, or put a backslash before it.",
                                "%s has an open quote", name);
}

void tpv_strings_add_quoted(struct tpv_strings *to, const char *start,
                            const struct tpv_strings *words)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    to->incomplete |= !out || words->incomplete;
    if (!out)
        return;
    for (int i = 0; i < words->count; i++) {
        fputs(i ? " " : "", out);
        fputs(words->list[i][0] ? "" : "''", out);
        for (const char *c = words->list[i]; *c; c++)
            fprintf(out, strchr(BLANKS "'\"\\", *c) ? "\\%c" : "%c", *c);
    }
    if (fclose(out) == 0)
        tpv_strings_add(to, "%s%s", start, text);
    else
        to->incomplete = true;
    free(text);
}

void tpv_strings_read(struct tpv_strings *words, int fd)
{
    FILE *file = fdopen(fd, "r");
    char *word = NULL;
    size_t size = 0;

    if (!file) {
        words->incomplete = true;
        return;
    }
    while (getdelim(&word, &size, '\0', file) > 0)
        tpv_strings_add(words, "%s", word);
    free(word);
    fclose(file);
}

void tpv_strings_of_process(struct tpv_strings *words)
{
    tpv_strings_read(words, open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC));
}

void tpv_strings_clear(struct tpv_strings *words)
{
    for (int i = 0; i < words->count; i++)
        free((char *)words->list[i]);
    free(words->list);
    *words = (struct tpv_strings){ 0 };
}
