/* The rules for a card's recovery action, memory and clocks. */
#include "rank/health/judge.h"

#include <inttypes.h>
#include <stdio.h>

static bool needs_recovery(struct tpv_reading action)
{
    return action.value == TPV_RECOVERY_RESET || action.value == TPV_RECOVERY_REBOOT ||
           action.value == TPV_RECOVERY_DRAIN_AND_RESET;
}

static void judge_recovery(struct tpv_judge *judge, struct tpv_reading action)
{
    static const struct {
        const char *what, *remedy;
    } actions[] = {
        [TPV_RECOVERY_RESET] = { "a GPU reset", "Reset the GPU." },
        [TPV_RECOVERY_REBOOT] = { "a node reboot", "Reboot the node." },
        [TPV_RECOVERY_DRAIN_PEERS] = { "a pause in peer traffic",
                                       "Stop work that uses peer access, and check again." },
        [TPV_RECOVERY_DRAIN_AND_RESET] = { "a drain and reset",
                                           "Stop all work on the GPU and reset it." },
        [TPV_RECOVERY_IMEX] = { "a recovery of the IMEX domain",
                                "End the jobs of the NVLink domain, and restart nvidia-imex on its "
                                "nodes." },
    };
    const enum tpv_id rule = TPV_ID_RECOVERY_ACTION;

    if (!tpv_judge_has(judge, rule, action) || action.value == TPV_RECOVERY_NONE)
        return;
    if (action.value < TPV_COUNT(actions))
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_RECOVERY_ACTION,
                                   .verdict = needs_recovery(action)              ? TPV_HARDWARE
                                              : action.value == TPV_RECOVERY_IMEX ? TPV_SETUP
                                                                                  : TPV_WARN,
                                   .remedy = actions[action.value].remedy,
                                   .evidence = { TPV_FIGURE("action_code", action.value) }),
                       "the driver's recovery action is %s", actions[action.value].what);
    else
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_RECOVERY_ACTION, .verdict = TPV_WARN,
                                   .remedy = "See what nvidia-smi -q says.",
                                   .evidence = { TPV_FIGURE("action_code", action.value) }),
                       "the driver asks for the unknown recovery action %" PRIu64, action.value);
}

static void judge_flag(struct tpv_judge *judge, enum tpv_id rule, struct tpv_reading flag,
                       const char *remedy, const char *message)
{
    if (tpv_judge_has(judge, rule, flag) && flag.value)
        tpv_judge_find(judge, TPV_FINDING(rule, .remedy = remedy), "%s", message);
}

static void judge_total(struct tpv_judge *judge, enum tpv_id rule, struct tpv_reading total,
                        enum tpv_threshold threshold, const char *what)
{
    if (!tpv_judge_has(judge, rule, total))
        return;

    const double limit = tpv_judge_threshold(judge, threshold);
    if (total.value > 0 && (double)total.value >= limit)
        tpv_judge_find(judge,
                       TPV_FINDING(rule, .evidence = { TPV_FIGURE("count", total.value),
                                                       TPV_FIGURE("limit_count", limit) }),
                       "%" PRIu64 " %s, and the limit is %g", total.value, what, limit);
}

static void judge_memory(struct tpv_judge *judge, const struct tpv_memory_state *memory)
{
    if (tpv_judge_has(judge, TPV_ID_ECC, memory->uncorrected) && memory->uncorrected.value)
        tpv_judge_find(
            judge,
            TPV_FINDING(TPV_ID_ECC, .evidence = { TPV_FIGURE("uncorrected_errors",
                                                             memory->uncorrected.value) }),
            "%" PRIu64 " uncorrected ECC error%s since the driver loaded",
            memory->uncorrected.value, memory->uncorrected.value == 1 ? "" : "s");
    judge_flag(judge, TPV_ID_SRAM, memory->sram_threshold, NULL,
               "uncorrectable SRAM errors have exceeded their threshold");
    judge_flag(judge, TPV_ID_REMAP_FAILURE, memory->remap_failure, NULL, "a row remap has failed");
    judge_total(judge, TPV_ID_REMAP_FAILURE, memory->remapped_rows, TPV_THRESHOLD_REMAPPED_ROWS,
                "rows are remapped for uncorrectable errors");
    judge_flag(judge, TPV_ID_REMAP_PENDING, memory->remap_pending, NULL, "a row remap is pending");
    judge_flag(judge, TPV_ID_REPAIR, memory->repair_pending, NULL,
               "a channel or TPC repair is pending");
    judge_flag(judge, TPV_ID_REPAIR, memory->unrepairable, "Replace the GPU.",
               "the GPU has unrepairable memory");
    judge_total(judge, TPV_ID_RETIRED_PAGES, memory->retired_pages, TPV_THRESHOLD_RETIRED_PAGES,
                "memory pages are retired");
    judge_flag(judge, TPV_ID_RETIRED_PAGES, memory->retirement_pending, "Reboot the node.",
               "a page retirement is pending");
}

