/* The rules for a card's PCIe link, and for the error counters of any PCIe device. */
#include "rank/health/judge.h"

#include <inttypes.h>
#include <math.h>

#define REPLAYS_PER_GTS_AND_MINUTE 0.06

/* The narrowest slot that clouds give a card. */
#define CLOUD_LANES 8

/* Such a GPU has all of its lanes wired, and does not slow its link to save power. */
static bool is_module(const struct tpv_snapshot *now)
{
    return now->nvlink.switched || now->form == TPV_FORM_MODULE ||
           (now->form == TPV_FORM_EITHER && now->nvlink.up > 0 && now->nvlink.down == 0);
}

/* What shows that the link should be wider, or NULL. NVML's maximum is only the chip's. */
static const char *find_witness(const struct tpv_snapshot *now, double declared)
{
    if ((double)now->pcie.width.value < declared)
        return ", fewer than the site expects";
    if (is_module(now) && !(now->guest && (now->pcie.c2c || now->nvlink.up == 0)))
        return "";
    if (now->pcie.like_width > now->pcie.width.value && !now->guest)
        return ", and a card of the same model has more";
    return NULL;
}

static void judge_width(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    const struct tpv_pcie_state *pcie = &now->pcie;
    const uint64_t width = pcie->width.value;
    /* A link that has dropped its speed to save power may have dropped lanes as well. */
    const bool dozing =
        !judge->loaded && !is_module(now) && pcie->generation.value < pcie->max_generation.value;

    if (!tpv_judge_has(judge, TPV_ID_PCIE_WIDTH, pcie->width))
        return;

    const double declared = tpv_judge_threshold(judge, TPV_THRESHOLD_PCIE_LANES);
    const uint64_t most = TPV_MAX(pcie->max_width.value, (uint64_t)TPV_MIN(declared, 32));
    const char *witness = find_witness(now, declared);
    if (width == 0 || width >= most || (declared > 0 && (double)width >= declared))
        return;
    if (!witness && now->guest && width >= CLOUD_LANES && pcie->like_width <= width) {
        tpv_result_note(judge->res, "the virtual machine gives the GPU %" PRIu64 " PCIe lanes",
                        width);
        return;
    }
    tpv_judge_find(
        judge,
        TPV_FINDING(
            TPV_ID_PCIE_WIDTH, .verdict = witness && !dozing ? TPV_HARDWARE : TPV_WARN,
            .remedy = witness ? NULL
                              : "Reseat the GPU, and check its riser. If card or slot is "
                                "wired so, declare it with the threshold pcie-lanes.",
            .evidence = { TPV_FIGURE("width_lanes", width), TPV_FIGURE("max_width_lanes", most) }),
        "the PCIe link width is x%" PRIu64 " of x%" PRIu64 "%s%s%s", width, most,
        now->guest ? " in a virtual machine" : "", dozing ? " while the link is idle" : "",
        witness ? witness : "");
}

static void judge_speed(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    const uint64_t generation = now->pcie.generation.value, most = now->pcie.max_generation.value;

    if (is_module(now) && tpv_judge_has(judge, TPV_ID_PCIE_SPEED, now->pcie.generation) &&
        generation > 0 && generation < most)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_PCIE_SPEED,
                                   .evidence = { TPV_FIGURE("generation_number", generation),
                                                 TPV_FIGURE("max_generation_number", most) }),
                       "the PCIe link runs at generation %" PRIu64 " of %" PRIu64, generation,
                       most);
}

void tpv_judge_pcie(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    judge_width(judge, now);
    judge_speed(judge, now);
    tpv_judge_has(judge, TPV_ID_PCIE_REPLAYS, now->pcie.replays);
}

/* A rate is taken over its whole unit of time at least, or one event in a short run would do. */
static void judge_replays(struct tpv_judge *judge, const struct tpv_pcie_state *before,
                          const struct tpv_pcie_state *after, double seconds)
{
    const uint64_t replays = tpv_growth(before->replays, after->replays);
    const double gts = tpv_pcie_gts((unsigned)after->max_generation.value);
    const double per_minute =
        ceil(REPLAYS_PER_GTS_AND_MINUTE * gts * (double)after->max_width.value);
    const double limit = tpv_judge_threshold(judge, TPV_THRESHOLD_PCIE_REPLAYS);
    const double minutes = TPV_MAX(seconds / 60, 1);
    const bool fast = per_minute > 0 && (double)replays > per_minute * minutes;
    /* The limit is for a short test: a burn-in at a tolerable rate would reach it too. */
    const bool many = (double)replays > limit && (fast || minutes <= 1);

    if (many || fast)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_PCIE_REPLAYS, .verdict = many ? TPV_HARDWARE : TPV_WARN,
                                   .evidence = { TPV_FIGURE("replays", replays),
                                                 TPV_FIGURE("watched_seconds", seconds) }),
                       "%" PRIu64 " PCIe replays during the run", replays);
}

static void find_errors(struct tpv_judge *judge, enum tpv_verdict verdict, uint64_t count,
                        const char *kind, const char *where)
{
    tpv_judge_find(judge,
                   TPV_FINDING(TPV_ID_PCIE_ERRORS, .verdict = verdict,
                               .evidence = { TPV_FIGURE("errors", count) }),
                   "%" PRIu64 " %s PCIe error%s during the run%s", count, kind,
                   count == 1 ? "" : "s", where);
}

void tpv_judge_pcie_errors(struct tpv_judge *judge, const struct tpv_pcie_errors *before,
                           const struct tpv_pcie_errors *after, double seconds, const char *where)
{
    const uint64_t fatal = tpv_growth(before->fatal, after->fatal);
    const uint64_t nonfatal = tpv_growth(before->nonfatal, after->nonfatal);
    const uint64_t corrected = tpv_growth(before->correctable, after->correctable);

    if (tpv_known(after->correctable))
        tpv_judge_count(judge, TPV_ID_PCIE_ERRORS);
    if (fatal)
        find_errors(judge, TPV_HARDWARE, fatal, "fatal", where);
    else if (nonfatal)
        find_errors(judge, TPV_WARN, nonfatal, "uncorrected", where);
    else if ((double)corrected >
             tpv_judge_threshold(judge, TPV_THRESHOLD_PCIE_ERRORS) * TPV_MAX(seconds / 60, 1))
        find_errors(judge, TPV_WARN, corrected, "corrected", where);
}

void tpv_judge_pcie_growth(struct tpv_judge *judge, const struct tpv_snapshot *before,
                           const struct tpv_snapshot *after)
{
    const double seconds = after->taken - before->taken;

    judge_replays(judge, &before->pcie, &after->pcie, seconds);
    tpv_judge_pcie_errors(judge, &before->pcie.errors, &after->pcie.errors, seconds, "");
    tpv_judge_again(judge);
    tpv_judge_pcie_errors(judge, &before->pcie.kernel_errors, &after->pcie.kernel_errors, seconds,
                          "");
}
