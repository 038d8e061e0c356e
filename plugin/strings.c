#include "plugin/strings.h"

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

int tpv_strings_split(struct tpv_strings *words, const char *text, struct tpv_error *err)
{
    char word[TPV_MAX_ARGS_BYTES + 1];

    if (strlen(text) > TPV_MAX_ARGS_BYTES)
        return tpv_fail_with(err, TPV_ID_BAD_OPTION,
                             "Put the options in a file, and name it with --config.",
                             "--tp-validate-args is longer than %d bytes", TPV_MAX_ARGS_BYTES);
    while (*(text += strspn(text, BLANKS))) {
        text = take_word(text, word);
        if (!text)
            return tpv_fail_with(err, TPV_ID_BAD_OPTION, "Close it, or put a backslash before it.",
                                 "--tp-validate-args has an open quote");
        tpv_strings_add(words, "%s", word);
    }
    return 0;
}

void tpv_strings_of_process(struct tpv_strings *words)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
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

void tpv_strings_clear(struct tpv_strings *words)
{
    for (int i = 0; i < words->count; i++)
        free((char *)words->list[i]);
    free(words->list);
    *words = (struct tpv_strings){ 0 };
}
