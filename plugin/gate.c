#include "plugin/gate.h"

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/handoff/relay.h"
#include "plugin/attempt.h"
#include "plugin/memory.h"
#include "plugin/outcome.h"
#include "plugin/requeue.h"
#include "plugin/sibling.h"
#include "plugin/signals.h"
#include "plugin/software.h"
#include "plugin/step_time.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

void tpv_gate_key(char key[static TPV_KEY_TEXT])
{
    uint64_t bits[2] = { (uint64_t)getpid(), (uint64_t)(tpv_now() * 1e9) };
    struct tpv_error ignored; /* it then still differs from any other validation's */

    tpv_random(bits, sizeof bits, &ignored);
    snprintf(key, TPV_KEY_TEXT, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
}

static int survey_job(struct tpv_gate *gate, struct tpv_error *err)
{
    if (tpv_slurm_find_own(&gate->slurm, err) < 0 ||
        tpv_job_record_load(&gate->job, gate->subject->job, err) < 0)
        return -1;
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

static int validate(struct tpv_gate *gate, struct tpv_error *err)
{
    if (is_heterogeneous(gate))
        return fail_heterogeneous(err);
    if (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(22, 5, 0) && gate->shape.gpus)
        return tpv_fail_with(err, TPV_ID_SLURM_SILENT,
                             "Upgrade Slurm, or run `srun --mpi=pmix tp-validate`.",
                             "before release 22.05 Slurm does not let two steps share GPUs");
    if (tpv_steps_survey(&gate->job, gate->subject, &gate->shape, &gate->step, err) < 0 ||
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
    fputs(listener->lines, stderr);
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
    const bool surveyed = survey_job(gate, &why) == 0;

    if (!user->level && surveyed && uses_no_gpus(gate))
        return 0;
    if (tpv_request_make(&gate->request, gate->site, user, &err) < 0) {
        if (refuse(user))
            return tpv_request_refuse(&gate->request);
        settings->on_untested = TPV_ACTION_CONTINUE;
        declare_untested(gate, &err);
    } else if ((!surveyed && !is_heterogeneous(gate)) || validate(gate, &why) < 0) {
        declare_untested(gate, &why);
    } else if (gate->listener.refused) {
        return refuse(user);
    } else if (user->level) {
        fputs(gate->listener.notes, stderr);
    }
    if (!user->level && gate->subject->heterogeneous)
        settings->on_untested = TPV_ACTION_CONTINUE; /* too late to stop all of it */
    if (!user->level && surveyed && !tpv_job_asks_for_gpus(gate->job.info) &&
        !gate->request.has_on_fail)
        settings->on_fail = TPV_ACTION_CONTINUE;
    return status_of(gate);
}

/* Returns what the subject now points into, or NULL. */
static slurm_step_layout_t *locate_step(struct tpv_subject *subject)
{
    struct tpv_error ignored; /* the shape then lacks its nodes, and says so */
    slurm_step_layout_t *layout = subject->batch || subject->heterogeneous
                                      ? NULL
                                      : tpv_layout_load(subject->job, subject->step, &ignored);

    if (layout) {
        subject->step_nodes = layout->node_list;
        subject->step_tasks = layout->tasks;
    }
    return layout;
}

int tpv_gate_pass(const struct tpv_site *site, const struct tpv_user_options *user,
                  struct tpv_subject *subject, const struct tpv_launch *launch, const char *key,
                  char outcome[static TPV_OUTCOME_TEXT])
{
    static struct tpv_gate gate; /* large, and a process passes only one */

    gate = (struct tpv_gate){
        site, subject, launch, key, .outcome = outcome, .overcommit = true, .began = tpv_now()
    };
    gate.slurm.cluster = tpv_sibling_cluster();
    gate.listener.report = subject->no_program ? stdout : stderr;
    gate.listener.key = key;

    slurm_step_layout_t *layout = locate_step(subject);
    gate.slurm.deadline = tpv_now() + TPV_CONTROLLER_SECONDS;
    int status = decide(&gate, user);
    const bool requeue = status && gate.listener.verdict > TPV_UNTESTED &&
                         gate.request.settings.on_fail == TPV_ACTION_REQUEUE &&
                         !tpv_signal_caught();

    gate.slurm.deadline = tpv_now() + TPV_CONTROLLER_SECONDS;
    if (status == 0)
        tpv_step_time_repay(&gate);
    if (tpv_signal_caught())
        status = 128 + tpv_signal_caught();
    tpv_signals_restore_terminal();
    tpv_outcome_deliver(&gate, status);
    if (requeue)
        tpv_requeue(&gate);

    if (layout)
        slurm_job_step_layout_free(layout);
    tpv_listener_reset(&gate.listener);
    tpv_strings_clear(&gate.software);
    tpv_shape_clear(&gate.shape);
    tpv_request_clear(&gate.request);
    tpv_job_record_clear(&gate.job);
    return status;
}
