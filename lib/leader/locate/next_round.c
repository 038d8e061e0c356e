/* What to test next. */
#include "leader/locate/ledger.h"

#include "common/base/tiles.h"
#include "common/base/util.h"

#include <string.h>

/* After this many contradictions, searching larger groups only finds more of them. */
#define MAX_DOUBTS 8

/* After this many, failures strike all over the job, and no part stands out. */
#define HOPELESS_DOUBTS 48

static bool add_partnered(struct tpv_locator *loc, const struct tpv_theory *theory)
{
    int partner = -1;

    if (!tpv_is_free(loc, theory->culprit.a))
        return false;
    tpv_partner_find(loc, theory, &partner);
    return partner >= 0 && tpv_ledger_add_pair(loc, theory->culprit.a, partner);
}

static bool add_with_neighbour(struct tpv_locator *loc, int rank)
{
    const int node = loc->node_of[rank];

    for (int i = 0; i < tpv_node_size(loc, node); i++) {
        const int other = tpv_node_ranks(loc, node)[i];

        if (other != rank && !tpv_is_more_suspect(loc, other, rank) &&
            tpv_ledger_add_pair(loc, rank, other))
            return true;
    }
    return false;
}

/* A rank that fails alone needs one partner and not several, so that is tried early. */
static void probe_rank(struct tpv_locator *loc, const struct tpv_theory *theory)
{
    const struct tpv_standing *standing = &loc->standing[theory->culprit.a];
    const bool wants_alone = theory->culprit.kind == TPV_CULPRIT_GPU && !standing->alone_runs;
    const bool alone_first = wants_alone && (standing->hinted || theory->witnesses);

    if (tpv_theory_wants_neighbour(loc, theory) && add_with_neighbour(loc, theory->culprit.a))
        return;
    if (!alone_first && tpv_theory_wants_partner(loc, theory) && add_partnered(loc, theory))
        return;
    if (wants_alone)
        tpv_locator_add(loc, &theory->culprit.a, 1);
}

static void repeat_link(struct tpv_locator *loc, const struct tpv_culprit *link)
{
    const int near = loc->node_of[link->a], far = loc->node_of[link->b];

    if (link->kind == TPV_CULPRIT_LINK) {
        tpv_ledger_add_pair(loc, link->a, link->b);
        return;
    }

    /* Rails are crossed only where there are too few for the proof. */
    const bool cross =
        TPV_MIN(tpv_node_size(loc, near), tpv_node_size(loc, far)) < 2 * TPV_WITNESSES - 1;
    const int turn = loc->recorded + (cross ? loc->recorded / 2 : 0);
    loc->wants_probe |= cross;
    for (int i = 0; i < tpv_node_size(loc, near); i++) {
        const int a = tpv_node_ranks(loc, near)[(i + loc->recorded) % tpv_node_size(loc, near)];
        const int b = loc->rails == TPV_RAILS_JOINED
                          ? tpv_node_ranks(loc, far)[(i + turn) % tpv_node_size(loc, far)]
                          : tpv_rank_on_rail(loc, far, loc->place_of[a].rail);

        if (b >= 0 && !tpv_is_suspect(loc, a, true) && !tpv_is_suspect(loc, b, true))
            tpv_ledger_add_pair(loc, a, b);
    }
}

/* Gives one end of a link another partner, with which it should pass. */
static void control_end(struct tpv_locator *loc, const struct tpv_culprit *link, int end, int far)
{
    const bool spans = loc->node_of[end] != loc->node_of[far];
    const int count = link->kind == TPV_CULPRIT_LINK ? 1 : tpv_node_size(loc, loc->node_of[end]);
    struct tpv_theory search = {
        .culprit.kind = spans ? TPV_CULPRIT_UPLINK : TPV_CULPRIT_GPU,
        .partners = { far },
        .npartners = 1,
    };

    /* The ends of other links are avoided too, since pairs with them might fail. */
    for (int i = 0; i < loc->ntheories && search.npartners + 2 <= TPV_MAX_PARTNERS; i++) {
        const struct tpv_culprit *other = &loc->theories[i].culprit;

        if (other != link && tpv_has_two_ends(other)) {
            search.partners[search.npartners++] = other->a;
            search.partners[search.npartners++] = other->b;
        }
    }
    for (int i = 0; i < count; i++) {
        search.culprit.a = count == 1 ? end : tpv_node_ranks(loc, loc->node_of[end])[i];
        if (!tpv_is_suspect(loc, search.culprit.a, spans))
            add_partnered(loc, &search);
    }
}

static void probe_link(struct tpv_locator *loc, const struct tpv_theory *theory, bool control)
{
    const struct tpv_culprit *link = &theory->culprit;

    if (control) {
        /* The ends take turns to choose first, since there may be only one partner. */
        const int first = loc->recorded / 2 % 2 ? link->a : link->b;
        const int second = link->a + link->b - first;

        control_end(loc, link, first, second);
        control_end(loc, link, second, first);
    } else {
        repeat_link(loc, link);
    }
}

static void plan_probes(struct tpv_locator *loc)
{
    for (int i = 0; i < loc->ntheories; i++) {
        const struct tpv_theory *theory = &loc->theories[i];

        if (!tpv_has_two_ends(&theory->culprit))
            probe_rank(loc, theory);
        else if (tpv_theory_wants_pair(loc, theory))
            probe_link(loc, theory, theory->controls < 2 && loc->recorded % 2);
    }
}

struct span {
    const int *ranks;
    int size;
};

static void add_part(struct tpv_locator *loc, struct tpv_group *whole, struct span first,
                     struct span second)
{
    const bool joined = whole->step > 0 && whole->step < TPV_HALVINGS;

