#include "common/config/time_limits.h"

/* Up to this many ranks, the level's own limits leave room for NCCL's start. */
#define FEW_RANKS 2

/* The first trial makes several communicators, and the rest is for a diagnosis. */
#define STARTS_IN_A_RUN 6

#define LONGEST_RESERVE 5.0
#define USUAL_PATIENCE 30.0
#define SLOW_START_FACTOR 3

/* Published starts took 150 s at several thousand GPUs, and 265 s at 96,000. This allows 8 s for
 * the first doubling past FEW_RANKS, 10 s more for the second, and so on: 144 s at 1,024 ranks, and
 * 260 s at 16,384. */
static double start_allowance(int ranks)
{
    int seconds = 0;

    for (int reach = FEW_RANKS, step = 8; reach < ranks; reach *= 2, step += 2)
        seconds += step;
    return seconds;
}

struct tpv_time_limits tpv_time_limits(const struct tpv_settings *settings, int ranks)
{
    const bool burns_in =
        settings->checks & TPV_CHECK_BIT(tpv_catalog_with_role(TPV_USES_DURATION));
    const double timeout = settings->timeout, start = start_allowance(ranks);
    const double for_checks = timeout - (burns_in ? settings->duration : 0);
    const double patience = TPV_MAX(TPV_MIN(timeout / 6, USUAL_PATIENCE), for_checks / 10);
    const double whole = timeout + (settings->has_timeout ? 0 : STARTS_IN_A_RUN * start);
    const double to_start = SLOW_START_FACTOR * patience;

    /* Within a short timeout, a driver that hangs as it starts must still be looked into. */
    return (struct tpv_time_limits){
        .timeout = whole,
        .patience = patience,
        .start_patience = TPV_MAX(to_start, TPV_MIN(to_start + start, whole / 2)),
    };
}

double tpv_trials_deadline(double started, double due)
{
    return due - TPV_MIN((due - started) / 8, LONGEST_RESERVE);
}
