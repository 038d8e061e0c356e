/* The work of one thread on each unit that rounds in its own way, so that only other SMs can tell
 * the right answer. Operands are random bits, so where each stands in its matrix does not matter.
 */
#include "kernels/arithmetic.h"

/* The masks keep exponents where products neither overflow nor vanish in the sum. */
TPV_FN uint32_t some_fp16(uint32_t bits)
{
    return (bits & 0x9fff9fff) | 0x20002000;
}

TPV_FN uint32_t some_bf16(uint32_t bits)
{
    return (bits & 0x83ff83ff) | 0x3c003c00;
}

TPV_FN uint32_t some_tf32(uint32_t bits)
{
    return (bits & 0x83ffffff) | 0x3c000000;
}

/* Any but NaN. */
TPV_FN uint32_t some_e4m3(uint32_t bits)
{
    return bits ^ ((((bits & 0x7f7f7f7f) + 0x01010101) & 0x80808080) >> 7);
}

TPV_FN uint32_t some_int8(uint32_t bits)
{
    return bits;
}

/* Defines the work of a product of 16 x 8 results, from six words of operands in each lane. */
#define WARP_PRODUCT(name, shape_and_types, some)                                                  \
    TPV_FN void name(tpv_lane *lane, unsigned step)                                                \
    {                                                                                              \
        uint32_t in[6], sums[4];                                                                   \
                                                                                                   \
        for (unsigned i = 0; i < 6; i++)                                                           \
            in[i] = some((uint32_t)tpv_draw(lane, step, i));                                       \
        for (unsigned i = 0; i < 4; i++)                                                           \
            sums[i] = some_tf32((uint32_t)(tpv_draw(lane, step, i) >> 32));                        \
        asm volatile("mma.sync.aligned." shape_and_types                                           \
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
                     : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                  \
                     : "r"(in[0]), "r"(in[1]), "r"(in[2]), "r"(in[3]), "r"(in[4]), "r"(in[5]));    \
        tpv_note(lane, sums[0] | (uint64_t)sums[1] << 32);                                         \
        tpv_note(lane, sums[2] | (uint64_t)sums[3] << 32);                                         \
    }

#if __CUDA_ARCH__ >= 800
WARP_PRODUCT(work_fp16_rounded, "m16n8k16.row.col.f32.f16.f16.f32", some_fp16)
WARP_PRODUCT(work_bf16_rounded, "m16n8k16.row.col.f32.bf16.bf16.f32", some_bf16)
WARP_PRODUCT(work_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32", some_tf32)

TPV_FN void work_fp64_tensor(tpv_lane *lane, unsigned step)
{
    double sums[2] = { tpv_some_f64(tpv_draw(lane, step, 0)),
                       tpv_some_f64(tpv_draw(lane, step, 1)) };

    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sums[0]), "+d"(sums[1])
                 : "d"(tpv_some_f64(tpv_draw(lane, step, 2))),
                   "d"(tpv_some_f64(tpv_draw(lane, step, 3))));
    tpv_note(lane, tpv_f64_bits(sums[0]));
    tpv_note(lane, tpv_f64_bits(sums[1]));
}
#endif

#if __CUDA_ARCH__ >= 890 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1204
#define HAS_FP8_PRODUCT
WARP_PRODUCT(work_fp8, "m16n8k32.row.col.f32.e4m3.e4m3.f32", some_e4m3)
#endif

#define SPECIAL(instruction, operand)                                                              \
    asm volatile(instruction " %0, %1;" : "=f"(result) : "f"(operand));                            \
    tpv_note(lane, tpv_f32_bits(result))

