#include "leader/diagnose/proof.h"

#include "common/base/text.h"
#include "leader/diagnose/launch.h"

#include <stdio.h>
#include <string.h>

#define SWITCH_IN_DOUBT "no other node on its switch has passed, so the switch may be the cause"

#define IDS(...) ((const enum tpv_id[]){ __VA_ARGS__, TPV_ID_NONE })

/* Warnings of a node's set-up that can make NCCL hang or fail there. So can any finding of setup.
 */
static const enum tpv_id *const mistakes =
    IDS(TPV_ID_PORT_SETTINGS_DIFFER, TPV_ID_LOCKED_MEMORY, TPV_ID_SHARED_MEMORY, TPV_ID_OPEN_FILES,
        TPV_ID_ACS, TPV_ID_NVLS);

/* Differences that no retest can take away for sure. */
static const enum tpv_id *const differences =
    IDS(TPV_ID_SETTINGS_DIFFER, TPV_ID_VERSIONS_DIFFER, TPV_ID_GPUDIRECT, TPV_ID_FEW_CPUS);

/* Witnesses of slowness: a degraded link, or an error counter. */
static const enum tpv_id *const inner_witnesses =
    IDS(TPV_ID_NVLINK_DOWN, TPV_ID_NVLINK_ERRORS, TPV_ID_PCIE_WIDTH, TPV_ID_PCIE_SPEED,
        TPV_ID_PCIE_REPLAYS, TPV_ID_GPUS_DIFFER);
static const enum tpv_id *const network_witnesses =
    IDS(TPV_ID_IB_PORT, TPV_ID_IB_COUNTERS, TPV_ID_PCIE_PATH, TPV_ID_PCIE_ERRORS, TPV_ID_ADAPTER);
static const enum tpv_id *const memory_witnesses = IDS(TPV_ID_SLOWDOWN);

static bool is_one_of(enum tpv_id id, const enum tpv_id *ids)
{
    while (*ids && *ids != id)
        ids++;
    return *ids;
}

static bool concerns(const struct tpv_report *report, const struct tpv_finding *finding,
                     struct tpv_ranks ranks)
{
    TPV_FOR (rank, ranks)
        if (finding->ranks.count
                ? tpv_ranks_have(finding->ranks, *rank)
                : tpv_names_have(finding->nodes, tpv_report_rank(report, *rank)->node))
            return true;
    return false;
}

/* The first finding, waived or not, that has one of these ids or that verdict, and is about these
 * ranks. What every node has, the healthy controls had too. */
static const struct tpv_finding *finding_about(const struct tpv_job *job,
                                               const struct tpv_report *report,
                                               struct tpv_ranks ranks, const enum tpv_id *ids,
                                               enum tpv_verdict verdict)
{
    const struct tpv_findings lists[] = { report->findings, report->waived };

    for (size_t i = 0; i < TPV_COUNT(lists); i++)
        TPV_FOR (finding, lists[i])
            if ((is_one_of(finding->id, ids) || finding->verdict == verdict) &&
                (finding->ranks.count || finding->nodes.count < job->nodes) &&
                concerns(report, finding, ranks))
                return finding;
    return NULL;
}

static const struct tpv_finding *about_case(const struct tpv_case *c, const enum tpv_id *ids)
{
    return finding_about(c->retests->job, c->retests->report, c->ranks, ids, TPV_PASS);
}

TPV_PRINTF(4)
static struct tpv_ruling ruling(enum tpv_verdict verdict, enum tpv_id id, const char *remedy,
                                const char *format, ...)
{
    struct tpv_ruling out = { verdict, id, .remedy = remedy };
    va_list args;

    va_start(args, format);
    vsnprintf(out.reason, sizeof out.reason, format, args);
    va_end(args);
    return out;
}

static const struct tpv_member *member_of(const struct tpv_case *c, int index)
{
    return &c->retests->job->members[c->retests->ranks[c->sample->ranks[index]]];
}

