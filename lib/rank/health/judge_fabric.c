/* The rules for a card's place in its NVLink fabric. */
#include "rank/health/judge.h"

#define PARTITION_SHIFT 12
#define NO_PARTITION 2

/* The driver says "in progress" from its first call until Fabric Manager answers, be that never. */
static void judge_waiting(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    const bool others = now->fabric.others_registered;

    if (tpv_known(now->uptime) ? tpv_just_booted(now) : others)
        tpv_judge_find(
            judge,
            TPV_FINDING(TPV_ID_FABRIC_REGISTRATION, .verdict = TPV_UNTESTED,
                        .remedy = "Try again shortly, and read Fabric Manager's log if it lasts."),
            "fabric registration is still in progress");
    else if (others)
        tpv_judge_find(
            judge,
            TPV_FINDING(TPV_ID_FABRIC_REGISTRATION,
                        .remedy = "Read Fabric Manager's log, and reset the GPU."),
            "fabric registration stays in progress, although other GPUs have registered");
    else
        tpv_judge_find(judge, TPV_FINDING(TPV_ID_FABRIC_REGISTRATION),
                       "fabric registration stays in progress: Fabric Manager does not answer");
}

static void judge_registration(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    const struct tpv_fabric_state *fabric = &now->fabric;

    if (fabric->state.value == TPV_FABRIC_NOT_STARTED)
        tpv_judge_find(judge, TPV_FINDING(TPV_ID_FABRIC_REGISTRATION),
                       "fabric registration has not started");
    else if (fabric->state.value == TPV_FABRIC_STARTING)
        judge_waiting(judge, now);
    else if (fabric->status != 0)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_FABRIC_REGISTRATION,
                                   .evidence = { TPV_FIGURE("nvml_error_code", fabric->status) }),
                       "fabric registration has failed with NVML error %d", fabric->status);
}

static void judge_fabric_health(struct tpv_judge *judge, const struct tpv_fabric_state *fabric)
{
    const unsigned configuration = fabric->health.value >> 8 & 0xf;

    if (tpv_fabric_flag(fabric, TPV_FABRIC_DEGRADED))
        tpv_judge_find(judge, TPV_FINDING(TPV_ID_FABRIC_HEALTH),
                       "the fabric's bandwidth is degraded");
    if (tpv_fabric_flag(fabric, TPV_FABRIC_UNHEALTHY))
        tpv_judge_find(judge, TPV_FINDING(TPV_ID_FABRIC_HEALTH),
                       "a route of the fabric is unhealthy");
    if (configuration >= 2)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_FABRIC_HEALTH, .verdict = TPV_SETUP,
                                   .evidence = { TPV_FIGURE("configuration_code", configuration) }),
                       "the fabric's configuration is incorrect (code %u)", configuration);
    else if (fabric->state.value == TPV_FABRIC_COMPLETED &&
             (fabric->health.value >> PARTITION_SHIFT & 3) == NO_PARTITION)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_FABRIC_HEALTH, .verdict = TPV_SETUP,
                                   .remedy = "Have the administrator of the NVLink fabric add the "
                                             "GPU to a partition."),
                       "the GPU belongs to no partition of the fabric");
    if (tpv_fabric_recovering(fabric))
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_FABRIC_HEALTH, .verdict = TPV_UNTESTED,
                                   .remedy = "Try again shortly."),
                       "the fabric is still in recovery");
}

static void judge_summary(struct tpv_judge *judge, const struct tpv_fabric_state *fabric)
{
    const bool limited = fabric->summary == TPV_FABRIC_SUMMARY_LIMITED;

    if ((limited || fabric->summary == TPV_FABRIC_SUMMARY_UNHEALTHY) &&
        judge->found[TPV_ID_FABRIC_HEALTH] == TPV_PASS)
        tpv_judge_find(judge, TPV_FINDING(TPV_ID_FABRIC_HEALTH, .verdict = TPV_WARN),
                       "the driver says that the fabric %s, and gives no reason",
                       limited ? "has limited capacity" : "is unhealthy");
}

void tpv_judge_fabric(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    const struct tpv_fabric_state *fabric = &now->fabric;

    if (!tpv_judge_has(judge, TPV_ID_FABRIC_REGISTRATION, fabric->state) ||
        fabric->state.value == TPV_FABRIC_NONE)
        return;
    judge_registration(judge, now);
    if (!tpv_judge_has(judge, TPV_ID_FABRIC_HEALTH, fabric->health))
        return;
    judge_fabric_health(judge, fabric);
    judge_summary(judge, fabric);
}
