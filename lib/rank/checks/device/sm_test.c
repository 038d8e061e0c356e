#include "rank/checks/device/sm_test.h"

#include "common/base/text.h"
#include "kernels/sm_test.h"

#include <math.h>
#include <stdlib.h>

/* An SM's id may exceed the count of SMs, but is far below this. */
#define MOST_SMS 1024
#define NAMED_SMS 8

static const struct {
    const char *name;
    enum tpv_dtype type;
    int wide, narrow; /* the largest operands; their products sum exactly in fp32 */
} units[TPV_SM_UNITS] = {
    [TPV_SM_FP32] = { "fp32", TPV_F32 },
    [TPV_SM_FP16] = { "fp16 tensor-core", TPV_F16, 2047, 7 },
    [TPV_SM_BF16] = { "bf16 tensor-core", TPV_BF16, 255, 63 },
};

/* Fused multiply-adds in a fixed order round alike everywhere, so fp32 uses all its digits. Tensor
 * cores round in their own way, and get integers. */
static float draw(int unit, uint64_t hash, bool wide)
{
    const int largest = wide ? units[unit].wide : units[unit].narrow;

    if (unit == TPV_SM_FP32)
        return tpv_f32_value(((uint32_t)hash & 0x81ffffff) | 0x3e000000);
    return (float)((int)((uint32_t)hash % (2U * (unsigned)largest + 1)) - largest);
}

static void draw_problem(struct tpv_sm_problem *problem, int unit, uint64_t seed)
{
    for (unsigned k = 0; k < TPV_SM_DEPTH; k++)
        for (unsigned i = 0; i < TPV_SM_SIDE; i++) {
            const uint64_t hash = tpv_hash(seed, (uint64_t)unit, k * TPV_SM_SIDE + i);
            const bool a_is_wide = k < TPV_SM_DEPTH / 2;

            problem->a[i * TPV_SM_DEPTH + k] = draw(unit, hash, a_is_wide);
            problem->b[k * TPV_SM_SIDE + i] = draw(unit, hash >> 32, !a_is_wide);
        }
}

static uint64_t digest_of(const struct tpv_sm_problem *problem)
{
    uint64_t digest = 0;

    for (unsigned row = 0; row < TPV_SM_SIDE; row++) {
        float sums[TPV_SM_SIDE] = { 0 };

        for (unsigned k = 0; k < TPV_SM_DEPTH; k++)
            for (unsigned i = 0; i < TPV_SM_SIDE; i++)
                sums[i] = fmaf(problem->a[row * TPV_SM_DEPTH + k], problem->b[k * TPV_SM_SIDE + i],
                               sums[i]);
        for (unsigned i = 0; i < TPV_SM_SIDE; i++)
            digest += tpv_sm_digest(row * TPV_SM_SIDE + i, sums[i]);
    }
    return digest * TPV_SM_WARPS;
}

static void narrow(float *values, size_t count, enum tpv_dtype type)
{
    for (size_t i = 0; i < count; i++)
        values[i] = tpv_decode(type, tpv_encode(type, values[i]));
}

/* The host's SMs are alike, so it computes once for all of them. */
static void run_on_host(const void *untyped)
{
    const struct tpv_sm_args *args = untyped;
    struct tpv_sm_record record = { .units = TPV_SM_UNITS };

    for (int unit = 0; unit < TPV_SM_UNITS; unit++) {
        struct tpv_sm_problem staged = args->problems[unit];

        narrow(staged.a, TPV_COUNT(staged.a), units[unit].type);
        narrow(staged.b, TPV_COUNT(staged.b), units[unit].type);
        record.digests[unit] = digest_of(&staged);
    }
    for (uint32_t block = 0; block < args->blocks; block++) {
        record.sm = block % args->sms;
        args->records[block] = record;
    }
}

static const struct tpv_kernel kernel = { "stress", "tpv_sm_test", sizeof(struct tpv_sm_args),
                                          run_on_host };

struct sm_run {
    struct tpv_sm_problem problems[TPV_SM_UNITS];
    size_t blocks;
    struct tpv_sm_record records[];
};

/* The records start as zeros, so a block that never ran has no units. */
static int launch(struct tpv_run *run, struct sm_run *s, struct tpv_error *err)
{
    const size_t bytes = s->blocks * sizeof s->records[0];
    const struct tpv_grid grid = { .blocks = (unsigned)s->blocks, .threads = 32 * TPV_SM_WARPS };
    void *problems = NULL;
    void *records = NULL;

    if (tpv_scratch(run, sizeof s->problems, &problems, err) < 0 ||
        tpv_scratch(run, bytes, &records, err) < 0)
        return -1;

    const struct tpv_sm_args args = { problems, records, grid.blocks,
                                      (uint32_t)run->dev->sm_count };

    if (tpv_device_write(run->dev, problems, s->problems, sizeof s->problems, err) < 0 ||
        tpv_device_set(run->dev, records, 0, bytes, err) < 0 ||
        tpv_device_launch(run->dev, &kernel, grid, &args, err) < 0)
        return -1;
    return tpv_device_read(run->dev, s->records, records, bytes, err);
}

