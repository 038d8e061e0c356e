/* The snapshot of one card. */
#include "common/base/clock.h"
#include "rank/health/nvml/query.h"

#include <string.h>

#define SLOWDOWN_SAMPLES 10
#define SLOWDOWN_PAUSE 0.05

static void probe_rows(struct tpv_probe *probe, struct tpv_memory_state *out)
{
    unsigned corrected = 0, rows = 0, pending = 0, failure = 0;
    const enum tpv_answer answer =
        TPV_ASK(probe, GetRemappedRows, &corrected, &rows, &pending, &failure);
    const struct tpv_field_query fields[] = {
        { TPV_FIELD_REMAPPED_ROWS, 0, &out->remapped_rows },
        { TPV_FIELD_REMAP_PENDING, 0, &out->remap_pending },
        { TPV_FIELD_REMAP_FAILURE, 0, &out->remap_failure },
    };

    out->remapped_rows = tpv_reading(answer, rows);
    out->remap_pending = tpv_reading(answer, pending);
    out->remap_failure = tpv_reading(answer, failure);
    tpv_probe_fields(probe, fields, TPV_COUNT(fields));
}

static struct tpv_reading count_pages(struct tpv_probe *probe, nvmlPageRetirementCause_t cause)
{
    unsigned long long addresses[256];
    unsigned count = TPV_COUNT(addresses);
    const enum tpv_answer answer = TPV_ASK(probe, GetRetiredPages, cause, &count, addresses);

    return tpv_reading(answer, count);
}

static void probe_pages(struct tpv_probe *probe, struct tpv_memory_state *out)
{
    struct tpv_reading single = { 0 }, twin = { 0 };
    const struct tpv_field_query fields[] = {
        { TPV_FIELD_RETIRED_SINGLE, 0, &single },
        { TPV_FIELD_RETIRED_DOUBLE, 0, &twin },
        { TPV_FIELD_RETIRED_PENDING, 0, &out->retirement_pending },
    };

    TPV_READ(out->retirement_pending, nvmlEnableState_t, probe, GetRetiredPagesPendingStatus,
             &value);
    tpv_probe_fields(probe, fields, TPV_COUNT(fields));
    if (!tpv_known(single) && tpv_known(out->retirement_pending)) {
        single = count_pages(probe, NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS);
        twin = count_pages(probe, NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR);
    }
    out->retired_pages =
        tpv_reading(tpv_known(twin) ? TPV_KNOWN : single.answer, single.value + twin.value);
}

static void probe_memory(struct tpv_probe *probe, struct tpv_memory_state *out)
{
    struct tpv_nvml_sram_v1 sram = { .version = TPV_NVML_VERSION(sram, 1) };
    struct tpv_nvml_repair_v1 repair = { .version = TPV_NVML_VERSION(repair, 1) };
    enum tpv_answer answer;

    TPV_READ(out->uncorrected, unsigned long long, probe, GetTotalEccErrors,
             NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC, &value);
    answer = TPV_ASK(probe, GetSramEccErrorStatus, &sram);
    out->sram_threshold = tpv_reading(answer, sram.threshold_exceeded);
    answer = TPV_ASK(probe, GetRepairStatus, &repair);
    out->repair_pending = tpv_reading(answer, repair.channel_pending || repair.tpc_pending);
    TPV_READ(out->unrepairable, unsigned, probe, GetUnrepairableMemoryFlag_v1, &value);
    probe_rows(probe, out);
    probe_pages(probe, out);
}

static uint64_t hardware_reasons(struct tpv_probe *probe)
{
    struct tpv_reading reasons;

    TPV_READ(reasons, unsigned long long, probe, GetClockReasons, &value);
    return reasons.value & TPV_CLOCKS_HARDWARE;
}

