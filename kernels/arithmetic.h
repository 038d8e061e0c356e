/* The work of one thread on each unit whose answer the host can give exactly. Operands have full
 * mantissas over many exponents. Every block does the same. */
#ifndef TPV_KERNELS_ARITHMETIC_H
#define TPV_KERNELS_ARITHMETIC_H

#include "kernels/element.h"

#include <math.h>

#define TPV_UNIT_STEPS 32

/* One thread's operands, and the digest of its results. Any one bit that differs changes that. */
struct tpv_lane {
    uint64_t seed;
    unsigned thread;
    uint64_t flip; /* the drill: bits of the next result that are to be wrong */
    uint64_t digest;
};

TPV_FN uint64_t tpv_draw_for(const struct tpv_lane *lane, unsigned thread, unsigned step,
                             unsigned operand)
{
    return tpv_hash(lane->seed, operand, (uint64_t)thread * TPV_UNIT_STEPS + step);
}

TPV_FN uint64_t tpv_draw(const struct tpv_lane *lane, unsigned step, unsigned operand)
{
    return tpv_draw_for(lane, lane->thread, step, operand);
}

TPV_FN void tpv_note(struct tpv_lane *lane, uint64_t result)
{
    lane->digest = tpv_hash(lane->digest ^ result ^ lane->flip, 0, lane->thread);
    lane->flip = 0;
}

/* Within 2^-31 and 2^33, so that sums often cancel or lose digits, and nothing overflows. */
TPV_FN float tpv_some_f32(uint64_t bits)
{
    return tpv_f32_value(((uint32_t)bits & 0x9fffffff) + 0x30000000);
}

