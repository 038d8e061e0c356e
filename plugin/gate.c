#include "plugin/gate.h"

#include "cli/fields.h"
#include "core/clock.h"
#include "plugin/attempt.h"
#include "plugin/note.h"
#include "plugin/relay.h"
#include "plugin/requeue.h"
#include "plugin/signals.h"
#include "plugin/steps.h"

#include <slurm/slurm.h>
#include <stdlib.h>

#define SLURM_CALL_SECONDS 30

static int survey_job(struct tpv_gate *gate, struct tpv_error *err)
{
    char id[16];

    snprintf(id, sizeof id, "%u", gate->subject->job);
    gate->slurm.seconds = SLURM_CALL_SECONDS;
    if (tpv_slurm_find_own(&gate->slurm, err) < 0 ||
        tpv_slurm_job_load(&gate->slurm, id, &gate->job, err) < 0)
        return -1;
    return tpv_shape_make(&gate->shape, &gate->job, gate->subject, err);
}

static bool is_heterogeneous(const struct tpv_gate *gate)
{
    return gate->subject->heterogeneous ||
           (gate->job.record && tpv_field(gate->job.record, "HetJobId").length);
}

static int fail_heterogeneous(struct tpv_error *err)
{
    return tpv_fail(err, TPV_UNTESTED,
                    "Validate each component as a job of its own, or add "
                    "--tp-validate-args=--on-untested=continue.",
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
    if (settings->on_untested == TPV_ACTION_STOP)
        setenv(TPV_ENV_STOP, text, 1);
}

static int validate(struct tpv_gate *gate, struct tpv_error *err)
{
    char step[TPV_STEP_TEXT];

    if (is_heterogeneous(gate))
        return fail_heterogeneous(err);
    if (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(22, 5, 0) && gate->shape.gpus)
        return tpv_fail(err, TPV_UNTESTED, "Upgrade Slurm, or run `srun --mpi=pmix tp-validate`.",
                        "before release 22.05 Slurm does not let two steps share GPUs");
    if (tpv_steps_survey(&gate->slurm, &gate->job, gate->subject, &gate->shape, step, err) < 0)
        return -1;
    return tpv_attempts_run(gate, step, err);
}

static void declare_untested(struct tpv_gate *gate, const struct tpv_error *why)
{
    struct tpv_listener *listener = &gate->listener;

    listener->verdict = TPV_UNTESTED;
    tpv_untested_lines(listener->lines, sizeof listener->lines, gate->subject->job,
                       &gate->request.settings, gate->shape.total, tpv_now() - gate->began, why);
    fputs(listener->lines, stderr);
}

static int decide(const struct tpv_gate *gate)
{
    const struct tpv_settings *settings = &gate->request.settings;
    const enum tpv_verdict verdict = gate->listener.verdict;
    const int status = tpv_verdict_status(verdict);
    const enum tpv_action action =
        verdict == TPV_UNTESTED ? settings->on_untested : settings->on_fail;

    if (tpv_signal_caught())
        return 128 + tpv_signal_caught();
    /* Without a program to continue with, the verdict is all that was asked for. */
    if (status == 0 || (action == TPV_ACTION_CONTINUE && !gate->subject->no_program))
        return 0;
    if (action == TPV_ACTION_REQUEUE)
        tpv_requeue(gate);
    return status;
}

/* A mistake in the site's own file must not stop jobs that never asked for validation. */
static int refuse(const struct tpv_wish *wish)
{
    return wish->level || wish->args ? TPV_EXIT_USAGE : 0;
}

static int pass(struct tpv_gate *gate, const struct tpv_wish *wish)
{
    struct tpv_error err, why;
    const bool surveyed = survey_job(gate, &why) == 0;

    if (!wish->level && surveyed && !gate->shape.gpus)
        return 0;
    if (tpv_request_make(&gate->request, gate->site, wish, &err) < 0) {
        if (refuse(wish))
            return tpv_request_refuse(&gate->request);
        gate->request.settings.on_untested = TPV_ACTION_CONTINUE;
        declare_untested(gate, &err);
    } else if ((!surveyed && !is_heterogeneous(gate)) || validate(gate, &why) < 0) {
        declare_untested(gate, &why);
    } else if (gate->listener.refused) {
        return refuse(wish);
    }
    if (!wish->level && gate->subject->heterogeneous)
        gate->request.settings.on_untested = TPV_ACTION_CONTINUE; /* too late to stop all of it */
    tpv_note_spread(gate);
    return decide(gate);
}

/* Returns what the subject now points into, or NULL. */
static slurm_step_layout_t *locate_step(struct tpv_subject *subject)
{
    slurm_step_id_t id = { .job_id = subject->job,
                           .step_id = subject->step,
                           .step_het_comp = NO_VAL };
    slurm_step_layout_t *layout = subject->batch ? NULL : slurm_job_step_layout_get(&id);

    if (layout) {
        subject->step_nodes = layout->node_list;
        subject->step_tasks = layout->tasks;
    }
    return layout;
}

int tpv_gate_pass(const struct tpv_site *site, const struct tpv_wish *wish,
                  struct tpv_subject *subject)
{
    struct tpv_gate *gate = calloc(1, sizeof *gate);

    if (!gate)
        return wish->level ? tpv_verdict_status(TPV_UNTESTED) : 0;
    gate->site = site;
    gate->subject = subject;
    gate->listener.report = subject->no_program ? stdout : stderr;

    tpv_signals_catch();
    slurm_step_layout_t *layout = locate_step(subject);
    gate->began = tpv_now();
    const int status = pass(gate, wish);
    tpv_signals_restore();

    if (layout)
        slurm_job_step_layout_free(layout);
    tpv_listener_reset(&gate->listener);
    tpv_shape_clear(&gate->shape);
    tpv_request_clear(&gate->request);
    tpv_slurm_job_clear(&gate->job);
    free(gate);
    return tpv_signal_caught() ? 128 + tpv_signal_caught() : status;
}
