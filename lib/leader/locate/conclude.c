/* What the ledger proves, and whom it merely suspects. */
#include "leader/locate/ledger.h"

#include <string.h>

static void name(struct tpv_locator *loc, struct tpv_conclusion *out, struct tpv_culprit culprit)
{
    loc->culprits[out->count++] = culprit;
}

/* Once something has proved intermittent, a run of failures may be luck. */
static bool is_convicted(const struct tpv_locator *loc, const struct tpv_theory *theory)
{
    return tpv_theory_is_proven(loc, theory) && (!loc->doubts || tpv_theory_is_firm(theory));
}

static const struct tpv_culprit *conviction_of(const struct tpv_locator *loc, int rank)
{
    return loc->conviction[rank] ? &loc->theories[loc->conviction[rank] - 1].culprit : NULL;
}

/* Where all ranks of a node are convicted alike, the node is the culprit. */
static void name_ranks_of(struct tpv_locator *loc, int node, struct tpv_conclusion *out)
{
    const int *ranks = tpv_node_ranks(loc, node), size = tpv_node_size(loc, node);
    const struct tpv_culprit *uplink = NULL;
    int convicted = 0, gpus = 0;

    for (int i = 0; i < size; i++) {
        const struct tpv_culprit *culprit = conviction_of(loc, ranks[i]);

        convicted += culprit != NULL;
        gpus += culprit && culprit->kind == TPV_CULPRIT_GPU;
        if (culprit && culprit->kind == TPV_CULPRIT_UPLINK)
            uplink = culprit;
    }

    const bool whole = size > 1 && convicted == size;
    if (whole && (uplink || gpus == size)) {
        struct tpv_culprit merged = uplink ? *uplink : *conviction_of(loc, ranks[0]);

        /* One firm rank proves the node faulty. */
        for (int i = 0; i < size; i++) {
            merged.firm |= conviction_of(loc, ranks[i])->firm;
            merged.switch_in_doubt &= conviction_of(loc, ranks[i])->switch_in_doubt;
        }
        merged.kind = uplink ? TPV_CULPRIT_NODE_UPLINK : TPV_CULPRIT_NODE;
        name(loc, out, merged);
    }
    for (int i = 0; i < size; i++) {
        const struct tpv_culprit *culprit = conviction_of(loc, ranks[i]);

        if (culprit && (!whole || (uplink && culprit->kind == TPV_CULPRIT_GPU)))
            name(loc, out, *culprit);
    }
}

static void name_convicted(struct tpv_locator *loc, struct tpv_conclusion *out)
{
    memset(loc->conviction, 0, loc->size * sizeof(int));
    for (int i = 0; i < loc->ntheories; i++) {
        const struct tpv_theory *theory = &loc->theories[i];

        if (!is_convicted(loc, theory))
            continue;
        if (tpv_has_two_ends(&theory->culprit))
            name(loc, out, theory->culprit);
        else
            loc->conviction[theory->culprit.a] = i + 1;
    }
    for (int node = 0; node < loc->nodes; node++)
        name_ranks_of(loc, node, out);
    for (int i = 0; i < loc->zones.count; i++)
        if (loc->zones.theories[i].proven)
            name(loc, out, loc->zones.theories[i].culprit);
    if (loc->network && tpv_crossings_are_done(loc))
        name(loc, out, (struct tpv_culprit){ TPV_CULPRIT_NETWORK, .sample = loc->network });
    for (int i = 0; i < loc->nfailed && !loc->doubts; i++) {
        if (loc->failed[i]->repeats == TPV_REPEATS && !loc->failed[i]->reasons) {
            name(loc, out, (struct tpv_culprit){ TPV_CULPRIT_SCALE, .sample = loc->failed[i] });
            break;
        }
    }
}

static const struct tpv_group *failure_alone(const struct tpv_locator *loc, int rank)
{
    struct tpv_walk walk = { loc, { TPV_CULPRIT_GPU, rank, rank }, 0, 0 };
    const struct tpv_group *group;

    do
        group = tpv_walk_next(&walk);
    while (group->size > 1 || group->result != TPV_GROUP_FAILED);
    return group;
}

/* A failure that no rank's own fault explains, if there is one. */
static const struct tpv_group *failure_of_all(const struct tpv_locator *loc)
{
    for (int i = 0; i < loc->nfailed; i++) {
        const struct tpv_group *group = loc->failed[i];

        if (!tpv_fails_alone(loc, group->ranks[0]) &&
            !tpv_fails_alone(loc, group->ranks[group->size - 1]))
            return group;
    }
    return loc->failed[0];
}

