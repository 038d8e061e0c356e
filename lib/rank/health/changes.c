#include "rank/health/changes.h"

#include "common/base/clock.h"
#include "common/base/oom.h"
#include "common/base/sysfs.h"

#include <math.h>
#include <string.h>

#define GPU_COUNTERS 9

struct count {
    const char *name;
    struct tpv_reading reading;
    double per_minute; /* that a healthy part may gain */
};

static bool follows_a_job(const struct tpv_judge *judge)
{
    return judge->settings->when == TPV_WHEN_AFTER;
}

static const char *since_when(const struct tpv_judge *judge)
{
    return follows_a_job(judge) ? "the program started" : "the previous test";
}

/* A history has a clock for each part, since a prolog reads only its job's. */
static bool earlier_clock(const struct tpv_settings *settings, const char *part, double *began)
{
    const bool known =
        tpv_counter_find(settings->since, settings->when == TPV_WHEN_AFTER ? TPV_PART_NODE : part,
                         TPV_COUNTER_CLOCK, began);

    *began /= 1e3;
    return known;
}

bool tpv_gate_began(const struct tpv_settings *settings, double *began)
{
    return settings->when == TPV_WHEN_AFTER && earlier_clock(settings, TPV_PART_NODE, began);
}

/* 0 where that is no more than usual. A counter that has wrapped or been cleared has gained at
 * least what it now holds. */
static double gain(const struct tpv_judge *judge, const char *part, struct count count)
{
    const double now = (double)count.reading.value;
    double before, began;

    if (!tpv_counter_find(judge->settings->since, part, count.name, &before))
        return 0;

    const double minutes =
        earlier_clock(judge->settings, part, &began) ? (tpv_now() - began) / 60 : 1;
    const double gained = now >= before ? now - before : now;
    return gained > count.per_minute * fmax(minutes, 1) ? gained : 0;
}

static void hand_in(struct tpv_result *res, const char *part, struct count count, bool first)
{
    if (first || count.reading.value)
        TPV_PUSH(
            &res->pool, res->counters,
            { NULL, tpv_pool_text(&res->pool, part), count.name, (double)count.reading.value });
}

static struct tpv_reading in_seconds(struct tpv_reading nanoseconds)
{
    return (struct tpv_reading){ nanoseconds.answer, nanoseconds.value / 1000000000 };
}

static void count_gpu(const struct tpv_settings *settings, const struct tpv_snapshot *now,
                      struct count out[GPU_COUNTERS])
{
    const struct tpv_pcie_errors *own = &now->pcie.errors, *kernel = &now->pcie.kernel_errors;
    const double pcie = tpv_threshold(settings, TPV_THRESHOLD_PCIE_ERRORS);
    struct tpv_reading recoveries = { 0 }, crc = { 0 };

    for (const struct tpv_nvlink *link = now->nvlink.links;
         link < now->nvlink.links + TPV_MAX_NVLINKS; link++) {
        recoveries = tpv_sum(recoveries, tpv_sum(link->recoveries, link->failed_recoveries));
        crc = tpv_sum(crc, link->crc_errors);
    }

    const struct count counts[GPU_COUNTERS] = {
        { "uncorrected_errors", now->memory.uncorrected },
        { "remapped_rows", tpv_sum(now->memory.remapped_rows, now->memory.retired_pages) },
        { "pcie_uncorrected_errors",
          tpv_sum(tpv_sum(own->fatal, kernel->fatal), tpv_sum(own->nonfatal, kernel->nonfatal)) },
        { "pcie_corrected_errors", tpv_sum(own->correctable, kernel->correctable), pcie },
        { "pcie_replays", now->pcie.replays, pcie },
        { "nvlink_recoveries", recoveries },
        { "nvlink_crc_errors", crc, 60 },
        { "thermal_slowdown_seconds", in_seconds(now->clocks.thermal_ns), 1 },
        { "power_brake_seconds", in_seconds(now->clocks.brake_ns), 1 },
    };
    memcpy(out, counts, sizeof counts);
}