    if (first.size + second.size < 2 || (joined && (!first.size || !second.size)))
        return;
    memcpy(loc->candidates, first.ranks, first.size * sizeof(int));
    memcpy(loc->candidates + first.size, second.ranks, second.size * sizeof(int));

    struct tpv_group *part = tpv_locator_try(loc, loc->candidates, first.size + second.size);
    if (!part) {
        whole->redo = loc->rails == TPV_RAILS_UNKNOWN && whole->unknowns++ < 2 * TPV_TRIES;
        return;
    }
    part->parent = whole;
    part->cut = first.size;
    part->step = joined; /* its halves have passed, within those of the whole */
}

/* The three ways to join four quarters two by two bring every pair of ranks together. */
static void halve(struct tpv_locator *loc, struct tpv_group *group)
{
    static const int ways[TPV_HALVINGS][4] = { { 0, 1, 2, 3 }, { 0, 2, 1, 3 }, { 0, 3, 1, 2 } };
    const int cut = group->cut;
    const int bounds[] = { 0, (cut + 1) / 2, cut, (cut + group->size + 1) / 2, group->size };
    struct span quarters[4];

    for (int i = 0; i < 4; i++) {
        const int quarter = ways[group->step][i];

        quarters[i] =
            (struct span){ group->ranks + bounds[quarter], bounds[quarter + 1] - bounds[quarter] };
    }
    add_part(loc, group, quarters[0], quarters[1]);
    add_part(loc, group, quarters[2], quarters[3]);
}

static bool needs_search(const struct tpv_locator *loc, const struct tpv_group *group)
{
    if (group->size <= 2 || group->reasons || group->narrowed || group->repeats < 0 ||
        group->step == TPV_HALVINGS + TPV_REPEATS || (group->spans && loc->network))
        return false;
    for (int i = 0; i < group->size; i++)
        if (!tpv_is_free(loc, group->ranks[i]))
            return false;
    return true;
}

static void plan_searches(struct tpv_locator *loc)
{
    for (int i = loc->nfailed - 1; i >= 0; i--) {
        struct tpv_group *group = loc->failed[i];

        group->step -= group->redo;
        group->redo = false;

        /* A group that is too large to use all its links runs only once its parts have passed. */
        if (group->size == loc->size && group->size > TPV_ALLTOALL_RANKS)
            group->step = TPV_MAX(group->step, TPV_HALVINGS);
        if (!needs_search(loc, group))
            continue;
        if (group->step < TPV_HALVINGS)
            halve(loc, group);
        else
            tpv_locator_add(loc, group->ranks, group->size)->parent = group;
        group->step++;
    }
}

/* Repeats the failures beside their controls, on the ranks that the round has left free. */
static void plan_firming(struct tpv_locator *loc)
{
    bool wanted = false, across = false, alone = true;

    for (int i = 0; i < loc->ntheories; i++) {
        const struct tpv_theory *theory = &loc->theories[i];
        const struct tpv_culprit *culprit = &theory->culprit;
        const bool fails_alone =
            culprit->kind == TPV_CULPRIT_GPU && tpv_fails_alone(loc, culprit->a);

        if (tpv_theory_is_firm(theory) || !tpv_theory_is_proven(loc, theory))
            continue;
        wanted |= !culprit->firm;
        across |=
            !culprit->firm && culprit->kind != TPV_CULPRIT_GPU && tpv_is_between_nodes(culprit);
        alone &= culprit->firm || fails_alone;
        if (tpv_has_two_ends(culprit))
            probe_link(loc, theory, !culprit->link_is_firm && theory->failures > theory->controls);
        else if (fails_alone)
            tpv_locator_add(loc, &culprit->a, 1);
        else if (theory->failures <= theory->controls) /* else its partner is needed for one */
            add_partnered(loc, theory);
    }
    for (int rank = 0; wanted && alone && rank < loc->size; rank++)
        if (!tpv_is_suspect(loc, rank, false))
            tpv_locator_add(loc, &rank, 1);
    if (across)
        tpv_pair_across_nodes(loc, loc->recorded);
    if (wanted)
        tpv_pair_within_nodes(loc);
}

static void plan_informed(struct tpv_locator *loc, struct tpv_round *round)
{
    const bool searching = !loc->pairs_only && loc->doubts < MAX_DOUBTS;

    while (loc->passes && !round->count && !tpv_crossings_are_done(loc))
        tpv_pair_across_nodes(loc, loc->crossings++);

    /* With few nodes, a suspect has too few partners on its own rail. */
    for (int i = 0; i < loc->ntheories && loc->nodes <= TPV_WITNESSES; i++)
        loc->wants_probe |= !loc->theories[i].culprit.local;
    if (loc->wants_probe)
        tpv_plan_rail_probes(loc);
    loc->wants_probe = false;
    tpv_plan_zones(loc);
    plan_probes(loc);
    if (searching)
        plan_searches(loc);
    if (searching)
        tpv_plan_sweeps(loc);
    if (loc->wants_probe && !round->count)
        tpv_plan_rail_probes(loc);
    round->optional = !round->count;
    plan_firming(loc);
}

struct tpv_round *tpv_locator_plan(struct tpv_locator *loc)
{
    struct tpv_round *round = tpv_locator_blank(loc);
    const bool follow_hints = !loc->recorded && loc->hints && loc->size - loc->hints >= 2;

    if (!round || loc->doubts >= HOPELESS_DOUBTS)
        return NULL;
    if (!loc->recorded)
        tpv_theories_form(loc);
    if (loc->passes || follow_hints)
        plan_informed(loc, round);
    else
        tpv_plan_blind(loc);
    return round->count ? round : NULL;
}
