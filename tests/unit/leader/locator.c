/* The locator by itself, with all the rounds that it wants. simulation.c has it under time limits.
 */
#include "common/base/round_robin.h"
#include "tests/support/suite.h"
#include "tests/support/world.h"

#include <stdlib.h>

#define MAX_RANKS 16384

struct search {
    struct world world;
    bool hinted;    /* the first fault's rank is given as a hint */
    int max_rounds; /* 0: no limit */
};

static void run_round(struct world *world, struct tpv_round *round)
{
    for (struct tpv_group *group = round->groups; group < round->groups + round->count; group++) {
        group->result = TPV_GROUP_PASSED;
        for (const struct fault *f = world->faults; f < world->faults + world->count; f++)
            if (world_meets(world, f, group->ranks, group->size) &&
                erand48(world->random) >= f->misses)
                group->result = TPV_GROUP_FAILED;
    }
}

static struct tpv_locator *locate(struct search search, struct tpv_conclusion *out)
{
    static int node_of[MAX_RANKS];
    struct tpv_round *round;

    for (int rank = 0; rank < search.world.size; rank++)
        node_of[rank] = rank / search.world.per_node;

    struct tpv_locator *loc = tpv_locator_new(node_of, search.world.size);
    ck_assert_ptr_nonnull(loc);
    if (search.hinted)
        tpv_locator_hint(loc, search.world.faults[0].a);
    for (int rounds = 0;
         (round = tpv_locator_plan(loc)) && (!search.max_rounds || rounds < search.max_rounds);
         rounds++) {
        run_round(&search.world, round);
        tpv_locator_record(loc);
    }
    tpv_locator_conclude(loc, out);
    return loc;
}

/* Returns the number of rounds. */
static int expect_named(struct search search)
{
    struct tpv_conclusion found;
    struct tpv_locator *loc = locate(search, &found);
    const struct tpv_culprit *culprit = found.culprits;
    const struct fault *planted = search.world.faults;

    ck_assert_msg(found.count == 1 && !found.unexplained && found.complete &&
                      world_is_named(&search.world,
                                     &(struct fault){ culprit->kind, culprit->a, culprit->b }, 1),
                  "kind %d of %d and %d is not named", planted->kind, planted->a, planted->b);
    ck_assert(culprit->kind >= TPV_CULPRIT_NETWORK || (culprit->firm && culprit->link_is_firm));
    tpv_locator_free(loc);
    return found.rounds;
}

/* Among so many ranks, some fail many times in a row by luck. */
START_TEST(software_that_fails_most_of_the_time_frames_no_rank)
{
    const struct fault fault = { _i % 2 ? TPV_CULPRIT_STACK : TPV_CULPRIT_NETWORK, 0, 0, _i & 2,
                                 .misses = 0.1 + 0.02 * _i };
    struct world world = { MAX_RANKS, 8, { fault }, 1, .random = { 0x330e, _i, 0 } };
    struct tpv_conclusion found;
    struct tpv_locator *loc = locate((struct search){ world }, &found);

    ck_assert_int_eq(found.count, 0);
    ck_assert(found.intermittent && found.unexplained);
    tpv_locator_free(loc);
}
END_TEST

START_TEST(one_fault_takes_few_rounds)
{
    const int doublings = _i, size = 1 << doublings;
    const struct {
        struct fault fault;
        int most_rounds;
    } faults[] = {
        { { TPV_CULPRIT_GPU, 13, 13, true }, 14 },
        { { TPV_CULPRIT_NODE, 13, 13, true }, 14 },
        { { TPV_CULPRIT_NODE_UPLINK, 13, 13 }, 16 },
        { { TPV_CULPRIT_LINK, 9, 14 }, 32 },
        { { TPV_CULPRIT_NODE_LINK, 13, 13 + size / 2 }, 36 },
        { { TPV_CULPRIT_STACK }, 5 },
    };

    for (size_t i = 0; i < TPV_COUNT(faults); i++)
        ck_assert_int_le(expect_named((struct search){ { size, 8, { faults[i].fault }, 1 } }),
                         faults[i].most_rounds);
}
END_TEST

