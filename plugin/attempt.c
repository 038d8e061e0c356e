#include "plugin/attempt.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/config/time_limits.h"
#include "common/handoff/container.h"
#include "plugin/prolog_time.h"
#include "plugin/sibling.h"
#include "plugin/signals.h"
#include "plugin/step_time.h"

#include <errno.h>
#include <slurm/slurm_errno.h>
#include <stdlib.h>
#include <string.h>

/* What Slurm may take, beyond the validator's own timeout, to start and to end a step. */
#define GRACE_SECONDS 5.0

/* Prologs run when a job's first step starts. */
#define LAUNCH_SECONDS 60.0

/* How long a signal waits for the tasks to leave PMIx. srun ends them with SIGKILL, and that must
 * not hit one inside PMIx_Init: see leader/control/pmix.c. */
#define ASSEMBLY_SECONDS 3.0

/* For the other tasks to say that they too wait for a container. */
#define ENTERING_SECONDS 20.0

#define LEAST_TIMEOUT 2.0

/* srun refuses a step at once, but tries for seconds to reach a slurmctld that does not answer. */
#define REFUSAL_SECONDS 2.0
#define MOST_REPEATS 3

/* In the order in which they are tried. Slurm may lack PMIx, and a site's filter may forbid
 * --overcommit, which is needed only where ranks outnumber CPUs. */
static const struct way {
    bool pmix, overcommit;
} ways[] = { { true, true }, { false, true }, { true, false }, { false, false } };

struct attempt {
    struct way way;
    bool first;
    double timeout;
    double began, started; /* srun, and the first task */
    bool timed_out, was_paused;
    bool in_container; /* the tasks have been told to go on from there */
    int status;        /* srun's */
};

static double whole_timeout(const struct tpv_gate *gate)
{
    return tpv_time_limits(&gate->request.settings, gate->shape.total).timeout;
}

static int start(struct tpv_gate *gate, const struct attempt *attempt, struct tpv_error *err)
{
    struct tpv_strings variables = { 0 }, program = { 0 };
    const struct tpv_sibling sibling = { &gate->slurm,      gate->subject,
                                         &gate->shape,      &variables,
                                         &program,          "tp-validate",
                                         attempt->way.pmix, attempt->way.overcommit,
                                         .validates = true };

    tpv_strings_add(&variables, TPV_ENV_ATTEMPT "=%s",
                    attempt->first ? TPV_ATTEMPT_FIRST : TPV_ATTEMPT_LAST);
    tpv_strings_add(&variables, TPV_ENV_KIND "=%d %d", (int)gate->request.settings.level,
                    (int)gate->request.settings.backend);
    tpv_strings_add(&variables, TPV_ENV_STEP "=%s", gate->step.description);
    if (gate->shape.output)
        tpv_strings_add(&variables, TPV_ENV_OUTPUT "=%s", gate->shape.output);
    for (int i = 0; i < gate->software.count; i++)
        tpv_strings_add(&variables, "%s", gate->software.list[i]);
    variables.incomplete |= gate->software.incomplete;
    tpv_strings_add(&variables, TPV_ENV_KEY "=%s", gate->key);
    if (!attempt->way.pmix)
        tpv_strings_add(&variables, TPV_ENV_NO_PMIX "=1");
    if (gate->subject->failure)
        tpv_strings_add(&variables, TPV_ENV_AFTER "=%d", gate->subject->failure);
    if (gate->subject->running)
        tpv_strings_add(&variables, TPV_ENV_ERRAND "=" TPV_ERRAND_LOOK);
    if (tpv_shows_color(fileno(gate->listener.report)))
        tpv_strings_add(&variables, TPV_ENV_COLOR "=1");
    if (gate->listener.terminal)
        tpv_strings_add(&variables, TPV_ENV_TERMINAL "=1");
    if (gate->launch)
        tpv_strings_add(&variables, TPV_ENV_HELD "=1");
    if (gate->request.wants_report || (gate->request.has_format && gate->subject->no_program))
        tpv_strings_add(&variables, TPV_ENV_REPORT "=1");
    tpv_strings_add(&program, "%s", gate->site->command);
    for (int i = 0; i < gate->request.options.count; i++)
        tpv_strings_add(&program, "%s", gate->request.options.list[i]);
    if (attempt->timeout < whole_timeout(gate))
        tpv_strings_add(&program, "--timeout=%d", (int)attempt->timeout);

    const int result = tpv_sibling_start(&sibling, &gate->validator, err);
    if (result < 0)
        gate->validator.process.pid = 0;
    tpv_strings_clear(&variables);
    tpv_strings_clear(&program);
    return result;
}

