/* A simulated job with faults in it, and what may be said of them. */
#ifndef TPV_TESTS_SUPPORT_WORLD_H
#define TPV_TESTS_SUPPORT_WORLD_H

#include "leader/diagnose/symptom.h"
#include "leader/locate/locator.h"

#define WORLD_FAULTS 3

/* Beside the locator's own kinds. Each rail has a leaf switch for so many nodes in a row. */
enum {
    FAULT_LEAF = TPV_CULPRIT_ZONE + 1, /* all traffic of rank a's leaf */
    FAULT_LEAF_UPLINKS,                /* that which leaves it */
    FAULT_RAIL,                        /* all traffic of rank a's rail */
    FAULT_RACK,                        /* that of all leaves of its node */
    FAULT_RACK_UPLINKS,
    FAULT_RAIL_SPINE,  /* all that goes from leaf to leaf on its rail */
    FAULT_RAILS_APART, /* no fault: the rails are not joined */
};

struct fault {
    int kind;
    int a, b;   /* for SCALE, a is the smallest failing size */
    bool alone; /* it also shows in a group of one */
    enum tpv_symptom_kind symptom;

    double misses; /* the share of runs in which it does not strike... */
    double asleep; /* ...and of spells of time in which it never does */
    double spell_seconds;
};

struct world {
    int size, per_node;
    struct fault faults[WORLD_FAULTS];
    int count;
    unsigned short random[3];
};

enum world_sort { WORLD_LASTING, WORLD_INTERMITTENT, WORLD_SWITCHES, WORLD_FABRIC };

/* The nodes in a row that share a leaf on each rail. */
int world_leaf_nodes(const struct world *world);

/* One to three faults, each on a path that the first trial uses. In WORLD_SWITCHES the last is of
 * a switch or a rail. WORLD_FABRIC has one, of an adapter, a switch or a rail, and in half of its
 * worlds the rails are not joined. */
struct world world_draw(int size, int per_node, enum world_sort sort, int seed);

/* Whether `collectives` on these ranks, which ascend, meets the fault. */
bool world_meets(const struct world *world, const struct fault *fault, const int *ranks, int size);

/* Whether every group that inner fails is also failed by outer. */
bool world_within(const struct world *world, const struct fault *inner, const struct fault *outer);

/* Whether these are just the faults. One that lies within another may be left out.
 */
bool world_is_named(const struct world *world, const struct fault *named, int count);

#endif
