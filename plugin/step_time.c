#include "plugin/step_time.h"

#include "common/base/clock.h"

#define MOMENT_SECONDS 5.0

static void set_limit(const struct tpv_gate *gate, const char *limit)
{
    struct tpv_slurm slurm = gate->slurm;
    struct tpv_error err;
    char step[64];

    slurm.deadline = tpv_now() + TPV_CONTROLLER_SECONDS;
    snprintf(step, sizeof step, "StepId=%u.%u", gate->subject->job, gate->subject->step);
    if (tpv_slurm_call(&slurm, TPV_WORDS("scontrol", "update", step, limit), NULL, &err) < 0)
        fprintf(stderr, "tp-validate could not change the step's time limit: %s\n", err.message);
}

void tpv_step_time_lift(struct tpv_gate *gate)
{
    if (!gate->step.minutes || gate->time_extended || tpv_now() < gate->began + MOMENT_SECONDS)
        return;
    gate->time_extended = true;
    set_limit(gate, "TimeLimit=UNLIMITED");
}

void tpv_step_time_repay(struct tpv_gate *gate)
{
    char limit[32];

    if (!gate->time_extended)
        return;
    snprintf(limit, sizeof limit, "TimeLimit=%u",
             gate->step.minutes + 1 + (unsigned)((tpv_now() - gate->began) / 60));
    set_limit(gate, limit);
}
