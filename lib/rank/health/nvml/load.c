/* What matters when a card is put to work: its ceilings, clocks, processes and events. */
#include "common/base/text.h"
#include "rank/health/nvml/query.h"

#include <stdio.h>

static void find_handicap(struct tpv_probe *probe, bool mig, char *out, size_t size)
{
    struct tpv_reading limit, usual, reasons;

    TPV_READ(limit, unsigned, probe, GetEnforcedPowerLimit, &value);
    TPV_READ(usual, unsigned, probe, GetPowerManagementDefaultLimit, &value);
    TPV_READ(reasons, unsigned long long, probe, GetClockReasons, &value);
    if (mig)
        tpv_text_copy(out, size, "the GPU is divided by MIG");
    else if (limit.value && limit.value < usual.value)
        snprintf(out, size, "the power limit is lowered to %u W from %u W",
                 (unsigned)limit.value / 1000, (unsigned)usual.value / 1000);
    else if (reasons.value & TPV_CLOCKS_PINNED)
        tpv_text_copy(out, size, "the clocks are pinned");
}

static double c2c_gbps(struct tpv_probe *probe)
{
    struct tpv_reading links = { 0 }, mbps = { 0 };
    const struct tpv_field_query fields[] = {
        { TPV_FIELD_C2C_COUNT, 0, &links },
        { TPV_FIELD_C2C_SPEED, 0, &mbps },
    };

    tpv_probe_fields(probe, fields, TPV_COUNT(fields));
    return (double)links.value * (double)mbps.value / 1000;
}

/* Cards and risers may be wired for half of the lanes, and a hypervisor hides the slot. */
static bool may_be_narrow_by_design(const struct tpv_settings *settings,
                                    const struct tpv_card *card, const struct tpv_pcie_state *pcie)
{
    if ((double)pcie->width.value < tpv_threshold(settings, TPV_THRESHOLD_PCIE_LANES))
        return false;
    return card->guest || (2 * pcie->width.value == pcie->max_width.value &&
                           pcie->like_width <= pcie->width.value &&
                           tpv_model_form(card->gpu.name) == TPV_FORM_CARD);
}

void tpv_collect_ceilings(const struct tpv_settings *settings,
                          const struct tpv_inventory *inventory, const struct tpv_card *card,
                          struct tpv_ceilings *out)
{
    struct tpv_probe probe = tpv_probe_of(card);
    struct tpv_reading mhz, bits;
    struct tpv_pcie_state pcie = { 0 };

    tpv_probe_pcie(&probe, inventory, card, &pcie);
    tpv_pcie_allow_for_slot(settings->sysroot, card->gpu.pci, &pcie);
    if (tpv_known(pcie.width) && may_be_narrow_by_design(settings, card, &pcie))
        pcie.max_width = pcie.width;
    TPV_READ(mhz, unsigned, &probe, GetMaxClockInfo, NVML_CLOCK_MEM, &value);
    TPV_READ(bits, unsigned, &probe, GetMemoryBusWidth, &value);

    const double coding = pcie.max_generation.value < 3 ? 8.0 / 10 : 128.0 / 130;
    *out = (struct tpv_ceilings){
        .memory_gbps = 2.0 * (double)mhz.value * (double)bits.value / 8 / 1000,
        .pcie_gbps = tpv_pcie_gts((unsigned)pcie.max_generation.value) *
                     (double)pcie.max_width.value * coding / 8,
        .nvlink_gbps = tpv_collect_nvlink_gbps(card, NULL),
        .c2c_gbps = c2c_gbps(&probe),
        .pcie_generation = (int)pcie.generation.value,
        .pcie_max_generation = (int)pcie.max_generation.value,
        .pcie_width = (int)pcie.width.value,
        .pcie_max_width = (int)pcie.max_width.value,
    };
    find_handicap(&probe, card->mig, out->handicap, sizeof out->handicap);
}

bool tpv_collect_sample(const struct tpv_card *card, struct tpv_load_sample *out)
{
    struct tpv_probe probe = tpv_probe_of(card);
    struct tpv_reading mhz, max_mhz, celsius, milliwatts, reasons;

    TPV_READ(reasons, unsigned long long, &probe, GetClockReasons, &value);
    TPV_READ(mhz, unsigned, &probe, GetClockInfo, NVML_CLOCK_SM, &value);
    TPV_READ(max_mhz, unsigned, &probe, GetMaxClockInfo, NVML_CLOCK_SM, &value);
    TPV_READ(celsius, unsigned, &probe, GetTemperature, NVML_TEMPERATURE_GPU, &value);
    TPV_READ(milliwatts, unsigned, &probe, GetPowerUsage, &value);
    *out = (struct tpv_load_sample){
        .sm_mhz = (unsigned)mhz.value,
        .max_sm_mhz = (unsigned)max_mhz.value,
        .celsius = (unsigned)celsius.value,
        .watts = (unsigned)milliwatts.value / 1000,
        .clock_reasons = reasons.value,
    };
    return tpv_known(reasons) || tpv_known(mhz);
}

int tpv_collect_occupants(void *handle, struct tpv_occupant out[TPV_MAX_OCCUPANTS])
{
    struct tpv_nvml_process processes[TPV_MAX_OCCUPANTS];
    unsigned count = TPV_MAX_OCCUPANTS;
    const nvmlReturn_t result = TPV_NVML(GetProcesses, handle, &count, processes);

    if (result == NVML_ERROR_INSUFFICIENT_SIZE) {
        out[0] = (struct tpv_occupant){ 0 }; /* too many to name, but busy for certain */
        return 1;
    }
    if (result != NVML_SUCCESS)
        return 0;
    count = TPV_MIN(count, TPV_MAX_OCCUPANTS);
    for (unsigned i = 0; i < count; i++)
        out[i] = (struct tpv_occupant){ processes[i].pid,
                                        processes[i].bytes == ~0ULL ? 0 : processes[i].bytes };
    return (int)count;
}

struct tpv_xid_listener *tpv_xid_listen(const struct tpv_card *card)
{
    struct tpv_probe probe = tpv_probe_of(card);
    nvmlEventSet_t set;

    if (card->trouble.call || TPV_NVML(EventSetCreate, &set) != NVML_SUCCESS)
        return NULL;
    if (TPV_ASK(&probe, RegisterEvents, nvmlEventTypeXidCriticalError, set) == TPV_KNOWN)
        return (struct tpv_xid_listener *)set;
    tpv_xid_stop((struct tpv_xid_listener *)set);
    return NULL;
}

bool tpv_xid_heard(struct tpv_xid_listener *listener, unsigned *xid)
{
    nvmlEventData_t event = { 0 };

    if (TPV_NVML(EventSetWait_v2, (nvmlEventSet_t)listener, &event, 0) != NVML_SUCCESS ||
        event.eventType != nvmlEventTypeXidCriticalError)
        return false;
    *xid = (unsigned)event.eventData;
    return true;
}

void tpv_xid_stop(struct tpv_xid_listener *listener)
{
    if (listener)
        (void)TPV_NVML(EventSetFree, (nvmlEventSet_t)listener);
}
