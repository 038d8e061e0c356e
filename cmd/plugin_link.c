#include "cmd/plugin_link.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/config/settings.h"
#include "common/handoff/protocol.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READ_THE_LOG "Read the slurmd logs of the job's nodes."

static char (*node_names)[TPV_MAX_NAME];
static int *node_of_rank, known_ranks;

static int number_in(const char *variable)
{
    const char *value = getenv(variable);

    return value ? (int)strtol(value, NULL, 10) : -1;
}

static void say_piece(const char *kind, const char *text, size_t length)
{
    const char *key = getenv(TPV_ENV_KEY);

    printf(TPV_TAG "%s %d %s %.*s\n", key ? key : "", number_in("SLURM_PROCID"), kind, (int)length,
           text);
    fflush(stdout);
}

void tpv_say(const char *kind, const char *text)
{
    do {
        size_t length = strcspn(text, "\n");

        for (; length > TPV_TAG_MAX_TEXT; length -= TPV_TAG_MAX_TEXT, text += TPV_TAG_MAX_TEXT)
            say_piece(TPV_SAY_MORE, text, TPV_TAG_MAX_TEXT);
        say_piece(kind, text, length);
        text += length + (text[length] == '\n');
    } while (*text);
}

static char *next_line(double deadline)
{
    static char buffer[4096];
    static size_t start, end;
    struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
    char *newline;

    while (!(newline = memchr(buffer + start, '\n', end - start))) {
        memmove(buffer, buffer + start, end - start);
        end -= start;
        start = 0;
        if (tpv_now() >= deadline)
            return NULL;
        if (poll(&input, 1, tpv_poll_ms(deadline)) <= 0)
            continue;

        const ssize_t got = read(STDIN_FILENO, buffer + end, sizeof buffer - end);
        if (got == 0 || (got < 0 && errno != EINTR))
            return NULL;
        end += (size_t)TPV_MAX(got, 0);
    }

    char *line = buffer + start;
    *newline = '\0';
    start = (size_t)(newline + 1 - buffer);
    return line;
}

const char *tpv_await(const char *kind, double deadline)
{
    for (char *line; (line = next_line(deadline));)
        if (strcmp(strsep(&line, " "), kind) == 0)
            return line ? line : "";
    return NULL;
}

/* srun holds its input back until every node has started its tasks. */
static int learn_nodes(int size, double deadline, struct tpv_error *err)
{
    node_of_rank = calloc((size_t)size, sizeof *node_of_rank);
    node_names = calloc((size_t)size, sizeof *node_names);
    if (!node_of_rank || !node_names)
        return tpv_fail_memory(err);
    for (int node = 0; known_ranks < size && node < size; node++) {
        const char *text = tpv_await(TPV_TELL_NODE, deadline);
        char *name;

        if (!text)
            return tpv_fail(err, TPV_FAIL, READ_THE_LOG, "not every node has started its tasks");
        for (long ranks = strtol(text, &name, 10); ranks > 0 && known_ranks < size; ranks--)
            node_of_rank[known_ranks++] = node;
        tpv_text_copy(node_names[node], sizeof *node_names, name + strspn(name, " "));
    }
    return 0;
}

static int join(struct tpv_place *out, double deadline, struct tpv_error *err)
{
    *out = (struct tpv_place){ number_in("SLURM_PROCID"), number_in("SLURM_STEP_NUM_TASKS"),
                               number_in("SLURM_LOCALID") };
    if (out->rank < 0 || out->rank >= out->size || out->local_rank < 0)
        return tpv_fail(err, TPV_UNTESTED, "Have the task prolog leave Slurm's variables alone.",
                        "SLURM_PROCID, SLURM_LOCALID or SLURM_STEP_NUM_TASKS is missing or wrong");
    return learn_nodes(out->size, deadline, err);
}

static void node_of(int rank, char *out, size_t size)
{
    tpv_text_copy(out, size, rank < known_ranks ? node_names[node_of_rank[rank]] : "");
}

static int publish(const struct tpv_endpoint *leader, double deadline, struct tpv_error *err)
{
    char text[TPV_ADDRESS_TEXT + 64];

    (void)deadline, (void)err;
    snprintf(text, sizeof text, "%" PRIx32 " %" PRIx64 " %" PRIx64 " %s", leader->port,
             leader->token[0], leader->token[1], leader->address);
    tpv_say(TPV_SAY_ADDRESS, text);
    return 0;
}

static int lookup(struct tpv_endpoint *leader, double deadline, struct tpv_error *err)
{
    const char *text = tpv_await(TPV_TELL_ADDRESS, deadline);
    char *rest;

    if (!text)
        return tpv_fail(err, TPV_FAIL, READ_THE_LOG, "srun never delivered its address");
    leader->port = (uint32_t)strtoul(text, &rest, 16);
    leader->token[0] = strtoull(rest, &rest, 16);
    leader->token[1] = strtoull(rest, &rest, 16);
    tpv_text_copy(leader->address, sizeof leader->address, rest + strspn(rest, " "));
    return 0;
}

static void leave(void)
{
}

const struct tpv_launcher tpv_launcher_srun = { "srun", join, node_of, publish, lookup, leave };