void tpv_gpu_changes(struct tpv_judge *judge, const struct tpv_gpu *gpu,
                     const struct tpv_snapshot *first, const struct tpv_snapshot *last)
{
    struct count before[GPU_COUNTERS], after[GPU_COUNTERS];

    count_gpu(judge->settings, first, before);
    count_gpu(judge->settings, last->trouble.call ? first : last, after);
    for (int i = 0; i < GPU_COUNTERS; i++) {
        const double gained = gain(judge, gpu->uuid, before[i]);

        hand_in(judge->res, gpu->uuid, after[i], i == 0);
        if (gained > 0)
            tpv_judge_find(
                judge,
                TPV_FINDING(TPV_ID_COUNTERS_GREW, .evidence = { { "growth_count", gained } }),
                "%s grew by %.0f since %s", before[i].name, gained, since_when(judge));
    }
}

/* InfiniBand allows a link 120 symbol errors an hour. The transport's counters also grow where a
 * peer dies, so they say nothing of the node once the job is gone. */
static struct count count_port(const struct tpv_judge *judge, const struct tpv_port *port, int i)
{
    const struct tpv_port_counter *counter = &tpv_port_counters[i];
    struct count count = { counter->name, port->counters[i], counter->ceiling == 0xffff ? 2 : 0 };

    if (counter->place == TPV_IN_HW_COUNTERS)
        count.per_minute = follows_a_job(judge) ? (double)counter->tolerated : INFINITY;
    return count;
}

void tpv_port_changes(struct tpv_judge *judge, const struct tpv_port_use *use,
                      const struct tpv_port *first, const struct tpv_port *last)
{
    char part[sizeof first->device + 16];

    snprintf(part, sizeof part, "%s:%u", first->device, first->number);
    for (int i = 0; i < TPV_PORT_COUNTERS; i++) {
        const struct count before = count_port(judge, first, i);
        const double gained = gain(judge, part, before);
        const bool broke_job = i == TPV_PORT_LINK_DOWNED && follows_a_job(judge) && use->rdma;

        hand_in(judge->res, part,
                tpv_known(last->counters[i]) ? count_port(judge, last, i) : before, i == 0);
        if (gained > 0)
            tpv_judge_find(judge,
                           TPV_FINDING(broke_job ? TPV_ID_IB_COUNTERS : TPV_ID_COUNTERS_GREW,
                                       .remedy = tpv_ids[TPV_ID_IB_COUNTERS].remedy,
                                       .adapters = TPV_ONE_NAME(first->device),
                                       .evidence = { { "growth_count", gained } }),
                           "%s of %s port %u grew by %.0f since %s", before.name, first->device,
                           first->number, gained, since_when(judge));
    }
}

static struct tpv_reading node_oom_kills(const char *sysroot)
{
    char text[16384], value[32];
    struct tpv_reading kills = { TPV_KNOWN };

    if (tpv_file_text(text, sizeof text, "%s/proc/vmstat", sysroot) &&
        tpv_file_field(text, "oom_kill ", value, sizeof value))
        tpv_number(value, 10, &kills.value);
    return kills;
}

static void judge_kills(struct tpv_judge *judge, double own, double all)
{
    if (own > 0)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_PROGRAM_FAULT,
                                   .remedy = "Ask for more with --mem, or use less.",
                                   .evidence = { { "killed_count", own } }),
                       "the kernel killed %.0f of the job's processes at its memory limit", own);
    else if (all > 0)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_COUNTERS_GREW,
                                   .remedy = "If they were this job's, ask for more with --mem.",
                                   .evidence = { { "killed_count", all } }),
                       "the kernel has killed %.0f of the node's processes for lack of memory "
                       "since the program started",
                       all);
}

void tpv_node_changes(struct tpv_judge *judge, double began)
{
    const char *sysroot = judge->settings->sysroot;
    const struct count clock = { TPV_COUNTER_CLOCK, { TPV_KNOWN, (uint64_t)(began * 1e3) } };
    const struct count all = { "oom_kills", node_oom_kills(sysroot) };
    const struct count own = { "oom_kills", { TPV_KNOWN, tpv_job_oom_kills(sysroot) } };

    hand_in(judge->res, TPV_PART_NODE, clock, true);
    hand_in(judge->res, TPV_PART_NODE, all, false);
    if (!judge->settings->prolog)
        hand_in(judge->res, TPV_PART_JOB, own, true);
    if (follows_a_job(judge))
        judge_kills(judge, gain(judge, TPV_PART_JOB, own), gain(judge, TPV_PART_NODE, all));
}
