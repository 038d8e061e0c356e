#include "plugin/listener.h"

#include "cli/protocol.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>

static void add_nodes(struct tpv_words *nodes, char *list)
{
    for (char *name; (name = strsep(&list, ","));)
        if (*name)
            tpv_words_add(nodes, "%s", name);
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
        fprintf(stderr, "%s\n", text);
        tpv_text_append(listener->lines, sizeof listener->lines, "%s\n", text);
    } else if (strcmp(kind, TPV_SAY_REPORT) == 0) {
        fprintf(listener->report, "%s\n", text);
        fflush(listener->report);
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
        listener->started = true;
    } else if (strcmp(kind, TPV_SAY_ASSEMBLED) == 0) {
        listener->assembled = true;
    } else if (strcmp(kind, TPV_SAY_STALLED) == 0) {
        listener->stalled = true;
    } else if (strcmp(kind, TPV_SAY_LOGGED) == 0) {
        add_nodes(&listener->logged, text);
    } else if (strcmp(kind, TPV_SAY_PROGRESS) == 0) {
        show_progress(listener, text);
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

static void pass_on(struct tpv_listener *listener, const char *line)
{
    tpv_meter_clear(&listener->meter);
    fprintf(stderr, "%s\n", line);
    if (!listener->complaint[0])
        tpv_text_copy(listener->complaint, sizeof listener->complaint, line);
}

/* The tag may follow something that a library printed without a newline. */
static void hear_line(struct tpv_listener *listener, char *line)
{
    char *tag = strstr(line, TPV_TAG), *text;

    if (tag)
        *tag = '\0';
    if (*line)
        pass_on(listener, line);
    if (!tag)
        return;
    const long task = strtol(tag + strlen(TPV_TAG), &text, 10);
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

void tpv_listener_reset(struct tpv_listener *listener)
{
    tpv_meter_clear(&listener->meter);
    tpv_words_clear(&listener->logged);
    tpv_words_clear(&listener->culprits);
    *listener = (struct tpv_listener){ .report = listener->report };
}
