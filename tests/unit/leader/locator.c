/* Drives the locator with simulated jobs. TPV_SCENARIOS sets how many the largest job gets. */
#include "leader/locate/locator.h"
#include "common/base/round_robin.h"
#include "common/base/util.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_FAULTS 3
#define MAX_RANKS 16384

struct fault {
    enum tpv_culprit_kind kind;
    int a, b;      /* for SCALE, a is the smallest failing size */
    bool alone;    /* it also shows in a group of one */
    double misses; /* the share of runs in which it does not strike */
};

struct world {
    int size, per_node;
    struct fault faults[MAX_FAULTS];
    int count;
    bool hinted;    /* the first fault's rank is given as a hint */
    int max_rounds; /* 0: no limit */
    unsigned short random[3];
};

struct score {
    int scenarios, exact, blamed, silent;
    int most_rounds;
    long needed_rounds;
};

static int pick(struct world *world, int limit)
{
    return (int)(nrand48(world->random) % limit);
}

static bool holds(const struct tpv_group *group, int rank, int unit)
{
    const int first = rank - rank % unit;

    for (int i = 0; i < group->size; i++)
        if (group->ranks[i] >= first && group->ranks[i] < first + unit)
            return true;
    return false;
}

static bool spans(const struct world *world, const struct tpv_group *group)
{
    for (int i = 1; i < group->size; i++)
        if (group->ranks[i] / world->per_node != group->ranks[0] / world->per_node)
            return true;
    return false;
}

static int unit_of(const struct world *world, enum tpv_culprit_kind kind)
{
    return kind >= TPV_CULPRIT_NODE && kind <= TPV_CULPRIT_NODE_LINK ? world->per_node : 1;
}

static bool is_link(enum tpv_culprit_kind kind)
{
    return kind == TPV_CULPRIT_LINK || kind == TPV_CULPRIT_NODE_LINK;
}

static bool applies(const struct world *world, const struct fault *fault,
                    const struct tpv_group *group)
{
    const int unit = unit_of(world, fault->kind);

    if (group->size == 1 && !fault->alone)
        return false;
    switch (fault->kind) {
    case TPV_CULPRIT_STACK:
        return true;
    case TPV_CULPRIT_NETWORK:
        return spans(world, group);
    case TPV_CULPRIT_SCALE:
        return group->size >= fault->a;
    case TPV_CULPRIT_UPLINK:
    case TPV_CULPRIT_NODE_UPLINK:
        return holds(group, fault->a, unit) && spans(world, group);
    default:
        return holds(group, fault->a, unit) &&
               (!is_link(fault->kind) || holds(group, fault->b, unit));
    }
}

static void run_round(struct world *world, struct tpv_round *round)
{
    for (int i = 0; i < round->count; i++) {
        struct tpv_group *group = &round->groups[i];

        group->result = TPV_GROUP_PASSED;
        for (const struct fault *f = world->faults; f < world->faults + world->count; f++)
            if (applies(world, f, group) && erand48(world->random) >= f->misses)
                group->result = TPV_GROUP_FAILED;
    }
}

/* needed: the rounds up to the last that was not optional. */
static struct tpv_locator *locate(struct world *world, struct tpv_conclusion *out, int *needed)
{
    static int node_of[MAX_RANKS];
    int rounds = 0;

    for (int rank = 0; rank < world->size; rank++)
        node_of[rank] = rank / world->per_node;

    struct tpv_locator *loc = tpv_locator_new(node_of, world->size);
    ck_assert_ptr_nonnull(loc);
    if (world->hinted)
        tpv_locator_hint(loc, world->faults[0].a);
    *needed = 0;
    for (struct tpv_round *round; (round = tpv_locator_plan(loc));) {
        if (world->max_rounds && rounds == world->max_rounds)
            break;
        rounds++;
        *needed = round->optional ? *needed : rounds;
        run_round(world, round);
        tpv_locator_record(loc);
    }
    tpv_locator_conclude(loc, out);
    return loc;
}

/* Whether every group that inner fails is also failed by outer. Its smallest groups decide. */
static bool within(const struct world *world, const struct fault *inner, const struct fault *outer)
{
    const int unit = unit_of(world, inner->kind), nodes = world->size / world->per_node;
    const bool across = inner->kind == TPV_CULPRIT_UPLINK || inner->kind == TPV_CULPRIT_NODE_UPLINK;

    if (inner->kind >= TPV_CULPRIT_NETWORK)
        return inner->kind == outer->kind || outer->kind == TPV_CULPRIT_STACK;
    for (int a = inner->a - inner->a % unit, i = 0; i < unit; i++) {
        for (int k = 0; k < (is_link(inner->kind) ? unit : 2 * world->per_node); k++) {
            const int node = (a / world->per_node + (k < world->per_node ? across : nodes - 1));
            const int b = is_link(inner->kind)
                              ? inner->b - inner->b % unit + k
                              : node % nodes * world->per_node + k % world->per_node;
            const struct tpv_group pair = { (int[]){ a + i, b }, .size = 2 };

            if (b != a + i && !applies(world, outer, &pair))
                return false;
        }
    }
    return true;
}

