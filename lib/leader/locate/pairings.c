/* Who is tested with whom. */
#include "leader/locate/ledger.h"

#include "common/base/round_robin.h"
#include "common/base/util.h"

/* A partner is sought among this many ranks, a prime stride apart and so all over the job. */
#define SAMPLE 512
#define STRIDE 104729

/* Among more players than this, three faults cannot spoil every pair of three pairings. */
#define FEW_PLAYERS 6

#define PROBES 2 /* in a round */

#define NEEDED_LONELY_ROUNDS 2
#define FIRM_LONELY_ROUNDS 12

static enum tpv_novelty novelty_of(const struct tpv_locator *loc, const struct tpv_theory *theory,
                                   int rank)
{
    const int node = loc->node_of[rank];
    const bool neighbour = node == loc->node_of[theory->culprit.a];
    bool node_tried = false;

    if (rank == theory->culprit.a || tpv_is_suspect(loc, rank, !neighbour) ||
        (neighbour && theory->culprit.kind != TPV_CULPRIT_GPU) ||
        (loc->rails != TPV_RAILS_JOINED && tpv_are_off_rail(loc, rank, theory->culprit.a)))
        return TPV_UNFIT;
    for (int i = 0; i < theory->npartners; i++) {
        const int tried = theory->partners[i];

        if (tried == rank)
            return TPV_TRIED;
        node_tried |= loc->node_of[tried] == node && !tpv_is_suspect(loc, tried, !neighbour);
    }
    if (neighbour)
        return node_tried ? TPV_UNRELATED : TPV_FIRST_NEIGHBOUR;
    return node_tried ? TPV_UNTRIED : TPV_UNRELATED;
}

struct choice {
    enum tpv_novelty novelty;
    int rank;
};

static void consider(const struct tpv_locator *loc, const struct tpv_theory *theory, int rank,
                     bool choosing, struct choice *best)
{
    const enum tpv_novelty novelty = novelty_of(loc, theory, rank);

    if (novelty < best->novelty)
        *best = (struct choice){ novelty, -1 };
    if (choosing && novelty == best->novelty && novelty != TPV_UNFIT && tpv_is_free(loc, rank) &&
        (best->rank < 0 || (loc->standing[rank].paired && !loc->standing[best->rank].paired)))
        best->rank = rank;
}

enum tpv_novelty tpv_partner_find(const struct tpv_locator *loc, const struct tpv_theory *theory,
                                  int *partner)
{
    const int a = theory->culprit.a, node = loc->node_of[a];
    struct choice best = { TPV_UNFIT, -1 };

    for (int i = 0; i < tpv_node_size(loc, node); i++)
        consider(loc, theory, tpv_node_ranks(loc, node)[i], partner, &best);
    for (int64_t i = 0; i < TPV_MIN(loc->size, SAMPLE); i++) {
        if (best.novelty <= TPV_UNRELATED && (!partner || best.rank >= 0))
            break;
        const int64_t place = (i + loc->recorded) * STRIDE + a;
        consider(loc, theory, (int)(place % loc->size), partner, &best);
    }
    if (partner)
        *partner = best.rank;
    return best.novelty;
}

static int list_idle(const struct tpv_locator *loc, int node, bool across, int *out)
{
    int count = 0;

    for (int i = 0; i < tpv_node_size(loc, node); i++) {
        const int rank = tpv_node_ranks(loc, node)[i];

        if (tpv_is_free(loc, rank) && !tpv_is_suspect(loc, rank, across))
            out[count++] = rank;
    }
    return count;
}

void tpv_pair_within_nodes(struct tpv_locator *loc)
{
    int odd_one = -1;

    for (int node = 0; node < loc->nodes; node++) {
        const int count = list_idle(loc, node, false, loc->candidates);

        for (int i = 0; i + 1 < count; i += 2)
            tpv_ledger_add_pair(loc, loc->candidates[i], loc->candidates[i + 1]);
        if (count % 2 == 0)
            continue;
        if (odd_one >= 0)
            tpv_ledger_add_pair(loc, odd_one, loc->candidates[count - 1]);
        odd_one = odd_one >= 0 ? -1 : loc->candidates[count - 1];
    }
}

static void pair_two_nodes(struct tpv_locator *loc, int near, int far, int turn)
{
    int *ours = loc->candidates;
    const int nours = list_idle(loc, near, true, ours);
    int *theirs = ours + nours;
    const int ntheirs = list_idle(loc, far, true, theirs);

    for (int i = 0; loc->rails != TPV_RAILS_JOINED && i < nours; i++) {
        const int other = tpv_rank_on_rail(loc, far, loc->place_of[ours[i]].rail);

        if (other >= 0 && !tpv_is_suspect(loc, other, true))
            tpv_ledger_add_pair(loc, ours[i], other);
    }
    for (int i = 0; i < TPV_MIN(nours, ntheirs); i++) {
        if (!tpv_is_free(loc, nours > ntheirs ? theirs[i] : ours[i]))
            continue;
        if (nours > ntheirs)
            tpv_ledger_add_pair(loc, ours[(i + turn) % nours], theirs[i]);
        else
            tpv_ledger_add_pair(loc, ours[i], theirs[(i + turn) % ntheirs]);
    }
}

