/* Theories of what many nodes share: a leaf switch, its uplinks, a rail, the switches above the
 * leaves, or an NVLink domain.
 *
 * As with any theory, one pass refutes it. So a suspected zone has all of its members paired at
 * once: first with each other, which tells a switch from its uplinks, and then with outsiders. */
#include "leader/locate/ledger.h"

#include "common/base/round_robin.h"
#include "common/base/util.h"

#include <stdlib.h>
#include <string.h>

#define MOST_ROUNDS 12

/* Among so few nodes, some broken ones can spoil several pairings in a row. */
#define FEW_NODES 8

/* Of a zone's members that must have failed. The rest may have given no result. */
#define PROVEN_PERCENT 75

/* In the order in which they are proposed. A dead leaf also fails all that its uplinks would. */
static const struct zone_shape {
    enum tpv_zone_kind kind;
    bool one_leaf, one_rail;
} shapes[] = {
    { TPV_ZONE_SWITCH, false, true },  { TPV_ZONE_SWITCH, true, false },
    { TPV_ZONE_SWITCH, true, true },   { TPV_ZONE_UPLINKS, false, false },
    { TPV_ZONE_UPLINKS, false, true }, { TPV_ZONE_UPLINKS, true, false },
    { TPV_ZONE_UPLINKS, true, true },  { TPV_ZONE_DOMAIN, false, false },
};

static struct tpv_position place_of_node(const struct tpv_locator *loc, int node)
{
    return loc->place_of[*tpv_node_ranks(loc, node)];
}

static size_t records_of_kind(const struct tpv_zones *zones)
{
    return (size_t)(zones->leaves + 1) * (size_t)(zones->rails + 1);
}

static struct tpv_zone_record *record_of(const struct tpv_zones *zones, const struct tpv_zone *zone)
{
    const struct tpv_position at = zone->place;

    return zones->records + zone->kind * records_of_kind(zones) +
           (zone->kind == TPV_ZONE_DOMAIN ? at.domain
                                          : (at.leaf + 1) * (zones->rails + 1) + at.rail + 1);
}

static int compare_leaves(const void *untyped_a, const void *untyped_b, void *loc)
{
    const int a = *(const int *)untyped_a, b = *(const int *)untyped_b;
    const int order = place_of_node(loc, a).leaf - place_of_node(loc, b).leaf;

    return order ? order : a - b;
}

bool tpv_zones_open(struct tpv_locator *loc)
{
    struct tpv_zones *zones = &loc->zones;

    *zones = (struct tpv_zones){ .leaves = 1 };
    for (const struct tpv_position *at = loc->place_of; at < loc->place_of + loc->size; at++) {
        zones->rails = TPV_MAX(zones->rails, at->rail + 1);
        zones->leaves = TPV_MAX(zones->leaves, at->leaf + 1);
        zones->domains = TPV_MAX(zones->domains, at->domain + 1);
    }
    zones->nodes = calloc(loc->size, sizeof *zones->nodes);
    zones->has_inside = calloc(zones->leaves + 1, sizeof *zones->has_inside);
    zones->records = calloc(2 * records_of_kind(zones) + zones->domains, sizeof *zones->records);
    zones->theories = malloc(loc->size * sizeof *zones->theories);
    if (!zones->nodes || !zones->has_inside || !zones->records || !zones->theories)
        return false;
    for (int node = 0; node < loc->nodes; node++)
        zones->nodes[node] = node;
    qsort_r(zones->nodes, loc->nodes, sizeof *zones->nodes, compare_leaves, loc);
    for (int i = 1; i < loc->nodes; i++) {
        const struct tpv_position a = place_of_node(loc, zones->nodes[i - 1]),
                                  b = place_of_node(loc, zones->nodes[i]);

        if (a.leaf == b.leaf && (a.domain == TPV_ANY || a.domain != b.domain))
            zones->has_inside[0] = zones->has_inside[a.leaf + 1] = true;
    }
    return true;
}

void tpv_zones_close(struct tpv_zones *zones)
{
    free(zones->nodes);
    free(zones->has_inside);
    free(zones->records);
    free(zones->theories);
    *zones = (struct tpv_zones){ 0 };
}

/* The zone of that shape with this rank in it. False where it would be no different from another,
 * or from the whole network. */
static bool zone_around(const struct tpv_locator *loc, const struct zone_shape *shape, int rank,
                        struct tpv_zone *out)
{
    const struct tpv_zones *zones = &loc->zones;
    const struct tpv_position at = loc->place_of[rank];

    *out = (struct tpv_zone){ shape->kind,
                              { shape->one_rail ? at.rail : TPV_ANY,
                                shape->one_leaf ? at.leaf : TPV_ANY,
                                shape->kind == TPV_ZONE_DOMAIN ? at.domain : TPV_ANY } };
    if (shape->kind == TPV_ZONE_DOMAIN)
        return at.domain != TPV_ANY;
    if ((shape->one_rail && zones->rails == 1) ||
        ((shape->one_leaf || shape->kind == TPV_ZONE_UPLINKS) && zones->leaves == 1))
        return false;
    return shape->kind == TPV_ZONE_UPLINKS || zones->has_inside[out->place.leaf + 1];
}

