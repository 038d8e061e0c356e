#include "rank/checks/device/sm_answers.h"

#include <stdbool.h>

static const struct {
    enum tpv_dtype type;
    int wide, narrow; /* the largest operands; their products sum exactly in fp32 */
} units[TPV_SM_PRODUCTS] = {
    [TPV_SM_FP32] = { TPV_F32 },
    [TPV_SM_FP16] = { TPV_F16, 2047, 7 },
    [TPV_SM_BF16] = { TPV_BF16, 255, 63 },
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

void tpv_sm_draw_problem(struct tpv_sm_problem *problem, int unit, uint64_t seed)
{
    for (unsigned k = 0; k < TPV_SM_DEPTH; k++)
        for (unsigned i = 0; i < TPV_SM_SIDE; i++) {
            const uint64_t hash = tpv_hash(seed, (uint64_t)unit, k * TPV_SM_SIDE + i);
            const bool a_is_wide = k < TPV_SM_DEPTH / 2;

            problem->a[i * TPV_SM_DEPTH + k] = draw(unit, hash, a_is_wide);
            problem->b[k * TPV_SM_SIDE + i] = draw(unit, hash >> 32, !a_is_wide);
        }
}

static float narrow(int unit, float value)
{
    return tpv_decode(units[unit].type, tpv_encode(units[unit].type, value));
}

static void multiply(const struct tpv_sm_problem *problem, int unit, float *c)
{
    float b[TPV_SM_DEPTH * TPV_SM_SIDE];

    for (unsigned i = 0; i < TPV_SM_DEPTH * TPV_SM_SIDE; i++)
        b[i] = narrow(unit, problem->b[i]);
    for (unsigned row = 0; row < TPV_SM_SIDE; row++, c += TPV_SM_SIDE)
        for (unsigned k = 0; k < TPV_SM_DEPTH; k++) {
            const float a = narrow(unit, problem->a[row * TPV_SM_DEPTH + k]);

            /* Products of integers are exact, and spare the call. */
            for (unsigned i = 0; i < TPV_SM_SIDE; i++)
                c[i] = unit == TPV_SM_FP32 ? fmaf(a, b[k * TPV_SM_SIDE + i], c[i])
                                           : a * b[k * TPV_SM_SIDE + i] + c[i];
        }
}

static void take_step(struct tpv_lane *lane, int unit, unsigned step)
{
    switch (unit) {
    case TPV_SM_FP16:
    case TPV_SM_BF16:
    case TPV_SM_ATOMICS:
        break;
    case TPV_SM_FP32:
        tpv_work_fp32(lane, step);
        break;
    case TPV_SM_INT8:
        tpv_work_int8(lane, step);
        break;
    case TPV_SM_CONVERSIONS:
        tpv_work_conversions(lane, step);
        break;
    case TPV_SM_SHUFFLES:
        tpv_work_shuffles(lane, step);
        break;
    case TPV_SM_FP64:
        tpv_work_fp64(lane, step);
        break;
    default: /* a CPU has no such unit, and gives the host back end's vote something to count */
        if (step == 0)
            tpv_work_fp64(lane, step);
    }
}

uint64_t tpv_sm_answer(const struct tpv_sm_args *args, int unit, unsigned sm)
{
    float c[TPV_SM_SIDE * TPV_SM_SIDE] = { 0 };
    struct tpv_cells shared = { { 0 } }, global = { { 0 } };
    uint64_t digest = 0;

    if (unit < TPV_SM_PRODUCTS)
        multiply(&args->problems[unit], unit, c);
    for (unsigned thread = 0; unit == TPV_SM_ATOMICS && thread < TPV_SM_THREADS; thread++) {
        const struct tpv_lane lane = tpv_sm_lane(args, unit, sm, thread);

        for (unsigned step = 0; step < TPV_UNIT_STEPS; step++)
            tpv_work_atomics(&lane, step, step < TPV_GLOBAL_STEPS ? &global : &shared);
    }
    for (unsigned thread = 0; thread < TPV_SM_THREADS; thread++) {
        struct tpv_lane lane = tpv_sm_lane(args, unit, sm, thread);

        for (unsigned step = 0; step < TPV_UNIT_STEPS; step++)
            take_step(&lane, unit, step);
        if (unit == TPV_SM_ATOMICS) {
            tpv_note_cell(&lane, &shared);
            tpv_note_cell(&lane, &global);
        }
        for (unsigned i = thread % 32; unit < TPV_SM_PRODUCTS && i < TPV_SM_SIDE * TPV_SM_SIDE;
             i += 32) {
            lane.digest +=
                tpv_sm_digest(i, tpv_f32_value(tpv_f32_bits(c[i]) ^ (uint32_t)lane.flip));
            lane.flip = 0;
        }
        digest += lane.digest;
    }
    return digest;
}

/* The host's SMs are alike, so it computes once for all of them but a drilled one. */
void tpv_sm_test_on_host(const void *untyped)
{
    const struct tpv_sm_args *args = untyped;

    for (int unit = 0; unit < TPV_SM_UNITS; unit++) {
        const unsigned drilled = args->drilled[unit] - 1U;
        const uint64_t right = tpv_sm_answer(args, unit, args->sms);
        const uint64_t wrong = drilled < args->sms ? tpv_sm_answer(args, unit, drilled) : right;

        for (uint32_t block = 0; block < args->blocks; block++) {
            struct tpv_sm_record *record = &args->records[block];

            record->sm = block % args->sms;
            record->units |= 1U << unit;
            record->digests[unit] = record->sm == drilled ? wrong : right;
        }
    }
}
