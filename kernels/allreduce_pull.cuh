/* The kernels over registered buffers. Between two barriers a rank reads its peers' inputs where
 * they lie. One-shot sums all of them for itself; two-shot sums a shard, into every output. */
#ifndef TPV_KERNELS_ALLREDUCE_PULL_CUH
#define TPV_KERNELS_ALLREDUCE_PULL_CUH

#include "kernels/allreduce_parts.cuh"

#define LOADS 8 /* that a thread has in flight */

struct Buffers {
    const char *inputs[TPV_AR_MAX_RANKS];
    char *outputs[TPV_AR_MAX_RANKS];
};

/* Joins this block with the same block of every peer. False, in all threads, if one is missing. */
template <tpv_ar_algorithm ALGORITHM, tpv_ar_phase PHASE>
TPV_FN bool barrier(const tpv_ar_args &a, uint32_t call, bool failed)
{
    const unsigned peer = threadIdx.x;
    const auto flags = [&](unsigned owner) {
        tpv_ar_flags *block = (tpv_ar_flags *)a.shared.of[owner] + blockIdx.x;

        return PHASE == TPV_AR_OPENING ? block->opening : block->closing;
    };

    if (peer < a.ranks && peer != a.rank && !failed) {
        store_release(flags(peer) + a.rank, call);
        for (Patience patience; !failed && load_acquire(flags(a.rank) + peer) != call;)
            failed = patience.exhausted(a.control);
        if (failed)
            record_failure(a.control, tpv_ar_failure(ALGORITHM, PHASE, peer));
    }
    return !__syncthreads_or(failed);
}

TPV_FN Packet<4> load_vector(const char *from)
{
    __builtin_assume(__isGlobal(from));
    return *(const Packet<4> *)from;
}

TPV_FN void store_vector(char *to, Packet<4> p)
{
    __builtin_assume(__isGlobal(to));
    *(Packet<4> *)to = p;
}

template <unsigned WIDTH>
TPV_FN void load_terms(Packet<4> (&terms)[WIDTH], const Buffers &b, unsigned ranks, uint64_t at,
                       uint64_t end)
{
#pragma unroll
    for (unsigned r = 0; r < WIDTH; r++)
        if (r < ranks && at < end)
            terms[r] = load_vector(b.inputs[r] + at);
}

/* Sums the vectors between two byte offsets into the first `writes` outputs. Where a thread holds
 * several sums, each one's registers are loaded anew at once, so that loads are always in flight.
 */
template <unsigned WIDTH, tpv_dtype TYPE>
TPV_FN void sum_vectors(const Buffers &b, unsigned ranks, unsigned writes, uint64_t at,
                        uint64_t end)
{
    constexpr unsigned DEPTH = LOADS / WIDTH;
    const unsigned stride = gridDim.x * blockDim.x * TPV_AR_VECTOR;
    Packet<4> terms[DEPTH][WIDTH];

    at += (blockIdx.x * blockDim.x + threadIdx.x) * TPV_AR_VECTOR;
#pragma unroll
    for (unsigned turn = 0; DEPTH > 1 && turn < DEPTH; turn++)
        load_terms(terms[turn], b, ranks, at + turn * stride, end);
    for (; at < end; at += DEPTH * stride) {
        if (DEPTH == 1)
            load_terms(terms[0], b, ranks, at, end);
#pragma unroll
        for (unsigned turn = 0; turn < DEPTH; turn++) {
            const Packet<4> total = sum_as<TYPE>(terms[turn], ranks);

            if (DEPTH > 1)
                load_terms(terms[turn], b, ranks, at + (turn + DEPTH) * stride, end);
#pragma unroll
            for (unsigned r = 0; r < WIDTH; r++)
                if (r < writes && at + turn * stride < end)
                    store_vector(b.outputs[r] + at + turn * stride, total);
        }
    }
}

/* The same for what is not whole, aligned vectors. */
TPV_FN void sum_elements(const Buffers &b, const tpv_ar_args &a, unsigned writes, uint64_t at,
                         uint64_t end)
{
    const unsigned size = tpv_dtype_size(a.type);

    for (at += (blockIdx.x * blockDim.x + threadIdx.x) * size; at < end;
         at += gridDim.x * blockDim.x * size) {
        float total = tpv_load(b.inputs[0] + at, a.type, 0);

#pragma unroll 1
        for (unsigned r = 1; r < a.ranks; r++)
            total += tpv_load(b.inputs[r] + at, a.type, 0);
#pragma unroll 1
        for (unsigned r = 0; r < writes; r++)
            tpv_store(b.outputs[r] + at, a.type, 0, total);
    }
}

template <tpv_ar_algorithm ALGORITHM, unsigned WIDTH>
TPV_FN void sum_share(const Buffers &b, const tpv_ar_args &a, bool aligned)
{
    const unsigned ranks = ranks_of<WIDTH>(a), writes = ALGORITHM == TPV_AR_TWO_SHOT ? ranks : 1;
    const uint64_t whole = aligned ? a.end - (a.end - a.begin) % TPV_AR_VECTOR : a.begin;

    if (a.type == TPV_BF16)
        sum_vectors<WIDTH, TPV_BF16>(b, ranks, writes, a.begin, whole);
    else if (a.type == TPV_F16)
        sum_vectors<WIDTH, TPV_F16>(b, ranks, writes, a.begin, whole);
    else
        sum_vectors<WIDTH, TPV_F32>(b, ranks, writes, a.begin, whole);
    sum_elements(b, a, writes, whole, a.end);
}

/* Thread r looks up rank r's buffers, and returns their addresses joined, or 0 if there are none.
 * The table is filled while the stream is idle, so this need not await it. */
template <tpv_ar_algorithm ALGORITHM> TPV_FN uintptr_t look_up(Buffers &b, const tpv_ar_args &a)
{
    const unsigned r = threadIdx.x;
    const char *const input = a.inputs->of[r];

    b.inputs[r] = input + a.input_offset;
    /* Each rank starts its stores at another peer. */
    b.outputs[r] = ALGORITHM == TPV_AR_ONE_SHOT
                       ? a.recv
                       : a.outputs->of[(r + a.rank + 1) % a.ranks] + a.output_offset;
    if (!input || (ALGORITHM == TPV_AR_TWO_SHOT && !a.outputs->of[r]))
        return 0;
    return (uintptr_t)b.inputs[r] | (uintptr_t)b.outputs[r];
}

template <tpv_ar_algorithm ALGORITHM, unsigned WIDTH> TPV_FN void pull_kernel(const tpv_ar_args &a)
{
    __shared__ Buffers buffers;
    const uintptr_t found = threadIdx.x < a.ranks ? look_up<ALGORITHM>(buffers, a) : TPV_AR_VECTOR;
    const bool aligned = __syncthreads_and(found % TPV_AR_VECTOR == 0);

    await_stream();
    if (!found)
        record_failure(a.control, tpv_ar_failure(ALGORITHM, TPV_AR_UNREGISTERED, a.rank));

    const uint32_t call = a.control->calls[ALGORITHM][blockIdx.x] + 1;
    if (!barrier<ALGORITHM, TPV_AR_OPENING>(a, call, !found || a.control->failed))
        return;
    if (threadIdx.x == 0)
        a.control->calls[ALGORITHM][blockIdx.x] = call;
    sum_share<ALGORITHM, WIDTH>(buffers, a, aligned);
    admit_next_kernel();
    __syncthreads();
    barrier<ALGORITHM, TPV_AR_CLOSING>(a, call, false);
}

#endif