void tpv_pair_across_nodes(struct tpv_locator *loc, int turn)
{
    int *nodes = loc->idle_nodes, count = 0;

    for (int node = 0; node < loc->nodes; node++)
        if (list_idle(loc, node, true, loc->candidates))
            nodes[count++] = node;
    for (int i = 0; i < count; i++) {
        const int other = tpv_tournament_partner(count, turn, i);

        if (other > i)
            pair_two_nodes(loc, nodes[i], nodes[other], turn);
    }
}

static int first_idle(const struct tpv_locator *loc, int node, int turn, int not_on_rail,
                      bool unsuspected)
{
    const int count = list_idle(loc, node, unsuspected, loc->candidates);

    for (int i = 0; i < count; i++)
        if (loc->place_of[loc->candidates[(i + turn) % count]].rail != not_on_rail)
            return loc->candidates[(i + turn) % count];
    return -1;
}

/* Each round takes other nodes and rails, so that one fault cannot pass for the network's design.
 * Where there is nobody else, ranks whose uplink is in doubt will do. */
void tpv_plan_rail_probes(struct tpv_locator *loc)
{
    int planned = 0;

    if (loc->rails != TPV_RAILS_UNKNOWN || loc->pairs_only || !loc->spanning_passes)
        return;
    for (int i = 0; i < (planned ? 1 : 2) * loc->nodes && planned < PROBES; i++) {
        const int near = (i + loc->probes) % loc->nodes;
        const int far = (near + TPV_MAX(loc->nodes / 2, 1)) % loc->nodes;
        const int a = first_idle(loc, near, loc->probes, TPV_ANY, i < loc->nodes);
        const int b =
            a < 0 ? -1 : first_idle(loc, far, loc->probes, loc->place_of[a].rail, i < loc->nodes);

        if (b < 0)
            continue;
        tpv_locator_add(loc, (int[]){ TPV_MIN(a, b), TPV_MAX(a, b) }, 2)->probe = true;
        planned++;
    }
    loc->probes += planned > 0;
}

/* The pairings to try before believing that every one fails. */
static int needed_turns(int players)
{
    return players > FEW_PLAYERS ? 3 : tpv_tournament_rounds(players);
}

bool tpv_crossings_are_done(const struct tpv_locator *loc)
{
    return loc->nodes < 2 || loc->spanning_passes ||
           loc->crossings >= TPV_MAX(2, needed_turns(loc->nodes));
}

/* Ranks that have not failed alone; out may be NULL. */
static int list_hopeful(const struct tpv_locator *loc, int *out)
{
    int count = 0;

    for (int rank = 0; rank < loc->size; rank++) {
        if (loc->standing[rank].alone_failures)
            continue;
        if (out)
            out[count] = rank;
        count++;
    }
    return count;
}

bool tpv_pairings_are_done(const struct tpv_locator *loc)
{
    return loc->pairings > needed_turns(list_hopeful(loc, NULL));
}

/* Not even neighbours have passed, so rails are not what stands in the way. */
static void pair_hopeful(struct tpv_locator *loc, int turn)
{
    const int count = list_hopeful(loc, loc->candidates);

    for (int i = 0; i < count; i++) {
        const int other = tpv_tournament_partner(count, turn, i);

        if (other > i)
            tpv_locator_add(loc, (int[]){ loc->candidates[i], loc->candidates[other] }, 2);
    }
}

static void plan_lonely(struct tpv_locator *loc)
{
    for (int rank = 0; rank < loc->size; rank++)
        tpv_locator_add(loc, &rank, 1);
    loc->lonely_rounds++;
}

void tpv_plan_blind(struct tpv_locator *loc)
{
    struct tpv_round *round = &loc->rounds[loc->recorded];
    const int hopeful = list_hopeful(loc, NULL);

    if (loc->pairings == 0) {
        loc->pairings++;
        tpv_pair_within_nodes(loc);
        if (round->count)
            return;
    }
    if (loc->lonely_rounds && !tpv_pairings_are_done(loc)) {
        pair_hopeful(loc, loc->pairings++ - 1);
    } else if (loc->lonely_rounds < (hopeful < loc->size ? NEEDED_LONELY_ROUNDS : 1)) {
        plan_lonely(loc);
    } else if (hopeful > 0 && hopeful < loc->size && loc->lonely_rounds < FIRM_LONELY_ROUNDS) {
        plan_lonely(loc);
        round->optional = true;
    }
}
