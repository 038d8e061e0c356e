/* The two collectives of a tensor-parallel layer, after vLLM's tests. */
#include "kernels/join.h"
#include "rank/checks/check.h"
#include "rank/checks/model/upload.h"

#include <stdlib.h>

TPV_KERNEL_EACH("model", tpv_join, struct tpv_join_args)

enum { SUMMED = 8, DIMENSIONS = 3, GATHERED = 2 * 3 * 4 };

/* The original data is zero at element 0 and repeats across ranks, so a second form follows it. */
enum form { SCALED, UNIQUE, FORMS };
static const char *const form_names[] = { "scaled", "unique" };

static float value_of(enum form form, int rank, int i)
{
    return (float)(form == SCALED ? i * (rank + 1) : GATHERED * rank + i + 1);
}

static int upload_inputs(struct tpv_run *run, int rank, int count, float **out,
                         struct tpv_error *err)
{
    float inputs[FORMS * GATHERED];

    for (int i = 0; i < FORMS * count; i++)
        inputs[i] = value_of(i / count, rank, i % count);
    return tpv_upload(run, TPV_F32, inputs, FORMS * (size_t)count, (void **)out, err);
}

/* Beyond 1024 ranks the data repeats, which keeps every sum below 2^24 and thus exact. */
static int summand_of(const struct tpv_run *run, int rank)
{
    return rank % ((1 << 20) / run->size);
}

static int upload_sums(struct tpv_run *run, float **out, struct tpv_error *err)
{
    float sums[FORMS * SUMMED] = { 0 };

    for (int r = 0; r < run->size; r++)
        for (int i = 0; i < FORMS * SUMMED; i++)
            sums[i] += value_of(i / SUMMED, summand_of(run, r), i % SUMMED);
    return tpv_upload(run, TPV_F32, sums, TPV_COUNT(sums), (void **)out, err);
}

static size_t allreduce_scratch(const struct tpv_run *run)
{
    (void)run;
    return 3 * (sizeof(float[FORMS][SUMMED]) + TPV_OUTPUT_OVERHEAD);
}

static int allreduce(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_comm *world;
    float *inputs, *sums;
    void *output;

    if (tpv_run_world(run, &world, err) < 0 || upload_sums(run, &sums, err) < 0 ||
        upload_inputs(run, summand_of(run, run->rank), SUMMED, &inputs, err) < 0 ||
        tpv_output(run, TPV_F32, SUMMED, &output, err) < 0)
        return -1;

    /* The original sums in place. */
    const struct tpv_op ops[FORMS] = {
        [SCALED] = { TPV_ALLREDUCE, TPV_F32, .send = inputs, .recv = inputs, .count = SUMMED },
        [UNIQUE] = { TPV_ALLREDUCE, TPV_F32, .send = inputs + SUMMED, .recv = output,
                     .count = SUMMED },
    };
    if (tpv_comm_submit(world, ops, FORMS, err) < 0)
        return -1;
    for (int form = 0; form < FORMS; form++)
        if (tpv_expect_equal(run, TPV_F32, ops[form].recv, sums + form * SUMMED, SUMMED, err,
                             "fp32 all-reduce of %s values", form_names[form]) < 0)
            return -1;
    res->cases = 1;
    tpv_result_metric(res, "stronger_cases", 1, TPV_FOLD_MAX);
    return 0;
}

const struct tpv_check tpv_check_tp_allreduce = { .scratch = allreduce_scratch, .run = allreduce };

/* Of a [2][3][4] tensor: the elements from each dimension on. */
static const int runs[DIMENSIONS] = { 24, 12, 4 };

/* Every result, as [form][dimension][ranks * GATHERED], built by appending: the kernel's index
 * arithmetic plays no part. */
static int upload_joined(struct tpv_run *run, float **out, struct tpv_error *err)
{
    const size_t count = (size_t)FORMS * DIMENSIONS * GATHERED * (size_t)run->size;
    float *joined = malloc(count * sizeof *joined), *next = joined;

    if (!joined)
        return tpv_fail_memory(err);
    for (int c = 0; c < FORMS * DIMENSIONS; c++)
        for (int first = 0; first < GATHERED; first += runs[c % DIMENSIONS])
            for (int r = 0; r < run->size; r++)
                for (int i = first; i < first + runs[c % DIMENSIONS]; i++)
                    *next++ = value_of(c / DIMENSIONS, r, i);

    const int rc = tpv_upload(run, TPV_F32, joined, count, (void **)out, err);
    free(joined);
    return rc;
}

static int join_and_expect(struct tpv_run *run, int c, const float *gathered, const float *expected,
                           struct tpv_error *err)
{
    struct tpv_join_args join = {
        .count = GATHERED * (uint64_t)run->size,
        .gathered = gathered,
        .ranks = (uint64_t)run->size,
        .share = GATHERED,
        .run = (uint64_t)runs[c % DIMENSIONS],
    };

    if (tpv_output(run, TPV_F32, join.count, (void **)&join.joined, err) < 0 ||
        tpv_join(run->dev, &join, err) < 0)
        return -1;
    return tpv_expect_equal(run, TPV_F32, join.joined, expected + (size_t)c * join.count,
                            join.count, err, "fp32 all-gather of %s values along dimension %d",
                            form_names[c / DIMENSIONS], c % DIMENSIONS);
}

static size_t allgather_scratch(const struct tpv_run *run)
{
    const size_t tensor = sizeof(float[GATHERED]) * (size_t)run->size + TPV_OUTPUT_OVERHEAD;

    return (3 * FORMS * DIMENSIONS + 1) * tensor;
}

static int allgather(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_op ops[FORMS * DIMENSIONS];
    struct tpv_comm *world;
    float *inputs, *expected;

    if (tpv_run_world(run, &world, err) < 0 || upload_joined(run, &expected, err) < 0 ||
        upload_inputs(run, run->rank, GATHERED, &inputs, err) < 0)
        return -1;
    for (int c = 0; c < FORMS * DIMENSIONS; c++) {
        ops[c] = (struct tpv_op){ TPV_ALLGATHER, TPV_F32, .count = GATHERED,
                                  .send = inputs + c / DIMENSIONS * GATHERED };
        if (tpv_output(run, TPV_F32, GATHERED * (size_t)run->size, &ops[c].recv, err) < 0)
            return -1;
    }
    if (tpv_comm_submit(world, ops, TPV_COUNT(ops), err) < 0)
        return -1;
    for (int c = 0; c < FORMS * DIMENSIONS; c++)
        if (join_and_expect(run, c, ops[c].recv, expected, err) < 0)
            return -1;
    res->cases = DIMENSIONS;
    tpv_result_metric(res, "stronger_cases", DIMENSIONS, TPV_FOLD_MAX);
    return 0;
}

const struct tpv_check tpv_check_tp_allgather = { .scratch = allgather_scratch, .run = allgather };
