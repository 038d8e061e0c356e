/* Each failed single or pair is put down to the widest fault that no pass has refuted.
 *
 * A theory says that every group of some kind fails, so one pass of such a group refutes it. It is
 * proven by witnesses: failures that no other theory explains, with partners that pass elsewhere.
 * It is firm once a fault that comes and goes is too unlikely to have given the same results. */
#include "leader/locate/ledger.h"

#include "common/base/util.h"

#include <math.h>

/* A theory is firm once an intermittent fault is this unlikely to have mimicked it. The retest that
 * confirms a culprit is not counted in. */
#define FIRM_CHANCE 1e-4

static void propose(struct tpv_locator *loc, enum tpv_culprit_kind kind, int a, int b)
{
    struct tpv_walk walk = { loc, { kind, a, b }, 0, 0 };

    if (loc->ntheories == loc->size)
        return;
    loc->theories[loc->ntheories++] = (struct tpv_theory){ .culprit = walk.culprit };
    loc->standing[a].suspect |= kind == TPV_CULPRIT_GPU;
    loc->standing[a].uplink_suspect |= kind == TPV_CULPRIT_UPLINK;
    for (struct tpv_group *group; (group = tpv_walk_next(&walk));)
        group->reasons += group->result == TPV_GROUP_FAILED;
}

static bool is_refuted(const struct tpv_locator *loc, enum tpv_culprit_kind kind, int a, int b)
{
    struct tpv_walk walk = { loc, { kind, a, b }, 0, 0 };

    for (const struct tpv_group *group; (group = tpv_walk_next(&walk));)
        if (group->result == TPV_GROUP_PASSED)
            return true;
    return false;
}

static void propose_gpus(struct tpv_locator *loc, const struct tpv_group *group)
{
    for (int i = 0; i < group->size; i++)
        if (!loc->standing[group->ranks[i]].paired)
            propose(loc, TPV_CULPRIT_GPU, group->ranks[i], group->ranks[i]);
}

static void propose_uplinks(struct tpv_locator *loc, const struct tpv_group *pair)
{
    for (int i = 0; i < 2 && pair->spans && loc->spanning_passes; i++)
        if (!loc->standing[pair->ranks[i]].crossed)
            propose(loc, TPV_CULPRIT_UPLINK, pair->ranks[i], pair->ranks[i]);
}

static int pairs_between(const struct tpv_locator *loc, int a, int b)
{
    const int near = tpv_node_size(loc, loc->node_of[a]), far = tpv_node_size(loc, loc->node_of[b]);

    return loc->rails == TPV_RAILS_APART ? TPV_MIN(near, far) : near * far;
}

static void propose_link(struct tpv_locator *loc, const struct tpv_group *pair)
{
    const int a = pair->ranks[0], b = pair->ranks[1];

    if (pair->spans && !loc->spanning_passes)
        loc->network = pair;
    else if (pair->spans && pairs_between(loc, a, b) > 1 &&
             !is_refuted(loc, TPV_CULPRIT_NODE_LINK, a, b))
        propose(loc, TPV_CULPRIT_NODE_LINK, a, b);
    else if (!is_refuted(loc, TPV_CULPRIT_LINK, a, b))
        propose(loc, TPV_CULPRIT_LINK, a, b);
}

static void explain_each(struct tpv_locator *loc, int size,
                         void (*explain)(struct tpv_locator *, const struct tpv_group *))
{
    for (int i = 0; i < loc->nfailed; i++)
        if (loc->failed[i]->size == size && !loc->failed[i]->reasons)
            explain(loc, loc->failed[i]);
}

static bool is_listed(const int *list, int count, int value)
{
    for (int i = 0; i < count; i++)
        if (list[i] == value)
            return true;
    return false;
}

/* The partner's own health must be known for the same sort of traffic, unless the suspect also
 * fails without any. */
static bool is_witness(const struct tpv_locator *loc, int suspect, int partner, bool spans)
{
    if (spans && !tpv_fails_alone(loc, suspect))
        return loc->standing[partner].crossed;
    return loc->standing[partner].paired;
}

struct witness_list {
    int pairs[TPV_MAX_PARTNERS];
    int nodes[TPV_MAX_PARTNERS];
};

