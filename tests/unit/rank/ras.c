/* The answers of NCCL's RAS, over seeded random jobs that are described as NCCL 2.24 to 2.28 do. */
#include "common/base/text.h"
#include "rank/ras/answer.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDS 2000
#define MOST_RANKS 24
#define LEVELS 3

static unsigned seed = 15;
static char text[16384];

static int below(int limit)
{
    return rand_r(&seed) % limit;
}

struct job {
    int ranks, base;
    int level[MOST_RANKS]; /* each has launched base + level operations */
};

static int at_level(const struct job *job, int level)
{
    int count = 0;

    for (int rank = 0; rank < job->ranks; rank++)
        count += job->level[rank] == level;
    return count;
}

static bool is_listed(const struct job *job, int level)
{
    return at_level(job, level) == 1 || 2 * at_level(job, level) < job->ranks;
}

static void describe_level(const struct job *job, int level)
{
    const int count = at_level(job, level);
    char state[64] = "not launched any operations";

    if (job->base + level > 0)
        snprintf(state, sizeof state, "launched up to operation %d", job->base + level);
    if (count > 1)
        tpv_text_append(text, sizeof text, "  %d ranks have %s\n", count, state);
    for (int rank = 0; rank < job->ranks && is_listed(job, level); rank++)
        if (job->level[rank] == level)
            tpv_text_append(
                text, sizeof text,
                "  Rank %d%s%s -- GPU 0 (NVML %d) managed by process %d on node 10.0.0.%d\n", rank,
                count == 1 ? " has " : "", count == 1 ? state : "", rank % 8, 500 + rank, rank / 8);
}

static struct tpv_ras_answer ask(const struct job *job, int first_level)
{
    struct tpv_ras_answer answer;

    tpv_text_copy(text, sizeof text,
                  "Errors\n======\n\nWarnings\n========\n\n#0-0 (ab) MISMATCH\n"
                  "  Communicator ranks have different AllGather operation counts\n");
    for (int i = 0; i < LEVELS; i++)
        describe_level(job, (first_level + i) % LEVELS);
    tpv_ras_parse(text, &answer);
    return answer;
}

static struct job draw_job(int *top)
{
    struct job job = { 2 + below(MOST_RANKS - 1), below(3) * below(1000) };
    const int usual = below(LEVELS);

    *top = 0;
    for (int rank = 0; rank < job.ranks; rank++) {
        job.level[rank] = below(5) ? usual : below(LEVELS);
        *top = TPV_MAX(*top, job.level[rank]);
    }
    return job;
}

START_TEST(just_the_ranks_behind_the_furthest_are_named)
{
    for (int round = 0, top; round < ROUNDS; round++) {
        const struct job job = draw_job(&top);
        const struct tpv_ras_answer answer = ask(&job, below(LEVELS));
        int expected = 0;
        bool unlisted = false;

        for (int level = 0; level < top; level++) {
            expected += is_listed(&job, level) ? at_level(&job, level) : 0;
            unlisted |= !is_listed(&job, level);
        }
        ck_assert(answer.whole);
        ck_assert_int_eq(answer.count, TPV_MIN(expected + unlisted, TPV_RAS_SUSPECTS));
        for (const struct tpv_ras_suspect *it = answer.suspects;
             it < answer.suspects + answer.count; it++) {
            ck_assert_str_eq(it->what, "AllGather");
            ck_assert_int_eq(it->most, job.base + top);
            if (it->ranks > 1)
                continue;
            ck_assert_int_eq(it->launched, job.base + job.level[it->rank]);
            ck_assert(it->pid == 500 + it->rank && it->gpu == it->rank % 8);
            ck_assert_int_eq(it->address[strlen("10.0.0.")], '0' + it->rank / 8);
        }
    }
}
END_TEST

START_TEST(a_lag_lasts_only_while_nothing_advances)
{
    for (int round = 0, top; round < ROUNDS; round++) {
        struct job job = draw_job(&top);
        const struct tpv_ras_answer first = ask(&job, 0);
        const int advance = below(2);

        job.base += advance;

        struct tpv_ras_answer second = ask(&job, 0);
        tpv_ras_keep_lasting(&first, &second);
        ck_assert_int_eq(second.count, advance ? 0 : first.count);
    }
}
END_TEST

START_TEST(a_lost_process_is_named_once_with_its_rank_beside_an_error)
{
    struct tpv_ras_answer answer;

    tpv_text_copy(
        text, sizeof text,
        "INCOMPLETE\n  Missing communicator data from 1 job process\n"
        "  Process 71 on node fd00::2 managing GPU 5\n\n"
        "#0-0 (ab) INCOMPLETE\n  Missing communicator data from 1 rank\n"
        "  Rank 13 -- GPU 5 managed by process 71 on node fd00::2\n\n"
        "#0-0 (ab) ERROR\n  Asynchronous error on 1 rank\n"
        "  Rank 4 reported Remote error -- GPU 4 managed by process 9 on node fd00::1\n\n"
        "Warnings\n========\n\n#0-0 (ab) MISMATCH\n  Communicator ranks have different status\n"
        "  Rank 1 has status INIT -- GPU 1 managed by process 6 on node fd00::1\n");
    tpv_ras_parse(text, &answer);
    ck_assert_int_eq(answer.count, 2);
    ck_assert(answer.suspects[0].trouble == TPV_RAS_LOST && answer.suspects[0].rank == 13);
    ck_assert_str_eq(answer.suspects[0].address, "fd00::2");
    ck_assert(answer.suspects[1].trouble == TPV_RAS_FAILED && answer.suspects[1].pid == 9);
    ck_assert_str_eq(answer.suspects[1].what, "Remote error");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, just_the_ranks_behind_the_furthest_are_named);
    tcase_add_test(tests, a_lag_lasts_only_while_nothing_advances);
    tcase_add_test(tests, a_lost_process_is_named_once_with_its_rank_beside_an_error);
}
