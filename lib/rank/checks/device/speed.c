#include "rank/checks/device/speed.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <stdlib.h>

/* Long enough for clocks to rise and for a neighbour's burst to end. */
#define PAUSE_SECONDS 0.05

static bool said(const char *text)
{
    return text && *text;
}

static bool site_chose(const struct tpv_settings *settings, enum tpv_threshold threshold)
{
    return tpv_threshold(settings, threshold) != tpv_threshold_default(threshold);
}

static enum tpv_threshold failing_floor(enum tpv_id rule)
{
    if (rule == TPV_ID_MEMORY_BANDWIDTH)
        return TPV_THRESHOLD_MEMORY_FAIL;
    return rule == TPV_ID_HOST_COPY ? TPV_THRESHOLD_HOST_COPY : TPV_THRESHOLD_PEER_COPY;
}

/* Healthy GDDR cards lose up to a quarter of their peak to ECC, so memory's warning floor holds
 * only for familiar cards, or where the site has set it. */
static double floor_percent(const struct tpv_settings *settings, const struct tpv_speed *speed)
{
    const double failing = tpv_threshold(settings, failing_floor(speed->rule));

    /* Over NVLink-C2C the host's memory is the limit, well before the link is. */
    if (speed->rule == TPV_ID_HOST_COPY && speed->unfamiliar &&
        !site_chose(settings, TPV_THRESHOLD_HOST_COPY))
        return failing / 2;
    if (speed->rule != TPV_ID_MEMORY_BANDWIDTH ||
        (speed->unfamiliar && !site_chose(settings, TPV_THRESHOLD_MEMORY_WARN)))
        return failing;
    return TPV_MAX(failing, tpv_threshold(settings, TPV_THRESHOLD_MEMORY_WARN));
}

static bool below(const struct tpv_speed *speed, double percent)
{
    return 100 * speed->gbps < percent * speed->ceiling_gbps;
}

enum tpv_verdict tpv_speed_verdict(const struct tpv_settings *settings,
                                   const struct tpv_speed *speed)
{
    const enum tpv_threshold failing = failing_floor(speed->rule);
    const bool floor_suffices = speed->rule == TPV_ID_MEMORY_BANDWIDTH &&
                                (!speed->unfamiliar || site_chose(settings, failing));

    if (tpv_is_waived(&settings->waivers, speed->rule) ||
        !below(speed, floor_percent(settings, speed)))
        return TPV_PASS;
    if (below(speed, tpv_threshold(settings, failing)) && speed->attempts >= TPV_SPEED_ATTEMPTS &&
        !said(speed->cause) && (floor_suffices || said(speed->witness)))
        return TPV_HARDWARE;
    return TPV_WARN;
}

bool tpv_speed_again(const struct tpv_settings *settings, struct tpv_speed *speed, double gbps)
{
    speed->gbps = TPV_MAX(speed->gbps, gbps);
    speed->attempts++;
    if (speed->attempts >= TPV_SPEED_ATTEMPTS || tpv_speed_verdict(settings, speed) == TPV_PASS)
        return false;
    tpv_sleep(PAUSE_SECONDS * speed->attempts);
    return true;
}

static void describe(const struct tpv_settings *settings, const struct tpv_speed *speed,
                     const char *what, char *text, size_t size)
{
    tpv_text_append(text, size, "%s is %.4g GB/s at best, %.0f%% of %.4g GB/s; the floor is %g%%",
                    what, speed->gbps, 100 * speed->gbps / speed->ceiling_gbps, speed->ceiling_gbps,
                    floor_percent(settings, speed));
    if (said(speed->witness))
        tpv_text_append(text, size, "; %s", speed->witness);
    if (said(speed->cause))
        tpv_text_append(text, size, "; a likely cause: %s", speed->cause);
}

void tpv_speed_report(const struct tpv_settings *settings, const struct tpv_speed *speed,
                      int peer_job_rank, const char *what, struct tpv_result *res)
{
    const enum tpv_verdict verdict = tpv_speed_verdict(settings, speed);
    char message[512] = "";
    char advice[256] = "";

    if (tpv_is_waived(&settings->waivers, speed->rule))
        tpv_result_note(res, "the rule %s is waived", tpv_ids[speed->rule].name);
    if (verdict == TPV_PASS)
        return;
    describe(settings, speed, what, message, sizeof message);
    tpv_text_append(
        advice, sizeof advice, "%s If this speed is normal here, change %s or waive %s.",
        said(speed->cause) ? "Remove that cause and test again." : "Test again on an idle node.",
        speed->rule == TPV_ID_MEMORY_BANDWIDTH ? "the memory thresholds"
                                               : tpv_threshold_name(failing_floor(speed->rule)),
        tpv_ids[speed->rule].name);
    tpv_result_add(
        res,
        TPV_FINDING(speed->rule, .verdict = verdict,
                    .remedy = verdict == TPV_HARDWARE ? NULL : advice,
                    .scope = peer_job_rank == TPV_SPEED_NO_PEER ? TPV_SCOPE_GPU : TPV_SCOPE_LINK,
                    .peer = peer_job_rank,
                    .evidence = { { "best_gbps", speed->gbps },
                                  { "ceiling_gbps", speed->ceiling_gbps },
                                  { "floor_percent", floor_percent(settings, speed) } }),
        "%s", message);
}

static int ascending(const void *a, const void *b)
{
    const double left = *(const double *)a;
    const double right = *(const double *)b;

    return (left > right) - (left < right);
}

int tpv_speed_timings(struct tpv_device *dev, int pairs, double *seconds, struct tpv_error *err)
{
    for (int i = 0; i < pairs; i++) {
        if (tpv_device_elapsed(dev, 2 * i, 2 * i + 1, &seconds[i], err) < 0)
            return -1;
        seconds[i] = TPV_MAX(seconds[i], 1e-9);
    }
    qsort(seconds, (size_t)pairs, sizeof *seconds, ascending);
    return 0;
}