static bool is_part(const struct tpv_case *c)
{
    return c->culprit && c->culprit->kind < TPV_CULPRIT_NETWORK;
}

/* Ranks of one node have the same software, services and limits. So where some of them pass with
 * the same sort of traffic, those are ruled out. */
static bool has_healthy_neighbour(const struct tpv_case *c)
{
    const struct tpv_retests *retests = c->retests;
    const struct tpv_member *members = retests->job->members;

    if (!is_part(c) || tpv_is_between_nodes(c->culprit) || c->culprit->kind == TPV_CULPRIT_NODE)
        return false;
    for (int i = 0; i < retests->size; i++)
        if (members[retests->ranks[i]].node == members[*c->ranks.at].node &&
            !tpv_ranks_have(c->ranks, retests->ranks[i]))
            return true;
    return false;
}

/* ACS and IOMMU obstacles between two GPUs of a node. */
static void list_obstacles(const struct tpv_case *c, char *out, size_t size)
{
    out[0] = '\0';
    for (int i = 0; i < 2 && c->sample->size > 1 && !c->sample->spans; i++)
        if (member_of(c, i)->facts.obstacles)
            tpv_text_append(out, size, "%s%s", out[0] ? "; " : "",
                            member_of(c, i)->facts.obstacles);
}

static bool find_empty_gid(const struct tpv_case *c, struct tpv_ruling *out)
{
    const struct tpv_job *job = c->retests->job;

    for (const struct tpv_member *m = job->members;
         c->sample->spans && m < job->members + job->size; m++) {
        const bool involved =
            is_part(c) ? m->node == job->members[*c->ranks.at].node
                       : m->node == member_of(c, 0)->node || m->node == member_of(c, 1)->node;

        TPV_FOR (port, m->facts.ports) {
            if (!involved || !port->active || !port->selected || !port->gid_empty)
                continue;
            *out = ruling(TPV_SETUP, TPV_ID_GID, NULL,
                          "on %s, %s:%d has no GID %s, which NCCL_IB_GID_INDEX asks for",
                          job->node_names[m->node], port->adapter, port->number,
                          tpv_nccl_value(m->facts.nccl_settings, "NCCL_IB_GID_INDEX"));
            out->nodes = (struct tpv_names){ &job->node_names[m->node], 1 };
            return true;
        }
    }
    return false;
}

/* A setting, a service or a limit that explains the failure. */
static bool find_mistake(const struct tpv_case *c, struct tpv_ruling *out)
{
    const struct tpv_retests *retests = c->retests;
    const struct tpv_workaround *helps = c->workaround;
    const bool wrong = ((const struct tpv_symptom *)c->sample->note)->kind == TPV_SYMPTOM_WRONG;
    const int ends[] = { retests->ranks[c->sample->ranks[0]],
                         retests->ranks[c->sample->ranks[c->sample->size - 1]] };
    const struct tpv_finding *known =
        finding_about(retests->job, retests->report,
                      is_part(c) ? c->ranks : (struct tpv_ranks){ ends, 2 }, mistakes, TPV_SETUP);
    char obstacles[800];

    list_obstacles(c, obstacles, sizeof obstacles);
    if (!wrong && helps->kind != TPV_WORKAROUND_NONE && find_empty_gid(c, out))
        return true;
    if (helps->kind == TPV_WORKAROUND_SETTINGS) {
        *out = ruling(TPV_SETUP, TPV_ID_NCCL_SETTING, NULL,
                      "the cause is the job's own NCCL settings");
    } else if (helps->peer_access && obstacles[0]) {
        *out = ruling(TPV_SETUP, TPV_ID_PEER_ACCESS_BLOCKED, NULL, "the cause is %s", obstacles);
        out->names_sample = true;
    } else if (helps->peer_access && tpv_binding_hides_peers(retests->job)) {
        *out = ruling(TPV_SETUP, TPV_ID_BINDING, NULL,
                      "the cause is the binding that hides each task's peer GPUs");
    } else if (!wrong && helps->cause) {
        *out = ruling(TPV_SETUP, helps->cause, NULL,
                      "the cause is in the software or services of that path");
    } else if (!wrong && known && !has_healthy_neighbour(c)) {
        *out = ruling(TPV_SETUP, TPV_ID_TRACED_FAILURE, known->remedy,
                      "the likely cause is that %s", known->message);
        out->nodes = known->nodes;
    } else {
        return false;
    }
    return true;
}

