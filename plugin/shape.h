/* Where the validating step's ranks go. */
#ifndef TPV_PLUGIN_SHAPE_H
#define TPV_PLUGIN_SHAPE_H

#include "common/base/strings.h"
#include "plugin/records.h"
#include "plugin/subject.h"

struct tpv_shape {
    struct tpv_strings nodes;
    int *ranks; /* on each node */
    int total;
    bool gpus;         /* a rank for each GPU; otherwise, for each of the user's tasks */
    bool without_gpus; /* the step must not wait for any */
    char *output;      /* the value for TPV_ENV_OUTPUT; NULL unless it is a batch job */
};

/* The shape must be cleared, also after a failure. */
int tpv_shape_make(struct tpv_shape *shape, const slurm_job_info_t *job,
                   const struct tpv_subject *subject, struct tpv_error *err);
void tpv_shape_clear(struct tpv_shape *shape);

/* Gives a shape that has only its nodes one rank on each. Returns false without memory. */
bool tpv_shape_one_each(struct tpv_shape *shape);

/* Adds srun's options for that shape. Returns the text of the file that they name as
 * TPV_ATTACHED_PATH, which the caller frees; NULL without memory. */
char *tpv_shape_options(const struct tpv_shape *shape, struct tpv_strings *options);

#endif