static bool has_answered(const struct tpv_listener *listener)
{
    return listener->has_verdict || listener->refused;
}

static void tell(struct tpv_gate *gate, const char *kind, const char *text)
{
    char line[512];

    snprintf(line, sizeof line, "%s %s\n", kind, text);
    if (!tpv_child_write(&gate->validator, line, tpv_now() + LAUNCH_SECONDS))
        tpv_child_close_input(&gate->validator);
}

static void tell_nodes(struct tpv_gate *gate)
{
    char text[TPV_MAX_NAME + 16];

    for (int node = 0; node < gate->shape.nodes.count; node++) {
        snprintf(text, sizeof text, "%d %s", gate->shape.ranks[node], gate->shape.nodes.list[node]);
        if (gate->shape.ranks[node] > 0)
            tell(gate, TPV_TELL_NODE, text);
    }
}

/* A suspended job's ranks stop their clocks, and this srun may run on where no suspension reaches
 * it. So when time is up, Slurm is asked. Returns the seconds to add, or 0. */
static double allow_for_pause(struct tpv_gate *gate, struct attempt *attempt)
{
    const time_t last_change = gate->job.info->suspend_time;
    const bool was_paused = attempt->was_paused;
    struct tpv_error ignored;

    if (tpv_job_record_load(&gate->job, gate->subject->job, &ignored) < 0)
        return 0;

    attempt->was_paused = tpv_job_is_paused(gate->job.info);
    if (attempt->was_paused)
        return GRACE_SECONDS;
    if (was_paused || gate->job.info->suspend_time != last_change)
        return TPV_MAX(attempt->timeout, attempt->started ? 0 : LAUNCH_SECONDS) + GRACE_SECONDS;
    return 0;
}

/* The timeout begins once every node's container has started. Returns the deadline. */
static double follow_containers(struct tpv_gate *gate, struct attempt *attempt, double deadline)
{
    const struct tpv_listener *listener = &gate->listener;

    if (!listener->entering || !attempt->started || attempt->in_container || tpv_signal_caught())
        return deadline;
    if (listener->entered < listener->entering ||
        (listener->entered < gate->shape.total && tpv_now() < attempt->started + ENTERING_SECONDS))
        return TPV_MAX(deadline, attempt->started + TPV_CONTAINER_SECONDS + LAUNCH_SECONDS);
    attempt->in_container = true;
    attempt->started = tpv_now();
    tell(gate, TPV_TELL_GO, "");
    if (!attempt->way.pmix)
        tell_nodes(gate); /* they have read past the first list */
    return attempt->started + attempt->timeout + GRACE_SECONDS;
}

/* Once the ranks have assembled, their leader tells what goes on. */
static void show_wait(struct tpv_gate *gate, const char *what)
{
    static double shown;

    if (tpv_now() < TPV_MAX(gate->began + TPV_QUIET_SECONDS, shown + 1))
        return;
    tpv_meter_tell(&gate->listener.meter, what);
    shown = tpv_now();
}