/* Why retests that follow one part still do not prove it broken, or NULL. */
static const char *doubt_about(const struct tpv_case *c)
{
    const struct tpv_symptom *symptom = c->sample->note;
    const struct tpv_job *job = c->retests->job;
    const bool wrong = symptom->kind == TPV_SYMPTOM_WRONG, hung = symptom->kind == TPV_SYMPTOM_HUNG;
    const bool link =
        c->culprit->kind == TPV_CULPRIT_LINK || c->culprit->kind == TPV_CULPRIT_NODE_LINK;
    char obstacles[8];

    list_obstacles(c, obstacles, sizeof obstacles);
    if (c->workaround->kind == TPV_WORKAROUND_UNREPEATED)
        return "it passed when given more time, so it is either slow or intermittent";
    if (!c->culprit->firm ||
        (link && !c->culprit->link_is_firm && tpv_is_between_nodes(c->culprit)))
        return "time ran out before chance was ruled out";
    if (c->workaround->kind == TPV_WORKAROUND_UNTRIED)
        return "time ran out before the node's settings were ruled out";
    if (c->culprit->off_rail && tpv_is_between_nodes(c->culprit))
        return "those GPUs are on different rails, which this network may not join";
    if (c->network_shared && tpv_is_between_nodes(c->culprit))
        return "other paths between nodes fail too, and a switch that they share may be the cause";

    if (c->culprit->switch_in_doubt && tpv_is_between_nodes(c->culprit))
        return SWITCH_IN_DOUBT;

    /* Only root can see ACS, and only NCCL's paths can be turned off. */
    if (!c->sample->spans && c->sample->size > 1 && link &&
        (obstacles[0]
             ? tpv_catalog[c->retests->check].kind != TPV_COLLECTIVE
             : !wrong && !job->settings.prolog && member_of(c, 0)->facts.details.pcie_width &&
                   !member_of(c, 0)->facts.details.nvlinks &&
                   c->workaround->kind != TPV_WORKAROUND_NONE))
        return "ACS or the IOMMU may be what blocks this PCIe path";
    if (wrong || has_healthy_neighbour(c))
        return NULL;
    if (!hung && symptom->error != TPV_ID_DEAD_PATH)
        return "the node's software, services or limits may be the cause";
    return about_case(c, differences)
               ? "that node is not set up like the others, which may be the cause"
               : NULL;
}

/* The PCIe paths of a node differ by design. A GPU that is slow with every partner, where its like
 * are fast, is its own witness. */
static struct tpv_ruling rule_on_slowness(const struct tpv_case *c)
{
    const struct tpv_job *job = c->retests->job;
    const struct tpv_facts *a = &job->members[c->retests->ranks[c->culprit->a]].facts;
    const struct tpv_facts *b = &job->members[c->retests->ranks[c->culprit->b]].facts;
    const char *const nothing = "If that is intended, no action is needed.";
    const bool across = tpv_is_between_nodes(c->culprit),
               gpu = c->culprit->kind == TPV_CULPRIT_GPU && !across;
    const struct tpv_symptom *symptom = c->sample->note;