static bool same(const struct world *world, const struct fault *one, const struct fault *other)
{
    return within(world, one, other) && within(world, other, one);
}

static struct fault fault_of(const struct tpv_culprit *culprit)
{
    return (struct fault){ culprit->kind == TPV_CULPRIT_LONER ? TPV_CULPRIT_GPU : culprit->kind,
                           culprit->a, culprit->b, false, 0 };
}

/* A part is healthy unless it lies within a planted fault of the hardware. */
static bool blames_healthy(const struct world *world, const struct tpv_culprit *culprit)
{
    const struct fault named = fault_of(culprit);

    for (const struct fault *f = world->faults; f < world->faults + world->count; f++)
        if (f->kind < TPV_CULPRIT_NETWORK && within(world, &named, f))
            return false;
    return culprit->kind < TPV_CULPRIT_NETWORK;
}

/* A fault that lies within another cannot be seen, and need not be named. */
static bool is_exact(const struct world *world, const struct tpv_conclusion *found)
{
    int visible = 0;

    for (const struct fault *f = world->faults; f < world->faults + world->count; f++) {
        bool hidden = false, named = false;

        for (const struct fault *g = world->faults; g < world->faults + world->count; g++)
            hidden |= g != f && within(world, f, g) && (g < f || !within(world, g, f));
        for (int i = 0; i < found->count; i++) {
            const struct fault culprit = fault_of(&found->culprits[i]);

            named |= same(world, f, &culprit);
        }
        if (!hidden && !named)
            return false;
        visible += !hidden;
    }
    return found->count == visible && !found->unexplained;
}

/* Half of the faults lie on or near the node of the one before, where they are hardest to part. */
static int pick_rank(struct world *world, int near)
{
    const int first = near - near % world->per_node;

    return pick(world, 2) ? pick(world, world->size)
                          : (first + pick(world, world->per_node + 2)) % world->size;
}

static struct fault draw_fault(struct world *world, int near)
{
    struct fault fault = { .kind = pick(world, TPV_CULPRIT_NODE_LINK + 1) };

    if (pick(world, 50) == 0)
        fault.kind = pick(world, 2) ? TPV_CULPRIT_STACK : TPV_CULPRIT_NETWORK;
    fault.alone = pick(world, 2);
    fault.a = fault.b = pick_rank(world, near);

    const int unit = unit_of(world, fault.kind);
    while (is_link(fault.kind) && fault.a / unit == fault.b / unit)
        fault.b = pick_rank(world, fault.a);
    return fault;
}

static struct world draw_world(int size, int per_node, int seed, bool intermittent)
{
    struct world world = { size, per_node, .random = { 0x330e, seed & 0xffff, seed >> 16 } };

    for (int i = 0; i < 4; i++)
        pick(&world, 2);
    world.count = 1 + pick(&world, MAX_FAULTS);
    for (int i = 0; i < world.count; i++) {
        world.faults[i] = draw_fault(&world, i ? world.faults[i - 1].a : pick(&world, size));
        if (intermittent && (i == 0 || pick(&world, 2)))
            world.faults[i].misses = 0.05 + 0.9 * erand48(world.random);
    }
    world.hinted = pick(&world, 4) == 0;
    return world;
}

static void describe(const struct world *world, const struct tpv_conclusion *found, int seed)
{
    printf("%d ranks, seed %d, %d rounds:", world->size, seed, found->rounds);
    for (const struct fault *f = world->faults; f < world->faults + world->count; f++)
        printf(" planted %d(%d,%d,alone %d,misses %.2f)", f->kind, f->a, f->b, f->alone, f->misses);
    for (int i = 0; i < TPV_MIN(found->count, 12); i++)
        printf(" named %d(%d,%d)", found->culprits[i].kind, found->culprits[i].a,
               found->culprits[i].b);
    printf(", %d suspects\n", found->nsuspects);
}

static struct score simulate(int size, int per_node, int scenarios, bool intermittent)
{
    struct score score = { .scenarios = scenarios };

