/* The job's steps: the user's own, and others that must not be disturbed. */
#ifndef TPV_PLUGIN_STEPS_H
#define TPV_PLUGIN_STEPS_H

#include "plugin/shape.h"

#define TPV_STEP_TEXT 256

/* Fails where another step may be using GPUs of the shape. Otherwise describes the user's step, as
 * the value of TPV_ENV_STEP. */
int tpv_steps_survey(const struct tpv_slurm *slurm, const struct tpv_slurm_job *job,
                     const struct tpv_subject *subject, const struct tpv_shape *shape,
                     char description[static TPV_STEP_TEXT], struct tpv_error *err);

#endif
