/* The NCCL and the cuBLASLt that the job's program will load. None of the user's code is run. */
#ifndef TPV_RANK_SOFTWARE_LIBRARIES_H
#define TPV_RANK_SOFTWARE_LIBRARIES_H

#include "common/config/settings.h"
#include "common/model/nccl_origin.h"

#define TPV_NCCL_SONAME "libnccl.so.2"

/* A path is "" where the choice is left to the loader. */
struct tpv_libraries {
    char nccl[TPV_MAX_PATH], cublas[TPV_MAX_PATH];
    struct tpv_nccl_origin origin;

    /* The Python environment's own NCCL, where the library path puts another before it. */
    char hidden[TPV_MAX_PATH], hidden_version[16];
};

/* program holds the first words of the job's command, for tpv_strings_split; or is NULL. */
void tpv_libraries_find(const struct tpv_settings *settings, const char *program,
                        struct tpv_libraries *out);

/* Those of this rank's job. Only the first call searches. */
const struct tpv_libraries *tpv_job_libraries(const struct tpv_settings *settings);

#endif