TPV_FN void work_special(tpv_lane *lane, unsigned step)
{
    const uint64_t bits = tpv_draw(lane, step, 0);
    const float wide = fabsf(tpv_some_f32(bits));
    const float modest = 8 * tpv_f32_value(some_tf32((uint32_t)(bits >> 32)));
    float result;

    SPECIAL("rcp.approx.ftz.f32", wide);
    SPECIAL("rsqrt.approx.ftz.f32", wide);
    SPECIAL("sqrt.approx.ftz.f32", wide);
    SPECIAL("lg2.approx.ftz.f32", wide);
    SPECIAL("ex2.approx.ftz.f32", modest);
    SPECIAL("sin.approx.ftz.f32", modest);
    SPECIAL("cos.approx.ftz.f32", modest);
#if __CUDA_ARCH__ >= 750
    SPECIAL("tanh.approx.f32", modest);
#endif
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
/* Four warps multiply 64 rows by 32 columns, each of 32 bytes, straight from shared memory. */
constexpr unsigned group_threads = 128, group_a_words = 64 * 8,
                   group_words = group_a_words + 32 * 8;

/* Unswizzled tiles of 8 rows of 16 bytes: the next in depth follows at once, then the next rows. */
TPV_FN uint64_t matrix_at(const uint32_t *words)
{
    return (__cvta_generic_to_shared(words) & 0x3ffff) >> 4 | (128ULL >> 4) << 16 |
           (256ULL >> 4) << 32;
}

#define GROUP_PRODUCT(shape_and_types, modifiers, some)                                            \
    do {                                                                                           \
        uint32_t s[16] = {};                                                                       \
                                                                                                   \
        for (unsigned i = 0; i < group_words / group_threads; i++)                                 \
            words[i * group_threads + lane->thread % group_threads] =                              \
                some((uint32_t)tpv_draw(lane, step, i));                                           \
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");                               \
        __syncthreads();                                                                           \
        asm volatile("{ .reg .pred add; setp.eq.u32 add, 0, 0;\n"                                  \
                     "wgmma.fence.sync.aligned;\n"                                                 \
                     "wgmma.mma_async.sync.aligned." shape_and_types                               \
                     " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15},"    \
                     " %16, %17, add" modifiers ";\n"                                              \
                     "wgmma.commit_group.sync.aligned;\n"                                          \
                     "wgmma.wait_group.sync.aligned 0; }"                                          \
                     : "+r"(s[0]), "+r"(s[1]), "+r"(s[2]), "+r"(s[3]), "+r"(s[4]), "+r"(s[5]),     \
                       "+r"(s[6]), "+r"(s[7]), "+r"(s[8]), "+r"(s[9]), "+r"(s[10]), "+r"(s[11]),   \
                       "+r"(s[12]), "+r"(s[13]), "+r"(s[14]), "+r"(s[15])                          \
                     : "l"(matrix_at(words)), "l"(matrix_at(words + group_a_words))                \
                     : "memory");                                                                  \
        __syncthreads();                                                                           \
        _Pragma("unroll") for (unsigned i = 0; i < 16; i += 2)                                     \
            tpv_note(lane, s[i] | (uint64_t)s[i + 1] << 32);                                       \
    } while (0)

/* The steps take the formats in turn. shared has room for each group of the block. */
TPV_FN void work_warp_group(tpv_lane *lane, unsigned step, uint32_t *shared)
{
    uint32_t *const words = shared + lane->thread / group_threads * group_words;

    if (step % 5 == 0)
        GROUP_PRODUCT("m64n32k16.f32.bf16.bf16", ", 1, 1, 0, 0", some_bf16);
    else if (step % 5 == 1)
        GROUP_PRODUCT("m64n32k32.f32.e4m3.e4m3", ", 1, 1", some_e4m3);
    else if (step % 5 == 2)
        GROUP_PRODUCT("m64n32k16.f32.f16.f16", ", 1, 1, 0, 0", some_fp16);
    else if (step % 5 == 3)
        GROUP_PRODUCT("m64n32k8.f32.tf32.tf32", ", 1, 1", some_tf32);
    else
        GROUP_PRODUCT("m64n32k32.s32.s8.s8", "", some_int8);
}
#endif