    for (int seed = 0; seed < scenarios; seed++) {
        struct world world = draw_world(size, per_node, seed, intermittent);
        struct tpv_conclusion found;
        int needed, blamed = 0;
        struct tpv_locator *loc = locate(&world, &found, &needed);
        const bool exact = is_exact(&world, &found);

        for (int i = 0; i < found.count; i++)
            blamed |= blames_healthy(&world, &found.culprits[i]);
        score.exact += exact;
        score.blamed += blamed;
        score.silent += !intermittent && !found.count && !found.nsuspects;
        score.needed_rounds += needed;
        score.most_rounds = TPV_MAX(score.most_rounds, needed);
        if (blamed || (!exact && !intermittent && getenv("TPV_VERBOSE")))
            describe(&world, &found, seed);
        tpv_locator_free(loc);
    }
    printf("%d ranks, %d a node, %d %s scenarios: %d exact, %d blamed a healthy part; "
           "%.1f needed rounds on average, %d at most\n",
           size, per_node, scenarios, intermittent ? "intermittent" : "steady", score.exact,
           score.blamed, (double)score.needed_rounds / scenarios, score.most_rounds);
    fflush(stdout);
    return score;
}

static const struct {
    int size, per_node, scenarios;
} jobs[] = { { 64, 8, 1500 }, { 77, 7, 1000 }, { 1024, 8, 300 }, { MAX_RANKS, 8, 30 } };

static int scenarios_of(int job)
{
    const char *wanted = getenv("TPV_SCENARIOS");

    return wanted ? (int)strtol(wanted, NULL, 10) : jobs[job].scenarios;
}

START_TEST(steady_faults_are_named_exactly)
{
    const struct score score = simulate(jobs[_i].size, jobs[_i].per_node, scenarios_of(_i), false);

    ck_assert_int_eq(score.blamed, 0);
    ck_assert_int_eq(score.silent, 0);
    ck_assert_int_ge(100 * score.exact, 99 * score.scenarios);
    ck_assert_int_lt(score.most_rounds, tpv_locator_max_rounds(jobs[_i].size));
}
END_TEST

START_TEST(intermittent_faults_never_get_a_healthy_part_blamed)
{
    ck_assert_int_eq(simulate(jobs[_i].size, jobs[_i].per_node, scenarios_of(_i), true).blamed, 0);
}
END_TEST

/* Among so many ranks, some fail many times in a row by luck. */
START_TEST(software_that_fails_most_of_the_time_frames_no_rank)
{
    const struct fault fault = { _i % 2 ? TPV_CULPRIT_STACK : TPV_CULPRIT_NETWORK, 0, 0, _i & 2,
                                 0.1 + 0.02 * _i };
    struct world world = { MAX_RANKS, 8, { fault }, 1, .random = { 0x330e, _i, 0 } };
    struct tpv_conclusion found;
    int needed;
    struct tpv_locator *loc = locate(&world, &found, &needed);

    ck_assert_int_eq(found.count, 0);
    ck_assert(found.intermittent && found.unexplained);
    tpv_locator_free(loc);
}
END_TEST

/* Prints the figures that docs/diagnosis.md projects from. */
START_TEST(one_fault_takes_few_rounds)
{
    static const struct {
        const char *name;
        struct fault fault;
        int flat, per_doubling; /* the most rounds allowed */
    } faults[] = {
        { "GPU", { TPV_CULPRIT_GPU, 13, 13, true, 0 }, 4, 0 },
        { "node", { TPV_CULPRIT_NODE, 13, 13, true, 0 }, 4, 0 },
        { "uplink", { TPV_CULPRIT_NODE_UPLINK, 13, 13, false, 0 }, 8, 0 },
        { "link in a node", { TPV_CULPRIT_LINK, 9, 14, false, 0 }, 12, 0 },
        { "link between nodes", { TPV_CULPRIT_NODE_LINK, 13, 45, false, 0 }, 8, 2 },
        { "stack", { TPV_CULPRIT_STACK, 0, 0, false, 0 }, 5, 0 },
    };
    const int doublings = _i;

    printf("needed rounds at %d ranks:", 1 << doublings);
    for (size_t i = 0; i < TPV_COUNT(faults); i++) {
        struct world world = { 1 << doublings, 8, { faults[i].fault }, .count = 1 };
        struct tpv_conclusion found;
        int needed;

        if (is_link(faults[i].fault.kind) && faults[i].per_doubling)
            world.faults[0].b = world.size * 5 / 7;

        struct tpv_locator *loc = locate(&world, &found, &needed);
        printf(" %s %d (%d in all);", faults[i].name, needed, found.rounds);
        ck_assert(is_exact(&world, &found));
        ck_assert_int_le(needed, faults[i].flat + faults[i].per_doubling * doublings);
        tpv_locator_free(loc);
    }
    printf("\n");
    fflush(stdout);
}
END_TEST