static bool all_slowed(const struct tpv_inventory *inventory, uint64_t reasons)
{
    for (int i = 0; i < inventory->count; i++) {
        struct tpv_probe other = tpv_probe_of(&inventory->cards[i]);

        if (hardware_reasons(&other) != reasons)
            return false;
    }
    return inventory->count > 1;
}

static void probe_clocks(struct tpv_probe *probe, const struct tpv_inventory *inventory,
                         struct tpv_clock_state *out)
{
    TPV_READ(out->reasons, unsigned long long, probe, GetClockReasons, &value);
    out->held = out->reasons.value & TPV_CLOCKS_HARDWARE;
    for (int i = 1; out->held && i < SLOWDOWN_SAMPLES; i++) {
        tpv_sleep(SLOWDOWN_PAUSE);
        out->held = hardware_reasons(probe);
    }
    if (out->held && all_slowed(inventory, out->held))
        out->alike = inventory->count;
}

static unsigned widest_like(const struct tpv_inventory *inventory, const struct tpv_card *card)
{
    uint64_t widest = 0;

    for (const struct tpv_card *other = inventory->cards;
         other < inventory->cards + inventory->count; other++) {
        struct tpv_probe probe = tpv_probe_of(other);
        struct tpv_reading width;

        if (other == card || strcmp(other->gpu.name, card->gpu.name) != 0)
            continue;
        TPV_READ(width, unsigned, &probe, GetCurrPcieLinkWidth, &value);
        widest = TPV_MAX(widest, width.value);
    }
    return (unsigned)widest;
}

void tpv_probe_pcie(struct tpv_probe *probe, const struct tpv_inventory *inventory,
                    const struct tpv_card *card, struct tpv_pcie_state *out)
{
    struct tpv_reading c2c = { 0 };

    TPV_READ(out->generation, unsigned, probe, GetCurrPcieLinkGeneration, &value);
    TPV_READ(out->max_generation, unsigned, probe, GetMaxPcieLinkGeneration, &value);
    TPV_READ(out->width, unsigned, probe, GetCurrPcieLinkWidth, &value);
    TPV_READ(out->max_width, unsigned, probe, GetMaxPcieLinkWidth, &value);
    if (out->width.value >= out->max_width.value &&
        out->generation.value >= out->max_generation.value)
        return;
    tpv_probe_fields(probe, &(struct tpv_field_query){ TPV_FIELD_C2C_ACTIVE, 0, &c2c }, 1);
    out->c2c = c2c.value;

    /* Beside a Grace CPU the data goes over C2C, and some boards wire one lane for control. */
    if (out->c2c && out->width.value == 1) {
        out->max_width = out->width;
        out->max_generation = out->generation;
    }
    if (out->width.value < out->max_width.value)
        out->like_width = widest_like(inventory, card);
}

void tpv_probe_fabric(struct tpv_probe *probe, struct tpv_fabric_state *out)
{
    struct tpv_nvml_fabric_v3 newest = { .v2.version = TPV_NVML_VERSION(newest, 3) };
    struct tpv_nvml_fabric_v2 *info = &newest.v2;
    enum tpv_answer answer = TPV_ASK(probe, GetGpuFabricInfoV, info);

    if (answer != TPV_KNOWN) {
        info->version = TPV_NVML_VERSION(*info, 2);
        answer = TPV_ASK(probe, GetGpuFabricInfoV, info);
    }
    out->summary = newest.summary;
    out->health = tpv_reading(answer, info->health);
    if (answer == TPV_MISSING)
        answer = TPV_ASK(probe, GetGpuFabricInfo, &info->v1);
    out->state = tpv_reading(answer, info->v1.state);
    out->status = out->state.value == TPV_FABRIC_COMPLETED ? (int)info->v1.status : 0;
    memcpy(out->cluster, info->v1.cluster, sizeof out->cluster);
    out->clique = info->v1.clique;
}

