/* The rules for a card's NVLinks. */
#include "common/base/text.h"
#include "rank/health/judge.h"

#include <inttypes.h>

/* Healthy links recover a few times in their life, and have error rates far below these. */
#define MANY_RECOVERIES 50
#define HIGH_SYMBOL_BER 1e-12
#define HIGH_EFFECTIVE_BER 1e-9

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

/* How many links should be up, and who says so. */
struct link_quota {
    int links; /* 0: nothing tells */
    const char *witness;
};

/* Links that end at a GPU with MIG on are turned off. */
static bool may_end_at_mig(const struct tpv_nvlink_state *nvlink)
{
    return nvlink->beside_mig && !nvlink->switched && !nvlink->switched_peers;
}

static bool down_by_design(const struct tpv_snapshot *now)
{
    const struct tpv_nvlink_state *nvlink = &now->nvlink;

    if (nvlink->up == 0)
        return now->form != TPV_FORM_MODULE;
    return nvlink->up == now->capped_nvlinks ||
           (nvlink->up == 12 && nvlink->down == 6 && !nvlink->switched && !nvlink->meshed &&
            now->form != TPV_FORM_MODULE);
}

static struct link_quota quota_of(const struct tpv_settings *settings,
                                  const struct tpv_snapshot *now)
{
    const struct tpv_nvlink_state *nvlink = &now->nvlink;

    if (settings->expect_nvlinks >= 0)
        return (struct link_quota){ settings->expect_nvlinks, "the site expects" };
    if (nvlink->switched_peers)
        return (struct link_quota){ nvlink->switched_peers,
                                    "other GPUs of this model on the NVSwitch board have" };
    /* Cards of one model may have different bridges, but modules share a board. */
    if (nvlink->meshed_peers && now->form != TPV_FORM_CARD)
        return (struct link_quota){ nvlink->meshed_peers,
                                    "other GPUs of this model on the board have" };
    /* A virtual machine may be given only some of the switches. */
    if (nvlink->switched && !now->guest)
        return (struct link_quota){ now->capped_nvlinks ? now->capped_nvlinks
                                                        : (int)nvlink->count.value,
                                    "an NVSwitch board wires" };
    return (struct link_quota){ 0 };
}

bool tpv_nvlinks_lacking(const struct tpv_settings *settings, const struct tpv_snapshot *now)
{
    const struct tpv_nvlink_state *nvlink = &now->nvlink;
    const int at_most = (int)nvlink->count.value - nvlink->down; /* an unread link may be up */

    return nvlink->up + nvlink->down > 0 && at_most < quota_of(settings, now).links;
}

bool tpv_nvlinks_broken(const struct tpv_settings *settings, const struct tpv_snapshot *now)
{
    return !tpv_fabric_pending(&now->fabric) && !may_end_at_mig(&now->nvlink) &&
           (tpv_nvlinks_lacking(settings, now) ||
            (settings->expect_nvlinks < 0 && now->nvlink.down > 0 && !now->guest &&
             !down_by_design(now)));
}

static void judge_lacking(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    const struct tpv_nvlink_state *nvlink = &now->nvlink;
    const struct link_quota quota = quota_of(judge->settings, now);
    const struct link_list down = links_down(nvlink);
    struct tpv_finding draft = { TPV_ID_NVLINK_DOWN,
                                 .evidence = { TPV_FIGURE("up_links", nvlink->up),
                                               TPV_FIGURE("expected_links", quota.links) } };
    const char *excuse = "";

    if (may_end_at_mig(nvlink)) {
        draft.verdict = TPV_WARN;
        draft.remedy = "Check again with MIG off.";
        excuse = "; the rest may lead to a GPU with MIG on";
    } else if (tpv_fabric_pending(&now->fabric) || tpv_just_booted(now)) {
        draft.verdict = TPV_UNTESTED;
        draft.remedy = "Try again when the node has been up for some minutes and the GPU has "
                       "registered with its fabric.";
        excuse = "; they may still be training";
    }
    tpv_judge_find(judge, &draft, "%d of %" PRIu64 " NVLinks are up, but %s %d%s%s%s", nvlink->up,
                   nvlink->count.value, quota.witness, quota.links,
                   down.count == 0   ? ""
                   : down.count == 1 ? "; down: link "
                                     : "; down: links ",
                   down.text, excuse);
}

