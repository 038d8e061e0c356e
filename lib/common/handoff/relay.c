#include "common/handoff/relay.h"

#include "common/base/text.h"
#include "common/handoff/protocol.h"

#include <stdio.h>
#include <string.h>

/* What follows the prefix and the job that the line claims to be from; NULL for another's line. */
static const char *body_of(const char *line)
{
    if (strncmp(line, TPV_LOG_PREFIX, strlen(TPV_LOG_PREFIX)) != 0)
        return NULL;
    line += strlen(TPV_LOG_PREFIX);
    if (strncmp(line, "job=", strlen("job=")) == 0)
        line += strcspn(line, " ");
    return line + strspn(line, " ");
}

static bool is_summary(const char *body)
{
    return body && strncmp(body, "verdict=", strlen("verdict=")) == 0;
}

static void disarm(char *body)
{
    static const char *const allowed[] = { "verdict=", TPV_LOG_REFUSED };
    char *seconds = is_summary(body) ? strstr(body, " seconds=") : NULL;
    char *when = seconds ? strrchr(body, ' ') : NULL;
    const bool after = when && strcmp(when, " when=after") == 0;

    for (size_t i = 0; i < TPV_COUNT(allowed); i++)
        if (strncmp(body, allowed[i], strlen(allowed[i])) == 0) {
            body += strlen(allowed[i]);
            break;
        }
    tpv_text_disarm(body);
    if (seconds)
        seconds[strlen(" seconds")] = '=';
    if (after)
        when[strlen(" when")] = '=';
}

static bool relay(const char *bytes, size_t size, unsigned job, bool trusted,
                  void (*emit)(const char *line))
{
    const char *end = bytes + TPV_MIN(size, TPV_RELAY_MAX_BYTES);
    char given[TPV_RELAY_MAX_LINE], line[TPV_RELAY_MAX_LINE];
    bool retest = false;

    for (int lines = 0; bytes < end && lines < TPV_RELAY_MAX_LINES;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));

        snprintf(given, sizeof given, "%.*s", (int)((newline ? newline : end) - bytes), bytes);
        bytes = newline ? newline + 1 : end;
        retest |= strcmp(given, TPV_RELAY_RETEST) == 0;

        const char *body = body_of(given);
        if (!body)
            continue;
        snprintf(line, sizeof line, TPV_LOG_PREFIX "job=%u %s", job, body);
        tpv_text_clean(line);
        if (!trusted)
            disarm(line + (body_of(line) - line));
        emit(line);
        lines++;
    }
    return retest;
}

bool tpv_relay(const char *bytes, size_t size, unsigned job, void (*emit)(const char *line))
{
    return relay(bytes, size, job, false, emit);
}

void tpv_relay_own(const char *text, unsigned job, void (*emit)(const char *line))
{
    relay(text, strlen(text), job, true, emit);
}

bool tpv_has_summary(const char *lines)
{
    for (; *lines; lines += strcspn(lines, "\n"), lines += *lines == '\n')
        if (is_summary(body_of(lines)))
            return true;
    return false;
}

void tpv_untested_lines(char *out, size_t size, unsigned job, const struct tpv_settings *settings,
                        int ranks, double seconds, const struct tpv_error *why)
{
    char finding[sizeof why->message + sizeof why->remedy + 2];

    snprintf(finding, sizeof finding, "%s%s%s", why->message, *why->remedy ? ". " : "",
             why->remedy);
    tpv_text_clean(finding);
    tpv_text_disarm(finding);
    snprintf(out, size,
             TPV_LOG_PREFIX "job=%u verdict=untested level=%s backend=%s ranks=%d seconds=%.2f",
             job, tpv_level_name(settings->level), tpv_backend_word(settings->backend), ranks,
             seconds);
    if (settings->when > TPV_WHEN_BEFORE)
        tpv_text_append(out, size, " when=%s", tpv_when_word(settings->when));
    tpv_text_append(out, size,
                    "\n" TPV_LOG_PREFIX "job=%u finding=untested check=launch id=%s - %s\n", job,
                    tpv_ids[why->id].name, finding);
}
