#include "leader/locate/ledger.h"

#include <stdlib.h>
#include <string.h>

int tpv_locator_max_rounds(int size)
{
    int rounds = 80;

    for (int reach = 1; reach < size; reach *= 2)
        rounds += 10;
    return rounds;
}

static void sort_by_node(struct tpv_locator *loc)
{
    for (int rank = 0; rank < loc->size; rank++)
        loc->node_start[loc->node_of[rank]]++;
    for (int node = 1; node <= loc->nodes; node++)
        loc->node_start[node] += loc->node_start[node - 1];
    for (int rank = loc->size - 1; rank >= 0; rank--)
        loc->by_node[--loc->node_start[loc->node_of[rank]]] = rank;
    for (int i = 0; i < loc->size; i++)
        loc->place_of[loc->by_node[i]] =
            (struct tpv_position){ i - loc->node_start[loc->node_of[loc->by_node[i]]], TPV_ANY,
                                   TPV_ANY };
}

struct tpv_locator *tpv_locator_new(const int *node_of, int size)
{
    struct tpv_locator *loc = calloc(1, sizeof *loc);

    if (!loc)
        return NULL;
    loc->size = size;
    for (int rank = 0; rank < size; rank++)
        if (node_of[rank] >= loc->nodes)
            loc->nodes = node_of[rank] + 1;
    loc->node_of = calloc(size, sizeof(int));
    loc->place_of = calloc(size, sizeof *loc->place_of);
    loc->by_node = calloc(size, sizeof(int));
    loc->candidates = calloc(size, sizeof *loc->candidates);
    loc->idle_nodes = calloc(size, sizeof *loc->idle_nodes);
    loc->conviction = calloc(size, sizeof *loc->conviction);
    loc->open_failures = calloc(size, sizeof *loc->open_failures);
    loc->members = calloc(size, sizeof *loc->members);
    loc->in_sweep = calloc(size, sizeof *loc->in_sweep);
    loc->node_start = calloc(loc->nodes + 1, sizeof(int));
    loc->rounds = calloc(tpv_locator_max_rounds(size) + 1, sizeof *loc->rounds);
    loc->standing = calloc(size, sizeof *loc->standing);
    loc->theories = malloc(size * sizeof *loc->theories);
    loc->culprits = malloc(3 * size * sizeof *loc->culprits);
    if (!loc->node_of || !loc->place_of || !loc->by_node || !loc->candidates || !loc->idle_nodes ||
        !loc->conviction || !loc->open_failures || !loc->members || !loc->in_sweep ||
        !loc->node_start || !loc->rounds || !loc->standing || !loc->theories || !loc->culprits) {
        tpv_locator_free(loc);
        return NULL;
    }
    memcpy(loc->node_of, node_of, size * sizeof(int));
    sort_by_node(loc);
    if (tpv_zones_open(loc))
        return loc;
    tpv_locator_free(loc);
    return NULL;
}

bool tpv_locator_place(struct tpv_locator *loc, const struct tpv_position *places)
{
    memcpy(loc->place_of, places, loc->size * sizeof *places);
    tpv_zones_close(&loc->zones);
    return tpv_zones_open(loc);
}

void tpv_locator_assume_rails(struct tpv_locator *loc, bool joined)
{
    loc->rails = joined ? TPV_RAILS_JOINED : TPV_RAILS_APART;
}

static void round_clear(struct tpv_round *round)
{
    free(round->groups);
    free(round->ranks);
    free(round->group_of);
    *round = (struct tpv_round){ 0 };
}

void tpv_locator_free(struct tpv_locator *loc)
{
    if (!loc)
        return;
    for (int i = 0; loc->rounds && i <= loc->recorded; i++)
        round_clear(&loc->rounds[i]);
    free(loc->node_of);
    free(loc->place_of);
    free(loc->by_node);
    free(loc->candidates);
    free(loc->idle_nodes);
    free(loc->conviction);
    free(loc->open_failures);
    free(loc->members);
    free(loc->in_sweep);
    free(loc->node_start);
    free(loc->rounds);
    free(loc->standing);
    free(loc->theories);
    free(loc->culprits);
    free(loc->failed);
    tpv_zones_close(&loc->zones);
    free(loc);
}

void tpv_locator_pairs_only(struct tpv_locator *loc)
{
    loc->pairs_only = true;
}

