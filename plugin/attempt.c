#include "plugin/attempt.h"

#include "cli/protocol.h"
#include "core/clock.h"
#include "plugin/sibling.h"
#include "plugin/signals.h"

#include <errno.h>
#include <string.h>

/* What Slurm may take, beyond the validator's own timeout, to start and to end a step. */
#define GRACE_SECONDS 5.0

/* Prologs run when a job's first step starts, and that is ours. */
#define LAUNCH_SECONDS 60.0

/* How long a signal waits for the tasks to leave PMIx. srun ends them with SIGKILL, and that must
 * not hit one inside PMIx_Init: see bootstrap/pmix.c. */
#define ASSEMBLY_SECONDS 3.0

#define LEAST_TIMEOUT 2.0

struct attempt {
    bool first;
    double timeout;
    double started; /* when the first task did */
    bool timed_out;
    int status; /* srun's */
};

static int start(struct tpv_gate *gate, const struct attempt *attempt, const char *step,
                 struct tpv_child *srun, struct tpv_error *err)
{
    struct tpv_words variables = { 0 }, program = { 0 };
    const struct tpv_sibling sibling = { &gate->slurm, gate->subject, &gate->shape, &variables,
                                         &program };

    tpv_words_add(&variables, TPV_ENV_ATTEMPT "=%s",
                  attempt->first ? TPV_ATTEMPT_FIRST : TPV_ATTEMPT_LAST);
    tpv_words_add(&variables, TPV_ENV_KIND "=%d %d", (int)gate->request.settings.level,
                  (int)gate->request.settings.backend);
    tpv_words_add(&variables, TPV_ENV_STEP "=%s", step);
    if (gate->request.wants_report || (gate->request.has_format && gate->subject->no_program))
        tpv_words_add(&variables, TPV_ENV_REPORT "=1");
    tpv_words_add(&program, "%s", gate->site->command);
    for (int i = 0; i < gate->request.options.count; i++)
        tpv_words_add(&program, "%s", gate->request.options.list[i]);
    if (attempt->timeout < gate->request.settings.timeout)
        tpv_words_add(&program, "--timeout=%d", (int)attempt->timeout);

    const int result = tpv_sibling_start(&sibling, srun, err);
    tpv_words_clear(&variables);
    tpv_words_clear(&program);
    return result;
}

static bool has_answered(const struct tpv_listener *listener)
{
    return listener->has_verdict || listener->refused;
}

static void follow(struct tpv_listener *listener, struct attempt *attempt, struct tpv_child *srun)
{
    double deadline = tpv_now() + TPV_MAX(attempt->timeout, LAUNCH_SECONDS);
    char buffer[4096];

    while (!listener->stalled || listener->has_speaker) {
        if (tpv_signal_caught() && listener->assembled)
            return;
        if (tpv_signal_caught())
            deadline = TPV_MIN(deadline, tpv_now() + ASSEMBLY_SECONDS);

        const ssize_t got = tpv_child_read(srun, buffer, sizeof buffer, deadline);

        attempt->timed_out = got < 0 && errno == ETIMEDOUT;
        if (got == 0 || attempt->timed_out)
            return;
        if (got > 0)
            tpv_listener_hear(listener, buffer, (size_t)got);
        if (listener->started && attempt->started == 0) {
            attempt->started = tpv_now();
            deadline = attempt->started + attempt->timeout + GRACE_SECONDS;
        }
        if (has_answered(listener))
            deadline = TPV_MIN(deadline, tpv_now() + GRACE_SECONDS);
    }
}

static int run(struct tpv_gate *gate, struct attempt *attempt, const char *step,
               struct tpv_error *err)
{
    struct tpv_child srun;

    tpv_listener_reset(&gate->listener);
    if (tpv_signal_caught())
        return 0;
    if (start(gate, attempt, step, &srun, err) < 0)
        return -1;
    follow(&gate->listener, attempt, &srun);
    tpv_child_stop(&srun, GRACE_SECONDS);
    tpv_meter_clear(&gate->listener.meter);
    attempt->status = srun.status;
    return 0;
}

/* srun's own refusals are not stalls: they would only come again. */
static bool has_stalled(const struct tpv_listener *listener, const struct attempt *attempt)
{
    return !has_answered(listener) && !tpv_signal_caught() &&
           (listener->stalled || (attempt->timed_out && !listener->started));
}

static int explain(const struct tpv_listener *listener, const struct attempt *attempt,
                   struct tpv_error *err)
{
    static const char see_logs[] =
        "See the slurmd logs of the job's nodes, and whether tp-validate is installed on each.";

    if (tpv_signal_caught())
        return tpv_fail(err, TPV_UNTESTED, "", "validation was interrupted by signal %d (%s)",
                        tpv_signal_caught(), strsignal(tpv_signal_caught()));
    if (attempt->timed_out)
        return tpv_fail(err, TPV_UNTESTED, see_logs, "the validating step %s, and was ended",
                        listener->started ? "gave no verdict within the timeout" : "never started");
    return tpv_fail(err, TPV_UNTESTED,
                    listener->started ? see_logs : "See whether `srun --mpi=list` offers pmix.",
                    "the validating step ended with status %d and no verdict%s%s", attempt->status,
                    *listener->complaint ? ": " : "", listener->complaint);
}

int tpv_attempts_run(struct tpv_gate *gate, const char *step_description, struct tpv_error *err)
{
    const double timeout = gate->request.settings.timeout;
    struct attempt attempt = { .first = true, .timeout = timeout };

    if (run(gate, &attempt, step_description, err) < 0)
        return -1;
    if (has_stalled(&gate->listener, &attempt)) {
        const double used = attempt.started > 0 ? tpv_now() - attempt.started : 0;

        fputs("tp-validate is trying again, since not all ranks arrived\n", stderr);
        attempt = (struct attempt){ .timeout = TPV_MAX(timeout - used, LEAST_TIMEOUT) };
        if (run(gate, &attempt, step_description, err) < 0)
            return -1;
    }
    return has_answered(&gate->listener) ? 0 : explain(&gate->listener, &attempt, err);
}
