#include "common/base/hostlist.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_NAME 127
#define MOST_DIGITS 9
#define DIGITS "0123456789"
#define LETTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_."
#define SEPARATORS ", \t"

struct walk {
    struct tpv_strings *names;
    struct tpv_error *err;
    char name[LONGEST_NAME + MOST_DIGITS + 1];
};

static const char *refuse(struct walk *w, const char *why)
{
    tpv_error_set_with(w->err, TPV_ID_BAD_OPTION, "Write it as Slurm does, such as n[1-4,7],gpu01.",
                       "%s", why);
    return NULL;
}

/* "3" or "01-16". Returns what follows. */
static const char *read_range(struct walk *w, const char *text, long *first, long *last, int *width)
{
    text += strspn(text, " ");

    const size_t digits = strspn(text, DIGITS);
    const bool has_last = text[digits] == '-';
    const char *second = has_last ? text + digits + 1 : text;
    const size_t more = strspn(second, DIGITS);

    if (!digits || !more || digits > MOST_DIGITS || more > MOST_DIGITS)
        return refuse(w, "its brackets must hold numbers and ranges");
    *first = strtol(text, NULL, 10);
    *last = strtol(second, NULL, 10);
    *width = (int)digits;
    return *first > *last ? refuse(w, "one of its ranges runs backwards")
                          : second + more + strspn(second + more, " ");
}

/* It calls itself once for each pair of brackets, each of which lengthens the name. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static const char *add_item(struct walk *w, const char *text, size_t length)
{
    const size_t plain = strspn(text, LETTERS);
    const char *close = strchr(text + plain, ']'), *end = NULL;
    long first = 0, last = 0;
    int width = 0;

    if (length + plain > LONGEST_NAME)
        return refuse(w, "a name is longer than 127 bytes");
    memcpy(w->name + length, text, plain);
    length += plain;
    text += plain;
    if (*text != '[') {
        if ((*text && !strchr(SEPARATORS, *text)) || w->name[0] == '-' || w->name[0] == '.')
            return refuse(w, "it has a character that no node's name has there");
        if (w->names->count >= TPV_MAX_HOSTS)
            return refuse(w, "it has more than 65536 names");
        tpv_strings_add(w->names, "%.*s", (int)length, w->name);
        return w->names->incomplete ? refuse(w, "there is no memory for it") : text;
    }
    if (!close)
        return refuse(w, "a bracket is not closed");
    do {
        if (!(text = read_range(w, text + 1, &first, &last, &width)))
            return NULL;
        for (; first <= last; first++)
            if (!(end =
                      add_item(w, close + 1,
                               length + (size_t)sprintf(w->name + length, "%0*ld", width, first))))
                return NULL;
    } while (*text == ',');
    return text == close ? end : refuse(w, "its brackets must hold numbers and ranges");
}

int tpv_host_names(struct tpv_strings *names, const char *list, struct tpv_error *err)
{
    struct walk w = { names, err };

    if (!list[strspn(list, SEPARATORS)])
        list = refuse(&w, "it names no node");
    while (list && *(list += strspn(list, SEPARATORS)))
        list = add_item(&w, list, 0);
    return list ? 0 : -1;
}