static void count_pair(const struct tpv_locator *loc, struct tpv_theory *theory,
                       const struct tpv_group *pair, struct witness_list *heard)
{
    const int a = theory->culprit.a;
    const int other = pair->ranks[0] == a ? pair->ranks[1] : pair->ranks[0];
    const int key = (int)((unsigned)pair->ranks[0] << 16 | (unsigned)pair->ranks[1]);
    const bool two_ends = tpv_has_two_ends(&theory->culprit);

    if (pair->result == TPV_GROUP_UNKNOWN && loc->standing[a].unknowns < TPV_TRIES)
        return;
    theory->pair_runs++;
    if (!two_ends && theory->npartners < TPV_MAX_PARTNERS &&
        !is_listed(theory->partners, theory->npartners, other))
        theory->partners[theory->npartners++] = other;
    if (pair->reasons != 1 || theory->witnesses == TPV_MAX_PARTNERS ||
        is_listed(heard->pairs, theory->witnesses, key) ||
        !(two_ends || is_witness(loc, a, other, pair->spans)))
        return;
    theory->unrelated +=
        !pair->spans || !is_listed(heard->nodes, theory->witnesses, loc->node_of[other]);
    heard->pairs[theory->witnesses] = key;
    heard->nodes[theory->witnesses++] = loc->node_of[other];
}

static void gather_evidence(const struct tpv_locator *loc, struct tpv_theory *theory)
{
    struct tpv_walk walk = { loc, theory->culprit, 0, 0 };
    struct witness_list heard = { 0 };
    const struct tpv_group **sample = &theory->culprit.sample;

    theory->culprit.off_rail = loc->rails != TPV_RAILS_JOINED;
    for (const struct tpv_group *group; (group = tpv_walk_next(&walk));) {
        if (group->size == 2)
            count_pair(loc, theory, group, &heard);
        theory->culprit.local |= group->result == TPV_GROUP_FAILED && !group->spans;
        if (group->reasons != 1 || (group->size == 1 && !tpv_fails_alone(loc, group->ranks[0])))
            continue;
        theory->failures++;
        theory->culprit.off_rail &= group->size > 2 || tpv_crosses_rails(loc, group);
        if (!*sample || ((*sample)->size != 2 && group->size == 2))
            *sample = group;
    }
}

/* Of f failures and p passes in n independent runs, at the rate of failure that fits them best,
 * which is f/n: f log(f/n) + p log(p/n). Runs that all went one way have probability 1. */
static double log_likelihood(double failures, double passes)
{
    const double runs = failures + passes;

    return failures > 0 && passes > 0
               ? failures * log(failures / runs) + passes * log(passes / runs)
               : 0;
}

/* Of a rival that strikes at random, at the rate that suits it best, giving just these failures
 * on top of the stray ones that it has to explain anyway. The theory itself predicts each of its
 * failures and controls with certainty, so this is also the ratio of their likelihoods: six
 * failures and six passes give 2^-12. */
static double chance_of(int failures, int strays, int passes)
{
    return exp(log_likelihood(failures + strays, passes) - log_likelihood(strays, passes));
}

/* A link's rival is an intermittent fault in one of its ends, whose passes with other partners are
 * the controls. The end that explains the failures better counts. */
static void weigh_against_end(const struct tpv_locator *loc, struct tpv_theory *theory, int end)
{
    const struct tpv_culprit *link = &theory->culprit;
    struct tpv_walk walk = { loc, { TPV_CULPRIT_GPU, end, end }, 0, 0 };
    int passes = 0, strays = 0;

    if (loc->node_of[link->a] != loc->node_of[link->b])
        walk.culprit.kind =
            link->kind == TPV_CULPRIT_LINK ? TPV_CULPRIT_UPLINK : TPV_CULPRIT_NODE_UPLINK;
    for (const struct tpv_group *group; (group = tpv_walk_next(&walk));) {
        passes += group->result == TPV_GROUP_PASSED && group->size > 1;
        strays += group->result == TPV_GROUP_FAILED && !group->reasons;
    }
    theory->controls = end == link->a ? passes : TPV_MIN(theory->controls, passes);
    theory->end_chance = fmax(theory->end_chance, chance_of(theory->failures, strays, passes));
}

/* Every theory's rival is intermittent software, which could have picked any part. Once that is
 * known to be about, the failures behind other theories may be its work too. The chance of
 * mimicking some part is at most the number of parts times that of mimicking this one. */
static void weigh(const struct tpv_locator *loc, struct tpv_theory *theory)
{
    struct tpv_culprit *culprit = &theory->culprit;
    const bool link = tpv_has_two_ends(culprit);
    const bool across =
        culprit->kind == TPV_CULPRIT_UPLINK || loc->node_of[culprit->a] != loc->node_of[culprit->b];
    const bool alone = culprit->kind == TPV_CULPRIT_GPU && tpv_fails_alone(loc, culprit->a);

    gather_evidence(loc, theory);
    theory->controls =
        across ? loc->spanning_passes : loc->passes + (alone ? loc->lonely_passes : 0);

    /* Of links, only those that have been tried could have been picked. */
    const int strays = loc->doubts ? loc->nfailed - theory->failures : 0;
    const double parts =
        link ? fmin(0.5 * loc->size * loc->size, loc->passes + loc->nfailed) : loc->size;
    theory->chance = parts * chance_of(theory->failures, strays, theory->controls);
    if (link) {
        weigh_against_end(loc, theory, culprit->a);
        weigh_against_end(loc, theory, culprit->b);
    }
    culprit->switch_in_doubt = !link && tpv_switch_is_in_doubt(loc, culprit->a);
    culprit->firm = theory->chance <= FIRM_CHANCE;
    culprit->link_is_firm = theory->end_chance <= FIRM_CHANCE;
}

