#include "leader/diagnose/culprit.h"

#include "common/base/text.h"
#include "common/model/names.h"
#include "leader/diagnose/fabric.h"
#include "leader/diagnose/proof.h"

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

#define RESET_GPU "Have the GPU reset. If the fault returns, it needs a field diagnostic."
#define CHECK_SETUP                                                                                \
    ("Check the network's set-up (NCCL_SOCKET_IFNAME, NCCL_IB_HCA, firewalls), or try a newer "    \
     "NCCL or NCCL_NVLS_ENABLE=0.")
#define CHECK_NETWORK "Have the network adapter, its cable and its switch port checked."

/* More culprits between nodes than this make one finding. */
#define FEW_CULPRITS 3

static const char *const repairs[] = {
    [TPV_CULPRIT_GPU] = RESET_GPU,
    [TPV_CULPRIT_UPLINK] = CHECK_NETWORK,
    [TPV_CULPRIT_LINK] = "Have the link between the two GPUs checked.",
    [TPV_CULPRIT_NODE] = "Have the node rebooted, and repaired if the fault returns.",
    [TPV_CULPRIT_NODE_UPLINK] = CHECK_NETWORK,
    [TPV_CULPRIT_NODE_LINK] = "Have the route between the two nodes checked.",
    [TPV_CULPRIT_LONER] = "Validate it together with more GPUs, to confirm the fault.",
    [TPV_CULPRIT_NETWORK] = CHECK_SETUP,
    [TPV_CULPRIT_STACK] = "Try another release of NCCL (--nccl-library) or of the driver.",
    [TPV_CULPRIT_SCALE] = "Try a newer NCCL (--nccl-library), or NCCL_NVLS_ENABLE=0.",
    [TPV_CULPRIT_ZONE] = CHECK_SETUP,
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
    const char *adapter = retests->job->members[a].adapter;

    switch (culprit->kind) {
    case TPV_CULPRIT_GPU:
        snprintf(out, size, "%s %s every partner", gpu.text, does);
        break;
    case TPV_CULPRIT_LONER:
        snprintf(out, size, "%s fails even alone, with no healthy pair to compare it with: %s",
                 gpu.text, verbs[symptom->kind].event);
        break;
    case TPV_CULPRIT_UPLINK:
        snprintf(out, size, "%s %s every partner on another node%s%s", gpu.text, does,
                 *adapter ? ", through " : "", adapter);
        break;
    case TPV_CULPRIT_LINK:
        snprintf(out, size, "the link between %s and %s%s %s", gpu.text,
                 TPV_RANK(retests->report, b), culprit->link_is_firm ? "" : ", or one of the two,",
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

struct tpv_name tpv_hardware_remedy(const struct tpv_job *job, const struct tpv_report *report,
                                    struct tpv_ranks ranks, const char *repair)
{
    struct tpv_name remedy = { "" };

    if (!job->settings.prolog && report->job)
        tpv_text_append(remedy.text, sizeof remedy.text, "Resubmit with --exclude=%s. ",
                        tpv_name_nodes(report, ranks).text);
    tpv_text_append(remedy.text, sizeof remedy.text, "%s", repair);
    return remedy;
}

/* Where the cause is known, the failing pair tells more than the shape of the failure. */
static void describe_pair(const struct tpv_case *c, char *out, size_t size)
{
    const struct tpv_retests *retests = c->retests;
    const struct tpv_symptom *symptom = c->sample->note;

    snprintf(out, size, "between %s and %s %s%s",
             TPV_RANK(retests->report, retests->ranks[c->sample->ranks[0]]),
             TPV_RANK(retests->report, retests->ranks[c->sample->ranks[c->sample->size - 1]]),
             verbs[symptom->kind].event, tpv_symptom_particulars(symptom).text);
}

static void report_case(const struct tpv_case *c, const struct tpv_ruling *ruling, const char *what)
{
    const struct tpv_retests *retests = c->retests;
    const struct tpv_symptom *symptom = c->sample->note;
    const struct tpv_culprit *culprit = c->culprit;
    const char *repair = ruling->remedy || !culprit ? ruling->remedy : repairs[culprit->kind];
    const bool exclude = c->ranks.count && (ruling->verdict == TPV_HARDWARE ||
                                            (ruling->verdict == TPV_FAIL && ruling->reason[0]));
    struct tpv_name remedy = tpv_hardware_remedy(retests->job, retests->report, c->ranks,
                                                 repair ? repair : tpv_ids[ruling->id].remedy);
    const int pair[] = { retests->ranks[c->sample->ranks[0]],
                         retests->ranks[c->sample->ranks[c->sample->size - 1]] };
    const char *adapters[TPV_NCCL_ADAPTERS];
    struct tpv_finding finding = {
        ruling->id,
        ruling->verdict,
        remedy.text,
        check_to_file_under(retests, symptom),
        .evidence = { symptom->evidence[0], symptom->evidence[1] },
        .ranks = c->ranks,
        .nodes = ruling->nodes,
        .adapters = { adapters },
    };

    if (!exclude)
        tpv_text_copy(remedy.text, sizeof remedy.text,
                      repair ? repair : tpv_ids[ruling->id].remedy);
    if (c->workaround->setting[0])
        tpv_text_append(remedy.text, sizeof remedy.text, " Retests pass %s.",
                        c->workaround->setting);
    TPV_FOR (rank, c->ranks) {
        const char *adapter = retests->job->members[*rank].adapter;

        if (c->sample->spans && tpv_is_between_nodes(culprit) && *adapter &&
            finding.adapters.count < TPV_NCCL_ADAPTERS &&
            !tpv_names_have(finding.adapters, adapter))
            adapters[finding.adapters.count++] = adapter;
    }

    if (ruling->names_sample)
        finding.ranks = (struct tpv_ranks){ pair, 2 };

    /* The node is broken either way, but one of the two GPUs may be healthy. */
    if (ruling->verdict == TPV_HARDWARE && culprit->kind == TPV_CULPRIT_LINK &&
        !culprit->link_is_firm) {
        finding.suspects = c->ranks;
        finding.ranks.count = 0;
        finding.nodes =
            (struct tpv_names){ &retests->job->node_names[retests->job->members[*c->ranks.at].node],
                                1 };
    }
    tpv_report_add(retests->report, &finding, "%s%s%s", what,
                   !ruling->reason[0]             ? ""
                   : ruling->verdict == TPV_SETUP ? "; "
                                                  : ", but ",
                   ruling->reason);
}

static void report_zone(const struct tpv_case *c, enum tpv_verdict verdict)
{
    const struct tpv_retests *retests = c->retests;
    const struct tpv_symptom *symptom = c->sample->note;
    const struct tpv_zone *zone = &c->culprit->zone;
    const int rank = retests->ranks[c->culprit->a];
    const struct tpv_member *member = &retests->job->members[rank];
    const bool one_rail = zone->place.rail != TPV_ANY;
    const struct tpv_symptom_text particulars = tpv_symptom_particulars(symptom);
    char rail[64] = "";

    if (*member->adapter)
        tpv_text_append(rail, sizeof rail, "the rail of %s", member->adapter);
    else
        tpv_text_append(rail, sizeof rail, "the rail of GPU %d",
                        tpv_gpu_exists(&member->facts.gpu) ? member->facts.gpu_index
                                                           : zone->place.rail);
    tpv_report_zone(retests->job,
                    &(struct tpv_zone_case){ zone->kind, rank, zone->place.leaf != TPV_ANY,
                                             one_rail ? rail : NULL,
                                             one_rail ? member->adapter : "", verdict,
                                             check_to_file_under(retests, symptom),
                                             verbs[symptom->kind].event, particulars.text },
                    retests->report);
}

/* ranks has room for all of the retests'. */
static void report_many(const struct tpv_retests *retests, const struct tpv_conclusion *found,
                        int *ranks)
{
    bool *named = calloc((size_t)retests->job->size, sizeof *named);
    const struct tpv_culprit *example = NULL;
    int count = 0;

    for (const struct tpv_culprit *one = found->culprits; one < found->culprits + found->count;
         one++) {
        if (!tpv_is_between_nodes(one))
            continue;
        example = one;
        for (int i = tpv_culprit_ranks(retests, one, ranks); named && i-- > 0;)
            named[ranks[i]] = true;
    }
    for (int rank = 0; named && rank < retests->job->size; rank++)
        if (named[rank])
            ranks[count++] = rank;
    free(named);
    if (!example)
        return;

    const struct tpv_symptom *symptom = example->sample->note;
    const struct tpv_ranks all = { ranks, count };
    tpv_report_add(
        retests->report,
        TPV_FINDING(tpv_traced_id(symptom), symptom->kind == TPV_SYMPTOM_SLOW ? TPV_WARN : TPV_FAIL,
                    "Have the switches that these nodes share checked, with their ports' settings.",
                    check_to_file_under(retests, symptom), .ranks = all),
        "%s between nodes with %s%s. So many paths at once point to a switch or a rail",
        verbs[symptom->kind].event, tpv_name_ranks(retests->report, all).text,
        tpv_symptom_particulars(symptom).text);
}

bool tpv_report_culprits(struct tpv_retests *retests, const struct tpv_conclusion *found,
                         struct tpv_workaround *open)
{
    struct tpv_pool pool = { 0 };
    const size_t room = (size_t)found->count + 1;
    const struct tpv_culprit **culprits = tpv_pool_alloc(&pool, room, sizeof(struct tpv_culprit *));
    const struct tpv_group **samples = tpv_pool_alloc(&pool, room, sizeof(struct tpv_group *));
    struct tpv_workaround *workarounds = tpv_pool_alloc(&pool, room, sizeof *workarounds);
    int *ranks = tpv_pool_alloc(&pool, (size_t)retests->size, sizeof *ranks);
    int between = 0, count = 0;
    bool explained = false;

    *open = (struct tpv_workaround){ 0 };
    if (pool.exhausted) {
        tpv_report_add(retests->report, TPV_FINDING(TPV_ID_HOST_MEMORY),
                       "the culprits could not be reported");
        tpv_pool_free(&pool);
        return false;
    }
    for (int i = 0; i < found->count; i++)
        between += tpv_is_between_nodes(&found->culprits[i]);
    for (const struct tpv_culprit *one = found->culprits; one < found->culprits + found->count;
         one++) {
        if (between > FEW_CULPRITS && tpv_is_between_nodes(one))
            continue;
        culprits[count] = one;
        samples[count++] = one->sample;
    }
    if (found->unexplained && !found->intermittent && !retests->judge)
        samples[count++] = found->unexplained;
    tpv_workarounds_find(retests, samples, count, workarounds);

    for (int i = 0; i < count; i++) {
        const struct tpv_case c = {
            retests,
            culprits[i],
            samples[i],
            { ranks, culprits[i] ? tpv_culprit_ranks(retests, culprits[i], ranks) : 0 },
            &workarounds[i],
            found->network_shared,
        };
        const struct tpv_ruling ruling = tpv_rule_on(&c);
        char what[1400];

        if (c.culprit && c.culprit->kind == TPV_CULPRIT_ZONE && ruling.verdict != TPV_SETUP) {
            report_zone(&c, ruling.verdict);
            continue;
        }
        if (c.culprit && (c.ranks.count || !ruling.reason[0]))
            describe(retests, c.culprit, what, sizeof what);
        else
            describe_pair(&c, what, sizeof what);
        if (c.culprit && c.culprit->kind == TPV_CULPRIT_SCALE && found->rails_apart)
            tpv_text_append(what, sizeof what,
                            ". GPUs on different rails do not reach each other here");
        if (!c.culprit) {
            *open = workarounds[i];
            explained = ruling.verdict == TPV_SETUP;
        }
        if (c.culprit || explained)
            report_case(&c, &ruling, what);
    }
    if (between > FEW_CULPRITS)
        report_many(retests, found, ranks);
    tpv_pool_free(&pool);
    return explained;
}
