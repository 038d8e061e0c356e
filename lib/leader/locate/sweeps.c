/* Sweeps: groups that between them use every link that the first trial used.
 *
 * A small job is one such group. In a large one, `collectives` uses the links inside each tile of
 * its all-to-all, and those of NCCL's rings and trees, which join nodes a power of two apart. So
 * it is swept in those tiles, and in blocks of nodes at growing strides. Each is small enough to
 * use all of its own links, and starts in seconds where the whole job takes minutes. */
#include "leader/locate/ledger.h"

#include "common/base/tiles.h"
#include "common/base/util.h"

/* Sweeps try every choice of ends for this many links in a group. */
#define SWEPT_LINKS 3

static bool sweeps_node(const struct tpv_locator *loc, int node)
{
    for (int i = 0; i < tpv_node_size(loc, node); i++)
        if (loc->in_sweep[tpv_node_ranks(loc, node)[i]])
            return true;
    return false;
}

static bool holds_link(const struct tpv_locator *loc, const struct tpv_culprit *link)
{
    if (link->kind == TPV_CULPRIT_LINK)
        return loc->in_sweep[link->a] && loc->in_sweep[link->b];
    return sweeps_node(loc, loc->node_of[link->a]) && sweeps_node(loc, loc->node_of[link->b]);
}

static void leave_out_end(struct tpv_locator *loc, const struct tpv_culprit *link, int end)
{
    const int node = loc->node_of[end];

    loc->in_sweep[end] = false;
    for (int i = 0; link->kind == TPV_CULPRIT_NODE_LINK && i < tpv_node_size(loc, node); i++)
        loc->in_sweep[tpv_node_ranks(loc, node)[i]] = false;
}

/* Makes candidates of the members to which no theory applies, and returns their number. choice has
 * a bit for each link among them, which picks the end to leave out. */
static int choose(struct tpv_locator *loc, const int *members, int size, int choice, int *choices)
{
    bool spans = false;
    int links = 0, count = 0;

    for (int i = 0; i < size; i++)
        spans |= loc->node_of[members[i]] != loc->node_of[members[0]];
    for (int i = 0; i < size; i++)
        loc->in_sweep[members[i]] = !tpv_is_suspect(loc, members[i], spans);
    for (int i = 0; i < loc->ntheories; i++) {
        const struct tpv_culprit *link = &loc->theories[i].culprit;

        if (tpv_has_two_ends(link) && holds_link(loc, link))
            leave_out_end(loc, link, choice >> links++ % SWEPT_LINKS & 1 ? link->b : link->a);
    }
    for (int i = 0; i < size; i++) {
        if (loc->in_sweep[members[i]])
            loc->candidates[count++] = members[i];
        loc->in_sweep[members[i]] = false;
    }
    *choices = 1 << TPV_MIN(links, SWEPT_LINKS);
    return count;
}

static void sweep(struct tpv_locator *loc, const int *members, int size)
{
    for (int choice = 0, choices = 1; choice < choices; choice++) {
        const int count = choose(loc, members, size, choice, &choices);

        if (count >= 2 && tpv_is_free(loc, loc->candidates[0]) &&
            !tpv_ledger_covers(loc, loc->candidates, count) &&
            tpv_locator_try(loc, loc->candidates, count))
            return;
    }
}

static void sweep_nodes(struct tpv_locator *loc)
{
    for (int node = 0; node < loc->nodes; node++)
        sweep(loc, tpv_node_ranks(loc, node), tpv_node_size(loc, node));
}

static void sweep_tiles(struct tpv_locator *loc)
{
    const int tiles = tpv_alltoall_tiles(loc->size);

    for (int tile = 0; tile < tiles; tile++) {
        int size = 0;

        for (int rank = tile; rank < loc->size; rank += tiles)
            loc->members[size++] = rank;
        sweep(loc, loc->members, size);
    }
}

/* The nodes first, first + stride, ... form a ring, which is cut into blocks of width. */
static void sweep_blocks(struct tpv_locator *loc, int first, int stride, int width, int shift)
{
    const int length = (loc->nodes - first + stride - 1) / stride;

    for (int begin = shift; begin < length && !(shift && length <= width); begin += width) {
        const int wrapped = shift && begin + width > length ? begin + width - length : 0;
        int size = 0;

        for (int i = 0; i < width; i++) {
            const int place = i < wrapped ? i : begin + i - wrapped, node = first + place * stride;

            for (int k = 0; place < length && k < tpv_node_size(loc, node); k++)
                loc->members[size++] = tpv_node_ranks(loc, node)[k];
        }
        sweep(loc, loc->members, size);
    }
}

/* Blocks, and the same shifted by half, hold any two nodes up to half a block apart. */
static void sweep_rings_and_trees(struct tpv_locator *loc)
{
    int largest = 1, width = 2;

    for (int node = 0; node < loc->nodes; node++)
        largest = TPV_MAX(largest, tpv_node_size(loc, node));
    while (2 * width * largest <= TPV_ALLTOALL_RANKS)
        width *= 2;
    for (int stride = 1; stride < loc->nodes; stride *= width)
        for (int shift = 0; shift < width; shift += width / 2)
            for (int first = 0; first < stride; first++)
                sweep_blocks(loc, first, stride, width, shift);
}

void tpv_plan_sweeps(struct tpv_locator *loc)
{
    const struct tpv_round *round = &loc->rounds[loc->recorded];
    const bool large = loc->size > TPV_ALLTOALL_RANKS;

    /* With nothing to go on, a link inside a node is the likeliest fault, and the fastest found. */
    if (!loc->ntheories || loc->network)
        sweep_nodes(loc);
    if (loc->network)
        return;
    if (large) {
        sweep_rings_and_trees(loc);
        sweep_tiles(loc);
    }
    if (!large || (!round->count && !loc->nfailed && !loc->ntheories))
        sweep(loc, loc->by_node, loc->size);
    sweep_nodes(loc);
}
