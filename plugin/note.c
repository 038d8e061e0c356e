#include "plugin/note.h"

#include "core/clock.h"
#include "core/text.h"
#include "plugin/hosts.h"
#include "plugin/relay.h"
#include "plugin/sibling.h"
#include "plugin/slurm_log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define STEP_SECONDS 5.0

static bool ends_well(struct tpv_child *srun)
{
    const double deadline = tpv_now() + STEP_SECONDS;
    char ignored[512];
    ssize_t got;

    do
        got = tpv_child_read(srun, ignored, sizeof ignored, deadline);
    while (got > 0 || (got < 0 && errno == EINTR));
    tpv_child_stop(srun, 1);
    return srun->ended && srun->status == 0;
}

/* A step with one task on each node, which the plugin there ends before it runs anything. */
static bool send_by_sibling(const struct tpv_gate *gate, const struct tpv_words *nodes)
{
    struct tpv_shape shape = { .nodes = *nodes, .total = nodes->count, .without_gpus = true };
    struct tpv_words variables = { 0 }, program = { 0 };
    const struct tpv_sibling sibling = { &gate->slurm, gate->subject, &shape, &variables,
                                         &program };
    struct tpv_child srun;
    struct tpv_error err;

    shape.ranks = calloc((size_t)nodes->count, sizeof *shape.ranks);
    for (int i = 0; shape.ranks && i < nodes->count; i++)
        shape.ranks[i] = 1;
    tpv_words_add(&variables, TPV_ENV_NOTE "=%s", gate->listener.lines);
    tpv_words_add(&variables, TPV_ENV_STOP "=0");
    tpv_words_add(&program, "/bin/true");

    const bool sent =
        shape.ranks && tpv_sibling_start(&sibling, &srun, &err) == 0 && ends_well(&srun);
    free(shape.ranks);
    tpv_words_clear(&variables);
    tpv_words_clear(&program);
    return sent;
}

/* The user's step is launched in any case, if only to exit, and so can carry the lines. */
static void send_by_users_step(const struct tpv_gate *gate, const struct tpv_words *nodes)
{
    char list[32768] = "";

    for (int i = 0; gate->listener.logged.count && i < nodes->count; i++)
        tpv_text_append(list, sizeof list, "%s,", nodes->list[i]);
    setenv(TPV_ENV_NOTE, gate->listener.lines, 1);
    if (list[0])
        setenv(TPV_ENV_NOTE_NODES, list, 1);
}

static void send_to(const struct tpv_gate *gate, const struct tpv_words *nodes)
{
    const char *lines = gate->listener.lines;

    if (gate->subject->whole_job && nodes->count && send_by_sibling(gate, nodes))
        return;
    /* Where the validating step has run, the epilog makes up for what it did not log. */
    if (!gate->subject->batch)
        send_by_users_step(gate, nodes);
    else if (!gate->listener.started)
        tpv_relay(lines, strlen(lines), gate->subject->job, tpv_log_line);
}

void tpv_note_spread(const struct tpv_gate *gate)
{
    const struct tpv_words *all = &gate->shape.nodes;
    struct tpv_words lacking = { 0 };

    for (int i = 0; i < all->count; i++)
        if (tpv_hosts_find(&gate->listener.logged, all->list[i]) < 0)
            tpv_words_add(&lacking, "%s", all->list[i]);
    if (gate->listener.lines[0] && (lacking.count || !all->count))
        send_to(gate, &lacking);
    tpv_words_clear(&lacking);
}
