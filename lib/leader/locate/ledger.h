/* Inside the locator: what was tested (ledger.c), what would explain it (theory.c and zones.c),
 * what to test next (next_round.c, pairings.c and sweeps.c), and what is proven (conclude.c). */
#ifndef TPV_LOCATE_LEDGER_H
#define TPV_LOCATE_LEDGER_H

#include "leader/locate/locator.h"

/* Failing with this many unrelated partners cannot be the work of three other faults. */
#define TPV_WITNESSES 4
#define TPV_MAX_PARTNERS 16

/* A group is searched by three ways of halving it, and then run whole twice more. */
#define TPV_HALVINGS 3
#define TPV_REPEATS 2

/* What gave no result is tried this many times. */
#define TPV_TRIES 3

struct tpv_standing {
    bool hinted;
    bool paired;        /* it passed in company */
    bool tried_at_home; /* it has had a pair with a neighbour that could have passed */
    bool crossed;       /* it passed with ranks of another node */
    int unknowns;       /* singles and pairs with it that gave no result */
    int alone_runs, alone_failures, alone_passes;
    bool suspect;        /* of a GPU theory */
    bool uplink_suspect; /* of an UPLINK theory */
};

/* A culprit that no pass has refuted. */
struct tpv_theory {
    struct tpv_culprit culprit;
    int failures;                   /* that nothing else explains */
    int pair_runs;                  /* pairs that put it to the test */
    int witnesses;                  /* distinct failed pairs whose other parts are known good */
    int unrelated;                  /* witnesses, counting each other node once */
    int partners[TPV_MAX_PARTNERS]; /* of a, in pairs */
    int npartners;
    int controls;      /* passes of the groups most like those that it fails */
    double chance;     /* that software which fails at random would look like this fault */
    double end_chance; /* for a link: that an end which fails at random would */
};

/* A zone that no pass has refuted, and in which two pairs without a common node have failed. */
struct tpv_zone_theory {
    struct tpv_culprit culprit;
    bool failed_inside; /* a pair on one leaf has */
    bool proven;
};

/* What is known of one zone, be it suspected or not. */
struct tpv_zone_record {
    bool refuted;
    bool proposed;                 /* as the theories are formed */
    const struct tpv_group *first; /* likewise: the first failed pair that nothing explains */
};

struct tpv_zones {
    int rails, leaves, domains; /* leaves is 1 where none is known */
    int *nodes;                 /* leaf after leaf */
    bool *has_inside;           /* by 1 + leaf: two of its nodes meet through it */
    struct tpv_zone_record *records;
    struct tpv_zone_theory *theories;
    int count, rounds;
};

enum tpv_rails { TPV_RAILS_UNKNOWN, TPV_RAILS_JOINED, TPV_RAILS_APART };

struct tpv_locator {
    int size, nodes;
    int *node_of;
    struct tpv_position *place_of;
    int *by_node;    /* ranks, node after node */
    int *node_start; /* into by_node; nodes + 1 entries */
    bool pairs_only;
    int hints;

    struct tpv_round *rounds;
    int recorded; /* rounds[recorded] is being planned */
    struct tpv_standing *standing;
    struct tpv_group **failed;
    int nfailed, failed_room;
    int passes, spanning_passes; /* of groups of two or more */
    int lonely_passes;
    enum tpv_rails rails;
    bool
        wants_probe; /* the round at hand would have crossed rails, had they been known as joined */
    int probes, failed_probes;              /* rounds of them, and pairs */
    int pairings, crossings, lonely_rounds; /* rounds of each sort so far */

    struct tpv_theory *theories; /* room for size */
    int ntheories;
    int doubts;                      /* failures that passes have contradicted */
    const struct tpv_group *network; /* a failure across nodes, while nothing passes there */

    struct tpv_zones zones;
    struct tpv_culprit *culprits; /* room for three times size */

    /* Scratch for one call, with room for every rank. */
    int *candidates;    /* the ranks of a group that is being put together */
    int *members;       /* those of a group to be swept, suspects included */
    int *idle_nodes;    /* those with a rank that is still free in this round */
    int *conviction;    /* by rank: 1 + the index of its proven theory, or 0 */
    int *open_failures; /* by rank: the unexplained failures that it was in */
    bool *in_sweep;     /* by rank: it is among the members, and not left out */
};

static inline int tpv_node_size(const struct tpv_locator *loc, int node)
{
    return loc->node_start[node + 1] - loc->node_start[node];
}

static inline const int *tpv_node_ranks(const struct tpv_locator *loc, int node)
{
    return loc->by_node + loc->node_start[node];
}

static inline struct tpv_group *tpv_group_of(const struct tpv_round *round, int rank)
{
    return round->group_of[rank] ? &round->groups[round->group_of[rank] - 1] : 0;
}

/* Whether the round being planned has room for the rank. */
static inline bool tpv_is_free(const struct tpv_locator *loc, int rank)
{
    return !loc->rounds[loc->recorded].group_of[rank];
}

