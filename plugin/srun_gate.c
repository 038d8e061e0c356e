#include "plugin/srun_gate.h"

#include "common/base/clock.h"
#include "common/handoff/container.h"
#include "plugin/gate.h"
#include "plugin/prolog_time.h"
#include "plugin/signals.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Slurm lets a site make credentials last as little as 5 s. */
#define DECISION_SECONDS 1.0
#define TICK_SECONDS 0.0005

/* More than the gate can take: questions to slurmctld, two tries with a wait for the nodes between
 * them, and the release. */
#define HOLD_SECONDS(timeout, prolog)                                                              \
    (2 * (timeout) + TPV_LAUNCH_SECONDS + (prolog) + 12 * TPV_CONTROLLER_SECONDS +                 \
     2 * TPV_CONTAINER_SECONDS + TPV_RELEASE_SECONDS)

enum stage { OPEN, HELD, SETTLED };

static struct {
    struct tpv_srun_gate gate;
    char key[TPV_KEY_TEXT];
    struct tpv_passage passage;
    pid_t owner; /* of the thread, while there is one */
    pthread_t thread;
    _Atomic enum stage stage;
    atomic_bool decided, over;
    atomic_int status;
    char *note, *note_nodes;
} run;

static enum stage advance(enum stage to)
{
    enum stage from = OPEN;

    return atomic_compare_exchange_strong(&run.stage, &from, to) ? to : from;
}

/* srun has fixed the variables of a heterogeneous step's other components by now. */
static bool hold(void)
{
    return run.owner && !run.gate.subject->heterogeneous && advance(HELD) == HELD;
}

static bool settle(int status)
{
    run.status = status;
    run.decided = true;
    run.gate.decided(status);
    return advance(SETTLED) == HELD;
}

static bool is_over(void)
{
    return run.over;
}

static void carry_note(const char *lines, const char *nodes)
{
    run.note = strdup(lines);
    run.note_nodes = nodes ? strdup(nodes) : NULL;
}

static void *pass(void *unused)
{
    static const struct tpv_launch launch = { hold, settle, is_over, carry_note };

    tpv_gate_pass(run.gate.site, run.gate.user, run.gate.subject, &launch, run.key, &run.passage);
    if (run.stage != HELD)
        return unused;
    tpv_signals_hand_back();
    if (run.status == 0 && tpv_signal_caught() && !run.over)
        kill(getpid(), tpv_signal_caught()); /* it came too late for us, so it is the program's */
    return unused;
}

/* If the hook failed or exited, the step would stay unlaunched and block the job's next one. So the
 * step is launched, and its tasks exit in place of the program. */
static void tell_tasks(void)
{
    char text[16];

    unsetenv(TPV_ENV_HOLD);
    unsetenv(TPV_ENV_HOLD_KEY);
    unsetenv(TPV_ENV_HOLD_INSIDE);
    if (run.passage.outcome[0])
        setenv(TPV_ENV_OUTCOME, run.passage.outcome, 1);
    if (tpv_signal_caught())
        run.status = 128 + tpv_signal_caught();
    snprintf(text, sizeof text, "%d", run.status);
    if (run.status || run.gate.subject->no_program)
        setenv(TPV_ENV_STOP, text, 1);
    if (run.note)
        setenv(TPV_ENV_NOTE, run.note, 1);
    if (run.note_nodes)
        setenv(TPV_ENV_NOTE_NODES, run.note_nodes, 1);
}

void tpv_srun_gate_open(const struct tpv_srun_gate *gate)
{
    const double deadline = tpv_now() + DECISION_SECONDS;
    char seconds[32];

    /* No variable may change while the thread runs. */
    run.gate = *gate;
    tpv_gate_key(run.key);
    snprintf(seconds, sizeof seconds, "%.0f",
             HOLD_SECONDS(gate->timeout, tpv_prolog_seconds(gate->site)));
    setenv(TPV_ENV_HOLD, seconds, 1);
    setenv(TPV_ENV_HOLD_KEY, run.key, 1);
    if (gate->subject->pyxis)
        setenv(TPV_ENV_HOLD_INSIDE, "1", 1);
    tpv_signals_catch();

    run.owner = getpid();
    if (pthread_create(&run.thread, NULL, pass, NULL) == 0) {
        while (run.stage == OPEN && tpv_now() < deadline)
            tpv_sleep(TICK_SECONDS);
        if (hold())
            return;
        pthread_join(run.thread, NULL);
        run.owner = 0;
    } else {
        run.owner = 0;
        pass(NULL);
    }
    tpv_signals_restore();
    tell_tasks();
}

/* With --kill-on-bad-exit, the first task to exit gets the others killed, and srun would say so. */
int tpv_srun_gate_close(int status)
{
    const bool decided = run.decided;

    if (run.owner == getpid()) {
        run.over = true;
        if (!decided)
            tpv_signal_pretend(SIGTERM);
        pthread_join(run.thread, NULL);
    }
    if (run.owner == getpid() && !decided)
        return status ? status : tpv_verdict_status(TPV_UNTESTED);
    return run.status ? run.status : status;
}

bool tpv_srun_gate_was_passed(void)
{
    return !run.gate.site ||
           (run.passage.validated && !run.status && !run.gate.subject->no_program);
}