static const char *slowdown_cause(uint64_t reasons)
{
    if (reasons & TPV_CLOCKS_BRAKE)
        return reasons & TPV_CLOCKS_THERMAL ? "power brake and thermal slowdown" : "power brake";
    return reasons & TPV_CLOCKS_THERMAL ? "thermal slowdown" : "slowdown";
}

const char *tpv_slowdown_remedy(uint64_t reasons, bool whole_node)
{
    static const char *const remedies[][2] = {
        { "Check the GPU's cooling and power supply.",
          "Check the chassis: its cooling and power delivery." },
        { "Check the GPU's cooling.", "Check the cooling of the chassis." },
        { "Check the GPU's power supply and cabling.",
          "Check the node's power delivery: the power supplies and cabling of the chassis." },
    };
    const bool hot = reasons & (TPV_CLOCKS_THERMAL | TPV_CLOCKS_SOFT_THERMAL),
               braked = reasons & TPV_CLOCKS_BRAKE;

    return remedies[hot == braked ? 0 : hot ? 1 : 2][whole_node];
}

static void judge_clocks(struct tpv_judge *judge, const struct tpv_clock_state *clocks)
{
    const enum tpv_id rule = TPV_ID_SLOWDOWN;
    const uint64_t reasons = clocks->reasons.value;
    char where[48] = "";

    if (!tpv_judge_has(judge, rule, clocks->reasons))
        return;
    if (clocks->alike)
        snprintf(where, sizeof where, ", on all %d GPUs of the node", clocks->alike);
    if (clocks->held)
        tpv_judge_find(
            judge,
            TPV_FINDING(TPV_ID_SLOWDOWN, .remedy = tpv_slowdown_remedy(clocks->held, clocks->alike),
                        .evidence = { TPV_FIGURE("clock_reason_bits", clocks->held) }),
            "a hardware %s holds the clocks down%s", slowdown_cause(clocks->held), where);
    else if (reasons & TPV_CLOCKS_HARDWARE)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_SLOWDOWN, .verdict = TPV_WARN,
                                   .remedy = tpv_slowdown_remedy(reasons, false),
                                   .evidence = { TPV_FIGURE("clock_reason_bits", reasons) }),
                       "a hardware %s was active for a moment", slowdown_cause(reasons));
    else if (reasons & TPV_CLOCKS_SOFT_THERMAL)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_SLOWDOWN, .verdict = TPV_WARN,
                                   .remedy = tpv_slowdown_remedy(TPV_CLOCKS_THERMAL, false),
                                   .evidence = { TPV_FIGURE("clock_reason_bits", reasons) }),
                       "a software thermal slowdown is lowering the clocks");
}

void tpv_judge_state(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    judge_recovery(judge, now->recovery_action);
    judge_memory(judge, &now->memory);
    judge_clocks(judge, &now->clocks);
    tpv_judge_pcie(judge, now);
    tpv_judge_nvlinks(judge, now);
    tpv_judge_fabric(judge, now);
}

void tpv_judge_growth(struct tpv_judge *judge, const struct tpv_snapshot *before,
                      const struct tpv_snapshot *after)
{
    const uint64_t thermal = tpv_growth(before->clocks.thermal_ns, after->clocks.thermal_ns);
    const uint64_t brake = tpv_growth(before->clocks.brake_ns, after->clocks.brake_ns);
    const uint64_t reasons = (thermal ? TPV_CLOCKS_THERMAL : 0) | (brake ? TPV_CLOCKS_BRAKE : 0);

    tpv_judge_has(judge, TPV_ID_SLOWDOWN, after->clocks.brake_ns);
    if (reasons && judge->found[TPV_ID_SLOWDOWN] == TPV_PASS)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_SLOWDOWN, .verdict = TPV_WARN,
                                   .remedy = tpv_slowdown_remedy(reasons, false),
                                   .evidence = { TPV_FIGURE(
                                       "slowed_seconds", (double)TPV_MAX(thermal, brake) / 1e9) }),
                       "a hardware %s was active for %.3g s of the run", slowdown_cause(reasons),
                       (double)TPV_MAX(thermal, brake) / 1e9);
    tpv_judge_nvlink_growth(judge, before, after);
    tpv_judge_pcie_growth(judge, before, after);
}

bool tpv_rated_errors_grew(const struct tpv_snapshot *before, const struct tpv_snapshot *after)
{
    return tpv_growth(before->pcie.replays, after->pcie.replays) ||
           tpv_growth(before->pcie.errors.correctable, after->pcie.errors.correctable) ||
           tpv_growth(before->pcie.kernel_errors.correctable,
                      after->pcie.kernel_errors.correctable) ||
           tpv_nvlink_errors_grew(before, after);
}

bool tpv_snapshot_ailing(const struct tpv_snapshot *now)
{
    const struct tpv_memory_state *memory = &now->memory;
    const enum tpv_answer trouble = now->trouble.answer;

    return trouble == TPV_UNEXPECTED || trouble >= TPV_LOST ||
           needs_recovery(now->recovery_action) || memory->uncorrected.answer == TPV_UNEXPECTED ||
           memory->uncorrected.value || memory->remap_pending.value ||
           memory->remap_failure.value || memory->retirement_pending.value ||
           memory->repair_pending.value || memory->unrepairable.value;
}
