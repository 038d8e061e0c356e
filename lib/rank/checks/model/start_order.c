/* An int64 all-gather on a communicator made beforehand, and on one that the first collective
 * makes: the two start-up orders of verl's tests. */
#include "rank/checks/check.h"
#include "rank/checks/model/tile.h"
#include "rank/checks/model/upload.h"

#include <stdlib.h>

enum { SHARE = 2 };

/* A second start of a larger world would take as long as the first, and show nothing more. */
#define LARGEST_LAZY_WORLD 64

static int upload_ranks(struct tpv_run *run, size_t count, int64_t **out, struct tpv_error *err)
{
    int64_t *values = malloc(count * sizeof *values);

    if (!values)
        return tpv_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        values[i] = (int64_t)(i / SHARE);

    const int rc = tpv_upload(run, TPV_I64, values, count, (void **)out, err);
    free(values);
    return rc;
}

static int gather_ranks(struct tpv_run *run, struct tpv_comm *comm, struct tpv_error *err)
{
    const int64_t mine[SHARE] = { comm->team.rank, comm->team.rank };
    const size_t count = SHARE * (size_t)comm->team.size;
    int64_t *expected;
    void *input, *output;

    if (upload_ranks(run, count, &expected, err) < 0 ||
        tpv_upload(run, TPV_I64, mine, SHARE, &input, err) < 0 ||
        tpv_output(run, TPV_I64, count, &output, err) < 0 ||
        tpv_comm_allgather(comm, input, output, SHARE, TPV_I64, err) < 0)
        return -1;
    return tpv_expect_equal(run, TPV_I64, output, expected, count, err,
                            "int64 all-gather of rank numbers");
}

/* Rank numbers never set the upper 32 bits. */
static int gather_hashes(struct tpv_run *run, struct tpv_comm *comm, struct tpv_error *err)
{
    struct tpv_pattern pattern = { TPV_PATTERN_BITS,         TPV_I64,
                                   .ranks = comm->team.size, .owner = comm->team.rank,
                                   .seed = run->seed,        .share = SHARE };
    const size_t count = SHARE * (size_t)comm->team.size;
    void *input, *output;

    if (tpv_output(run, TPV_I64, SHARE, &input, err) < 0 ||
        tpv_pattern_fill(run->dev, &pattern, input, SHARE, err) < 0 ||
        tpv_output(run, TPV_I64, count, &output, err) < 0 ||
        tpv_comm_allgather(comm, input, output, SHARE, TPV_I64, err) < 0)
        return -1;
    pattern.owner = TPV_GATHERED;
    return tpv_expect_pattern(run, &pattern, output, count, err,
                              "int64 all-gather of 64-bit values");
}

static int gather_twice(struct tpv_run *run, struct tpv_comm *comm, struct tpv_result *res,
                        struct tpv_error *err)
{
    if (gather_ranks(run, comm, err) < 0 || gather_hashes(run, comm, err) < 0)
        return -1;
    res->cases = 1;
    tpv_result_metric(res, "stronger_cases", 1, TPV_FOLD_MAX);
    return 0;
}

static size_t scratch(const struct tpv_run *run)
{
    return 5 * (sizeof(int64_t[SHARE]) * (size_t)run->size + TPV_OUTPUT_OVERHEAD);
}

static int eager(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_comm *world;

    if (tpv_run_world(run, &world, err) < 0)
        return -1;
    if (world->stage != TPV_COMM_CONNECTED)
        return tpv_fail_bug(err, "the communicator was not ready before its first collective");
    return gather_twice(run, world, res, err);
}

const struct tpv_check tpv_check_allgather_i64_eager = { .scratch = scratch, .run = eager };

/* One rank alone does this, so that any attempt to reach the others would show as a hang. */
static int close_unused(struct tpv_run *run, struct tpv_error *err)
{
    struct tpv_comm *unused;

    if (tpv_run_new_comm(run, &run->team, &unused, err) < 0)
        return -1;
    tpv_comm_close(unused);
    return 0;
}

static void close_comm(void *comm)
{
    tpv_comm_close(comm);
}

static int new_lazy_comm(struct tpv_run *run, struct tpv_comm **out, struct tpv_error *err)
{
    struct tpv_tile tile;
    struct tpv_team team;

    if (run->size <= LARGEST_LAZY_WORLD)
        return tpv_run_new_comm(run, &run->team, out, err);
    if (tpv_tile_find(&run->team, &tile, err) < 0 ||
        tpv_team_subset(&team, &run->team, tile.members, tile.size, err) < 0)
        return -1;

    const int rc = tpv_run_new_comm(run, &team, out, err);
    tpv_team_close(&team);
    return rc;
}

static int lazy(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_comm *world, *comm;

    /* The world may still be forming in the background, and the two must not race. */
    if (tpv_run_world(run, &world, err) < 0 || (run->rank == 0 && close_unused(run, err) < 0) ||
        new_lazy_comm(run, &comm, err) < 0 || tpv_run_defer(run, comm, comm, close_comm, err) < 0)
        return -1;
    if (comm->stage != TPV_COMM_NEW)
        return tpv_fail_bug(err, "a communicator was made before its first collective");
    return gather_twice(run, comm, res, err);
}

const struct tpv_check tpv_check_allgather_i64_lazy = { .scratch = scratch, .run = lazy };
