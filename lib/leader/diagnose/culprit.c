#include "leader/diagnose/culprit.h"

#include "common/base/text.h"
#include "common/model/names.h"
#include "leader/diagnose/launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What a part does, what a link does, and what happens. */
static const struct {
    const char *part, *link, *event;
} verbs[] = {
    [TPV_SYMPTOM_WRONG] = { "sends wrong data to", "carries wrong data", "data is wrong" },
    [TPV_SYMPTOM_HUNG] = { "hangs with", "hangs", "the run hangs" },
    [TPV_SYMPTOM_LOST] = { "crashes with", "makes a rank crash", "ranks crash" },
    [TPV_SYMPTOM_ERROR] = { "fails with", "fails", "the run fails" },
    [TPV_SYMPTOM_SLOW] = { "is slow with", "is slow", "exchanges are slow" },
};

#define RESET_GPU "The GPU needs a reset, and a field diagnostic if the fault returns."
#define CHECK_NETWORK "The network adapter, its cable and its switch port need checking."
#define CHANGE_STACK "Try another release of NCCL (--nccl-library) or of the driver."

static const struct {
    enum tpv_verdict verdict;
    const char *remedy;
} sentences[] = {
    [TPV_CULPRIT_GPU] = { TPV_HARDWARE, RESET_GPU },
    [TPV_CULPRIT_UPLINK] = { TPV_HARDWARE, CHECK_NETWORK },
    [TPV_CULPRIT_LINK] = { TPV_HARDWARE, "The path between the two GPUs needs checking." },
    [TPV_CULPRIT_NODE] = { TPV_HARDWARE,
                           "The node needs a reboot, and repair if the fault returns." },
    [TPV_CULPRIT_NODE_UPLINK] = { TPV_HARDWARE, CHECK_NETWORK },
    [TPV_CULPRIT_NODE_LINK] = { TPV_HARDWARE, "The route between the two nodes needs checking." },
    [TPV_CULPRIT_LONER] = { TPV_FAIL,
                            "Validate it together with more GPUs, to confirm the fault." },
    [TPV_CULPRIT_NETWORK] = { TPV_SETUP, "Check the network's set-up (NCCL_SOCKET_IFNAME, "
                                         "NCCL_IB_HCA, firewalls), or try a newer NCCL or "
                                         "NCCL_NVLS_ENABLE=0." },
    [TPV_CULPRIT_STACK] = { TPV_SETUP, CHANGE_STACK },
    [TPV_CULPRIT_SCALE] = { TPV_SETUP,
                            "Try a newer NCCL (--nccl-library), or NCCL_NVLS_ENABLE=0." },
};

/* A retest may have used a check that the job did not choose. */
static const char *check_to_file_under(const struct tpv_retests *retests,
                                       const struct tpv_symptom *symptom)
{
    const struct tpv_trial *first = retests->first;

    if (first->checks & TPV_CHECK_BIT(symptom->check))
        return tpv_catalog_name(symptom->check);

    struct tpv_symptom original = tpv_symptom_of_data(first);
    if (original.kind == TPV_SYMPTOM_NONE)
        original = tpv_symptom_of_ending(first);
    return tpv_catalog_name(original.check);
}

int tpv_culprit_ranks(const struct tpv_retests *retests, const struct tpv_culprit *culprit,
                      int *out)
{
    const struct tpv_member *members = retests->job->members;
    const int a = retests->ranks[culprit->a], b = retests->ranks[culprit->b];
    const bool nodes = culprit->kind >= TPV_CULPRIT_NODE && culprit->kind <= TPV_CULPRIT_NODE_LINK;
    int count = 0;

    for (int i = 0; i < retests->size && culprit->kind < TPV_CULPRIT_NETWORK; i++) {
        const int rank = retests->ranks[i], node = members[rank].node;

        if (rank == a || rank == b ||
            (nodes && (node == members[a].node || node == members[b].node)))
            out[count++] = rank;
    }
    return count;
}

