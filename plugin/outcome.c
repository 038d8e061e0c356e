#include "plugin/outcome.h"

#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "common/handoff/hold.h"
#include "common/handoff/relay.h"
#include "plugin/attempt.h"
#include "plugin/hosts.h"
#include "plugin/sibling.h"
#include "plugin/signals.h"
#include "plugin/slurm_log.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOTE_SECONDS 5.0
#define PAUSE_SECONDS 1.0
#define MOST_REFUSALS 4

struct delivery {
    struct tpv_gate *gate;
    int status;                  /* or TPV_START_PROGRAM */
    struct tpv_strings unlogged; /* nodes */
    struct tpv_strings waiting;  /* nodes on which tasks are held */
};

static void add_nodes_variable(struct tpv_strings *variables, const char *start,
                               const struct tpv_strings *nodes)
{
    char *list = tpv_hostlist(nodes->list, (size_t)nodes->count);

    variables->incomplete |= !list;
    tpv_strings_add(variables, "%s%s", start, list ? list : "");
    free(list);
}

/* sacct shows a step's name at any site. Its status stays 0, or it would become the job's. */
static void name_step(const struct tpv_listener *listener, char *name, size_t size)
{
    char *culprits = tpv_hostlist(listener->culprits.list, (size_t)listener->culprits.count);

    snprintf(name, size, "tp-validate:%s%s%s",
             listener->refused ? "refused" : tpv_verdict_name(listener->verdict),
             culprits && *culprits ? ":" : "", culprits ? culprits : "");
    free(culprits);
}

static bool must_give_up(const struct tpv_gate *gate)
{
    return tpv_signal_caught() || (gate->launch && gate->launch->is_over());
}

static bool hear_out(struct delivery *d, struct tpv_child *srun)
{
    struct tpv_listener *listener = &d->gate->listener;
    double deadline = tpv_now() + NOTE_SECONDS + (d->waiting.count ? TPV_LAUNCH_SECONDS : 0);
    char buffer[4096];
    ssize_t got;

    listener->quiet = true;
    while ((got = tpv_child_read(srun, buffer, sizeof buffer, deadline)) > 0 ||
           (got < 0 && errno != ETIMEDOUT)) {
        tpv_listener_hear(listener, buffer, (size_t)TPV_MAX(got, 0));
        if (must_give_up(d->gate))
            deadline = TPV_MIN(deadline, tpv_now() + NOTE_SECONDS);
    }
    tpv_child_stop(srun, 1);
    return tpv_child_status(srun) == 0;
}

/* A step with one task on each node concerned, which the plugin there ends before it runs anything.
 */
static void send_step(struct delivery *d)
{
    struct tpv_gate *gate = d->gate;
    struct tpv_shape shape = { .without_gpus = true };
    struct tpv_strings variables = { 0 }, program = { 0 };
    char name[96], release[64];
    const struct tpv_sibling sibling = { &gate->slurm,
                                         gate->subject,
                                         &shape,
                                         &variables,
                                         &program,
                                         name,
                                         .overcommit = gate->overcommit };
    struct tpv_child srun;
    struct tpv_error err;

    tpv_hosts_add_missing(&shape.nodes, &d->waiting, &d->unlogged);
    tpv_hosts_add_missing(&shape.nodes, &d->unlogged, &program);
    if (!shape.nodes.count)
        tpv_strings_add(&shape.nodes, "%s", gate->shape.nodes.list[0]);

    name_step(&gate->listener, name, sizeof name);
    snprintf(release, sizeof release, TPV_ENV_RELEASE "=%d ", d->status);
    add_nodes_variable(&variables, release, &d->waiting);
    add_nodes_variable(&variables, TPV_ENV_NOTE_NODES "=", &d->unlogged);
    tpv_strings_add(&variables, TPV_ENV_NOTE "=%s", gate->listener.lines);
    tpv_strings_add(&variables, TPV_ENV_OUTCOME "=%s", gate->passage->outcome);
    tpv_strings_add(&variables, TPV_ENV_HOLD_KEY "=%s", gate->key);
    tpv_strings_add(&variables, TPV_ENV_STOP "=0");
    tpv_strings_add(&program, "/bin/true");

    if (tpv_shape_one_each(&shape) && tpv_sibling_start(&sibling, &srun, &err) == 0 &&
        hear_out(d, &srun))
        tpv_strings_clear(&d->unlogged);
    tpv_hosts_remove(&d->waiting, &gate->listener.released);
    tpv_hosts_remove(&d->unlogged, &gate->listener.released);
    tpv_shape_clear(&shape);
    tpv_strings_clear(&variables);
    tpv_strings_clear(&program);
}

