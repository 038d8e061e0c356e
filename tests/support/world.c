#include "tests/support/world.h"

#include "common/base/tiles.h"

#include <math.h>
#include <stdlib.h>

#define LARGEST_LEAF 32

static int pick(struct world *world, int limit)
{
    return (int)(nrand48(world->random) % limit);
}

static int unit_of(const struct world *world, int kind)
{
    return kind >= TPV_CULPRIT_NODE && kind <= TPV_CULPRIT_NODE_LINK ? world->per_node : 1;
}

static bool is_link(int kind)
{
    return kind == TPV_CULPRIT_LINK || kind == TPV_CULPRIT_NODE_LINK;
}

/* The index of the first of the ranks that is not below this one. */
static int index_from(const int *ranks, int size, int rank)
{
    int low = 0;

    while (low < size) {
        const int middle = (low + size) / 2;

        if (ranks[middle] < rank)
            low = middle + 1;
        else
            size = middle;
    }
    return low;
}

/* A large group uses the links inside its nodes and its tiles. Its rings and trees join the same
 * GPU of nodes that are a power of two apart. */
static bool uses_link(const struct world *world, const int *ranks, int size, int i, int k)
{
    const int per_node = world->per_node, nodes = world->size / per_node;
    const int apart = abs(ranks[i] / per_node - ranks[k] / per_node);

    return !apart || (i - k) % tpv_alltoall_tiles(size) == 0 ||
           ((ranks[i] - ranks[k]) % per_node == 0 &&
            (!(apart & (apart - 1)) || apart == nodes - 1));
}

static bool meets_link(const struct world *world, const struct fault *fault, const int *ranks,
                       int size)
{
    const int unit = unit_of(world, fault->kind), a = fault->a - fault->a % unit,
              b = fault->b - fault->b % unit;

    for (int i = index_from(ranks, size, a); i < size && ranks[i] < a + unit; i++)
        for (int k = index_from(ranks, size, b); k < size && ranks[k] < b + unit; k++)
            if (uses_link(world, ranks, size, i, k))
                return true;
    return false;
}

int world_leaf_nodes(const struct world *world)
{
    return TPV_MIN(LARGEST_LEAF, (world->size / world->per_node + 3) / 4);
}

static bool meets_switch(const struct world *world, const struct fault *fault, const int *ranks,
                         int size)
{
    const int per_node = world->per_node, leaf = per_node * world_leaf_nodes(world),
              kind = fault->kind;
    const bool any_leaf = kind == FAULT_RAIL || kind == FAULT_RAIL_SPINE,
               any_rail = kind == FAULT_RACK || kind == FAULT_RACK_UPLINKS;
    bool member = false;

    /* A larger group has a neighbour on the right rail to relay for it. */
    if (kind == FAULT_RAILS_APART)
        return size == 2 && (ranks[0] - ranks[1]) % per_node != 0;
    for (int i = 0; i < size && !member; i++)
        member = (any_leaf || ranks[i] / leaf == fault->a / leaf) &&
                 (any_rail || (ranks[i] - fault->a) % per_node == 0);
    return member && (ranks[0] / leaf != ranks[size - 1] / leaf || kind == FAULT_LEAF ||
                      kind == FAULT_RAIL || kind == FAULT_RACK);
}

bool world_meets(const struct world *world, const struct fault *fault, const int *ranks, int size)
{
    const int unit = unit_of(world, fault->kind), first = fault->a - fault->a % unit;
    const bool spans = ranks[0] / world->per_node != ranks[size - 1] / world->per_node;

    if (size == 1 && !fault->alone)
        return false;
    if (fault->kind >= FAULT_LEAF)
        return spans && meets_switch(world, fault, ranks, size);
    if (fault->kind >= TPV_CULPRIT_NETWORK)
        return fault->kind == TPV_CULPRIT_SCALE ? size >= fault->a
                                                : spans || fault->kind == TPV_CULPRIT_STACK;
    if (is_link(fault->kind))
        return meets_link(world, fault, ranks, size);

    const int index = index_from(ranks, size, first);
    return index < size && ranks[index] < first + unit &&
           (spans || fault->kind == TPV_CULPRIT_GPU || fault->kind == TPV_CULPRIT_NODE);
}

static bool is_same_zone(const struct world *world, const struct fault *a, const struct fault *b)
{
    const int leaf = world->per_node * world_leaf_nodes(world);

    return (a->kind == FAULT_RAIL || a->kind == FAULT_RAIL_SPINE || a->a / leaf == b->a / leaf) &&
           (a->kind == FAULT_RACK || a->kind == FAULT_RACK_UPLINKS ||
            (a->a - b->a) % world->per_node == 0);
}

/* The smallest groups of inner decide. */
bool world_within(const struct world *world, const struct fault *inner, const struct fault *outer)
{
    const int unit = unit_of(world, inner->kind), nodes = world->size / world->per_node;
    const bool across = inner->kind == TPV_CULPRIT_UPLINK || inner->kind == TPV_CULPRIT_NODE_UPLINK;

    if (inner->kind >= FAULT_LEAF && inner->kind == outer->kind)
        return is_same_zone(world, inner, outer);
    if (inner->kind >= TPV_CULPRIT_NETWORK)
        return inner->kind == outer->kind || outer->kind == TPV_CULPRIT_STACK;
    for (int a = inner->a - inner->a % unit, i = 0; i < unit; i++) {
        for (int k = 0; k < (is_link(inner->kind) ? unit : 2 * world->per_node); k++) {
            const int node = (a / world->per_node + (k < world->per_node ? across : nodes - 1));
            const int b = is_link(inner->kind)
                              ? inner->b - inner->b % unit + k
                              : node % nodes * world->per_node + k % world->per_node;

            if (b != a + i &&
                !world_meets(world, outer, (int[]){ TPV_MIN(a + i, b), TPV_MAX(a + i, b) }, 2))
                return false;
        }
    }
    return true;
}

