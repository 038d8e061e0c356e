/* The rules for a card's PCIe link, its NVLinks and its fabric. */
#include "common/base/text.h"
#include "rank/health/judge.h"

#include <inttypes.h>
#include <math.h>

#define REPLAYS_PER_GTS_AND_MINUTE 0.06

static void judge_width(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    const struct tpv_pcie_state *pcie = &now->pcie;
    /* A link that has dropped its speed to save power may have dropped lanes as well. */
    const bool dozing = !judge->loaded && pcie->generation.value < pcie->max_generation.value;
    /* Clouds put lesser cards into narrow slots, but none that is wired for NVLink. */
    const bool unsure = pcie->slot_hidden && now->nvlink.up == 0;

    if (!tpv_judge_has(judge, TPV_ID_PCIE_WIDTH, pcie->width) || pcie->width.value == 0 ||
        pcie->width.value >= pcie->max_width.value)
        return;
    tpv_judge_find(
        judge,
        TPV_FINDING(TPV_ID_PCIE_WIDTH, .verdict = dozing || unsure ? TPV_WARN : TPV_HARDWARE,
                    .remedy =
                        unsure ? "If the host's slot is that narrow, waive pcie-width." : NULL,
                    .evidence = { TPV_FIGURE("width_lanes", pcie->width.value),
                                  TPV_FIGURE("max_width_lanes", pcie->max_width.value) }),
        "the PCIe link width is x%" PRIu64 " of x%" PRIu64 "%s%s", pcie->width.value,
        pcie->max_width.value, unsure ? " in a virtual machine" : "",
        dozing ? " while the link is idle" : "");
}

struct link_list {
    int count;
    char text[4 * TPV_MAX_NVLINKS];
};

static void add_link(struct link_list *list, unsigned link)
{
    tpv_text_append(list->text, sizeof list->text, "%s%u", list->count++ ? "," : "", link);
}

static struct link_list links_down(const struct tpv_nvlink_state *nvlink)
{
    struct link_list list = { 0 };

    for (unsigned i = 0; i < nvlink->count.value; i++)
        if (tpv_known(nvlink->links[i].up) && !nvlink->links[i].up.value)
            add_link(&list, i);
    return list;
}

static void find_too_few(struct tpv_judge *judge, const struct tpv_nvlink_state *nvlink,
                         const char *witness, int expected)
{
    const struct link_list down = links_down(nvlink);

    tpv_judge_find(
        judge,
        TPV_FINDING(TPV_ID_NVLINK_DOWN, .evidence = { TPV_FIGURE("up_links", nvlink->up),
                                                      TPV_FIGURE("expected_links", expected) }),
        "%d of %" PRIu64 " NVLinks are up, but %s %d%s%s", nvlink->up, nvlink->count.value, witness,
        expected,
        down.count == 0   ? ""
        : down.count == 1 ? "; down: link "
                          : "; down: links ",
        down.text);
}

/* Some links are down, and nothing says that they should be up. */
static void judge_unexplained(struct tpv_judge *judge, const struct tpv_nvlink_state *nvlink)
{
    static const char remedy[] = "Declare the right number with expect-nvlinks. If links are "
                                 "missing, reset the GPU and check the bridges.";

    if (nvlink->up == 0 && !judge->peers)
        tpv_result_note(judge->res, "NVLink is not in use");
    else if (nvlink->up == 0)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_NVLINK_DOWN, .verdict = TPV_WARN, .remedy = remedy,
                                   .evidence = { TPV_FIGURE("up_links", nvlink->up),
                                                 TPV_FIGURE("down_links", nvlink->down) }),
                       "NVLink is not in use: all %d links are down, so peers talk over PCIe",
                       nvlink->down);
    else if (nvlink->up == 12 && nvlink->down == 6 && !nvlink->switched)
        tpv_result_note(judge->res, "12 of 18 NVLinks are up, as on bridged cards");
    else
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_NVLINK_DOWN, .verdict = TPV_WARN, .remedy = remedy,
                                   .evidence = { TPV_FIGURE("up_links", nvlink->up),
                                                 TPV_FIGURE("down_links", nvlink->down) }),
                       "%d of %" PRIu64 " NVLinks are up; down: link%s %s", nvlink->up,
                       nvlink->count.value, nvlink->down == 1 ? "" : "s", links_down(nvlink).text);
}

static void judge_nvlinks(struct tpv_judge *judge, const struct tpv_nvlink_state *nvlink)
{
    const int expected = judge->settings->expect_nvlinks;
    const int at_most = (int)nvlink->count.value - nvlink->down; /* an unread link may be up */

    if (nvlink->up + nvlink->down == 0) {
        if (expected > 0)
            tpv_judge_find(
                judge,
                TPV_FINDING(TPV_ID_NVLINK_DOWN, .verdict = TPV_WARN,
                            .remedy = "Check expect-nvlinks: a virtual machine may hide the links.",
                            .evidence = { TPV_FIGURE("up_links", 0),
                                          TPV_FIGURE("expected_links", expected) }),
                "the site expects %d NVLinks, but the driver shows none", expected);
        tpv_result_note(judge->res, "NVLink rules skipped (the driver shows no links)");
        return;
    }
    tpv_judge_count(judge, TPV_ID_NVLINK_DOWN);
    if (expected >= 0)
        tpv_result_note(judge->res, "the site expects %d NVLinks", expected);
    if (at_most < expected && nvlink->beside_mig && !nvlink->switched && !nvlink->switched_peers)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_NVLINK_DOWN, .verdict = TPV_WARN,
                                   .remedy = "Check again with MIG off.",
                                   .evidence = { TPV_FIGURE("up_links", nvlink->up),
                                                 TPV_FIGURE("expected_links", expected) }),
                       "%d NVLinks are up and the site expects %d, but the rest may lead to a GPU "
                       "with MIG on",
                       nvlink->up, expected);
    else if (at_most < expected)
        find_too_few(judge, nvlink, "the site expects", expected);
    else if (expected < 0 && at_most < nvlink->switched_peers)
        find_too_few(judge, nvlink, "its like on the NVSwitch board have", nvlink->switched_peers);
    else if (expected < 0 && nvlink->down > 0)
        judge_unexplained(judge, nvlink);
}

