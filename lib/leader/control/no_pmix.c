/* For a build without PMIx's headers. */
#include "leader/control/launcher.h"

static int join(struct tpv_place *out, double deadline, struct tpv_error *err)
{
    (void)out, (void)deadline;
    return tpv_fail_with(err, TPV_ID_PMIX,
                         "Use srun --tp-validate, or build tp-validate with PMIx's headers.",
                         "this build of tp-validate cannot join a step through PMIx");
}

static void leave(void)
{
}

const struct tpv_launcher tpv_launcher_pmix = { .name = "pmix", .join = join, .leave = leave };
