#include "plugin/listener.h"

#include "common/base/text.h"
#include "common/handoff/protocol.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define COLUMNS 80

static void add_nodes(struct tpv_strings *nodes, char *list)
{
    for (char *name; (name = strsep(&list, ","));)
        if (*name)
            tpv_strings_add(nodes, "%s", name);
}

static void show_progress(struct tpv_listener *listener, const char *text)
{
    char *check;
    const double done = strtod(text, &check);

    tpv_meter_show(&listener->meter, check + strspn(check, " "), done);
}

static void hear_speaker(struct tpv_listener *listener, const char *kind, char *text)
{
    tpv_meter_clear(&listener->meter);
    if (strcmp(kind, TPV_SAY_LINE) == 0) {
        if (!listener->terminal)
            fprintf(stderr, "%s\n", text);
        tpv_text_append(listener->lines, sizeof listener->lines, "%s\n", text);
    } else if (strcmp(kind, TPV_SAY_BRIEF) == 0) {
        fprintf(stderr, "%s\n", text);
    } else if (strcmp(kind, TPV_SAY_REPORT) == 0) {
        fprintf(listener->report, "%s\n", text);
        fflush(listener->report);
    } else if (strcmp(kind, TPV_SAY_NOTE) == 0) {
        tpv_text_append(listener->notes, sizeof listener->notes, "%s\n", text);
    } else if (strcmp(kind, TPV_SAY_CULPRITS) == 0) {
        add_nodes(&listener->culprits, text);
    } else if (strcmp(kind, TPV_SAY_REFUSED) == 0) {
        fprintf(stderr, TPV_LOG_PREFIX "%s\n", text);
        listener->refused = true;
    } else if (strcmp(kind, TPV_SAY_VERDICT) == 0) {
        listener->verdict = tpv_verdict_from_name(text);
        listener->has_verdict = true;
    }
}

static void hear_task(struct tpv_listener *listener, long task, const char *kind, char *text)
{
    if (strcmp(kind, TPV_SAY_STARTED) == 0) {
        listener->quiet &= listener->started;
        listener->started = true;
    } else if (strcmp(kind, TPV_SAY_ENTERING) == 0) {
        listener->entering++;
    } else if (strcmp(kind, TPV_SAY_ENTERED) == 0) {
        listener->entered++;
    } else if (strcmp(kind, TPV_SAY_ADDRESS) == 0) {
        tpv_text_copy(listener->address, sizeof listener->address, text);
    } else if (strcmp(kind, TPV_SAY_RELEASED) == 0) {
        add_nodes(&listener->released, text);
    } else if (strcmp(kind, TPV_SAY_ASSEMBLED) == 0) {
        listener->assembled = true;
    } else if (strcmp(kind, TPV_SAY_STALLED) == 0) {
        listener->stalled = true;
    } else if (strcmp(kind, TPV_SAY_LOGGED) == 0) {
        add_nodes(&listener->logged, text);
    } else if (strcmp(kind, TPV_SAY_PROGRESS) == 0) {
        show_progress(listener, text);
    } else if (strcmp(kind, TPV_SAY_ACTIVITY) == 0) {
        tpv_meter_tell(&listener->meter, text);
    } else if (!listener->has_speaker || listener->speaker == task) {
        listener->has_speaker = true;
        listener->speaker = task;
        tpv_text_append(listener->text, sizeof listener->text, "%s", text);
        if (strcmp(kind, TPV_SAY_MORE) == 0)
            return;
        hear_speaker(listener, kind, listener->text);
        listener->text[0] = '\0';
    }
}

/* srun labels a line with its level, unless it merely informs. */
static bool is_sruns_remark(const char *line)
{
    return strncmp(line, "srun: ", strlen("srun: ")) == 0 && !strstr(line, "error: ") &&
           !strstr(line, "fatal: ");
}

static void pass_on(struct tpv_listener *listener, const char *line)
{
    if (is_sruns_remark(line))
        return;
    tpv_meter_clear(&listener->meter);
    if (!listener->quiet)
        fprintf(stderr, "%s\n", line);
    if (!listener->started || !listener->complaint[0])
        tpv_text_append(listener->complaint, sizeof listener->complaint, "%s%s",
                        listener->complaint[0] ? "; " : "", line);
}

/* The tag may follow something that a library printed without a newline. */
static void hear_line(struct tpv_listener *listener, char *line)
{
    char ours[sizeof TPV_TAG + TPV_KEY_TEXT], *text;

    snprintf(ours, sizeof ours, TPV_TAG "%s ", listener->key ? listener->key : "");

    char *tag = strstr(line, ours);
    if (tag)
        *tag = '\0';
    if (*line)
        pass_on(listener, line);
    if (!tag)
        return;
    const long task = strtol(tag + strlen(ours), &text, 10);
    text += strspn(text, " ");
    const char *kind = strsep(&text, " ");
    if (text)
        hear_task(listener, task, kind, text);
}

void tpv_listener_hear(struct tpv_listener *listener, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] != '\n')
            listener->input[listener->input_length++] = bytes[i];
        if (bytes[i] == '\n' || listener->input_length == sizeof listener->input - 1) {
            listener->input[listener->input_length] = '\0';
            listener->input_length = 0;
            hear_line(listener, listener->input);
        }
    }
}

void tpv_listener_say(struct tpv_listener *listener, const char *format, ...)
{
    char text[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    tpv_meter_clear(&listener->meter);
    for (const char *rest = text; *rest; rest += *rest == ' ') {
        const size_t length = tpv_text_row(rest, listener->terminal ? COLUMNS : sizeof text);

        fprintf(stderr, "%.*s\n", (int)length, rest);
        rest += length;
    }
}

void tpv_listener_reset(struct tpv_listener *listener)
{
    tpv_meter_clear(&listener->meter);
    tpv_strings_clear(&listener->logged);
    tpv_strings_clear(&listener->culprits);
    tpv_strings_clear(&listener->released);
    *listener = (struct tpv_listener){ listener->report, listener->key, listener->terminal };
}