static void judge_registration(struct tpv_judge *judge, const struct tpv_fabric_state *fabric)
{
    if (fabric->state.value == TPV_FABRIC_NOT_STARTED)
        tpv_judge_find(judge, TPV_FINDING(TPV_ID_FABRIC_REGISTRATION),
                       "fabric registration has not started");
    else if (fabric->state.value == TPV_FABRIC_STARTING)
        tpv_judge_find(
            judge,
            TPV_FINDING(TPV_ID_FABRIC_REGISTRATION, .verdict = TPV_UNTESTED,
                        .remedy = "Try again shortly, and read Fabric Manager's log if it lasts."),
            "fabric registration is still in progress");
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
    if (tpv_fabric_recovering(fabric))
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_FABRIC_HEALTH, .verdict = TPV_UNTESTED,
                                   .remedy = "Try again shortly."),
                       "the fabric is still in recovery");
}

void tpv_judge_links(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    const struct tpv_fabric_state *fabric = &now->fabric;

    judge_width(judge, now);
    tpv_judge_has(judge, TPV_ID_PCIE_REPLAYS, now->pcie.replays);
    if (now->mig)
        tpv_result_note(judge->res, "NVLink rules skipped (MIG is on)");
    else if (!now->trouble.call)
        judge_nvlinks(judge, &now->nvlink);
    if (!tpv_judge_has(judge, TPV_ID_FABRIC_REGISTRATION, fabric->state) ||
        fabric->state.value == TPV_FABRIC_NONE)
        return;
    judge_registration(judge, fabric);
    if (tpv_judge_has(judge, TPV_ID_FABRIC_HEALTH, fabric->health))
        judge_fabric_health(judge, fabric);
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

static void find_errors(struct tpv_judge *judge, const struct link_list *links,
                        enum tpv_verdict verdict, const char *what)
{
    if (links->count > 0)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_NVLINK_ERRORS, .verdict = verdict,
                                   .evidence = { TPV_FIGURE("affected_links", links->count) }),
                       "%s during the run on link%s %s", what, links->count == 1 ? "" : "s",
                       links->text);
}

bool tpv_rated_errors_grew(const struct tpv_snapshot *before, const struct tpv_snapshot *after)
{
    for (unsigned i = 0; i < before->nvlink.count.value; i++)
        if (tpv_growth(before->nvlink.links[i].crc_errors, after->nvlink.links[i].crc_errors))
            return true;
    return tpv_growth(before->pcie.replays, after->pcie.replays) > 0;
}

static void judge_nvlink_errors(struct tpv_judge *judge, const struct tpv_nvlink_state *before,
                                const struct tpv_nvlink_state *after, double seconds)
{
    struct link_list retried = { 0 }, noisy = { 0 }, faint = { 0 }, fallen = { 0 };
    const double limit = tpv_judge_threshold(judge, TPV_THRESHOLD_NVLINK_CRC) * TPV_MAX(seconds, 1);

    for (unsigned i = 0; i < before->count.value; i++) {
        const struct tpv_nvlink *was = &before->links[i], *is = &after->links[i];
        const uint64_t crc = tpv_growth(was->crc_errors, is->crc_errors);

        if (!was->up.value)
            continue;
        if (tpv_known(is->up) && !is->up.value)
            add_link(&fallen, i);
        else
            tpv_judge_has(judge, TPV_ID_NVLINK_ERRORS,
                          tpv_known(is->replays) ? is->replays : is->recoveries);
        if (tpv_growth(was->replays, is->replays) || tpv_growth(was->recoveries, is->recoveries))
            add_link(&retried, i);
        if (crc > 0)
            add_link((double)crc >= limit ? &noisy : &faint, i);
    }
    if (judge->found[TPV_ID_NVLINK_DOWN] != TPV_HARDWARE)
        find_errors(judge, &fallen, TPV_HARDWARE, "NVLink went down");
    find_errors(judge, &retried, TPV_HARDWARE, "NVLink replays or recoveries");
    find_errors(judge, &noisy, TPV_HARDWARE, "many NVLink CRC errors");
    find_errors(judge, &faint, TPV_WARN, "a few NVLink CRC errors");
}

void tpv_judge_link_growth(struct tpv_judge *judge, const struct tpv_snapshot *before,
                           const struct tpv_snapshot *after)
{
    const double seconds = after->taken - before->taken;

    judge_replays(judge, &before->pcie, &after->pcie, seconds);
    judge_nvlink_errors(judge, &before->nvlink, &after->nvlink, seconds);
}
