#include "cmd/site_job.h"

#include "common/base/command.h"
#include "common/config/numbers.h"

#include <stdlib.h>
#include <string.h>

/* For nodes that are still ending other jobs. */
#define QUEUE_OPTION "--immediate=300"

/* The gate keeps its own deadlines. */
#define LONGEST_SECONDS (2.0 * TPV_MAX_SECONDS)

static void add_validation(struct tpv_strings *argv, const struct tpv_call *call)
{
    struct tpv_strings options = { 0 };

    tpv_call_add_config(call, &options);
    for (int i = 0; i < call->options.count; i++)
        tpv_strings_add(&options, "%s", call->options.list[i]);
    tpv_strings_add(&options, "--format=json");
    tpv_strings_add(argv, "--tp-validate=deep");
    tpv_strings_add_quoted(argv, "--tp-validate-args=", &options);
    tpv_strings_clear(&options);
}

json_t *tpv_site_job_run(const struct tpv_call *call, const struct tpv_slurm *slurm,
                         const struct tpv_strings *placing, struct tpv_error *err)
{
    struct tpv_strings argv = { 0 };
    char *output = NULL;

    tpv_strings_add(&argv, "%s/srun", slurm->bin);
    tpv_strings_split(&argv, "--exclusive --quiet " QUEUE_OPTION, "", err);
    for (int i = 0; i < placing->count; i++)
        tpv_strings_add(&argv, "%s", placing->list[i]);
    add_validation(&argv, call);

    const int status = argv.incomplete || placing->incomplete
                           ? -1
                           : tpv_child_run(&(struct tpv_command){ argv.list, .errors = stderr },
                                           LONGEST_SECONDS, &output);
    json_t *report = output ? json_loads(output, 0, NULL) : NULL;
    if (!report)
        tpv_error_set_with(err, TPV_ID_NO_VERDICT, "Read what srun has said.",
                           "srun ended with status %d, and without a report", status);
    free(output);
    tpv_strings_clear(&argv);
    return report;
}
