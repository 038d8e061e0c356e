/* What the all-reduce kernels and their host side agree on. docs/allreduce.md has the design. */
#ifndef TPV_KERNELS_ALLREDUCE_H
#define TPV_KERNELS_ALLREDUCE_H

#include "kernels/element.h"

#ifdef __CUDACC__
#define TPV_AR_FN static constexpr __host__ __device__
#else
#define TPV_AR_FN static inline
#endif

#define TPV_AR_MAX_RANKS 8
#define TPV_AR_MAX_BLOCKS 36
#define TPV_AR_MAX_THREADS 512

/* The bytes that a thread moves at once. Single words spread a small message over more threads. */
#define TPV_AR_WORD 4
#define TPV_AR_VECTOR 16

/* A mailbox word that holds no data. It is a NaN in each type, as is the word below it, which a
 * sender puts in its place: so no number is lost. */
#define TPV_AR_EMPTY 0xffffffffU

enum tpv_ar_algorithm {
    TPV_AR_PUSH,
    TPV_AR_TWO_SHOT_PUSH,
    TPV_AR_ONE_SHOT,
    TPV_AR_TWO_SHOT,
    TPV_AR_ALGORITHMS,
};

/* What a kernel waits for. */
enum tpv_ar_phase {
    TPV_AR_INPUT = 1, /* a peer's data */
    TPV_AR_SUM,       /* the shard that a peer has summed */
    TPV_AR_OPENING,
    TPV_AR_CLOSING,
    TPV_AR_UNREGISTERED, /* no wait: the call's table row is empty */
};

/* In pinned host memory, so that neither side needs the stream to tell the other. */
struct tpv_ar_status {
    uint64_t patience_ns; /* of one wait */
    uint32_t abort;
    uint32_t failure; /* 0, or the first tpv_ar_failure */
};

TPV_AR_FN uint32_t tpv_ar_failure(enum tpv_ar_algorithm algorithm, enum tpv_ar_phase phase,
                                  unsigned peer)
{
    return (uint32_t)algorithm << 16 | (uint32_t)phase << 8 | peer;
}

/* On the device and private to a rank. A replayed graph repeats its arguments, so kernels count
 * their calls here; block by block, since calls differ in their grids. */
struct tpv_ar_control {
    struct tpv_ar_status *status;
    uint32_t failed;
    uint32_t calls[TPV_AR_ALGORITHMS][TPV_AR_MAX_BLOCKS];
};

/* One block's barriers. Rank r stores the number of its call into word r of each peer. */
struct tpv_ar_flags {
    uint32_t opening[TPV_AR_MAX_RANKS];
    uint32_t closing[TPV_AR_MAX_RANKS];
    uint32_t rest_of_line[16];
};

/* One buffer of each rank, as this rank has mapped them. */
struct tpv_ar_row {
    char *of[TPV_AR_MAX_RANKS];
};

struct tpv_ar_args {
    struct tpv_ar_control *control;
    const char *send;
    char *recv;
    uint64_t bytes;
    uint32_t rank, ranks;
    enum tpv_dtype type;
    struct tpv_ar_row shared; /* this algorithm's mailboxes or flags */

    /* The push kernels. */
    uint32_t packet_bytes, packets;
    uint32_t shard; /* the packets that each rank sums */

    /* The others. The rows are in the device's table. */
    const struct tpv_ar_row *inputs, *outputs;
    uint64_t input_offset, output_offset;
    uint64_t begin, end; /* the bytes that this rank sums */
};

struct tpv_ar_copy_args {
    char *to;
    const char *from;
    uint64_t bytes;
};

/* Kernels are built for 2, 4 and 8 ranks, and each serves the counts below it too. */
TPV_AR_FN unsigned tpv_ar_width(unsigned ranks)
{
    return ranks <= 2 ? 2 : ranks <= 4 ? 4 : 8;
}

/* The most packets that a thread of a push kernel sends to each peer. */
TPV_AR_FN unsigned tpv_ar_depth(enum tpv_ar_algorithm algorithm, unsigned width,
                                unsigned packet_bytes)
{
    return algorithm == TPV_AR_PUSH && width == 2 && packet_bytes == TPV_AR_VECTOR ? 2 : 1;
}

/* A mailbox is an array of lanes: [block][parity of the call][step][source rank]. */
TPV_AR_FN unsigned tpv_ar_lane_bytes(enum tpv_ar_algorithm algorithm, unsigned width)
{
    return TPV_AR_MAX_THREADS * TPV_AR_VECTOR * tpv_ar_depth(algorithm, width, TPV_AR_VECTOR);
}

/* The offset of rank 0's lane. */
TPV_AR_FN unsigned tpv_ar_box(enum tpv_ar_algorithm algorithm, unsigned width, unsigned block,
                              uint32_t call, unsigned step)
{
    return ((block * 2 + (call & 1)) * (algorithm == TPV_AR_PUSH ? 1 : 2) + step) * width *
           tpv_ar_lane_bytes(algorithm, width);
}

#endif