    if (c->workaround->kind == TPV_WORKAROUND_SETTINGS || c->workaround->cause)
        return ruling(TPV_WARN, TPV_ID_SLOW_PATH, NULL,
                      "the cause is a setting or a path of NCCL's");
    if (a->handicap || b->handicap)
        return ruling(TPV_WARN, TPV_ID_STRAGGLER, nothing, "%s",
                      a->handicap ? a->handicap : b->handicap);
    for (int rank = 0; rank < job->size; rank++)
        if (strcmp(job->members[rank].facts.gpu.name, a->gpu.name) != 0)
            return ruling(TPV_WARN, TPV_ID_STRAGGLER, nothing,
                          "the job's GPUs are of several models");
    if (symptom->over_pcie)
        return ruling(TPV_WARN, TPV_ID_STRAGGLER, nothing, "paths over PCIe differ by design");
    if (c->culprit->kind == TPV_CULPRIT_LONER)
        return (struct tpv_ruling){ TPV_FAIL, TPV_ID_STRAGGLER };

    /* A node all of whose ports are slower may be of another kind. */
    const bool witness =
        gpu || about_case(c, across ? network_witnesses : inner_witnesses) ||
        (c->culprit->kind == TPV_CULPRIT_UPLINK && about_case(c, IDS(TPV_ID_PORTS_DIFFER)));
    if (!witness)
        return ruling(TPV_WARN, TPV_ID_STRAGGLER, NULL,
                      "no link is degraded and no counter shows errors");
    if (!c->culprit->firm || (across && (c->network_shared || c->culprit->switch_in_doubt)) ||
        c->workaround->kind == TPV_WORKAROUND_UNREPEATED ||
        c->workaround->kind == TPV_WORKAROUND_UNTRIED)
        return ruling(TPV_WARN, TPV_ID_STRAGGLER, NULL,
                      "the retests do not prove this part at fault");
    return (struct tpv_ruling){ TPV_HARDWARE, TPV_ID_STRAGGLER };
}

/* No part stands out, so it is the software, or the network as a whole. */
static struct tpv_ruling rule_on_stack(const struct tpv_case *c)
{
    const struct tpv_symptom *symptom = c->sample->note;
    struct tpv_ruling out = { TPV_SETUP, tpv_traced_id(symptom) };

    /* A broken switch could also fail only large groups, but would not spare some collectives. */
    if (c->workaround->kind == TPV_WORKAROUND_UNREPEATED ||
        (c->culprit->kind == TPV_CULPRIT_SCALE && !symptom->selective &&
         !c->workaround->setting[0]))
        out.verdict = TPV_FAIL;
    return out;
}

struct tpv_ruling tpv_rule_on(const struct tpv_case *c)
{
    const struct tpv_symptom *symptom = c->sample->note;
    struct tpv_ruling out = { TPV_FAIL, tpv_traced_id(symptom) };

    if (symptom->kind == TPV_SYMPTOM_SLOW)
        return is_part(c) ? rule_on_slowness(c) : (struct tpv_ruling){ TPV_WARN, TPV_ID_STRAGGLER };
    if (find_mistake(c, &out)) {
        if (!out.remedy)
            out.remedy = tpv_ids[out.id].remedy;

        /* Wrong data keeps its own id, by which a prolog keeps jobs off the node. */
        if (symptom->kind == TPV_SYMPTOM_WRONG)
            out.id = TPV_ID_WRONG_DATA;
        return out;
    }
    if (!c->culprit)
        return out;

    /* The nodes behind a switch are healthy, and must not be drained for it. */
    if (c->culprit->kind == TPV_CULPRIT_ZONE && !symptom->starting)
        return out;

    /* Ranks that start together inside their node are not slow to, but cannot reach the others. */
    if (symptom->starting &&
        (tpv_is_between_nodes(c->culprit) || c->culprit->kind == TPV_CULPRIT_NETWORK ||
         c->culprit->kind == TPV_CULPRIT_ZONE))
        return ruling(TPV_SETUP, out.id, "Check the firewall, the routes and NCCL_SOCKET_IFNAME.",
                      "NCCL never got as far as sending data");
    if (symptom->starting)
        return ruling(TPV_UNTESTED, TPV_ID_SLOW_START, tpv_ids[TPV_ID_SLOW_START].remedy,
                      "it may only be slow to start");
    if (!is_part(c))
        return rule_on_stack(c);
    if (c->culprit->kind == TPV_CULPRIT_LONER)
        return out;