/* Where Slurm will start no step for that, a signal starts the program. If that is not wanted, or
 * fails too, srun is told to end its step, which it does without slurmctld. */
static void release(struct delivery *d)
{
    struct tpv_gate *gate = d->gate;
    const struct tpv_subject *subject = gate->subject;
    const double deadline = tpv_now() + TPV_RELEASE_SECONDS;
    struct tpv_error err = { .message = "they could not all be reached" };

    for (int refusals = 0;
         d->waiting.count && !gate->launch->is_over() && refusals < MOST_REFUSALS;) {
        send_step(d);
        if (!d->waiting.count || must_give_up(gate) || tpv_now() > deadline)
            break;
        if (tpv_job_lives(&gate->job, subject->job) && !tpv_job_is_paused(gate->job.info)) {
            refusals++;
            gate->overcommit = !gate->overcommit;
        } else {
            tpv_sleep(PAUSE_SECONDS);
        }
    }
    if (gate->launch->is_over() || (!d->waiting.count && subject->step_nodes))
        return;
    if (d->status == TPV_START_PROGRAM) {
        if (!gate->listener.released.count && !tpv_signal_caught() &&
            tpv_step_signal(subject->job, subject->step, TPV_START_SIGNAL, &err) == 0)
            return;
        fprintf(
            stderr,
            "tp-validate ends the step, since its waiting tasks cannot be told the verdict: %s\n",
            err.message);
        gate->launch->settle(tpv_verdict_status(TPV_UNTESTED));
    }
    tpv_signals_hand_back();
    kill(getpid(), SIGTERM);
}

/* The user's step is launched in any case, if only to exit, and so can carry the lines. */
static void carry_note(const struct delivery *d)
{
    const struct tpv_gate *gate = d->gate;
    char *nodes = gate->listener.logged.count
                      ? tpv_hostlist(d->unlogged.list, (size_t)d->unlogged.count)
                      : NULL;

    if (gate->listener.lines[0] && (d->unlogged.count || !gate->shape.nodes.count))
        gate->launch->carry_note(gate->listener.lines, nodes);
    free(nodes);
}

static void describe_outcome(const struct tpv_listener *listener, char *out)
{
    if (!listener->lines[0])
        return;
    snprintf(out, TPV_OUTCOME_TEXT, "%s ", tpv_verdict_name(listener->verdict));
    tpv_hosts_append(out, TPV_OUTCOME_TEXT, &listener->culprits);
}

void tpv_outcome_deliver(struct tpv_gate *gate, int status)
{
    const struct tpv_listener *listener = &gate->listener;
    const bool starts = status == 0 && !gate->subject->no_program;
    const bool bad = listener->has_verdict && listener->verdict > TPV_WARN;
    struct delivery d = { gate, starts ? TPV_START_PROGRAM : status };
    bool held = gate->held && gate->launch->settle(status);

    describe_outcome(listener, gate->passage->outcome);
    tpv_attempt_finish(gate, held && starts && !bad);
    if (listener->lines[0])
        tpv_hosts_add_missing(&d.unlogged, &gate->shape.nodes, &listener->logged);
    if (!held && gate->subject->whole_job && (d.unlogged.count || bad))
        send_step(&d);

    /* A slow slurmctld can have had the step held although nothing was run. */
    if (gate->launch && !held)
        held = gate->launch->settle(status);
    if (held) {
        tpv_hosts_expand(&d.waiting, gate->subject->step_nodes);
        tpv_hosts_remove(&d.waiting, &listener->released);
        if (!d.waiting.count && d.unlogged.count && !must_give_up(gate))
            send_step(&d);
        release(&d);
    } else if (gate->launch) {
        carry_note(&d);
    } else if (!listener->started && (d.unlogged.count || !gate->shape.nodes.count)) {
        /* Where the validating step has run, the epilog makes up for what it did not log. */
        tpv_relay(listener->lines, strlen(listener->lines), gate->subject->job, tpv_log_line);
    }
    tpv_strings_clear(&d.unlogged);
    tpv_strings_clear(&d.waiting);
}
