#include "cmd/plugin_link.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/config/settings.h"
#include "common/handoff/protocol.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
static int learn_nodes(void *bootstrap, double seconds)
{
    const int size = ((const tpv_bootstrap *)bootstrap)->size;
    const double deadline = tpv_now() + seconds;

    node_of_rank = calloc((size_t)size, sizeof *node_of_rank);
    node_names = calloc((size_t)size, sizeof *node_names);
    if (!node_of_rank || !node_names)
        return -1;
    for (int node = 0; known_ranks < size && node < size; node++) {
        const char *text = tpv_await(TPV_TELL_NODE, deadline);
        char *name;

        if (!text)
            return -1;
        for (long ranks = strtol(text, &name, 10); ranks > 0 && known_ranks < size; ranks--)
            node_of_rank[known_ranks++] = node;
        tpv_text_copy(node_names[node], sizeof *node_names, name + strspn(name, " "));
    }
    return 0;
}

static const char *node_of(void *unused, int rank)
{
    (void)unused;
    return rank < known_ranks ? node_names[node_of_rank[rank]] : NULL;
}

static int publish(void *unused, const char *line)
{
    (void)unused;
    tpv_say(TPV_SAY_ADDRESS, line);
    return 0;
}

static const char *lookup(void *unused, double seconds)
{
    (void)unused;
    return tpv_await(TPV_TELL_ADDRESS, tpv_now() + seconds);
}

const tpv_bootstrap *tpv_srun_bootstrap(void)
{
    static tpv_bootstrap srun = { "srun", 0, 0, 0, &srun, learn_nodes, node_of, publish, lookup };

    srun.rank = number_in("SLURM_PROCID");
    srun.size = number_in("SLURM_STEP_NUM_TASKS");
    srun.local_rank = number_in("SLURM_LOCALID");
    return &srun;
}
