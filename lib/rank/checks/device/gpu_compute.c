/* gpu-compute: every SM gets the work of each of its units right. */
#include "common/base/text.h"
#include "rank/checks/check.h"
#include "rank/checks/device/sm_test.h"

/* Blocks cannot be sent to an SM. A few for each reach them all on an idle GPU; failing that, more
 * are launched. */
static int run_check(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    const int sms = run->dev->sm_count;
    struct tpv_sm_outcome outcome = { 0 };
    char absent[256] = "";

    for (int waves = 4; waves <= TPV_SM_MOST_WAVES && outcome.reached < sms && !outcome.wrong;
         waves *= 4)
        if (tpv_sm_test(run, run->seed, waves, &outcome, res, err) < 0)
            return -1;
    if (outcome.reached == 0)
        return tpv_fail_with(err, TPV_ID_ERROR, "Reset the GPU and test it again.",
                             "a kernel ended without an error, but none of its blocks ran");
    for (int unit = 0; unit < TPV_DRILL_UNITS; unit++)
        if (outcome.units >> unit & 1)
            res->cases++;
        else
            tpv_text_append(absent, sizeof absent, "%s%s", *absent ? ", " : "",
                            tpv_unit_word((size_t)unit));
    if (*absent)
        tpv_result_note(res, "this GPU or this build has no %s", absent);
    tpv_result_metric(res, "tested_sms", outcome.reached, TPV_FOLD_MIN);
    if (outcome.reached < sms && !outcome.wrong)
        tpv_result_add(res,
                       TPV_FINDING(TPV_ID_SM_COVERAGE,
                                   .verdict = 2 * outcome.reached < sms ? TPV_UNTESTED : TPV_WARN,
                                   .evidence = { TPV_FIGURE("tested_sms", outcome.reached),
                                                 TPV_FIGURE("sms", sms) }),
                       "only %d of its %d SMs could be reached", outcome.reached, sms);
    return 0;
}

const struct tpv_check tpv_check_gpu_compute = { .scratch = tpv_sm_test_scratch, .run = run_check };