static void count_reached(const struct sm_run *s, struct tpv_sm_outcome *out)
{
    bool seen[MOST_SMS] = { false };

    for (size_t i = 0; i < s->blocks; i++) {
        const struct tpv_sm_record *record = &s->records[i];

        if (record->units == 0)
            continue;
        out->reached += !seen[record->sm % MOST_SMS];
        out->units = TPV_MAX(out->units, (int)TPV_MIN(record->units, TPV_SM_UNITS));
        seen[record->sm % MOST_SMS] = true;
    }
}

/* "SM 7 computes", or "SMs 7, 9 and 30 more compute". */
static void name_sms(const bool *faulty, int count, char *text, size_t size)
{
    int named = 0;

    tpv_text_copy(text, size, count == 1 ? "SM" : "SMs");
    for (int sm = 0; sm < MOST_SMS && named < NAMED_SMS; sm++)
        if (faulty[sm])
            tpv_text_append(text, size, "%s %d", named++ ? "," : "", sm);
    if (count > named)
        tpv_text_append(text, size, " and %d more", count - named);
    tpv_text_append(text, size, count == 1 ? " computes" : " compute");
}

/* Faulty SMs disagree with the others. Where all give one wrong answer, they did as they were
 * told, and the driver's compiler or the operands' way to the GPU is as likely at fault. */
static bool report_wrong_sms(const struct sm_run *s, int unit, struct tpv_result *res)
{
    const uint64_t expected = digest_of(&s->problems[unit]);
    const struct tpv_sm_record *first = NULL;
    bool faulty[MOST_SMS] = { false };
    bool unanimous = true;
    int count = 0;
    char names[128];

    for (const struct tpv_sm_record *r = s->records; r < s->records + s->blocks; r++) {
        if (r->units == 0)
            continue;
        first = first ? first : r;
        unanimous &= r->digests[unit] == first->digests[unit];
        if (r->digests[unit] != expected && !faulty[r->sm % MOST_SMS]) {
            faulty[r->sm % MOST_SMS] = true;
            count++;
        }
    }
    if (count == 0)
        return false;
    name_sms(faulty, count, names, sizeof names);
    if (unanimous)
        tpv_result_add(
            res,
            TPV_FINDING(TPV_ID_WRONG_DATA, .verdict = TPV_FAIL,
                        .remedy =
                            "Run the check on another GPU with this driver: if it fails there too, "
                            "the software is at fault.",
                        .evidence = { TPV_FIGURE("wrong_sms", count) }),
            "every SM gives the same wrong %s product", units[unit].name);
    else
        tpv_result_add(
            res,
            TPV_FINDING(TPV_ID_WRONG_DATA,
                        .remedy =
                            "Take the GPU out of service and replace it: ECC cannot see wrong "
                            "arithmetic.",
                        .evidence = { TPV_FIGURE("wrong_sms", count) }),
            "%s a wrong %s product", names, units[unit].name);
    return true;
}

size_t tpv_sm_test_scratch(const struct tpv_run *run)
{
    return tpv_round_up(sizeof(struct tpv_sm_problem) * TPV_SM_UNITS, 256) +
           sizeof(struct tpv_sm_record) * TPV_SM_MOST_WAVES * (size_t)run->dev->sm_count;
}

int tpv_sm_test(struct tpv_run *run, uint64_t seed, int waves, struct tpv_sm_outcome *out,
                struct tpv_result *res, struct tpv_error *err)
{
    const size_t blocks = (size_t)waves * (size_t)run->dev->sm_count;
    const size_t mark = tpv_scratch_mark(run);
    struct sm_run *s = malloc(sizeof *s + blocks * sizeof s->records[0]);

    *out = (struct tpv_sm_outcome){ 0 };
    if (!s)
        return tpv_fail_memory(err);
    s->blocks = blocks;
    for (int unit = 0; unit < TPV_SM_UNITS; unit++)
        draw_problem(&s->problems[unit], unit, seed);

    const int status = launch(run, s, err);

    if (status == 0)
        count_reached(s, out);
    for (int unit = 0; unit < out->units; unit++)
        out->wrong |= report_wrong_sms(s, unit, res);
    tpv_scratch_rewind(run, mark);
    free(s);
    return status;
}