static void describe_stack(const struct tpv_retests *retests, const struct tpv_culprit *culprit,
                           char *out, size_t size)
{
    const struct tpv_symptom *symptom = culprit->sample->note;
    const char *nccl = retests->job->members[retests->ranks[0]].facts.nccl_version;

    snprintf(out, size, "%s", verbs[symptom->kind].event);
    if (culprit->kind == TPV_CULPRIT_SCALE)
        tpv_text_append(out, size, " whenever %d ranks run together, though each pair passes",
                        culprit->sample->size);
    else if (culprit->kind == TPV_CULPRIT_NETWORK)
        tpv_text_append(out, size, " in every pairing across nodes, and in none inside one");
    else
        tpv_text_append(out, size, " in every pairing");
    tpv_text_append(out, size, "%s; no single part is implicated, which points to the software",
                    tpv_symptom_particulars(symptom).text);
    if (*nccl)
        tpv_text_append(out, size, " (NCCL %s)", nccl);
    if (culprit->kind == TPV_CULPRIT_NETWORK)
        tpv_text_append(out, size, " or the network%s",
                        retests->job->nodes == 2 ? ", though two nodes cannot rule out an adapter"
                                                 : "");
}

static void describe(const struct tpv_retests *retests, const struct tpv_culprit *culprit,
                     char *out, size_t size)
{
    const struct tpv_symptom *symptom = culprit->sample->note;
    const char *does = verbs[symptom->kind].part, *link_does = verbs[symptom->kind].link;
    const int a = retests->ranks[culprit->a], b = retests->ranks[culprit->b];
    const struct tpv_name gpu = tpv_name_rank(retests->report, a);
    const char *node = tpv_report_rank(retests->report, a)->node;

    switch (culprit->kind) {
    case TPV_CULPRIT_GPU:
        snprintf(out, size, "%s %s every partner", gpu.text, does);
        break;
    case TPV_CULPRIT_LONER:
        snprintf(out, size, "%s fails even alone, with no healthy pair to compare it with: %s",
                 gpu.text, verbs[symptom->kind].event);
        break;
    case TPV_CULPRIT_UPLINK:
        snprintf(out, size, "%s %s every partner on another node", gpu.text, does);
        break;
    case TPV_CULPRIT_LINK:
        snprintf(out, size, "the link between %s and %s %s", gpu.text, TPV_RANK(retests->report, b),
                 link_does);
        break;
    case TPV_CULPRIT_NODE:
        snprintf(out, size, "each rank of %s %s every partner", node, does);
        break;
    case TPV_CULPRIT_NODE_UPLINK:
        snprintf(out, size, "%s %s every other node", node, does);
        break;
    case TPV_CULPRIT_NODE_LINK:
        snprintf(out, size, "the link between %s and %s %s", node,
                 tpv_report_rank(retests->report, b)->node, link_does);
        break;
    default:
        describe_stack(retests, culprit, out, size);
        return;
    }
    tpv_text_append(out, size, "%s", tpv_symptom_particulars(symptom).text);
}

/* ACS and IOMMU obstacles of a group's GPUs. */
static void list_obstacles(const struct tpv_retests *retests, const struct tpv_group *group,
                           char *out, size_t size)
{
    out[0] = '\0';
    for (int i = 0; i < TPV_MIN(group->size, 2) && group->size > 1; i++) {
        const char *obstacles =
            retests->job->members[retests->ranks[group->ranks[i]]].facts.obstacles;

        if (obstacles && !group->spans)
            tpv_text_append(out, size, "%s%s", out[0] ? "; " : "", obstacles);
    }
}