bool world_is_named(const struct world *world, const struct fault *named, int count)
{
    int planted = 0;

    for (const struct fault *f = world->faults; f < world->faults + world->count; f++) {
        bool hidden = f->kind == FAULT_RAILS_APART, found = false, repeated = false;

        for (const struct fault *g = world->faults; g < world->faults + world->count; g++)
            hidden |= g != f && world_within(world, f, g) && (g < f || !world_within(world, g, f));
        for (int i = 0; i < count; i++)
            found |= world_within(world, f, &named[i]) && world_within(world, &named[i], f);
        for (const struct fault *g = world->faults; g < f; g++)
            repeated |= world_within(world, f, g) && world_within(world, g, f);
        if (!hidden && !found)
            return false;
        planted += found && !repeated;
    }
    return count == planted;
}

/* Half of the faults lie on or near the node of the one before, where they are hardest to part. */
static int pick_rank(struct world *world, int near)
{
    const int first = near - near % world->per_node;

    return pick(world, 2) ? pick(world, world->size)
                          : (first + pick(world, world->per_node + 2)) % world->size;
}

static void place_link(struct world *world, struct fault *fault, const int *all)
{
    const int unit = unit_of(world, fault->kind);

    while (fault->a / unit == fault->b / unit || !world_meets(world, fault, all, world->size))
        fault->b = fault->kind == TPV_CULPRIT_LINK && pick(world, 2) ? pick_rank(world, fault->a)
                                                                     : pick(world, world->size);
}

static struct fault draw_fault(struct world *world, int near, const int *all)
{
    const bool one_node = world->size == world->per_node;
    struct fault fault = { .kind = pick(world, TPV_CULPRIT_NODE_LINK + 1),
                           .alone = pick(world, 2) };

    if (one_node)
        fault.kind = pick(world, 2) ? TPV_CULPRIT_GPU : TPV_CULPRIT_LINK;
    if (pick(world, 50) == 0)
        fault.kind = one_node || pick(world, 2) ? TPV_CULPRIT_STACK : TPV_CULPRIT_NETWORK;
    fault.a = fault.b = pick_rank(world, near);
    if (is_link(fault.kind))
        place_link(world, &fault, all);

    /* Half give wrong data, a third hang, and the rest crash or raise an error where they can. */
    const int symptom = pick(world, 6);
    const bool across = fault.kind == TPV_CULPRIT_UPLINK || fault.kind == TPV_CULPRIT_NODE_UPLINK ||
                        fault.a / world->per_node != fault.b / world->per_node;
    fault.symptom = symptom < 3 ? TPV_SYMPTOM_WRONG : TPV_SYMPTOM_HUNG;
    if (symptom == 5 && (across || fault.kind == TPV_CULPRIT_GPU))
        fault.symptom = across ? TPV_SYMPTOM_ERROR : TPV_SYMPTOM_LOST;
    return fault;
}

/* A third miss at random, a third sleep for spells of 2 to 120 s, and a third do both. */
static void make_intermittent(struct world *world, struct fault *fault)
{
    const int manner = pick(world, 3);

    if (manner != 0)
        fault->misses = 0.05 + 0.9 * erand48(world->random);
    if (manner != 1)
        fault->asleep = 0.05 + 0.9 * erand48(world->random);
    fault->spell_seconds = 2 * pow(60, erand48(world->random));
}

struct world world_draw(int size, int per_node, enum world_sort sort, int seed)
{
    struct world world = { size, per_node, .random = { 0x330e, seed & 0xffff, seed >> 16 } };
    int *all = malloc((size_t)size * sizeof *all);

    if (!all)
        abort();
    for (int rank = 0; rank < size; rank++)
        all[rank] = rank;
    for (int i = 0; i < 4; i++)
        pick(&world, 2);
    world.count = sort == WORLD_FABRIC ? 1 : 1 + pick(&world, WORLD_FAULTS);
    for (int i = 0; i < world.count; i++) {
        struct fault *fault = &world.faults[i];

        *fault = draw_fault(&world, i ? fault[-1].a : pick(&world, size), all);
        if (sort == WORLD_SWITCHES && i == world.count - 1)
            fault->kind = FAULT_LEAF + pick(&world, FAULT_RAILS_APART - FAULT_LEAF + (i > 0));
        if (sort == WORLD_FABRIC) {
            fault->kind = pick(&world, 4)
                              ? FAULT_LEAF + pick(&world, FAULT_RAILS_APART - FAULT_LEAF)
                              : TPV_CULPRIT_UPLINK;
            fault->b = fault->a;
        }
        if ((fault->kind >= FAULT_LEAF || sort == WORLD_FABRIC) &&
            fault->symptom == TPV_SYMPTOM_LOST)
            fault->symptom = TPV_SYMPTOM_HUNG;

        /* Software that fails at random is what most resembles a broken part. */
        if (sort == WORLD_INTERMITTENT && i == 0 && pick(&world, 5) == 0)
            *fault =
                (struct fault){ TPV_CULPRIT_STACK, .alone = fault->alone,
                                .symptom = pick(&world, 2) ? TPV_SYMPTOM_WRONG : TPV_SYMPTOM_HUNG };
        if (sort == WORLD_INTERMITTENT && (i == 0 || pick(&world, 2)))
            make_intermittent(&world, fault);
    }
    if (sort == WORLD_FABRIC && pick(&world, 2))
        world.faults[world.count++] =
            (struct fault){ FAULT_RAILS_APART, .symptom = TPV_SYMPTOM_HUNG };
    free(all);
    return world;
}
