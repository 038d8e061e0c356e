#include "rank/health/edac.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <string.h>

#define DAY_SECONDS 86400

/* One uncorrected error outweighs any number of corrected ones. */
static double gravity(struct tpv_reading corrected, struct tpv_reading uncorrected)
{
    return (double)corrected.value + 1e20 * (double)uncorrected.value;
}

static void name_worst(const char *controller, char *out, size_t size)
{
    double worst = 0;
    char label[64];
    glob_t found;

    tpv_text_copy(out, size, strrchr(controller, '/') + 1);
    tpv_file_list(&found, controller, "/dimm[0-9]*");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *module = found.gl_pathv[i];
        const double errors = gravity(tpv_file_reading(module, "dimm_ce_count"),
                                      tpv_file_reading(module, "dimm_ue_count"));

        if (errors > worst && tpv_file_text(label, sizeof label, "%s/dimm_label", module) &&
            *label) {
            worst = errors;
            tpv_text_copy(out, size, label);
        }
    }
    globfree(&found);
}

void tpv_edac_collect(const char *sysroot, struct tpv_edac *out)
{
    const char *worst = NULL;
    double most = 0;
    glob_t found;

    *out = (struct tpv_edac){ 0 };
    tpv_file_list(&found, sysroot, "/sys/devices/system/edac/mc/mc[0-9]*");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const struct tpv_reading corrected = tpv_file_reading(found.gl_pathv[i], "ce_count");
        const struct tpv_reading uncorrected = tpv_file_reading(found.gl_pathv[i], "ue_count");

        out->corrected = tpv_sum(out->corrected, corrected);
        out->uncorrected = tpv_sum(out->uncorrected, uncorrected);
        if (gravity(corrected, uncorrected) > most) {
            most = gravity(corrected, uncorrected);
            worst = found.gl_pathv[i];
        }
    }
    if (worst) {
        out->seconds = tpv_file_reading(worst, "seconds_since_reset");
        name_worst(worst, out->worst, sizeof out->worst);
    }
    globfree(&found);
}

void tpv_judge_edac(struct tpv_judge *judge, const struct tpv_edac *before,
                    const struct tpv_edac *now)
{
    const uint64_t uncorrected = now->uncorrected.value, corrected = now->corrected.value;
    const uint64_t growth = tpv_growth(before->corrected, now->corrected);

    if (!tpv_judge_has(judge, TPV_ID_HOST_ECC, now->uncorrected))
        return;

    const double limit = tpv_judge_threshold(judge, TPV_THRESHOLD_HOST_ECC);
    const double days = TPV_MAX((double)now->seconds.value / DAY_SECONDS, 1);
    if (uncorrected)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_HOST_ECC,
                                   .evidence = { TPV_FIGURE("uncorrected_errors", uncorrected) }),
                       "the host's memory has had %" PRIu64 " uncorrected error%s, most in %s",
                       uncorrected, uncorrected == 1 ? "" : "s", now->worst);
    else if ((double)corrected > limit * days || (double)growth > limit / 10)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_HOST_ECC, .verdict = TPV_WARN,
                                   .remedy = "Plan to replace that memory module.",
                                   .evidence = { TPV_FIGURE("corrected_errors", corrected),
                                                 TPV_FIGURE("growth_count", growth) }),
                       "the host's memory has had %" PRIu64 " corrected errors, most in %s",
                       corrected, now->worst);
}