TPV_FN double tpv_some_f64(uint64_t bits)
{
    double value;

    bits = (bits & 0x83ffffffffffffffULL) + 0x3e00000000000000ULL;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TPV_FN uint64_t tpv_f64_bits(double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TPV_FN void tpv_work_fp32(struct tpv_lane *lane, unsigned step)
{
    const uint64_t bits = tpv_draw(lane, step, 0);
    const float a = tpv_some_f32(bits), b = tpv_some_f32(bits >> 32);
    const float c = tpv_some_f32(tpv_draw(lane, step, 1));

    tpv_note(lane, tpv_f32_bits(fmaf(a, b, c)) | (uint64_t)tpv_f32_bits(a * b) << 32);
    tpv_note(lane, tpv_f32_bits(a + c) | (uint64_t)tpv_f32_bits(b / c) << 32);
}

TPV_FN void tpv_work_fp64(struct tpv_lane *lane, unsigned step)
{
    const double a = tpv_some_f64(tpv_draw(lane, step, 0)),
                 b = tpv_some_f64(tpv_draw(lane, step, 1));
    const double c = tpv_some_f64(tpv_draw(lane, step, 2));

    tpv_note(lane, tpv_f64_bits(fma(a, b, c)));
    tpv_note(lane, tpv_f64_bits(a * b));
    tpv_note(lane, tpv_f64_bits(a + c));
    tpv_note(lane, tpv_f64_bits(b / c));
}

/* The narrow types get their subnormals and overflows too. */
TPV_FN void tpv_work_conversions(struct tpv_lane *lane, unsigned step)
{
    const uint64_t bits = tpv_draw(lane, step, 0);
    const float value = tpv_some_f32(bits);
    const uint16_t half = tpv_f16_bits(value);

    tpv_note(lane, half | (uint64_t)tpv_bf16_bits(value) << 16 |
                       (uint64_t)tpv_fp8_bits(TPV_E4M3, value) << 32 |
                       (uint64_t)tpv_fp8_bits(TPV_E5M2, value) << 40);
    tpv_note(lane, tpv_f32_bits(tpv_f16_value(half)) | (uint64_t)tpv_f32_bits((float)(int32_t)bits)
                                                           << 32);
    tpv_note(lane, tpv_f32_bits((float)tpv_some_f64(bits)) |
                       (uint64_t)tpv_f32_bits((float)(int64_t)bits) << 32);
    tpv_note(lane, tpv_f64_bits((double)value) ^ (uint64_t)(int64_t)value);
}

/* The host draws the other lanes' values, which the GPU has to pass between them. */
TPV_FN void tpv_work_shuffles(struct tpv_lane *lane, unsigned step)
{
    const uint64_t mine = tpv_draw(lane, step, 0);
    const unsigned place = lane->thread % 32, chosen = (unsigned)(mine >> 32) % 32;

#ifdef __CUDACC__
    (void)place;
    tpv_note(lane, __shfl_sync(~0U, mine, chosen));
    tpv_note(lane, __shfl_xor_sync(~0U, mine, step));
    tpv_note(lane, __shfl_up_sync(~0U, mine, step));
    tpv_note(lane, __shfl_down_sync(~0U, mine, step));
#else
    const unsigned from[] = { chosen, place ^ step, place >= step ? place - step : place,
                              place + step < 32 ? place + step : place };

    for (unsigned i = 0; i < 4; i++)
        tpv_note(lane, tpv_draw_for(lane, lane->thread - place + from[i], step, 0));
#endif
}

/* An 8 x 16 by 16 x 8 product in each warp. A lane holds four neighbours in a row of A and in a
 * column of B, and gets two neighbours in a row of the result. */
TPV_FN void tpv_work_int8(struct tpv_lane *lane, unsigned step)
{
    const uint64_t start = tpv_draw(lane, step, 1) & 0x3fffffff3fffffffULL;
    int32_t sums[2] = { (int32_t)start, -(int32_t)(start >> 32) };

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750
    const uint64_t bits = tpv_draw(lane, step, 0);

    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(sums[0]), "+r"(sums[1])
                 : "r"((uint32_t)bits), "r"((uint32_t)(bits >> 32)));
#else
    const unsigned row = lane->thread / 4 * 4,
                   columns = lane->thread / 32 * 32 + lane->thread % 4 * 8;

    for (unsigned quarter = 0; quarter < 4; quarter++) {
        const uint64_t a = tpv_draw_for(lane, row + quarter, step, 0);

        for (unsigned i = 0; i < 2; i++) {
            const uint64_t b = tpv_draw_for(lane, columns + 4 * i + quarter, step, 0) >> 32;

            for (unsigned shift = 0; shift < 32; shift += 8)
                sums[i] += (int8_t)(a >> shift) * (int8_t)(b >> shift);
        }
    }
#endif
    tpv_note(lane, (uint32_t)sums[0] | (uint64_t)(uint32_t)sums[1] << 32);
}

/* All threads of a block meet in these, by operations whose order does not matter. */
#define TPV_CELLS 16
struct tpv_cells {
    unsigned long long wide[TPV_CELLS];
    unsigned sum[TPV_CELLS], parity[TPV_CELLS], largest[TPV_CELLS];
    float real[TPV_CELLS];
};

TPV_FN void tpv_work_atomics(const struct tpv_lane *lane, unsigned step, struct tpv_cells *cells)
{
    const uint64_t bits = tpv_draw(lane, step, 0);
    const unsigned cell = (unsigned)(bits >> 32) % TPV_CELLS, word = (unsigned)bits;
    const float small = (float)((int)(word >> 21) - 1024); /* whose sums are exact */

#ifdef __CUDACC__
    atomicAdd(&cells->wide[cell], (unsigned long long)bits);
    atomicAdd(&cells->sum[cell], word);
    atomicXor(&cells->parity[cell], word);
    atomicMax(&cells->largest[cell], word);
    atomicAdd(&cells->real[cell], small);
#else
    cells->wide[cell] += bits;
    cells->sum[cell] += word;
    cells->parity[cell] ^= word;
    cells->largest[cell] = word > cells->largest[cell] ? word : cells->largest[cell];
    cells->real[cell] += small;
#endif
}

TPV_FN void tpv_note_cell(struct tpv_lane *lane, const volatile struct tpv_cells *cells)
{
    const unsigned cell = lane->thread % TPV_CELLS;

    tpv_note(lane, cells->wide[cell]);
    tpv_note(lane, cells->sum[cell] | (uint64_t)cells->parity[cell] << 32);
    tpv_note(lane, cells->largest[cell] | (uint64_t)tpv_f32_bits(cells->real[cell] + 0.0F) << 32);
}

/* Steps in the GPU's memory, where they cost more than in an SM's own. */
#define TPV_GLOBAL_STEPS 4

#endif