static void follow(struct tpv_gate *gate, struct attempt *attempt)
{
    struct tpv_listener *listener = &gate->listener;
    double deadline = tpv_now() + TPV_MAX(attempt->timeout, LAUNCH_SECONDS);
    char buffer[4096];

    while (!has_answered(listener) && (!listener->stalled || listener->has_speaker)) {
        if (tpv_signal_caught() && listener->assembled)
            return;
        if (tpv_signal_caught())
            deadline = TPV_MIN(deadline, tpv_now() + ASSEMBLY_SECONDS);

        const ssize_t got = tpv_child_read(&gate->validator, buffer, sizeof buffer, deadline);
        if (got < 0 && errno == ETIMEDOUT) {
            const double more = tpv_signal_caught() ? 0 : allow_for_pause(gate, attempt);

            attempt->timed_out = more == 0;
            deadline = tpv_now() + more;
        }
        if (got == 0 || attempt->timed_out)
            return;
        if (got > 0)
            tpv_listener_hear(listener, buffer, (size_t)got);
        if (listener->started && attempt->started == 0) {
            attempt->started = tpv_now();
            deadline = attempt->started + attempt->timeout + GRACE_SECONDS;
            gate->held = gate->launch && gate->launch->hold();
            if (!attempt->way.pmix)
                tell_nodes(gate);
        }
        deadline = follow_containers(gate, attempt, deadline);
        if (listener->address[0])
            tell(gate, TPV_TELL_ADDRESS, listener->address);
        listener->address[0] = '\0';
        tpv_step_time_lift(gate);
        tpv_signals_watch_terminal();
        if (!listener->assembled && !listener->has_speaker)
            show_wait(gate, !listener->started ? "waiting for Slurm to start its step"
                            : listener->entered < listener->entering
                                ? "waiting for the containers to start"
                                : "waiting for all ranks to arrive");
    }
}

static void stop(struct tpv_gate *gate)
{
    tpv_child_stop(&gate->validator, GRACE_SECONDS);
    tpv_meter_clear(&gate->listener.meter);
    gate->validator.process.pid = 0;
}

void tpv_attempt_finish(struct tpv_gate *gate, bool start_program)
{
    const double deadline = tpv_now() + GRACE_SECONDS;
    char buffer[4096];
    ssize_t got;

    if (!gate->validator.process.pid)
        return;
    if (start_program)
        tell(gate, TPV_TELL_RELEASE, "");
    tpv_child_close_input(&gate->validator);
    gate->listener.quiet = true; /* a short program can end the job, and this step with it */
    while ((got = tpv_child_read(&gate->validator, buffer, sizeof buffer, deadline)) > 0 ||
           (got < 0 && errno != ETIMEDOUT))
        tpv_listener_hear(&gate->listener, buffer, (size_t)TPV_MAX(got, 0));
    stop(gate);
}

static int run(struct tpv_gate *gate, struct attempt *attempt, struct tpv_error *err)
{
    *attempt =
        (struct attempt){ attempt->way, attempt->first, attempt->timeout, .began = tpv_now() };
    tpv_listener_reset(&gate->listener);
    gate->listener.quiet = true; /* until a task starts: another way may yet work */
    if (tpv_signal_caught())
        return 0;
    if (start(gate, attempt, err) < 0)
        return -1;
    follow(gate, attempt);
    if (gate->listener.started)
        gate->overcommit = attempt->way.overcommit;
    if (!has_answered(&gate->listener))
        stop(gate);
    attempt->status = tpv_child_status(&gate->validator);
    return 0;
}

/* Runs a step that ends as soon as every node has launched its task, which a node does only after
 * its prologs. srun gives up on it when it would on the user's own step. Returns whether it ran. */
static bool await_nodes(struct tpv_gate *gate)
{
    struct tpv_shape shape = { .without_gpus = true };
    struct tpv_strings variables = { 0 }, program = { 0 };
    const struct tpv_sibling sibling = { &gate->slurm,
                                         gate->subject,
                                         &shape,
                                         &variables,
                                         &program,
                                         "tp-validate:waiting",
                                         .overcommit = gate->overcommit };
    const double deadline = tpv_now() + TPV_LAUNCH_SECONDS + tpv_prolog_seconds(gate->site);
    struct tpv_child srun;
    struct tpv_error ignored;
    char buffer[4096];
    bool ran = false;

    for (int i = 0; i < gate->shape.nodes.count; i++)
        if (gate->shape.ranks[i] > 0)
            tpv_strings_add(&shape.nodes, "%s", gate->shape.nodes.list[i]);
    tpv_strings_add(&variables, TPV_ENV_STOP "=0");
    tpv_strings_add(&program, "/bin/true");
    if (tpv_shape_one_each(&shape) && tpv_sibling_start(&sibling, &srun, &ignored) == 0) {
        while (!tpv_signal_caught() && tpv_now() < deadline &&
               tpv_child_read(&srun, buffer, sizeof buffer, tpv_now() + 1) != 0)
            show_wait(gate, "waiting for the nodes' prologs");
        tpv_child_stop(&srun, 1);
        ran = tpv_child_status(&srun) == 0;
    }
    tpv_shape_clear(&shape);
    tpv_strings_clear(&variables);
    tpv_strings_clear(&program);
    return ran;
}

