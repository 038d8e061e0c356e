#include "common/base/text.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

void tpv_text_copy(char *out, size_t size, const char *text)
{
    snprintf(out, size, "%s", text ? text : "");
}

void tpv_text_append(char *out, size_t size, const char *format, ...)
{
    const size_t used = strlen(out);
    va_list args;

    va_start(args, format);
    vsnprintf(out + used, size - used, format, args);
    va_end(args);
}

size_t tpv_text_entries(const char *list)
{
    size_t count = list && list[0];

    for (; list && *list; list++)
        count += *list == ',';
    return count;
}

bool tpv_text_lists(const char *list, const char *entry)
{
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(entry) && strncmp(list, entry, length) == 0)
            return true;
    }
    return false;
}

/* Controls, line separators, direction overrides, surrogates and XML's two non-characters. */
static int is_unprintable(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || (code >= 0xd800 && code <= 0xdfff) ||
           code == 0xfffe || code == 0xffff || code > 0x10ffff;
}

/* The length of the printable character at s, or 0. */
static size_t printable_length(const unsigned char *s)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    size_t length = 0;

    if (s[0] < 0x80)
        return is_unprintable(s[0]) ? 0 : 1;
    while (length < 5 && (s[0] & (0x80U >> length)))
        length++;
    if (length < 2 || length > 4)
        return 0;

    uint32_t code = s[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3fU);
    }
    return code < least[length] || is_unprintable(code) ? 0 : length;
}

void tpv_text_clean(char *text)
{
    while (*text) {
        const size_t length = printable_length((const unsigned char *)text);

        if (length)
            text += length;
        else
            *text++ = '?';
    }
}

void tpv_text_disarm(char *text)
{
    static const char *const keys[] = { "verdict=", "action=", "when=", " seconds=", " job=" };

    for (size_t i = 0; i < TPV_COUNT(keys); i++)
        for (char *at = text; (at = strstr(at, keys[i]));)
            at[strlen(keys[i]) - 1] = ':';
}

struct tpv_size_text tpv_size_text(size_t bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    struct tpv_size_text out;
    double value = (double)bytes;
    size_t unit = 0;

    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(out.text, sizeof out.text, value >= 100 ? "%.0f %s" : "%.3g %s", value, units[unit]);
    return out;
}

void tpv_text_shorten(char *text, size_t width)
{
    if (strlen(text) <= width)
        return;

    size_t end = width - strlen("...");
    while (end && (text[end] & 0xc0) == 0x80)
        end--;
    memcpy(text + end, "...", sizeof "...");
}

size_t tpv_text_row(const char *text, size_t room)
{
    if (strnlen(text, room + 1) <= room)
        return strlen(text);

    const char *blank = memrchr(text, ' ', room + 1);
    return blank ? (size_t)(blank - text) : strcspn(text, " ");
}

const char *tpv_text_full_stop(const char *text)
{
    return !*text || strchr(".!?", text[strlen(text) - 1]) ? "" : ".";
}