/* Whether the group's rank at that index sends over what a zone of this kind around it is. */
static bool uses(const struct tpv_locator *loc, enum tpv_zone_kind kind,
                 const struct tpv_group *group, int index)
{
    const int rank = group->ranks[index], next = group->ranks[(index + 1) % group->size];

    if (kind == TPV_ZONE_DOMAIN)
        return loc->node_of[rank] != loc->node_of[next] &&
               loc->place_of[rank].domain == loc->place_of[next].domain;
    return group->spans && !group->in_domain && (kind == TPV_ZONE_SWITCH || group->leaves_leaf);
}

bool tpv_zone_fails(const struct tpv_locator *loc, const struct tpv_zone *zone,
                    const struct tpv_group *group)
{
    for (int i = 0; i < group->size; i++)
        if (tpv_zone_holds(zone, loc->place_of[group->ranks[i]]) && uses(loc, zone->kind, group, i))
            return true;
    return false;
}

void tpv_zones_record(struct tpv_locator *loc, const struct tpv_group *passed)
{
    struct tpv_zone zone;

    for (const struct zone_shape *shape = shapes;
         passed->spans && shape < shapes + TPV_COUNT(shapes); shape++)
        for (int i = 0; i < passed->size; i++)
            if (uses(loc, shape->kind, passed, i) &&
                zone_around(loc, shape, passed->ranks[i], &zone))
                record_of(&loc->zones, &zone)->refuted = true;
}

bool tpv_switch_is_in_doubt(const struct tpv_locator *loc, int rank)
{
    const struct zone_shape uplinks = { TPV_ZONE_UPLINKS, true, loc->zones.rails > 1 };
    struct tpv_zone zone;

    return zone_around(loc, &uplinks, rank, &zone) && !record_of(&loc->zones, &zone)->refuted;
}

static bool share_a_node(const struct tpv_locator *loc, const struct tpv_group *a,
                         const struct tpv_group *b)
{
    for (int i = 0; i < 4; i++)
        if (loc->node_of[a->ranks[i / 2]] == loc->node_of[b->ranks[i % 2]])
            return true;
    return false;
}

static void consider(struct tpv_locator *loc, const struct zone_shape *shape,
                     const struct tpv_group *pair, int end)
{
    struct tpv_zones *zones = &loc->zones;
    const int rank = pair->ranks[end];
    struct tpv_zone zone;

    if (!uses(loc, shape->kind, pair, end) || !zone_around(loc, shape, rank, &zone))
        return;

    struct tpv_zone_record *record = record_of(zones, &zone);
    if (!record->first)
        record->first = pair;
    if (record->refuted || record->proposed || share_a_node(loc, record->first, pair) ||
        zones->count == loc->size)
        return;
    record->proposed = true;
    zones->theories[zones->count++] =
        (struct tpv_zone_theory){ { TPV_CULPRIT_ZONE, rank, rank, pair, .zone = zone } };
}

static void explain_with(struct tpv_locator *loc, const struct tpv_zone *zone)
{
    for (int i = 0; i < loc->nfailed; i++)
        loc->failed[i]->reasons += tpv_zone_fails(loc, zone, loc->failed[i]);
    for (int rank = 0; rank < loc->size; rank++)
        loc->standing[rank].uplink_suspect |= tpv_zone_holds(zone, loc->place_of[rank]);
}

void tpv_zones_form(struct tpv_locator *loc)
{
    struct tpv_zones *zones = &loc->zones;

    if (!loc->spanning_passes)
        return;
    for (size_t i = 0; i < 2 * records_of_kind(zones) + zones->domains; i++)
        zones->records[i] = (struct tpv_zone_record){ zones->records[i].refuted };
    for (const struct zone_shape *shape = shapes; shape < shapes + TPV_COUNT(shapes); shape++) {
        int known = zones->count;

        for (int i = 0; i < 2 * loc->nfailed; i++)
            if (loc->failed[i / 2]->size == 2 && !loc->failed[i / 2]->reasons)
                consider(loc, shape, loc->failed[i / 2], i % 2);
        for (; known < zones->count; known++)
            explain_with(loc, &zones->theories[known].culprit.zone);
    }
}

/* Whether only its members' failures with each other speak for the zone. */
static bool is_tried_within(const struct tpv_zone *zone)
{
    return zone->kind == TPV_ZONE_DOMAIN ||
           (zone->kind == TPV_ZONE_SWITCH && zone->place.leaf == TPV_ANY);
}

/* Whether every two members on that one's rail have met, as far as they are few. */
static bool all_have_met(const struct tpv_locator *loc, const struct tpv_zone *zone, int member)
{
    int count = 0, *ranks = loc->members;

    for (int node = 0; node < loc->nodes; node++) {
        const int rank = tpv_rank_on_rail(loc, node, loc->place_of[member].rail);

        if (rank >= 0 && tpv_zone_holds(zone, loc->place_of[rank]) && !loc->standing[rank].suspect)
            ranks[count++] = rank;
    }
    for (int i = 0; count <= FEW_NODES && i < count; i++)
        for (int k = 0; k < i; k++)
            if (!tpv_ledger_covers(loc, (int[]){ ranks[k], ranks[i] }, 2))
                return false;
    return true;
}