static int explain(const struct tpv_gate *gate, const struct attempt *attempt, const char *refusal,
                   struct tpv_error *err)
{
    static const char see_logs[] =
        "See the slurmd logs of the job's nodes, and whether tp-validate is installed on each.";
    const struct tpv_listener *listener = &gate->listener;

    if (gate->joins && gate->launch->is_over() && !attempt->in_container)
        return tpv_fail_with(err, TPV_ID_LAUNCHER, "Read what pyxis says of it.",
                             "the step ended before its container had started");
    if (gate->launch && gate->launch->is_over())
        return tpv_fail_with(err, TPV_ID_NO_VERDICT, "Read what srun says of it.",
                             "the user's step ended before the verdict");
    if (tpv_signal_caught())
        return tpv_fail_with(err, TPV_ID_NO_VERDICT, "",
                             "validation was interrupted by signal %d (%s)", tpv_signal_caught(),
                             strsignal(tpv_signal_caught()));
    if (attempt->timed_out)
        return tpv_fail_with(
            err, TPV_ID_NO_VERDICT, see_logs, "the validating step %s, and was ended",
            listener->started ? "gave no verdict within the timeout" : "never started");
    if (!listener->started)
        return tpv_fail_with(
            err, TPV_ID_NO_VERDICT,
            "If a cli_filter refuses the step, the site can let it pass by its name, tp-validate.",
            "srun did not start the validating step: %s", *refusal ? refusal : listener->complaint);
    return tpv_fail_with(err, TPV_ID_NO_VERDICT, see_logs,
                         "the validating step ended with status %d and no verdict%s%s",
                         attempt->status, *listener->complaint ? ": " : "", listener->complaint);
}

int tpv_attempts_run(struct tpv_gate *gate, struct tpv_error *err)
{
    const struct tpv_listener *listener = &gate->listener;
    struct attempt attempt = { ways[0], .first = true, .timeout = whole_timeout(gate) };
    char refusal[sizeof listener->complaint] = "";
    size_t way = 0;
    int repeats = 0;

    for (;;) {
        if (run(gate, &attempt, err) < 0)
            return -1;
        if (has_answered(listener))
            return 0;

        const bool slow = tpv_now() - attempt.began > REFUSAL_SECONDS;
        const bool refused = !listener->started && !attempt.timed_out;

        /* While a node is still in its prolog, srun gives no task the word to go on. */
        const bool stalled =
            listener->stalled ||
            (attempt.timed_out &&
             (!listener->started || (attempt.in_container && !listener->assembled)));
        if (tpv_signal_caught() || attempt.status == (ESLURMD_PROLOG_FAILED & 0xff) ||
            !(refused || (stalled && attempt.first)) ||
            !tpv_job_lives(&gate->job, gate->subject->job))
            break;

        if (stalled) {
            const double ended = tpv_now(),
                         used = attempt.started > 0 ? ended - attempt.started : 0;

            fputs("tp-validate is trying again, since not all ranks arrived\n", stderr);
            attempt.first = false;

            /* A node that was still in its prolog explains the stall, and takes none of our time.
             */
            if (!await_nodes(gate) || tpv_now() - ended < REFUSAL_SECONDS) {
                attempt.way.pmix = false;
                attempt.timeout = TPV_MAX(attempt.timeout - used, LEAST_TIMEOUT);
            }
        } else if (!slow || repeats++ >= MOST_REPEATS) {
            if (!attempt.way.pmix &&
                attempt.way.overcommit) /* the way that asks the least of Slurm */
                tpv_text_copy(refusal, sizeof refusal, listener->complaint);
            if (++way == TPV_COUNT(ways))
                break;
            attempt.way = ways[way];
        }
    }
    return explain(gate, &attempt, refusal, err);
}