/* 25 nodes leave a short block at every stride. */
START_TEST(every_link_that_a_large_job_uses_is_found)
{
    static int all[200];

    for (int rank = 0; rank < 200; rank++)
        all[rank] = rank;
    for (int b = 0; b < 200; b++) {
        const struct world world = { 200, 8, { { TPV_CULPRIT_LINK, 8 * _i + _i % 8, b } }, 1 };

        if (b != world.faults->a && world_meets(&world, world.faults, all, 200))
            expect_named((struct search){ world });
    }
}
END_TEST

START_TEST(every_gpu_and_link_of_a_small_job_is_found)
{
    static const int shapes[][2] = { { 3, 3 }, { 3, 1 }, { 4, 4 }, { 4, 2 }, { 4, 1 },
                                     { 5, 5 }, { 6, 2 }, { 6, 3 }, { 8, 8 }, { 16, 8 } };
    const int size = shapes[_i][0];

    for (int variant = 0; variant < 4 * size * size; variant++) {
        const int a = variant / 4 / size, b = variant / 4 % size;
        const struct fault fault = { a == b ? TPV_CULPRIT_GPU : TPV_CULPRIT_LINK, a, b,
                                     variant & 1 };

        expect_named(
            (struct search){ { size, shapes[_i][1], { fault }, 1 }, .hinted = variant & 2 });
    }
}
END_TEST

static const struct {
    struct search search;
    int kind; /* of the one culprit; -1 for none */
    int suspects;
} limits[] = {
    { { { 2, 2, { { TPV_CULPRIT_GPU, 1, 1, true } }, 1 } }, TPV_CULPRIT_LONER },
    { { { 2, 2, { { TPV_CULPRIT_GPU, 1, 1 } }, 1 } }, -1, 2 },
    { { { 2, 2, { { TPV_CULPRIT_STACK, .alone = true } }, 1 } }, TPV_CULPRIT_STACK },
    { { { 1, 1, { { TPV_CULPRIT_GPU, .alone = true } }, 1 } }, -1, 1 },
    { { { 16, 8, { { TPV_CULPRIT_NODE_UPLINK, 9, 9 } }, 1 } }, TPV_CULPRIT_NETWORK },
    { { { 16, 8, { { TPV_CULPRIT_SCALE, 16 } }, 1 } }, TPV_CULPRIT_SCALE },
    { { { 256, 8, { { TPV_CULPRIT_SCALE, 256 } }, 1 } }, TPV_CULPRIT_SCALE },
    { { { 8, 8, { { TPV_CULPRIT_GPU, 5, 5, true, .misses = 1 } }, 1 } }, -1 },
    { { { 8, 8, { { TPV_CULPRIT_GPU, 5, 5, true } }, 1 }, .max_rounds = 1 }, -1, 2 },
    { { { 8, 8, { { TPV_CULPRIT_GPU, 5, 5, true } }, 1 }, true, .max_rounds = 2 },
      TPV_CULPRIT_GPU },
};

START_TEST(it_claims_no_more_than_the_rounds_show)
{
    struct tpv_conclusion found;
    struct tpv_locator *loc = locate(limits[_i].search, &found);

    ck_assert_int_eq(found.count, limits[_i].kind >= 0);
    if (found.count) {
        ck_assert_int_eq(found.culprits[0].kind, limits[_i].kind);
        ck_assert(!found.culprits[0].firm);
    }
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
    tcase_add_loop_test(tests, a_tournament_brings_each_pair_together_once, 1, 10);
    tcase_add_loop_test(tests, it_claims_no_more_than_the_rounds_show, 0, TPV_COUNT(limits));
    tcase_add_loop_test(tests, every_gpu_and_link_of_a_small_job_is_found, 0, 10);
    tcase_add_loop_test(tests, software_that_fails_most_of_the_time_frames_no_rank, 0, 10);
    tcase_add_loop_test(tests, one_fault_takes_few_rounds, 6, 15);
    tcase_add_loop_test(tests, every_link_that_a_large_job_uses_is_found, 0, 25);
}
