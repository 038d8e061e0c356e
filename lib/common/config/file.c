/* The configuration file: sections, and lines of KEY = VALUE, as tp-validate.conf(5) describes
 * them. */
#include "common/config/sources.h"

#include "common/base/clock.h"
#include "common/config/section.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define PIPE_PATIENCE 5.0

/* Word processors and web pages curl quotes. */
static const struct {
    const char *open, *close;
} quotes[] = {
    { "\"", "\"" },
    { "'", "'" },
    { "\xe2\x80\x9c", "\xe2\x80\x9d" },
    { "\xe2\x80\x98", "\xe2\x80\x99" },
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_blank_or_comment(const char *text)
{
    text += tpv_blank_span(text);
    return !*text || *text == '#' || *text == ';';
}

/* A name may hold '#' and ';', so there a comment must follow a blank. ';' separates drills. */
static void drop_comment(char *value, const struct tpv_type *type)
{
    const char *marks = type == &tpv_type_drills ? "#" : "#;";
    bool may_start = true;

    for (char *at = value; *at; at++) {
        if (may_start && strchr(marks, *at)) {
            *at = '\0';
            return;
        }
        may_start =
            (type != &tpv_type_text && type != &tpv_type_command) || *at == ' ' || *at == '\t';
    }
}

/* The value without its quotes or comment, or NULL. */
static char *unwrap(char *value, const struct tpv_type *type, struct tpv_refusal *why)
{
    for (size_t i = 0; i < TPV_COUNT(quotes); i++) {
        if (!starts_with(value, quotes[i].open))
            continue;
        value += strlen(quotes[i].open);

        char *close = strstr(value, quotes[i].close);
        if (!close || !is_blank_or_comment(close + strlen(quotes[i].close))) {
            tpv_refusal_set(why, "%s; put one pair of quotes round the whole value",
                            close ? "text follows the closing quote" : "a quote is not closed");
            return NULL;
        }
        *close = '\0';
        return value;
    }
    drop_comment(value, type);
    return tpv_trim(value);
}

struct position {
    struct tpv_section section;
    int line;
};

/* A host list has brackets of its own. */
static int read_header(tpv_config *config, struct position *place, char *line)
{
    char *end = line + strcspn(line, "#;"), *close = memrchr(line, ']', (size_t)(end - line));

    place->section.foreign = true;
    if (!close || !is_blank_or_comment(close + 1))
        return tpv_refuse(&config->why, "a section's header must stand alone, as in [node n[1-4]]");
    *close = '\0';
    return tpv_section_open(&place->section, line + 1, &config->values.settings, &config->why);
}

/* A section's list replaces the one before it. A line that is for other runs is only checked. */
static int take_value(tpv_config *config, struct position *place, size_t index, const char *value)
{
    const struct tpv_option *option = tpv_option(index);
    struct tpv_settings *settings = &config->values.settings;

    if (!tpv_section_counts(&place->section, option->name, settings))
        return tpv_config_apply(config, index, value, TPV_FROM_DEFAULT);
    if (option->type->clear && !place->section.has_set[index] &&
        config->sources[index] == TPV_FROM_FILE)
        option->type->clear((char *)&config->values + option->offset);
    place->section.has_set[index] = true;
    config->lines[index] = place->line;

    const struct tpv_waivers shared = settings->job_waivers;
    const int result = tpv_config_apply(config, index, value, TPV_FROM_FILE);
    if (place->section.of_node)
        settings->job_waivers = shared;
    return result;
}

static int read_line(tpv_config *config, struct position *place, char *line)
{
    if (line[tpv_blank_span(line)] == '[')
        return read_header(config, place, line + tpv_blank_span(line));

    struct tpv_refusal *why = &config->why;
    char *key = tpv_trim(line);
    char *value = tpv_cut(key, "=");
    const int index = tpv_word_find(tpv_option_name, key);

    if (!value)
        return tpv_refuse(why, "%s has no '='; write KEY = VALUE, as in level = quick",
                          TPV_QUOTED(key));
    if (index < 0)
        return tpv_word_choose(tpv_option_name, "key", key, why);
    if (tpv_word_equal(key, "config"))
        return tpv_refuse(why, "one file cannot name another; use --config or TP_VALIDATE_CONFIG");

    const struct tpv_option *option = tpv_option((size_t)index);
    value = unwrap(value, option->type, why);
    if (value && !*value && tpv_word_equal(key, "checks"))
        return tpv_refuse(why, "checks: none is named; name some, or remove the line");
    if (!value || take_value(config, place, (size_t)index, value) < 0)
        return tpv_refuse(why, "%s: %s", option->name, why->text);
    return 0;
}

/* Ends the line at LF, CRLF or CR, and returns the next. */
static char *end_line(char *line)
{
    char *end = line + strcspn(line, "\r\n");
    char *next = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');

    *end = '\0';
    return next;
}

int tpv_config_read_text(tpv_config *config, const char *path, char *text, size_t length)
{
    if (length > TPV_MAX_CONFIG_BYTES)
        return tpv_refuse(&config->why, "%s: a configuration file may hold at most %zu KiB", path,
                          TPV_MAX_CONFIG_BYTES / TPV_KIB);
    if (strlen(text) != length)
        return tpv_refuse(&config->why,
                          "%s: the file holds NUL bytes, as UTF-16 does; save it as UTF-8 text",
                          path);

    /* It reads on after a mistake, so that a prolog still learns where to tell of it. */
    struct tpv_refusal first = { "" };
    for (struct position place = { .line = 1 }; *text; place.line++) {
        /* Files that were joined have the mark in the middle too. */
        char *line = text + (starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);

        text = end_line(line);
        if (!is_blank_or_comment(line) && read_line(config, &place, line) < 0 && !*first.text)
            tpv_refusal_set(&first, "%s:%d: %s", path, place.line, config->why.text);
    }
    return *first.text ? tpv_refuse(&config->why, "%s", first.text) : 0;
}

/* Returns the length, or -1 with errno set. */
static ssize_t read_up_to(int fd, char *text, size_t size)
{
    const double deadline = tpv_now() + PIPE_PATIENCE;
    struct pollfd input = { .fd = fd, .events = POLLIN };
    size_t length = 0;

    while (length < size) {
        const int ready = poll(&input, 1, tpv_poll_ms(deadline));
        const ssize_t got = ready > 0 ? read(fd, text + length, size - length) : -1;

        if (got == 0)
            break;
        if (ready == 0)
            errno = ETIMEDOUT;
        if (got > 0)
            length += (size_t)got;
        else if (errno != EINTR && errno != EAGAIN)
            return -1;
    }
    return (ssize_t)length;
}

static int refuse_unreadable(tpv_config *config, const char *path)
{
    return tpv_refuse(&config->why,
                      "cannot read the configuration file %s: %s; name another with --config", path,
                      strerror(errno));
}

int tpv_config_read_file(tpv_config *config, const char *path, bool must_exist)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (fd < 0)
        return errno == ENOENT && !must_exist ? 0 : refuse_unreadable(config, path);

    char *text = calloc(1, TPV_MAX_CONFIG_BYTES + 2);
    const ssize_t length = text ? read_up_to(fd, text, TPV_MAX_CONFIG_BYTES + 1) : -1;
    const int status = length < 0 ? refuse_unreadable(config, path)
                                  : tpv_config_read_text(config, path, text, (size_t)length);
    free(text);
    close(fd);
    return status;
}