    const char *doubt = doubt_about(c);
    return doubt ? ruling(TPV_FAIL, out.id, NULL, "%s", doubt)
                 : (struct tpv_ruling){ TPV_HARDWARE, out.id };
}

static bool is_alone_on_leaf(const struct tpv_job *job, int rank)
{
    const struct tpv_member *own = &job->members[rank];

    for (const struct tpv_member *other = job->members; other < job->members + job->size; other++)
        if (other->node != own->node && tpv_share_a_leaf(own, other))
            return false;
    return own->facts.leaf && job->nodes > 1;
}

const char *tpv_doubt_about_adapter(const struct tpv_job *job, const struct tpv_report *report,
                                    int rank)
{
    const struct tpv_ranks ranks = { &rank, 1 };

    if (is_alone_on_leaf(job, rank))
        return SWITCH_IN_DOUBT;
    if (finding_about(job, report, ranks, IDS(TPV_ID_PORT_SETTINGS_DIFFER, TPV_ID_SETTINGS_DIFFER),
                      TPV_SETUP))
        return "that node is not set up like the others, which may be the cause";
    return NULL;
}

bool tpv_adapter_counts_errors(const struct tpv_report *report, int rank, const char *adapter)
{
    TPV_FOR (finding, report->findings)
        if (is_one_of(finding->id, IDS(TPV_ID_IB_COUNTERS, TPV_ID_ADAPTER)) &&
            tpv_names_have(finding->adapters, adapter) &&
            concerns(report, finding, (struct tpv_ranks){ &rank, 1 }) && finding->nodes.count == 1)
            return true;
    return false;
}

struct tpv_ruling tpv_rule_on_slow_gpu(const struct tpv_retests *retests, int rank, bool confirmed)
{
    const char *handicap = retests->job->members[rank].facts.handicap;
    const char *excuse = !confirmed ? "no retest could confirm it"
                         : handicap ? handicap
                         : tpv_catalog[retests->check].role == TPV_RATE_DEPENDS_ON_HOST
                             ? "the host's load may be the cause"
                             : NULL;

    return excuse
               ? ruling(
                     TPV_WARN, TPV_ID_STRAGGLER,
                     "Remove that cause if you can, since the other GPUs will wait for this one.",
                     "%s", excuse)
               : (struct tpv_ruling){ TPV_HARDWARE, TPV_ID_STRAGGLER };
}

/* The rank's own passive findings are not in the report yet. */
static bool has_witness(const struct tpv_job *job, const struct tpv_report *report,
                        const struct tpv_trial *trial, int index, const enum tpv_id *ids)
{
    for (int check = 0; check < TPV_CHECK_COUNT; check++) {
        const struct tpv_result *result = trial->outcomes[index].results[check];

        for (int i = 0; result && i < result->findings.count; i++)
            if (is_one_of(result->findings.at[i].id, ids))
                return true;
    }
    return finding_about(job, report, (struct tpv_ranks){ &trial->ranks[index], 1 }, ids, TPV_PASS);
}

void tpv_weigh_slowness(const struct tpv_job *job, const struct tpv_trial *trial,
                        const struct tpv_report *report)
{
    TPV_FOR_RESULT (result, i, trial) {
        TPV_FOR (finding, result->findings) {
            const bool memory = finding->id == TPV_ID_MEMORY_BANDWIDTH;

            if (finding->verdict == TPV_HARDWARE && (memory || finding->id == TPV_ID_PEER_COPY) &&
                !tpv_threshold_is_set(&job->settings, memory ? TPV_THRESHOLD_MEMORY_FAIL
                                                             : TPV_THRESHOLD_PEER_COPY) &&
                !has_witness(job, report, trial, i, memory ? memory_witnesses : inner_witnesses))
                finding->verdict = TPV_WARN;
        }
    }
}
