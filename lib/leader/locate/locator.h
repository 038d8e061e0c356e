/* Finds what makes groups of ranks fail. It plans rounds of disjoint groups, is told how each
 * fared, and runs nothing itself. docs/diagnosis.md explains the method. */
#ifndef TPV_LOCATE_LOCATOR_H
#define TPV_LOCATE_LOCATOR_H

#include <stdbool.h>

#define TPV_MAX_SUSPECTS 16

enum tpv_group_result { TPV_GROUP_UNKNOWN, TPV_GROUP_PASSED, TPV_GROUP_FAILED };

struct tpv_group {
    const int *ranks;
    int size;
    enum tpv_group_result result; /* the caller's to set */
    void *note;                   /* the caller's own */

    /* The locator's. */
    bool spans;       /* has ranks of several nodes */
    bool leaves_leaf; /* has ranks of several leaf switches */
    bool in_domain;   /* all of its ranks are in one NVLink domain, and need no network */
    bool probe;       /* it asks whether rails are joined, so its failure is no fault */
    bool narrowed;    /* a part of it failed too, and carries on the search */
    int reasons;      /* theories that explain its failure */
    int cut;          /* where its two halves meet */
    int step;         /* of its search */
    int unknowns;     /* results of its parts that told nothing */
    bool redo;        /* so its latest step is to be taken again */
    int repeats;      /* failures as a whole after all its parts passed; -1 once it passed */
    struct tpv_group *parent;
};

struct tpv_round {
    struct tpv_group *groups;
    int count;
    bool optional; /* the culprits are known, and it only makes chance less likely */

    /* The locator's. */
    int *ranks;
    int used;
    int *group_of; /* for each rank, 1 + the index of its group, or 0 */
};

/* Where a rank sits. Each counts from 0, and leaf and domain are TPV_ANY where they are not known.
 */
#define TPV_ANY (-1)
struct tpv_position {
    int rail, leaf, domain;
};

/* A part of the network that many ranks share. Its members are those at a place, any of whose
 * numbers may be TPV_ANY. The kind says which groups across nodes fail. */
struct tpv_zone {
    enum tpv_zone_kind {
        TPV_ZONE_SWITCH,  /* those with a member */
        TPV_ZONE_UPLINKS, /* those with a member and a rank of another leaf */
        TPV_ZONE_DOMAIN,  /* those with two nodes of the members */
    } kind;
    struct tpv_position place;
};

static inline bool tpv_zone_holds(const struct tpv_zone *zone, struct tpv_position place)
{
    return (zone->place.rail == TPV_ANY || zone->place.rail == place.rail) &&
           (zone->place.leaf == TPV_ANY || zone->place.leaf == place.leaf) &&
           (zone->place.domain == TPV_ANY || zone->place.domain == place.domain);
}

/* Each says which groups fail. a and b are ranks; where a node is meant, any of its ranks. */
enum tpv_culprit_kind {
    TPV_CULPRIT_GPU,         /* those with a */
    TPV_CULPRIT_UPLINK,      /* those with a that span nodes */
    TPV_CULPRIT_LINK,        /* those with a and b */
    TPV_CULPRIT_NODE,        /* those with a rank of a's node */
    TPV_CULPRIT_NODE_UPLINK, /* those with a rank of a's node that span nodes */
    TPV_CULPRIT_NODE_LINK,   /* those with ranks of both a's node and b's */
    TPV_CULPRIT_LONER,       /* a, even alone, but no healthy pair exists to compare it with */
    TPV_CULPRIT_NETWORK,     /* all that span nodes */
    TPV_CULPRIT_STACK,       /* all */
    TPV_CULPRIT_SCALE,       /* the sample, every time, though each pair in it passes */
    TPV_CULPRIT_ZONE,        /* see zone; a is a member */
};

struct tpv_culprit {
    enum tpv_culprit_kind kind;
    int a, b;
    const struct tpv_group *sample; /* a small group that it made fail */
    bool local;                     /* it has made a group fail that lies within one node */
    bool switch_in_doubt; /* no other rank of a's leaf and rail has passed with another leaf */
    bool off_rail; /* it has failed only pairs on different rails, and no such pair has passed */

    /* A fault elsewhere that comes and goes is too unlikely to have given the same results... */
    bool firm;
    bool link_is_firm; /* ...and for a link, so is one in either of its ends */

    struct tpv_zone zone;
};

/* Whether the culprit's failures all cross nodes. */
static inline bool tpv_is_between_nodes(const struct tpv_culprit *culprit)
{
    return culprit->kind < TPV_CULPRIT_LONER && !culprit->local;
}

struct tpv_conclusion {
    const struct tpv_culprit *culprits;
    int count;
    const struct tpv_group *unexplained; /* a failure that no culprit accounts for, or NULL */
    bool intermittent;                   /* some group failed, and its like then passed */
    bool network_shared; /* several faults lie between nodes, and one switch could be them all */
    bool rails_apart;    /* pairs on different rails were tried, and all failed */
    bool complete;       /* no needed round is left */
    int suspects[TPV_MAX_SUSPECTS]; /* none where the list would be longer */
    int nsuspects;
    int rounds;
};

struct tpv_locator;

/* node_of gives each rank's node, from 0 up. NULL when out of memory. */
struct tpv_locator *tpv_locator_new(const int *node_of, int size);
void tpv_locator_free(struct tpv_locator *loc);

/* Before the first round. Otherwise a rank's rail is its place in its node, and no switch is known.
 * Either all ranks have a leaf, or none has. False when out of memory. */
bool tpv_locator_place(struct tpv_locator *loc, const struct tpv_position *places);

/* Otherwise pairs across nodes keep to one rail, until a probe has shown that rails are joined. */
void tpv_locator_assume_rails(struct tpv_locator *loc, bool joined);

/* For a probe that does not use every link of a larger group: none is planned. */
void tpv_locator_pairs_only(struct tpv_locator *loc);

/* Direct evidence against a rank. It changes the order of the search, and proves nothing. */
void tpv_locator_hint(struct tpv_locator *loc, int rank);

/* The next round, or NULL when there is nothing more to learn. The caller sets its results and
 * records it, or leaves it and concludes. */
struct tpv_round *tpv_locator_plan(struct tpv_locator *loc);
void tpv_locator_record(struct tpv_locator *loc);

/* In place of a planned round: an empty one, for results that the caller already has. Adding gives
 * NULL where a rank is already in the round. */
struct tpv_round *tpv_locator_blank(struct tpv_locator *loc);
struct tpv_group *tpv_locator_add(struct tpv_locator *loc, const int *ranks, int size);

/* The same for a group that is yet to run. It also refuses a pair across rails that are not known
 * to be joined. */
struct tpv_group *tpv_locator_try(struct tpv_locator *loc, const int *ranks, int size);

/* What the recorded rounds prove. It lasts as long as the locator. */
void tpv_locator_conclude(struct tpv_locator *loc, struct tpv_conclusion *out);

/* The most rounds that it plans for a job of this size. */
int tpv_locator_max_rounds(int size);

#endif