START_TEST(every_gpu_and_link_of_a_small_job_is_found)
{
    static const int shapes[][2] = { { 3, 3 }, { 3, 1 }, { 4, 4 }, { 4, 2 }, { 4, 1 },
                                     { 5, 5 }, { 6, 2 }, { 6, 3 }, { 8, 8 }, { 16, 8 } };
    const int size = shapes[_i][0];

    for (int variant = 0; variant < 4 * size * size; variant++) {
        const int a = variant / 4 / size, b = variant / 4 % size;
        const struct fault fault = { a == b ? TPV_CULPRIT_GPU : TPV_CULPRIT_LINK, a, b, variant & 1,
                                     0 };
        struct world world = { size, shapes[_i][1], { fault }, 1, .hinted = variant & 2 };
        struct tpv_conclusion found;
        int needed;
        struct tpv_locator *loc = locate(&world, &found, &needed);

        if (!is_exact(&world, &found))
            describe(&world, &found, variant);
        ck_assert(is_exact(&world, &found) && found.complete);
        tpv_locator_free(loc);
    }
}
END_TEST

static const struct {
    struct world world;
    int kind; /* of the one culprit; -1 for none */
    int suspects;
} limits[] = {
    { { 2, 2, { { TPV_CULPRIT_GPU, 1, 1, true, 0 } }, .count = 1 }, TPV_CULPRIT_LONER, 0 },
    { { 2, 2, { { TPV_CULPRIT_GPU, 1, 1, false, 0 } }, .count = 1 }, -1, 2 },
    { { 2, 2, { { TPV_CULPRIT_STACK, 0, 0, true, 0 } }, .count = 1 }, TPV_CULPRIT_STACK, 0 },
    { { 1, 1, { { TPV_CULPRIT_GPU, 0, 0, true, 0 } }, .count = 1 }, -1, 1 },
    { { 16, 8, { { TPV_CULPRIT_NODE_UPLINK, 9, 9, false, 0 } }, .count = 1 },
      TPV_CULPRIT_NETWORK,
      0 },
    { { 16, 8, { { TPV_CULPRIT_SCALE, 16, 0, false, 0 } }, .count = 1 }, TPV_CULPRIT_SCALE, 0 },
    { { 8, 8, { { TPV_CULPRIT_GPU, 5, 5, true, 1 } }, .count = 1 }, -1, 0 },
    { { 8, 8, { { TPV_CULPRIT_GPU, 5, 5, true, 0 } }, 1, .max_rounds = 1 }, -1, 2 },
    { { 8, 8, { { TPV_CULPRIT_GPU, 5, 5, true, 0 } }, 1, true, .max_rounds = 2 },
      TPV_CULPRIT_GPU,
      0 },
};

START_TEST(it_claims_no_more_than_the_rounds_show)
{
    struct world world = limits[_i].world;
    struct tpv_conclusion found;
    int needed;
    struct tpv_locator *loc = locate(&world, &found, &needed);

    ck_assert_int_eq(found.count, limits[_i].kind >= 0);
    if (found.count)
        ck_assert_int_eq(found.culprits[0].kind, limits[_i].kind);
    ck_assert_int_eq(found.nsuspects, limits[_i].suspects);
    tpv_locator_free(loc);
}
END_TEST

START_TEST(a_tournament_brings_each_pair_together_once)
{
    int met[9][9] = { 0 };

    for (int round = 0; round < tpv_tournament_rounds(_i); round++) {
        for (int player = 0; player < _i; player++) {
            const int partner = tpv_tournament_partner(_i, round, player);

            if (partner >= 0) {
                ck_assert_int_eq(tpv_tournament_partner(_i, round, partner), player);
                met[player][partner]++;
            }
        }
    }
    for (int i = 0; i < _i * _i; i++)
        ck_assert_int_eq(met[i / _i][i % _i], i / _i != i % _i);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_set_timeout(tests, 1800);
    tcase_add_loop_test(tests, a_tournament_brings_each_pair_together_once, 1, 10);
    tcase_add_loop_test(tests, it_claims_no_more_than_the_rounds_show, 0, TPV_COUNT(limits));
    tcase_add_loop_test(tests, every_gpu_and_link_of_a_small_job_is_found, 0, 10);
    tcase_add_loop_test(tests, software_that_fails_most_of_the_time_frames_no_rank, 0, 10);
    tcase_add_loop_test(tests, one_fault_takes_few_rounds, 6, 15);
    tcase_add_loop_test(tests, steady_faults_are_named_exactly, 0, TPV_COUNT(jobs));
    tcase_add_loop_test(tests, intermittent_faults_never_get_a_healthy_part_blamed, 0,
                        TPV_COUNT(jobs));
}
