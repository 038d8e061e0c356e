#include "common/config/numbers.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define LARGEST_DECIMAL 1e9
#define LARGEST_SIZE 0x1p50

struct unit {
    const char *names[5];
    double factor;
};

static const struct unit size_units[] = {
    { { "", "b", "byte", "bytes" }, 1 },    { { "k", "kb", "ki", "kib" }, 0x1p10 },
    { { "m", "mb", "mi", "mib" }, 0x1p20 }, { { "g", "gb", "gi", "gib" }, 0x1p30 },
    { { "t", "tb", "ti", "tib" }, 0x1p40 }, { { NULL }, 0 },
};

static const struct unit time_units[] = {
    { { "ms", "msec" }, 1e-3 },
    { { "s", "sec", "secs", "second", "seconds" }, 1 },
    { { "m", "min", "mins", "minute", "minutes" }, 60 },
    { { "h", "hr", "hrs", "hour", "hours" }, 3600 },
    { { "d", "day", "days" }, 86400 },
    { { NULL }, 0 },
};

int tpv_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *out,
                    struct tpv_refusal *why)
{
    const char *digit = text + (*text == '+');
    bool valid = *digit && !digit[strspn(digit, DIGITS)];
    uint64_t value = 0;

    for (; valid && *digit; digit++)
        valid = !__builtin_mul_overflow(value, 10, &value) &&
                !__builtin_add_overflow(value, *digit - '0', &value);
    if (!valid || value < least || value > most)
        return tpv_refuse(why, "%s is not a whole number from %" PRIu64 " to %" PRIu64,
                          TPV_QUOTED(text), least, most);
    *out = value;
    return 0;
}

/* Reads digits with at most one point, and the blanks after them. */
static bool take_number(const char **text, double *out)
{
    const char *at = *text + (**text == '+');
    double value = 0, scale = 1;
    bool point = false, digits = false;

    for (; (*at >= '0' && *at <= '9') || (*at == '.' && !point); at++) {
        if (*at == '.') {
            point = true;
        } else if (scale < 1e9) {
            digits = true;
            value = value * 10 + (*at - '0');
            scale *= point ? 10 : 1;
        }
    }
    *out = value / scale;
    *text = at + tpv_blank_span(at);
    return digits;
}

/* Reads a unit and the blanks after it. 0 for an unknown one. */
static double take_unit(const char **text, const struct unit *units)
{
    const size_t length = strcspn(*text, DIGITS ". \t");
    char name[16];

    snprintf(name, sizeof name, "%.*s", (int)length, *text);
    *text += length + tpv_blank_span(*text + length);
    for (; units->factor; units++)
        for (size_t i = 0; i < TPV_COUNT(units->names) && units->names[i]; i++)
            if (tpv_word_equal(name, units->names[i]))
                return units->factor;
    return 0;
}

static double to_millionths(double value)
{
    return (double)(uint64_t)(value * 1e6 + 0.5) / 1e6;
}

int tpv_parse_decimal(const char *text, tpv_vocabulary *units, double *out, struct tpv_refusal *why)
{
    const char *rest = text;
    double value;

    if (!take_number(&rest, &value) || (*rest && tpv_word_find(units, rest) < 0) ||
        value > LARGEST_DECIMAL)
        return tpv_refuse(why, "%s is not a number from 0 to 1000000000, such as 75 or 2.5",
                          TPV_QUOTED(text));
    *out = to_millionths(value);
    return 0;
}

int tpv_parse_size(const char *text, uint64_t *bytes, struct tpv_refusal *why)
{
    const char *rest = text;
    double value;
    const double factor = take_number(&rest, &value) ? take_unit(&rest, size_units) : 0;

    if (!factor || *rest || value * factor > LARGEST_SIZE)
        return tpv_refuse(why, "%s is not a size up to 1024T, such as 4096, 196K or 1.5MiB",
                          TPV_QUOTED(text));
    *bytes = (uint64_t)(value * factor);
    return 0;
}

/* SECONDS, MINUTES:SECONDS or HOURS:MINUTES:SECONDS. Negative for anything else. */
static double clock_seconds(const char *text)
{
    double total = 0, part;

    for (int field = 0; field < 3 && take_number(&text, &part); field++) {
        if (field && part >= 60)
            break;
        total = total * 60 + part;
        if (!*text)
            return total;
        if (*text++ != ':')
            break;
    }
    return -1;
}

/* Numbers that each have a unit, largest first. Negative for anything else. */
static double summed_seconds(const char *text)
{
    double total = 0, previous = TPV_MAX_SECONDS, part;

    while (*text) {
        const double factor = take_number(&text, &part) ? take_unit(&text, time_units) : 0;

        if (!factor || factor >= previous)
            return -1;
        total += part * factor;
        previous = factor;
    }
    return total;
}

int tpv_parse_duration(const char *text, double *seconds, struct tpv_refusal *why)
{
    const double value = TPV_MAX(clock_seconds(text), summed_seconds(text));

    if (value < 1e-3 || value > TPV_MAX_SECONDS)
        return tpv_refuse(why, "%s is not a time from 1ms to 7d, such as 90, 2.5s, 10m or 1h30m",
                          TPV_QUOTED(text));
    *seconds = to_millionths(value);
    return 0;
}

struct tpv_decimal_text tpv_decimal_text(double value)
{
    const uint64_t millionths = (uint64_t)(value * 1e6 + 0.5);
    struct tpv_decimal_text out;
    int length = snprintf(out.text, sizeof out.text, "%" PRIu64 ".%06" PRIu64, millionths / 1000000,
                          millionths % 1000000);

    while (out.text[length - 1] == '0')
        length--;
    out.text[length - (out.text[length - 1] == '.')] = '\0';
    return out;
}