/* Some links are down, and nothing says that they should be up. */
static void judge_unexplained(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    const struct tpv_nvlink_state *nvlink = &now->nvlink;
    const struct tpv_finding draft = {
        TPV_ID_NVLINK_DOWN, TPV_WARN,
        "Declare the right number with expect-nvlinks. If links are missing, see that every GPU is "
        "there and that Fabric Manager runs, then reset the GPU and check the bridges.",
        .evidence = { TPV_FIGURE("up_links", nvlink->up), TPV_FIGURE("down_links", nvlink->down) }
    };

    if (nvlink->up == 0 && (!judge->peers || down_by_design(now)))
        tpv_result_note(judge->res, "NVLink is not in use");
    else if (nvlink->up == 0)
        tpv_judge_find(judge, &draft,
                       "NVLink is not in use: all %d links are down, so peers talk over PCIe",
                       nvlink->down);
    else if (down_by_design(now))
        tpv_result_note(judge->res, "%d of %" PRIu64 " NVLinks are up, as on %s", nvlink->up,
                        nvlink->count.value,
                        nvlink->up == now->capped_nvlinks ? "all of this model" : "bridged cards");
    else
        tpv_judge_find(judge, &draft, "%d of %" PRIu64 " NVLinks are up; down: link%s %s",
                       nvlink->up, nvlink->count.value, nvlink->down == 1 ? "" : "s",
                       links_down(nvlink).text);
}

static void find_errors(struct tpv_judge *judge, const struct link_list *links,
                        enum tpv_verdict verdict, const char *what)
{
    if (links->count > 0)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_NVLINK_ERRORS, .verdict = verdict,
                                   .evidence = { TPV_FIGURE("affected_links", links->count) }),
                       "%s on link%s %s", what, links->count == 1 ? "" : "s", links->text);
}

/* A link that flaps every few minutes shows in no short run. What most links share, such as the
 * restart of a switch, is not theirs. */
static void judge_history(struct tpv_judge *judge, const struct tpv_nvlink_state *nvlink)
{
    struct link_list flapping = { 0 }, noisy = { 0 };

    for (unsigned i = 0; i < nvlink->count.value; i++) {
        const struct tpv_nvlink *link = &nvlink->links[i];

        if (link->failed_recoveries.value || link->recoveries.value >= MANY_RECOVERIES)
            add_link(&flapping, i);
        if (link->symbol_ber > HIGH_SYMBOL_BER || link->effective_ber > HIGH_EFFECTIVE_BER)
            add_link(&noisy, i);
    }
    if (2 * flapping.count < nvlink->up)
        find_errors(judge, &flapping, TPV_WARN, "many or failed NVLink recoveries in the past");
    find_errors(judge, &noisy, TPV_WARN, "a high NVLink bit error rate");
}

void tpv_judge_nvlinks(struct tpv_judge *judge, const struct tpv_snapshot *now)
{
    const struct tpv_nvlink_state *nvlink = &now->nvlink;
    const int expected = judge->settings->expect_nvlinks;

    if (now->mig)
        tpv_result_note(judge->res, "NVLink rules skipped (MIG is on)");
    if (now->mig || now->trouble.call)
        return;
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
    if (tpv_nvlinks_lacking(judge->settings, now))
        judge_lacking(judge, now);
    else if (expected < 0 && nvlink->down > 0)
        judge_unexplained(judge, now);
    judge_history(judge, nvlink);
}

bool tpv_nvlink_errors_grew(const struct tpv_snapshot *before, const struct tpv_snapshot *after)
{
    for (unsigned i = 0; i < before->nvlink.count.value; i++)
        if (tpv_growth(before->nvlink.links[i].crc_errors, after->nvlink.links[i].crc_errors))
            return true;
    return false;
}

void tpv_judge_nvlink_growth(struct tpv_judge *judge, const struct tpv_snapshot *before,
                             const struct tpv_snapshot *after)
{
    struct link_list retried = { 0 }, noisy = { 0 }, faint = { 0 }, fallen = { 0 }, mended = { 0 };
    const double limit = tpv_judge_threshold(judge, TPV_THRESHOLD_NVLINK_CRC) *
                         TPV_MAX(after->taken - before->taken, 1);

    /* Links that train go up and down, and count errors. */
    if (tpv_fabric_pending(&before->fabric))
        return;
    for (unsigned i = 0; i < before->nvlink.count.value; i++) {
        const struct tpv_nvlink *was = &before->nvlink.links[i], *is = &after->nvlink.links[i];
        const uint64_t crc = tpv_growth(was->crc_errors, is->crc_errors);
        const uint64_t lesser = tpv_growth(was->lesser_errors, is->lesser_errors);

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
        else if (lesser > 0 && (double)lesser >= limit)
            add_link(&mended, i);
    }
    if (judge->found[TPV_ID_NVLINK_DOWN] != TPV_HARDWARE)
        find_errors(judge, &fallen, TPV_HARDWARE, "NVLink went down during the run");
    find_errors(judge, &retried, TPV_HARDWARE, "NVLink replays or recoveries during the run");
    find_errors(judge, &noisy, TPV_HARDWARE, "many NVLink CRC or symbol errors during the run");
    find_errors(judge, &faint, TPV_WARN, "a few NVLink CRC or symbol errors during the run");
    find_errors(judge, &mended, TPV_WARN, "many corrected or remote NVLink errors during the run");
}
