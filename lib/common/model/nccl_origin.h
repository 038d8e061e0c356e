/* How a rank came by its NCCL. */
#ifndef TPV_MODEL_NCCL_ORIGIN_H
#define TPV_MODEL_NCCL_ORIGIN_H

#include <stdbool.h>
#include <stddef.h>

enum tpv_nccl_found {
    TPV_FOUND_OPTION,
    TPV_FOUND_PRELOAD,
    TPV_FOUND_PROGRAM, /* it is linked against it */
    TPV_FOUND_PYTHON,  /* in the environment that the program belongs to */

    /* Nothing shows that the job will load these. */
    TPV_FOUND_ACTIVE, /* in the Python environment that is active */
    TPV_FOUND_LOADER,

    TPV_FOUND_UNKNOWN, /* of a report that was stored without it */
};

enum tpv_nccl_source {
    TPV_SOURCE_OPTION,
    TPV_SOURCE_ENVIRONMENT,
    TPV_SOURCE_CONTAINER,
    TPV_SOURCE_SYSTEM,
    TPV_SOURCE_UNKNOWN,
};

struct tpv_nccl_origin {
    enum tpv_nccl_source source;
    enum tpv_nccl_found found;
};

/* Each is a tpv_vocabulary. */
const char *tpv_nccl_found_word(size_t found);
const char *tpv_nccl_source_word(size_t source);

static inline bool tpv_nccl_is_guess(struct tpv_nccl_origin origin)
{
    return origin.found == TPV_FOUND_ACTIVE || origin.found == TPV_FOUND_LOADER;
}

#endif