bool tpv_report_as_setup(const struct tpv_retests *retests, const struct tpv_group *group,
                         const struct tpv_workaround *workaround)
{
    const struct tpv_symptom *symptom = group->note;
    const int ranks[] = { retests->ranks[group->ranks[0]],
                          retests->ranks[group->ranks[group->size - 1]] };
    const bool peer_access = workaround->kind == TPV_WORKAROUND_NO_PEER_ACCESS;
    struct tpv_finding finding = { .verdict = TPV_SETUP,
                                   .check = check_to_file_under(retests, symptom) };
    char cause[900];

    list_obstacles(retests, group, cause, sizeof cause);
    if (workaround->kind == TPV_WORKAROUND_DEFAULTS) {
        finding.id = TPV_ID_NCCL_SETTING;
        tpv_text_copy(cause, sizeof cause, "the job's own NCCL settings");
    } else if (peer_access && cause[0]) {
        finding.id = TPV_ID_PEER_ACCESS_BLOCKED;
        finding.ranks = (struct tpv_ranks){ ranks, 2 };
    } else if (peer_access && tpv_binding_hides_peers(retests->job)) {
        finding.id = TPV_ID_BINDING;
        tpv_text_copy(cause, sizeof cause, "the binding that hides each task's peer GPUs");
    } else {
        return false;
    }

    /* Wrong data keeps its own id, by which a prolog keeps jobs off the node. */
    finding.remedy = tpv_ids[finding.id].remedy;
    memcpy(finding.evidence, symptom->evidence, sizeof symptom->evidence);
    if (symptom->kind == TPV_SYMPTOM_WRONG)
        finding.id = TPV_ID_WRONG_DATA;
    tpv_report_add(retests->report, &finding, "between %s and %s %s%s, but not %s. The cause is %s",
                   TPV_RANK(retests->report, ranks[0]), TPV_RANK(retests->report, ranks[1]),
                   verbs[symptom->kind].event, tpv_symptom_particulars(symptom).text,
                   workaround->setting, cause);
    return true;
}

static enum tpv_verdict verdict_on(const struct tpv_retests *retests,
                                   const struct tpv_culprit *culprit,
                                   const struct tpv_workaround *workaround)
{
    const struct tpv_symptom *symptom = culprit->sample->note;
    char obstacles[8];

    if (symptom->kind == TPV_SYMPTOM_SLOW)
        return culprit->kind < TPV_CULPRIT_NETWORK ? sentences[culprit->kind].verdict : TPV_WARN;

    /* Without the retest that would tell, obstacles are as likely a cause as the hardware. */
    list_obstacles(retests, culprit->sample, obstacles, sizeof obstacles);
    if (obstacles[0] && workaround->kind == TPV_WORKAROUND_UNTRIED &&
        culprit->kind < TPV_CULPRIT_NETWORK)
        return TPV_FAIL;

    /* A broken switch could also fail only large groups, but would not spare some collectives. */
    if (culprit->kind == TPV_CULPRIT_SCALE && !symptom->selective && !workaround->setting[0])
        return TPV_FAIL;
    return sentences[culprit->kind].verdict;
}

struct tpv_name tpv_hardware_remedy(const struct tpv_retests *retests, struct tpv_ranks ranks,
                                    const char *repair)
{
    struct tpv_name remedy = { "" };

    if (!retests->job->settings.prolog)
        tpv_text_append(remedy.text, sizeof remedy.text, "Resubmit with --exclude=%s. ",
                        tpv_name_nodes(retests->report, ranks).text);
    tpv_text_append(remedy.text, sizeof remedy.text, "%s", repair);
    return remedy;
}

void tpv_report_culprit(const struct tpv_retests *retests, const struct tpv_culprit *culprit,
                        const struct tpv_workaround *workaround, const char *excuse)
{
    int *ranks = calloc((size_t)retests->size, sizeof *ranks);
    const struct tpv_symptom *symptom = culprit->sample->note;
    const char *repair = sentences[culprit->kind].remedy;
    struct tpv_name remedy;
    struct tpv_finding finding = {
        .check = check_to_file_under(retests, symptom),
        .verdict = excuse ? TPV_WARN : verdict_on(retests, culprit, workaround),
        .ranks = { ranks, ranks ? tpv_culprit_ranks(retests, culprit, ranks) : 0 },
        .remedy = remedy.text,
        .id = tpv_traced_id(symptom),
        .evidence = { symptom->evidence[0], symptom->evidence[1] },
    };
    char message[1200];

    describe(retests, culprit, message, sizeof message);
    if (excuse)
        tpv_text_append(message, sizeof message, ", but %s", excuse);
    remedy = tpv_hardware_remedy(retests, finding.ranks, repair);
    if (finding.verdict != TPV_HARDWARE)
        tpv_text_copy(remedy.text, sizeof remedy.text,
                      excuse ? "Nothing, if that is intended." : repair);
    if (workaround->setting[0])
        tpv_text_append(remedy.text, sizeof remedy.text, " Retests pass %s.", workaround->setting);
    tpv_report_add(retests->report, &finding, "%s", message);
    free(ranks);
}
