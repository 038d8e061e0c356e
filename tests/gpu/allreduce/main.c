/* Tests of the custom all-reduce with ranks that run at once. common.bash drives them. */
#include "tests/gpu/allreduce/tests.h"

#include "rank/comm/faults.h"

#include <stdio.h>
#include <stdlib.h>

#define USAGE                                                                                      \
    "usage: allreduce-test cuda|host TEST RANKS [CALLS [LARGEST-BYTES [SEED]]]\n"                  \
    "TEST is one of:"

struct test {
    const char *name;
    int (*body)(struct rig *rig, void *arg, struct tpv_error *err);
    struct mix mix;
    bool corrupt; /* rank 1 sends a wrong bit, which must fail the test */
};

#define EVERYTHING                                                                                 \
    .eager_bursts = 16, .replays = 32, .longest_burst = 3, .late_percent = 25,                     \
    .highest = TPV_AR_AUTOMATIC

static const struct test tests[] = {
    { "soak", test_soak, { EVERYTHING } },
    { "corrupt-soak", test_soak, { EVERYTHING }, true },
    { "endurance", test_endurance, { .replays = 1000 } },
    { "corrupt-endurance", test_endurance, { .replays = 1 }, true },
    { "delays",
      test_soak,
      { .eager_bursts = 24, .longest_burst = 3, .late_percent = 100, .highest = TPV_AR_TWO_SHOT } },
    { "producers",
      test_soak,
      { .eager_bursts = 24,
        .replays = 2,
        .longest_burst = 1,
        .late_percent = 50,
        .lowest = TPV_AR_ONE_SHOT,
        .highest = TPV_AR_TWO_SHOT } },
    { "sizes",
      test_soak,
      { .eager_bursts = 24,
        .longest_burst = 3,
        .lowest = TPV_AR_AUTOMATIC,
        .highest = TPV_AR_AUTOMATIC } },
    { "replays", test_soak, { .replays = 5, .longest_burst = 2, .highest = TPV_AR_AUTOMATIC } },
    { "values", test_values },
    { "reopening", test_reopening },
    { "registration", test_registration },
    { "late-peer", test_late_peer },
    { "closing", test_closing },
};

static _Noreturn void usage(void)
{
    fputs(USAGE, stderr);
    for (size_t i = 0; i < TPV_COUNT(tests); i++)
        fprintf(stderr, " %s", tests[i].name);
    fputc('\n', stderr);
    exit(TPV_EXIT_USAGE);
}

static uint64_t number(int argc, char **argv, int index, uint64_t otherwise)
{
    char *end;

    if (index >= argc)
        return otherwise;

    const uint64_t value = strtoull(argv[index], &end, 10);
    if (*end || value == 0)
        usage();
    return value;
}

static struct test find_test(const char *name)
{
    for (size_t i = 0; i < TPV_COUNT(tests); i++)
        if (strcmp(tests[i].name, name) == 0)
            return tests[i];
    usage();
}

int main(int argc, char **argv)
{
    static const struct tpv_faults corruption = {
        .count = 1,
        .planted = { { .drill = { TPV_DRILL_CORRUPT, .rank = 1, .peer = TPV_DRILL_NONE } } },
    };

    if (argc < 4 || (strcmp(argv[1], "cuda") != 0 && strcmp(argv[1], "host") != 0) ||
        number(argc, argv, 3, 0) > TPV_AR_MAX_RANKS)
        usage();

    struct test test = find_test(argv[2]);
    const struct rig_options options = {
        .backend = strcmp(argv[1], "host") == 0 ? TPV_BACKEND_HOST : TPV_BACKEND_CUDA,
        .ranks = (int)number(argc, argv, 3, 0),
        .seed = number(argc, argv, 6, 42),
        .faults = test.corrupt ? &corruption : NULL,
    };
    test.mix.calls = number(argc, argv, 4, 2000);
    test.mix.largest = number(argc, argv, 5, TPV_PEER_STAGING_BYTES + TPV_MIB);
    rig_prepare_environment();
    return rig_run(&options, test.body, &test.mix) < 0;
}
