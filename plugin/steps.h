/* The job's steps: the user's own, and others that must not be disturbed. */
#ifndef TPV_PLUGIN_STEPS_H
#define TPV_PLUGIN_STEPS_H

#include "plugin/shape.h"

#define TPV_STEP_TEXT 256

struct tpv_own_step {
    char description[TPV_STEP_TEXT]; /* the value of TPV_ENV_STEP */
    unsigned minutes;                /* its own time limit, or 0 */
};

/* Fails where another step may be using GPUs of the shape, unless the checks are passive. */
int tpv_steps_survey(const struct tpv_job_record *job, const struct tpv_subject *subject,
                     const struct tpv_shape *shape, bool passive, struct tpv_own_step *own,
                     struct tpv_error *err);

#endif