void tpv_locator_hint(struct tpv_locator *loc, int rank)
{
    loc->hints += !loc->standing[rank].hinted;
    loc->standing[rank].hinted = true;
}

/* So that recording a round cannot fail. */
static bool reserve_failures(struct tpv_locator *loc)
{
    if (loc->nfailed + loc->size <= loc->failed_room)
        return true;

    const int room = 2 * (loc->nfailed + loc->size);
    struct tpv_group **failed = realloc(loc->failed, room * sizeof(struct tpv_group *));
    if (!failed)
        return false;
    loc->failed = failed;
    loc->failed_room = room;
    return true;
}

struct tpv_round *tpv_locator_blank(struct tpv_locator *loc)
{
    struct tpv_round *round = &loc->rounds[loc->recorded];

    round_clear(round);
    if (loc->recorded == tpv_locator_max_rounds(loc->size) || !reserve_failures(loc))
        return NULL;
    round->groups = malloc(loc->size * sizeof *round->groups);
    round->ranks = malloc(loc->size * sizeof(int));
    round->group_of = calloc(loc->size, sizeof(int));
    return round->groups && round->ranks && round->group_of ? round : NULL;
}

struct tpv_group *tpv_locator_add(struct tpv_locator *loc, const int *ranks, int size)
{
    struct tpv_round *round = &loc->rounds[loc->recorded];

    for (int i = 0; i < size; i++)
        if (round->group_of[ranks[i]])
            return NULL;

    struct tpv_group *group = &round->groups[round->count++];
    const struct tpv_position first = loc->place_of[ranks[0]];
    *group = (struct tpv_group){ round->ranks + round->used, size, .cut = size / 2,
                                 .in_domain = first.domain != TPV_ANY };
    for (int i = 0; i < size; i++) {
        round->ranks[round->used++] = ranks[i];
        round->group_of[ranks[i]] = round->count;
        group->spans |= loc->node_of[ranks[i]] != loc->node_of[ranks[0]];
        group->leaves_leaf |= loc->place_of[ranks[i]].leaf != first.leaf;
        group->in_domain &= loc->place_of[ranks[i]].domain == first.domain;
    }
    return group;
}

struct tpv_group *tpv_locator_try(struct tpv_locator *loc, const int *ranks, int size)
{
    if (size != 2 || loc->rails == TPV_RAILS_JOINED || !tpv_are_off_rail(loc, ranks[0], ranks[1]))
        return tpv_locator_add(loc, ranks, size);
    loc->wants_probe = true;
    return NULL;
}

int tpv_rank_on_rail(const struct tpv_locator *loc, int node, int rail)
{
    for (int i = 0; i < tpv_node_size(loc, node); i++)
        if (loc->place_of[tpv_node_ranks(loc, node)[i]].rail == rail)
            return tpv_node_ranks(loc, node)[i];
    return -1;
}

bool tpv_ledger_add_pair(struct tpv_locator *loc, int a, int b)
{
    const int pair[] = { a < b ? a : b, a < b ? b : a };

    return tpv_locator_try(loc, pair, 2) != NULL;
}

static void record_standing(struct tpv_locator *loc, const struct tpv_group *group)
{
    for (int i = 0; group->result == TPV_GROUP_UNKNOWN && group->size <= 2 && i < group->size; i++)
        loc->standing[group->ranks[i]].unknowns++;
    for (int i = 0;
         group->size == 2 && !group->spans && group->result != TPV_GROUP_UNKNOWN && i < 2; i++)
        loc->standing[group->ranks[i]].tried_at_home |=
            !tpv_is_more_suspect(loc, group->ranks[!i], group->ranks[i]);
    if (group->size == 1) {
        struct tpv_standing *standing = &loc->standing[group->ranks[0]];

        standing->alone_runs +=
            group->result != TPV_GROUP_UNKNOWN || standing->unknowns >= TPV_TRIES;
        loc->lonely_passes += group->result == TPV_GROUP_PASSED;
        standing->alone_failures += group->result == TPV_GROUP_FAILED;
        standing->alone_passes += group->result == TPV_GROUP_PASSED;
    } else if (group->result == TPV_GROUP_PASSED) {
        loc->passes++;
        loc->spanning_passes += group->spans;
        if (!loc->pairs_only && tpv_crosses_rails(loc, group) && !group->in_domain)
            loc->rails = TPV_RAILS_JOINED;
        tpv_zones_record(loc, group);
        for (int i = 0; i < group->size; i++) {
            loc->standing[group->ranks[i]].paired = true;
            loc->standing[group->ranks[i]].crossed |= group->spans;
        }
    }
}