static void forget(struct tpv_locator *loc)
{
    for (int i = 0; i < loc->ntheories; i++) {
        struct tpv_standing *standing = &loc->standing[loc->theories[i].culprit.a];

        standing->suspect = standing->uplink_suspect = false;
    }
    for (int rank = 0; loc->zones.count && rank < loc->size; rank++)
        loc->standing[rank].uplink_suspect = false;
    for (int i = 0; i < loc->nfailed; i++)
        loc->failed[i]->reasons = 0;
    loc->ntheories = loc->zones.count = loc->doubts = 0;
    loc->network = NULL;
}

void tpv_theories_form(struct tpv_locator *loc)
{
    forget(loc);
    for (int rank = 0; loc->hints && rank < loc->size; rank++)
        if (loc->standing[rank].hinted && !loc->standing[rank].paired)
            propose(loc, TPV_CULPRIT_GPU, rank, rank);
    if (!loc->passes)
        return;
    explain_each(loc, 1, propose_gpus);
    tpv_zones_form(loc);
    explain_each(loc, 2, propose_gpus);
    explain_each(loc, 2, propose_uplinks);
    explain_each(loc, 2, propose_link);
    for (int i = 0; i < loc->nfailed; i++) {
        const struct tpv_group *group = loc->failed[i];

        if (!group->reasons && !(group->spans && loc->network))
            loc->doubts += group->size <= 2 || group->repeats < 0;
        else if (group->size == 1)
            loc->doubts += !tpv_fails_alone(loc, group->ranks[0]);
    }
    for (int i = 0; i < loc->ntheories; i++)
        weigh(loc, &loc->theories[i]);
    tpv_zones_weigh(loc);
}

bool tpv_theory_wants_partner(const struct tpv_locator *loc, const struct tpv_theory *theory)
{
    const bool fails_alone = tpv_fails_alone(loc, theory->culprit.a);

    if ((fails_alone && theory->witnesses) || theory->npartners == TPV_MAX_PARTNERS)
        return false;
    switch (tpv_partner_find(loc, theory, NULL)) {
    case TPV_FIRST_NEIGHBOUR:
        return true;
    case TPV_UNRELATED:
        return theory->unrelated < TPV_WITNESSES;
    case TPV_UNTRIED:
        return theory->witnesses < TPV_WITNESSES;
    default:
        return false;
    }
}

bool tpv_theory_wants_neighbour(const struct tpv_locator *loc, const struct tpv_theory *theory)
{
    const int a = theory->culprit.a, node = loc->node_of[a];
    bool untried = false;

    if (theory->culprit.kind != TPV_CULPRIT_GPU || loc->standing[a].tried_at_home ||
        loc->standing[a].unknowns >= TPV_TRIES || tpv_fails_alone(loc, a))
        return false;
    for (int i = 0; i < tpv_node_size(loc, node); i++) {
        const int neighbour = tpv_node_ranks(loc, node)[i];

        if (!loc->standing[neighbour].suspect)
            return false;
        untried |= neighbour != a && !tpv_is_more_suspect(loc, neighbour, a);
    }
    return untried;
}

static bool link_is_proven(const struct tpv_locator *loc, const struct tpv_theory *theory)
{
    const struct tpv_culprit *link = &theory->culprit;
    const int pairs = link->kind == TPV_CULPRIT_LINK ? 1 : pairs_between(loc, link->a, link->b);

    return theory->witnesses >= TPV_MIN(pairs, TPV_WITNESSES) && theory->pair_runs >= 2 &&
           theory->failures >= 3 && theory->controls >= 2;
}

bool tpv_theory_wants_pair(const struct tpv_locator *loc, const struct tpv_theory *theory)
{
    return !link_is_proven(loc, theory) && theory->pair_runs < 2 * TPV_MAX_PARTNERS;
}

bool tpv_theory_is_proven(const struct tpv_locator *loc, const struct tpv_theory *theory)
{
    if (tpv_has_two_ends(&theory->culprit))
        return link_is_proven(loc, theory);
    if (tpv_fails_alone(loc, theory->culprit.a))
        return theory->witnesses >= 1 && theory->failures >= 2;
    return theory->witnesses >= 2 && !tpv_theory_wants_partner(loc, theory) &&
           !tpv_theory_wants_neighbour(loc, theory);
}

bool tpv_theory_is_firm(const struct tpv_theory *theory)
{
    return theory->culprit.firm && theory->culprit.link_is_firm;
}