static inline bool tpv_is_suspect(const struct tpv_locator *loc, int rank, bool across)
{
    return loc->standing[rank].suspect || (across && loc->standing[rank].uplink_suspect);
}

static inline bool tpv_are_off_rail(const struct tpv_locator *loc, int a, int b)
{
    return loc->node_of[a] != loc->node_of[b] && loc->place_of[a].rail != loc->place_of[b].rail;
}

static inline bool tpv_crosses_rails(const struct tpv_locator *loc, const struct tpv_group *group)
{
    return group->size == 2 && tpv_are_off_rail(loc, group->ranks[0], group->ranks[1]);
}

/* Every time that it was tried. */
static inline bool tpv_fails_alone(const struct tpv_locator *loc, int rank)
{
    return loc->standing[rank].alone_failures && !loc->standing[rank].alone_passes;
}

/* Whether a failure with that neighbour would say more of the neighbour than of the rank. */
static inline bool tpv_is_more_suspect(const struct tpv_locator *loc, int neighbour, int rank)
{
    return loc->standing[neighbour].hinted && !loc->standing[rank].hinted;
}

static inline bool tpv_has_two_ends(const struct tpv_culprit *culprit)
{
    return culprit->kind == TPV_CULPRIT_LINK || culprit->kind == TPV_CULPRIT_NODE_LINK;
}

/* Walks over the recorded groups that a culprit would make fail. Start it as { loc, culprit }. */
struct tpv_walk {
    const struct tpv_locator *loc;
    struct tpv_culprit culprit;
    int round, index;
};
struct tpv_group *tpv_walk_next(struct tpv_walk *walk);

/* Whether these ranks have had their run as a group, or passed within a larger one. */
bool tpv_ledger_covers(const struct tpv_locator *loc, const int *ranks, int size);

/* As tpv_locator_try. */
bool tpv_ledger_add_pair(struct tpv_locator *loc, int a, int b);

/* The node's rank on that rail, or -1. */
int tpv_rank_on_rail(const struct tpv_locator *loc, int node, int rail);

bool tpv_zones_open(struct tpv_locator *loc);
void tpv_zones_close(struct tpv_zones *zones);
void tpv_zones_record(struct tpv_locator *loc, const struct tpv_group *passed);
bool tpv_zone_fails(const struct tpv_locator *loc, const struct tpv_zone *zone,
                    const struct tpv_group *group);

bool tpv_switch_is_in_doubt(const struct tpv_locator *loc, int rank);

/* Proposes zones for the failures that have no reason yet, and weighs them once all have theirs. */
void tpv_zones_form(struct tpv_locator *loc);
void tpv_zones_weigh(struct tpv_locator *loc);

/* Pairs the members of each zone that is not proven yet. */
void tpv_plan_zones(struct tpv_locator *loc);

/* Forms the theories anew from the whole ledger. */
void tpv_theories_form(struct tpv_locator *loc);
bool tpv_theory_is_proven(const struct tpv_locator *loc, const struct tpv_theory *theory);
bool tpv_theory_is_firm(const struct tpv_theory *theory); /* in every respect */
bool tpv_theory_wants_partner(const struct tpv_locator *loc, const struct tpv_theory *theory);
bool tpv_theory_wants_pair(const struct tpv_locator *loc, const struct tpv_theory *theory);

/* Whether a rank is suspected only for failures across nodes, while so are all its neighbours.
 * Their node's way to the others may be all that is broken. */
bool tpv_theory_wants_neighbour(const struct tpv_locator *loc, const struct tpv_theory *theory);

/* How much a pair with this partner would add to a theory about one rank; the first adds most. */
enum tpv_novelty { TPV_FIRST_NEIGHBOUR, TPV_UNRELATED, TPV_UNTRIED, TPV_TRIED, TPV_UNFIT };

/* The best novelty to be had, and if partner is not NULL, a free rank that has it, or -1. */
enum tpv_novelty tpv_partner_find(const struct tpv_locator *loc, const struct tpv_theory *theory,
                                  int *partner);

/* Each fills the round with pairs of free ranks that are under no suspicion. */
void tpv_pair_within_nodes(struct tpv_locator *loc);
void tpv_pair_across_nodes(struct tpv_locator *loc, int turn);

/* Adds pairs that show whether the rails are joined, while that is wanted and not known. */
void tpv_plan_rail_probes(struct tpv_locator *loc);

/* Adds groups of all that is left when the theories are taken out. A failure among them shows a
 * fault that has not been found yet. */
void tpv_plan_sweeps(struct tpv_locator *loc);

/* While no pair has passed: other pairings, and each rank alone. */
void tpv_plan_blind(struct tpv_locator *loc);
bool tpv_pairings_are_done(const struct tpv_locator *loc);
bool tpv_crossings_are_done(const struct tpv_locator *loc);

#endif