/* The ends of a leaf's failures could each be to blame, until the other has passed elsewhere. */
static void weigh(struct tpv_locator *loc, struct tpv_zone_theory *theory)
{
    const struct tpv_zone *zone = &theory->culprit.zone;
    int *failures = memset(loc->open_failures, 0, loc->size * sizeof(int));
    int members = 0, failed_twice = 0, own_outside = 0;

    for (int i = 0; i < loc->nfailed; i++) {
        const struct tpv_group *pair = loc->failed[i];

        if (pair->size != 2 || !tpv_zone_fails(loc, zone, pair))
            continue;
        failures[pair->ranks[0]]++;
        failures[pair->ranks[1]]++;
        theory->failed_inside |= !pair->leaves_leaf;
        own_outside += pair->leaves_leaf && pair->reasons == 1;
    }
    for (int rank = 0; rank < loc->size; rank++) {
        const bool member =
            tpv_zone_holds(zone, loc->place_of[rank]) && !loc->standing[rank].suspect;

        members += member;
        failed_twice += member && failures[rank] >= 2;
    }
    theory->proven = 100 * failed_twice >= PROVEN_PERCENT * members &&
                     (zone->kind != TPV_ZONE_SWITCH || theory->failed_inside) &&
                     (zone->place.leaf == TPV_ANY || own_outside >= 2) &&
                     (!is_tried_within(zone) || all_have_met(loc, zone, theory->culprit.a));
}

void tpv_zones_weigh(struct tpv_locator *loc)
{
    for (int i = 0; i < loc->zones.count; i++)
        weigh(loc, &loc->zones.theories[i]);
}

/* The node's rank on that rail if it can join a pair, or else -1. */
static int idle_on_rail(const struct tpv_locator *loc, int node, int rail)
{
    const int rank = tpv_rank_on_rail(loc, node, rail);

    return rank >= 0 && tpv_is_free(loc, rank) && !loc->standing[rank].suspect ? rank : -1;
}

/* Outsiders that are suspects too come last. */
static void pair_with_outsiders(struct tpv_locator *loc, const struct tpv_zone *zone, int rail,
                                const int *members, int count)
{
    const int start = loc->zones.rounds * (loc->nodes / 3 + 1);

    for (int i = 0; i < 2 * loc->nodes && count > 0; i++) {
        const int rank = idle_on_rail(loc, (start + i) % loc->nodes, rail);

        if (rank >= 0 && !tpv_zone_holds(zone, loc->place_of[rank]) &&
            (i >= loc->nodes || !loc->standing[rank].uplink_suspect))
            tpv_ledger_add_pair(loc, members[--count], rank);
    }
}

static void plan_rail(struct tpv_locator *loc, const struct tpv_zone_theory *theory, int rail)
{
    const struct tpv_zone *zone = &theory->culprit.zone;
    const int turn = loc->zones.rounds;
    int *members = loc->members, count = 0;

    for (int i = 0; i < loc->nodes; i++) {
        const int rank = idle_on_rail(loc, loc->zones.nodes[i], rail);

        if (rank >= 0 && tpv_zone_holds(zone, loc->place_of[rank]))
            members[count++] = rank;
    }

    /* In this list neighbours share a leaf, and those half of it apart do not. */
    if (is_tried_within(zone) && count <= FEW_NODES)
        for (int i = 0; i < count; i++) {
            const int other = tpv_tournament_partner(count, turn, i);

            if (other > i)
                tpv_ledger_add_pair(loc, members[i], members[other]);
        }
    else if (zone->kind == TPV_ZONE_DOMAIN ||
             (zone->kind == TPV_ZONE_SWITCH && !theory->failed_inside))
        for (int i = 0; i + 1 < count; i += 2)
            tpv_ledger_add_pair(loc, members[(i + turn * (count % 2)) % count],
                                members[(i + 1 + turn * (count % 2)) % count]);
    else if (zone->place.leaf == TPV_ANY)
        for (int i = 0; i < count / 2; i++)
            tpv_ledger_add_pair(loc, members[(i + turn) % count],
                                members[(i + turn + count / 2) % count]);
    else
        pair_with_outsiders(loc, zone, rail, members, count);
}

void tpv_plan_zones(struct tpv_locator *loc)
{
    struct tpv_zones *zones = &loc->zones;
    bool planned = false;

    for (int i = 0; i < zones->count && zones->rounds < MOST_ROUNDS; i++) {
        const struct tpv_zone_theory *theory = &zones->theories[i];
        const int only = theory->culprit.zone.place.rail;

        for (int rail = 0; !theory->proven && rail < zones->rails; rail++)
            if (only == TPV_ANY || only == rail)
                plan_rail(loc, theory, rail);
        planned |= !theory->proven;
    }
    zones->rounds += planned;
}