static bool any_registered(const struct tpv_inventory *inventory, const struct tpv_card *except)
{
    for (const struct tpv_card *other = inventory->cards;
         other < inventory->cards + inventory->count; other++) {
        struct tpv_probe probe = tpv_probe_of(other);
        struct tpv_fabric_state fabric;

        if (other == except)
            continue;
        tpv_probe_fabric(&probe, &fabric);
        if (fabric.state.value == TPV_FABRIC_COMPLETED)
            return true;
    }
    return false;
}

static void probe_recovery(struct tpv_probe *probe, struct tpv_reading *action)
{
    struct tpv_reading reset = { 0 }, drain = { 0 };
    const struct tpv_field_query older[] = {
        { TPV_FIELD_RESET_REQUIRED, 0, &reset },
        { TPV_FIELD_DRAIN_REQUIRED, 0, &drain },
    };

    tpv_probe_fields(probe, &(struct tpv_field_query){ TPV_FIELD_RECOVERY_ACTION, 0, action }, 1);
    if (tpv_known(*action))
        return;
    tpv_probe_fields(probe, older, TPV_COUNT(older));
    if (tpv_known(reset) || tpv_known(drain))
        *action = tpv_reading(TPV_KNOWN, reset.value   ? TPV_RECOVERY_RESET
                                         : drain.value ? TPV_RECOVERY_DRAIN_AND_RESET
                                                       : TPV_RECOVERY_NONE);
}

/* These fields have moved, and their other numbers belong to settings. So both are tried only where
 * the driver's branch is unknown. */
static void probe_slowed_times(struct tpv_probe *probe, int driver, struct tpv_clock_state *out)
{
    const struct tpv_field_query fields[] = {
        { TPV_FIELD_THERMAL_NS, 0, &out->thermal_ns },
        { TPV_FIELD_BRAKE_NS, 0, &out->brake_ns },
        { TPV_FIELD_THERMAL_NS_575, 0, &out->thermal_ns },
        { TPV_FIELD_BRAKE_NS_575, 0, &out->brake_ns },
    };

    if (driver == 0 || driver >= 590)
        tpv_probe_fields(probe, fields, 2);
    if (driver == 0 || (driver >= 575 && driver < 590))
        tpv_probe_fields(probe, fields + 2, 2);
}

void tpv_collect_snapshot(const struct tpv_inventory *inventory, const struct tpv_card *card,
                          struct tpv_snapshot *out)
{
    struct tpv_probe probe = tpv_probe_of(card);
    const struct tpv_field_query fields[] = {
        { TPV_FIELD_PCIE_REPLAYS, 0, &out->pcie.replays },
        { TPV_FIELD_PCIE_CORRECTABLE, 0, &out->pcie.errors.correctable },
        { TPV_FIELD_PCIE_NONFATAL, 0, &out->pcie.errors.nonfatal },
        { TPV_FIELD_PCIE_FATAL, 0, &out->pcie.errors.fatal },
    };

    *out = (struct tpv_snapshot){ .taken = tpv_now(), .mig = card->mig, .guest = card->guest };
    TPV_READ(out->pcie.replays, unsigned, &probe, GetPcieReplayCounter, &value);
    tpv_probe_fields(&probe, fields, TPV_COUNT(fields));
    probe_recovery(&probe, &out->recovery_action);
    probe_slowed_times(&probe, inventory->driver, &out->clocks);

    /* The fabric comes first: links that are read after a registration have had their training. */
    tpv_probe_fabric(&probe, &out->fabric);
    if (out->fabric.state.value == TPV_FABRIC_STARTING)
        out->fabric.others_registered = any_registered(inventory, card);
    if (!card->mig)
        tpv_probe_nvlinks(&probe, inventory, card, &out->nvlink);
    probe_memory(&probe, &out->memory);
    tpv_probe_pcie(&probe, inventory, card, &out->pcie);
    probe_clocks(&probe, inventory, &out->clocks);
    out->trouble = probe.trouble;
}
