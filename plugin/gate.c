#include "plugin/gate.h"

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/handoff/comment.h"
#include "common/handoff/relay.h"
#include "plugin/attempt.h"
#include "plugin/hosts.h"
#include "plugin/job_comment.h"
#include "plugin/memory.h"
#include "plugin/outcome.h"
#include "plugin/requeue.h"
#include "plugin/sibling.h"
#include "plugin/signals.h"
#include "plugin/software.h"
#include "plugin/spares.h"
#include "plugin/step_time.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void tpv_gate_key(char key[static TPV_KEY_TEXT])
{
    uint64_t bits[2] = { (uint64_t)getpid(), (uint64_t)(tpv_now() * 1e9) };
    struct tpv_error ignored; /* it then still differs from any other validation's */

    tpv_random(bits, sizeof bits, &ignored);
    snprintf(key, TPV_KEY_TEXT, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
}

int tpv_gate_survey(struct tpv_gate *gate, struct tpv_error *err)
{
    if (tpv_slurm_find_own(&gate->slurm, err) < 0 ||
        tpv_job_record_load(&gate->job, gate->subject->job, err) < 0)
        return -1;
    if (gate->subject->running) {
        static struct tpv_comment recorded;

        tpv_comment_read(gate->job.info->comment, &recorded);
        gate->subject->dropped = recorded.replaced;
    }
    return tpv_shape_make(&gate->shape, gate->job.info, gate->subject, err);
}

static bool is_heterogeneous(const struct tpv_gate *gate)
{
    return gate->subject->heterogeneous || (gate->job.info && gate->job.info->het_job_id);
}

static int fail_heterogeneous(struct tpv_error *err)
{
    return tpv_fail(err, TPV_ID_HETEROGENEOUS_JOB,
                    "a heterogeneous job cannot be validated as one step");
}

void tpv_gate_forestall(const struct tpv_settings *settings)
{
    struct tpv_error why;
    char text[1024];

    fail_heterogeneous(&why);
    tpv_untested_lines(text, sizeof text, 0, settings, 0, 0, &why);
    setenv(TPV_ENV_NOTE, text, 1);
    snprintf(text, sizeof text, "%d", tpv_verdict_status(TPV_UNTESTED));
    if (settings->on_untested == TPV_ACTION_STOP && !tpv_is_waived(&settings->waivers, why.id))
        setenv(TPV_ENV_STOP, text, 1);
}

static bool only_reads(const struct tpv_gate *gate)
{
    return !(gate->request.settings.checks & ~tpv_catalog_of_kind(TPV_PASSIVE));
}

static int validate(struct tpv_gate *gate, struct tpv_error *err)
{
    if (is_heterogeneous(gate))
        return fail_heterogeneous(err);
    if (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(22, 5, 0) && gate->shape.gpus)
        return tpv_fail_with(err, TPV_ID_SLURM_SILENT,
                             "Upgrade Slurm, or run `srun --mpi=pmix tp-validate`.",
                             "before release 22.05 Slurm does not let two steps share GPUs");
    if (tpv_steps_survey(&gate->job, gate->subject, &gate->shape, only_reads(gate), &gate->step,
                         err) < 0 ||
        tpv_memory_check(gate, err) < 0)
        return -1;
    tpv_software_describe(gate);
    return tpv_attempts_run(gate, err);
}

static void declare_untested(struct tpv_gate *gate, const struct tpv_error *why)
{
    struct tpv_listener *listener = &gate->listener;

    if (tpv_is_waived(&gate->request.settings.waivers, why->id))
        gate->request.settings.on_untested = TPV_ACTION_CONTINUE;
    listener->verdict = TPV_UNTESTED;
    tpv_untested_lines(listener->lines, sizeof listener->lines, gate->subject->job,
                       &gate->request.settings, gate->shape.total, tpv_now() - gate->began, why);
    if (listener->terminal)
        tpv_listener_say(listener, "tp-validate has tested nothing: %s.%s%s", why->message,
                         *why->remedy ? " " : "", why->remedy);
    else
        fputs(listener->lines, stderr);
}

void tpv_gate_validate(struct tpv_gate *gate)
{
    struct tpv_error why;

    gate->step = (struct tpv_own_step){ 0 };
    tpv_strings_clear(&gate->software);
    if (validate(gate, &why) < 0)
        declare_untested(gate, &why);
}

static int status_of(const struct tpv_gate *gate)
{
    const struct tpv_settings *settings = &gate->request.settings;
    const enum tpv_verdict verdict = gate->listener.verdict;
    const enum tpv_action action =
        verdict == TPV_UNTESTED ? settings->on_untested : settings->on_fail;

    /* Without a program to continue with, the verdict is all that was asked for. */
    return action == TPV_ACTION_CONTINUE && !gate->subject->no_program
               ? 0
               : tpv_verdict_status(verdict);
}

/* A mistake in the site's own file must not stop jobs that never asked for validation. */
static int refuse(const struct tpv_user_options *user)
{
    return user->level || user->args ? TPV_EXIT_USAGE : 0;
}

/* --exclusive gives a job all GPUs of its nodes, whether or not it will use them. */
static bool uses_no_gpus(const struct tpv_gate *gate)
{
    return !gate->shape.gpus || (gate->subject->without_gres && !gate->subject->whole_job);
}

static int decide(struct tpv_gate *gate, const struct tpv_user_options *user)
{
    struct tpv_settings *settings = &gate->request.settings;
    struct tpv_error err, why;
    const bool surveyed = tpv_gate_survey(gate, &why) == 0;

    if (!user->level && surveyed && uses_no_gpus(gate))
        return 0;
    if (tpv_request_make(&gate->request, gate->site, user, &err) < 0) {
        if (refuse(user))
            return tpv_request_refuse(&gate->request);
        settings->on_untested = TPV_ACTION_CONTINUE;
        declare_untested(gate, &err);
    } else if (!surveyed && !is_heterogeneous(gate)) {
        declare_untested(gate, &why);
    } else if (!settings->spares || !gate->subject->takes_spares || is_heterogeneous(gate)) {
        tpv_gate_validate(gate);
    } else if (tpv_spares_validate(gate) < 0) {
        return TPV_EXIT_USAGE;
    }
    if (gate->listener.refused)
        return refuse(user);
    if (user->level)
        tpv_listener_say(&gate->listener, "%.*s", (int)strcspn(gate->listener.notes, "\n"),
                         gate->listener.notes);
    if (!user->level && gate->subject->heterogeneous)
        settings->on_untested = TPV_ACTION_CONTINUE; /* too late to stop all of it */
    if (!user->level && surveyed && !tpv_job_asks_for_gpus(gate->job.info) &&
        !gate->request.has_on_fail)
        settings->on_fail = TPV_ACTION_CONTINUE;
    return status_of(gate);
}

/* The subject points into the layout, which therefore lasts as long as the process. */
static void locate_step(struct tpv_subject *subject)
{
    static slurm_step_layout_t *layout;
    struct tpv_error ignored; /* the shape then lacks its nodes, and says so */

    if (subject->step != NO_VAL && !subject->batch && !subject->heterogeneous)
        layout = tpv_layout_load(subject->job, subject->step, &ignored);
    if (layout) {
        subject->step_nodes = layout->node_list;
        subject->step_tasks = layout->tasks;
    }
}

struct tpv_gate *tpv_gate_begin(const struct tpv_site *site, struct tpv_subject *subject,
                                const char *key, struct tpv_passage *passage)
{
    static struct tpv_gate gate; /* it is large */

    gate = (struct tpv_gate){
        site, subject, NULL, key, .passage = passage, .overcommit = true, .began = tpv_now()
    };
    gate.slurm.cluster = tpv_sibling_cluster();
    gate.slurm.deadline = tpv_now() + TPV_CONTROLLER_SECONDS;
    gate.listener.report = subject->no_program ? stdout : stderr;
    gate.listener.key = key;
    gate.listener.terminal = subject->running || isatty(STDERR_FILENO);
    return &gate;
}

void tpv_gate_end(struct tpv_gate *gate)
{
    tpv_listener_reset(&gate->listener);
    tpv_strings_clear(&gate->software);
    tpv_strings_clear(&gate->replaced);
    tpv_shape_clear(&gate->shape);
    tpv_request_clear(&gate->request);
    tpv_job_record_clear(&gate->job);
}

/* Beside a running program, passive checks also tell of its own troubles. */
static bool calls_for_requeue(const struct tpv_gate *gate)
{
    const bool beside = only_reads(gate) && !gate->subject->batch;

    return gate->request.settings.on_fail == TPV_ACTION_REQUEUE && !tpv_signal_caught() &&
           gate->listener.verdict >= (beside ? TPV_HARDWARE : TPV_FAIL);
}

/* srun would now report each task that exits in place of the program. */
static void tell_terminal(struct tpv_gate *gate)
{
    const int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    char culprits[256] = "";

    /* A device's own finding says how to repair it, which the job's owner cannot do. */
    tpv_hosts_append(culprits, sizeof culprits, &gate->listener.culprits);
    if (gate->listener.verdict == TPV_HARDWARE && *culprits &&
        !strstr(gate->listener.lines, "--exclude="))
        tpv_listener_say(&gate->listener, "Resubmit with --exclude=%s.", culprits);
    if (!gate->subject->no_program)
        tpv_listener_say(&gate->listener, "The program was not started.");
    if (gate->launch && !(gate->job.info && gate->job.info->batch_flag))
        dup2(nothing, STDERR_FILENO);
    close(nothing);
}

int tpv_gate_pass(const struct tpv_site *site, const struct tpv_user_options *user,
                  struct tpv_subject *subject, const struct tpv_launch *launch, const char *key,
                  struct tpv_passage *passage)
{
    struct tpv_gate *gate = tpv_gate_begin(site, subject, key, passage);

    gate->launch = launch;
    locate_step(subject);

    int status = decide(gate, user);
    const bool requeue = status && calls_for_requeue(gate);

    gate->slurm.deadline = tpv_now() + TPV_CONTROLLER_SECONDS;
    subject->minutes = gate->step.minutes;
    passage->validated = gate->listener.has_verdict;
    if (status == 0)
        tpv_step_time_repay(gate);
    if (!tpv_signal_caught() && !subject->running)
        tpv_job_comment(gate, NULL);
    if (tpv_signal_caught())
        status = 128 + tpv_signal_caught();
    if (status && gate->listener.terminal)
        tell_terminal(gate);
    tpv_signals_restore_terminal();
    if (subject->running)
        tpv_attempt_finish(gate, false);
    else
        tpv_outcome_deliver(gate, status);
    if (status == 0 && passage->dropped[0])
        tpv_spares_release(gate);
    if (requeue)
        tpv_requeue(gate);
    tpv_gate_end(gate);
    return status;
}