static void tell_parent(struct tpv_group *group)
{
    struct tpv_group *parent = group->parent;
    const bool failed = group->result == TPV_GROUP_FAILED;

    if (group->result == TPV_GROUP_UNKNOWN) {
        parent->redo |= ++parent->unknowns <= TPV_TRIES;
    } else if (group->size < parent->size) {
        parent->narrowed |= failed;
    } else {
        group->narrowed = true;
        parent->repeats = failed ? parent->repeats + 1 : -1;
    }
}

void tpv_locator_record(struct tpv_locator *loc)
{
    struct tpv_round *round = &loc->rounds[loc->recorded++];

    for (int i = 0; i < round->count; i++) {
        struct tpv_group *group = &round->groups[i];

        if (group->probe && group->result != TPV_GROUP_PASSED) {
            loc->failed_probes += group->result == TPV_GROUP_FAILED;
            group->result = TPV_GROUP_UNKNOWN;
            continue;
        }
        record_standing(loc, group);
        if (group->parent)
            tell_parent(group);
        if (group->result == TPV_GROUP_FAILED)
            loc->failed[loc->nfailed++] = group;
    }
    if (loc->rails == TPV_RAILS_UNKNOWN && loc->probes == TPV_TRIES)
        loc->rails = TPV_RAILS_APART;
    tpv_theories_form(loc);
}

/* Whether the group has one of the first count ranks of the node. */
static bool holds_one_of(const struct tpv_locator *loc, const struct tpv_round *round,
                         const struct tpv_group *group, int node, int count)
{
    for (int i = 0; i < count; i++)
        if (tpv_group_of(round, tpv_node_ranks(loc, node)[i]) == group)
            return true;
    return false;
}

static bool meets_condition(const struct tpv_walk *walk, const struct tpv_round *round,
                            const struct tpv_group *group)
{
    const int far = walk->loc->node_of[walk->culprit.b];

    switch (walk->culprit.kind) {
    case TPV_CULPRIT_UPLINK:
    case TPV_CULPRIT_NODE_UPLINK:
        return group->spans;
    case TPV_CULPRIT_LINK:
        return tpv_group_of(round, walk->culprit.b) == group;
    case TPV_CULPRIT_NODE_LINK:
        return holds_one_of(walk->loc, round, group, far, tpv_node_size(walk->loc, far));
    default:
        return true;
    }
}

struct tpv_group *tpv_walk_next(struct tpv_walk *walk)
{
    const struct tpv_locator *loc = walk->loc;
    const int node = loc->node_of[walk->culprit.a];
    const bool whole_node = walk->culprit.kind >= TPV_CULPRIT_NODE;
    const int *ranks = whole_node ? tpv_node_ranks(loc, node) : &walk->culprit.a;
    const int count = whole_node ? tpv_node_size(loc, node) : 1;

    for (; walk->round < loc->recorded; walk->round++, walk->index = 0) {
        const struct tpv_round *round = &loc->rounds[walk->round];

        while (walk->index < count) {
            const int index = walk->index++;
            struct tpv_group *group = tpv_group_of(round, ranks[index]);

            if (group && !holds_one_of(loc, round, group, node, index) &&
                meets_condition(walk, round, group))
                return group;
        }
    }
    return NULL;
}

bool tpv_ledger_covers(const struct tpv_locator *loc, const int *ranks, int size)
{
    int unknowns = 0;

    for (int i = loc->recorded - 1; i >= 0; i--) {
        const struct tpv_round *round = &loc->rounds[i];
        const struct tpv_group *group = tpv_group_of(round, ranks[0]);
        int held = 1;

        if (!group || group->size < size ||
            (group->size > size && group->result != TPV_GROUP_PASSED))
            continue;
        while (held < size && round->group_of[ranks[held]] == round->group_of[ranks[0]])
            held++;
        if (held == size && (group->result != TPV_GROUP_UNKNOWN || ++unknowns == TPV_TRIES))
            return true;
    }
    return false;
}