/* No pair has passed. */
static void name_blind(struct tpv_locator *loc, struct tpv_conclusion *out)
{
    int failing = 0, passing = 0;

    for (int rank = 0; rank < loc->size; rank++) {
        failing += loc->standing[rank].alone_failures > 0;
        passing += loc->standing[rank].alone_passes > 0;
        out->intermittent |= loc->standing[rank].alone_failures && loc->standing[rank].alone_passes;
    }
    if (!loc->nfailed || loc->size == 1 || out->intermittent)
        return;
    if (failing == loc->size || (loc->size - failing > 2 && tpv_pairings_are_done(loc)))
        name(loc, out, (struct tpv_culprit){ TPV_CULPRIT_STACK, .sample = failure_of_all(loc) });
    for (int rank = 0; rank < loc->size && passing; rank++)
        if (loc->standing[rank].alone_failures >= 2)
            name(loc, out,
                 (struct tpv_culprit){ TPV_CULPRIT_LONER, rank, rank, failure_alone(loc, rank) });
}

/* From here on a group's reasons are the culprits that explain it. */
static void count_reasons(struct tpv_locator *loc, const struct tpv_conclusion *out)
{
    for (int i = 0; i < loc->nfailed; i++)
        loc->failed[i]->reasons = 0;
    for (int i = 0; i < out->count; i++) {
        struct tpv_walk walk = { loc, out->culprits[i], 0, 0 };
        const enum tpv_culprit_kind kind = walk.culprit.kind;

        if (kind == TPV_CULPRIT_LONER)
            walk.culprit.kind = TPV_CULPRIT_GPU;
        for (struct tpv_group *group; kind < TPV_CULPRIT_NETWORK && (group = tpv_walk_next(&walk));)
            group->reasons++;
        for (int k = 0; kind >= TPV_CULPRIT_NETWORK && k < loc->nfailed; k++)
            loc->failed[k]->reasons += kind == TPV_CULPRIT_STACK ||
                                       (kind == TPV_CULPRIT_NETWORK && loc->failed[k]->spans) ||
                                       (kind == TPV_CULPRIT_SCALE && loc->failed[k]->size > 2) ||
                                       (kind == TPV_CULPRIT_ZONE &&
                                        tpv_zone_fails(loc, &walk.culprit.zone, loc->failed[k]));
    }
}

/* The ranks of the unexplained failures that are left when those which passed since are taken out;
 * failing that, the ranks that are in most of them. */
static void list_suspects(struct tpv_locator *loc, struct tpv_conclusion *out)
{
    int most = 0, count = 0;
    bool unproven = false;

    memset(loc->open_failures, 0, loc->size * sizeof(int));
    for (int i = 0; i < loc->nfailed; i++) {
        const struct tpv_group *group = loc->failed[i];

        for (int k = 0; !group->reasons && k < group->size; k++) {
            const int rank = group->ranks[k];

            loc->open_failures[rank]++;
            most = loc->open_failures[rank] > most ? loc->open_failures[rank] : most;
            unproven |= loc->passes && tpv_is_suspect(loc, rank, true);
        }
    }
    for (int rank = 0; rank < loc->size; rank++) {
        if (!loc->open_failures[rank] ||
            !(unproven ? tpv_is_suspect(loc, rank, true) : loc->open_failures[rank] == most))
            continue;
        if (count == TPV_MAX_SUSPECTS)
            return;
        out->suspects[count++] = rank;
    }
    out->nsuspects = count;
}

/* A node's uplinks count as one fault. Theories count before they are proven. */
static bool has_several_network_faults(const struct tpv_locator *loc)
{
    int uplink_node = -1, faults = loc->zones.count;

    for (const struct tpv_theory *t = loc->theories; t < loc->theories + loc->ntheories; t++) {
        const int node = loc->node_of[t->culprit.a];

        if (!tpv_has_two_ends(&t->culprit) && !t->culprit.local && t->failures &&
            node != uplink_node) {
            uplink_node = node;
            faults++;
        }
        faults += node != loc->node_of[t->culprit.b];
    }
    return faults > 1;
}

void tpv_locator_conclude(struct tpv_locator *loc, struct tpv_conclusion *out)
{
    const struct tpv_round *left = &loc->rounds[loc->recorded];

    *out = (struct tpv_conclusion){
        .culprits = loc->culprits,
        .intermittent = loc->doubts > 0,
        .network_shared = has_several_network_faults(loc),
        .rails_apart = loc->rails != TPV_RAILS_JOINED && loc->failed_probes >= 2,
        .complete = left->optional || (left->groups && !left->count),
        .rounds = loc->recorded,
    };
    if (loc->passes)
        name_convicted(loc, out);
    else
        name_blind(loc, out);
    count_reasons(loc, out);
    for (int i = 0; i < loc->nfailed; i++) {
        const struct tpv_group *group = loc->failed[i];

        if (!group->reasons && (!out->unexplained || group->size < out->unexplained->size))
            out->unexplained = group;
    }
    list_suspects(loc, out);
}
