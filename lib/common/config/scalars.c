/* The types of option that hold one value. */
#include "common/base/strings.h"
#include "common/base/text.h"
#include "common/config/numbers.h"
#include "common/config/options.h"

#include <inttypes.h>
#include <string.h>

TPV_VOCABULARY(switch_words, "off", "on", "no", "yes", "false", "true", "0", "1")

static int parse_switch(const struct tpv_option *option, char *text, void *field,
                        struct tpv_refusal *why)
{
    const int index = tpv_word_choose(switch_words, "value", tpv_trim(text), why);

    (void)option;
    *(bool *)field = index % 2 == 1;
    return index < 0 ? -1 : 0;
}

static void show_switch(const struct tpv_option *option, const void *field, char *out, size_t size)
{
    (void)option;
    tpv_text_append(out, size, "%s", switch_words(*(const bool *)field));
}

const struct tpv_type tpv_type_switch = { parse_switch, show_switch };

static int parse_word(const struct tpv_option *option, char *text, void *field,
                      struct tpv_refusal *why)
{
    const int index = tpv_word_choose(option->words, "value", tpv_trim(text), why);

    _Static_assert(sizeof(enum tpv_level) == sizeof(unsigned), "enumerations are set as unsigned");
    *(unsigned *)field = (unsigned)index;
    return index < 0 ? -1 : 0;
}

static void show_word(const struct tpv_option *option, const void *field, char *out, size_t size)
{
    tpv_text_append(out, size, "%s", option->words(*(const unsigned *)field));
}

const struct tpv_type tpv_type_word = { parse_word, show_word };

static int parse_count(const struct tpv_option *option, char *text, void *field,
                       struct tpv_refusal *why)
{
    uint64_t value;

    if (tpv_parse_count(tpv_trim(text), (uint64_t)option->least, (uint64_t)option->most, &value,
                        why) < 0)
        return -1;
    *(int *)field = (int)value;
    return 0;
}

static void show_count(const struct tpv_option *option, const void *field, char *out, size_t size)
{
    const int value = *(const int *)field;

    if (value >= option->least) /* anything less stands for "not given" */
        tpv_text_append(out, size, "%d", value);
}

const struct tpv_type tpv_type_count = { parse_count, show_count };

static int parse_seed(const struct tpv_option *option, char *text, void *field,
                      struct tpv_refusal *why)
{
    struct tpv_settings *settings = field;

    (void)option;
    settings->has_seed = true;
    return tpv_parse_count(tpv_trim(text), 0, INT64_MAX, &settings->seed, why);
}

static void show_seed(const struct tpv_option *option, const void *field, char *out, size_t size)
{
    const struct tpv_settings *settings = field;

    (void)option;
    if (settings->has_seed)
        tpv_text_append(out, size, "%" PRIu64, settings->seed);
}

const struct tpv_type tpv_type_seed = { parse_seed, show_seed };

static int parse_duration(const struct tpv_option *option, char *text, void *field,
                          struct tpv_refusal *why)
{
    (void)option;
    return tpv_parse_duration(tpv_trim(text), field, why);
}

static void show_decimal(const struct tpv_option *option, const void *field, char *out, size_t size)
{
    (void)option;
    tpv_text_append(out, size, "%s", TPV_DECIMAL(*(const double *)field));
}

const struct tpv_type tpv_type_duration = { parse_duration, show_decimal };

/* Beyond this, somebody has given megabytes. */
#define MOST_GBPS 20000

TPV_VOCABULARY(bandwidth_units, "GB/s")

static int parse_bandwidth(const struct tpv_option *option, char *text, void *field,
                           struct tpv_refusal *why)
{
    double *gbps = field;

    (void)option;

    /* Units are matched in any case, but this one is eight times smaller. */
    if (strstr(text, "Gb"))
        return tpv_refuse(why, "this is in gigabytes a second; divide a rate in Gb/s by 8");
    if (tpv_parse_decimal(tpv_trim(text), bandwidth_units, gbps, why) < 0)
        return -1;
    return *gbps <= MOST_GBPS ? 0 : tpv_refuse(why, "give at most %d, in GB/s", MOST_GBPS);
}

static void show_bandwidth(const struct tpv_option *option, const void *field, char *out,
                           size_t size)
{
    if (*(const double *)field > 0)
        show_decimal(option, field, out, size);
}

const struct tpv_type tpv_type_bandwidth = { parse_bandwidth, show_bandwidth };

static int parse_text(const struct tpv_option *option, char *text, void *field,
                      struct tpv_refusal *why)
{
    /* An empty name is most often a shell variable that was not set. */
    if (!*text)
        return tpv_refuse(why, "the name is empty; give one, or leave the option out");
    if (strlen(text) >= option->size)
        return tpv_refuse(why, "the name is longer than %zu bytes", option->size - 1);
    tpv_text_copy(field, option->size, text);
    return 0;
}

static void show_text(const struct tpv_option *option, const void *field, char *out, size_t size)
{
    (void)option;
    tpv_text_append(out, size, "%s", (const char *)field);
}

const struct tpv_type tpv_type_text = { parse_text, show_text };

static int parse_command(const struct tpv_option *option, char *text, void *field,
                         struct tpv_refusal *why)
{
    struct tpv_strings words = { 0 };
    struct tpv_error err;
    const int rc = tpv_strings_split(&words, text, "the command", &err);
    const bool empty = words.count == 0;

    tpv_strings_clear(&words);
    if (rc < 0)
        return tpv_refuse(why, "%s. %s", err.message, err.remedy);
    if (empty)
        return tpv_refuse(why, "the command is empty; give one, or " TPV_NO_LAUNCHER);
    if (tpv_word_equal(text, TPV_NO_LAUNCHER))
        tpv_text_copy(text, strlen(text) + 1, TPV_NO_LAUNCHER);
    return parse_text(option, text, field, why);
}

const struct tpv_type tpv_type_command = { parse_command, show_text };
