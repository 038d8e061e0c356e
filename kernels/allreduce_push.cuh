/* The push kernels. A rank stores its data into its peers' mailboxes and polls its own. Each word
 * shows by itself that it has arrived, so there is no flag to order it with, and no barrier. */
#ifndef TPV_KERNELS_ALLREDUCE_PUSH_CUH
#define TPV_KERNELS_ALLREDUCE_PUSH_CUH

#include "kernels/allreduce_parts.cuh"

/* A message of whole, aligned packets. Beyond its end it reads as zeros and drops writes. */
template <unsigned WORDS> struct Whole {
    using Unit = Packet<WORDS>;

    TPV_FN Unit load(const tpv_ar_args &a, unsigned index)
    {
        return index < a.packets ? ((const Unit *)a.send)[index] : Unit{};
    }

    TPV_FN void store(const tpv_ar_args &a, unsigned index, Unit p)
    {
        if (index < a.packets)
            ((Unit *)a.recv)[index] = p;
    }
};

/* Any other message, in pieces of the smallest element. */
template <unsigned WORDS> struct Ragged {
    using Unit = Packet<WORDS>;
    static constexpr unsigned PIECES = 2 * WORDS;

    TPV_FN Unit load(const tpv_ar_args &a, unsigned index)
    {
        const uint16_t *const pieces = (const uint16_t *)a.send + index * PIECES;
        Unit p = {};

#pragma unroll
        for (unsigned i = 0; i < PIECES; i++)
            if (index * PIECES + i < (unsigned)a.bytes / 2)
                p.word[i / 2] |= (uint32_t)pieces[i] << i % 2 * 16;
        return p;
    }

    TPV_FN void store(const tpv_ar_args &a, unsigned index, Unit p)
    {
        uint16_t *const pieces = (uint16_t *)a.recv + index * PIECES;

#pragma unroll
        for (unsigned i = 0; i < PIECES; i++)
            if (index * PIECES + i < (unsigned)a.bytes / 2)
                pieces[i] = (uint16_t)(p.word[i / 2] >> i % 2 * 16);
    }
};

template <unsigned WORDS> TPV_FN Packet<WORDS> sendable(Packet<WORDS> p)
{
#pragma unroll
    for (uint32_t &word : p.word)
        word = min(word, TPV_AR_EMPTY - 1);
    return p;
}

template <unsigned WORDS> TPV_FN uint32_t highest_word(Packet<WORDS> p)
{
    uint32_t highest = 0;

#pragma unroll
    for (const uint32_t word : p.word)
        highest = max(highest, word);
    return highest;
}

/* One thread's slots in the mailboxes of one call. Making it awaits the stream. */
template <tpv_ar_algorithm ALGORITHM, unsigned WIDTH, class Unit> class Mail
{
    static constexpr unsigned LANE = tpv_ar_lane_bytes(ALGORITHM, WIDTH);
    const tpv_ar_args &a;
    char *to[WIDTH], *mine;
    unsigned peers; /* a bit for each; none once this rank has failed */
    uint32_t call;

    METHOD Unit *slot(char *first, unsigned step, unsigned turn) const
    {
        return (Unit *)(first + tpv_ar_box(ALGORITHM, WIDTH, 0, call, 0) +
                        tpv_ar_box(ALGORITHM, WIDTH, 0, 0, step)) +
               turn * TPV_AR_MAX_THREADS;
    }

    METHOD bool is_peer(unsigned r) const
    {
        return peers >> r & 1;
    }

    METHOD void give_up(unsigned step, const Unit (&terms)[WIDTH])
    {
        unsigned missing = 0;

#pragma unroll
        for (unsigned r = WIDTH; r-- > 0;)
            if (is_peer(r) && highest_word(terms[r]) == TPV_AR_EMPTY)
                missing = r;
        record_failure(a.control,
                       tpv_ar_failure(ALGORITHM, step ? TPV_AR_SUM : TPV_AR_INPUT, missing));
        peers = 0;
    }

  public:
    METHOD explicit Mail(const tpv_ar_args &args) : a(args)
    {
        const unsigned place =
            tpv_ar_box(ALGORITHM, WIDTH, blockIdx.x, 0, 0) + threadIdx.x * sizeof(Unit);

        mine = a.shared.of[a.rank] + place;
#pragma unroll
        for (unsigned r = 0; r < WIDTH; r++)
            to[r] = a.shared.of[r] + (place + a.rank * LANE);
        peers = ((1U << a.ranks) - 1) ^ 1U << a.rank;
        await_stream();
        admit_next_kernel();
        call = a.control->calls[ALGORITHM][blockIdx.x] + 1;
        if (a.control->failed)
            peers = 0;
    }

    METHOD void send(unsigned r, unsigned step, unsigned turn, Unit p) const
    {
        if (is_peer(r))
            store_relaxed(slot(to[r], step, turn), p);
    }

    /* Fills the peers' entries of terms, and leaves this rank's own as it is. What has arrived is
     * not read again, which leaves the memory to what is still arriving. */
    METHOD void receive(unsigned step, unsigned turn, Unit (&terms)[WIDTH])
    {
#pragma unroll
        for (unsigned r = 0; r < WIDTH; r++)
            if (is_peer(r))
                terms[r].word[0] = TPV_AR_EMPTY;
        for (Patience patience;;) {
            uint32_t highest = 0;

#pragma unroll
            for (unsigned r = 0; r < WIDTH; r++)
                if (is_peer(r) && (WIDTH == 2 || highest_word(terms[r]) == TPV_AR_EMPTY))
                    terms[r] = load_relaxed(slot(mine + r * LANE, step, turn));
#pragma unroll
            for (unsigned r = 0; r < WIDTH; r++)
                if (is_peer(r))
                    highest = max(highest, highest_word(terms[r]));
            if (highest != TPV_AR_EMPTY)
                return;
            if (patience.exhausted(a.control))
                return give_up(step, terms);
        }
    }

    /* Readies received slots for the call after the next. */
    METHOD void clear(unsigned step, unsigned turn) const
    {
        Unit empty;

#pragma unroll
        for (uint32_t &word : empty.word)
            word = TPV_AR_EMPTY;
#pragma unroll
        for (unsigned r = 0; r < WIDTH; r++)
            if (is_peer(r))
                store_relaxed(slot(mine + r * LANE, step, turn), empty);
    }

    /* Every thread of the block calls it, after its first sends: it hides in their flight. */
    METHOD void count_call() const
    {
        __syncthreads();
        if (threadIdx.x == 0)
            a.control->calls[ALGORITHM][blockIdx.x] = call;
    }
};

/* Every rank sends all of its input to every peer. */
template <unsigned WIDTH, class Message> TPV_FN void push(const tpv_ar_args &a)
{
    using Unit = typename Message::Unit;
    constexpr unsigned DEPTH = tpv_ar_depth(TPV_AR_PUSH, WIDTH, sizeof(Unit));
    const unsigned first = blockIdx.x * blockDim.x + threadIdx.x, stride = gridDim.x * blockDim.x;
    Mail<TPV_AR_PUSH, WIDTH, Unit> mail(a);
    Unit own[DEPTH];

#pragma unroll
    for (unsigned turn = 0; turn < DEPTH; turn++)
        own[turn] = Message::load(a, first + turn * stride);
#pragma unroll
    for (unsigned turn = 0; turn < DEPTH && first + turn * stride < a.packets; turn++)
#pragma unroll
        for (unsigned r = 0; r < WIDTH; r++)
            mail.send(r, 0, turn, sendable(own[turn]));
    mail.count_call();
#pragma unroll
    for (unsigned turn = 0; turn < DEPTH && first + turn * stride < a.packets; turn++) {
        Unit terms[WIDTH];

#pragma unroll
        for (Unit &term : terms)
            term = sendable(own[turn]);
        mail.receive(0, turn, terms);
        mail.clear(0, turn);
        Message::store(a, first + turn * stride, sum(terms, a));
    }
}

/* Rank r is sent shard r of every input, and sends its sum to every peer. */
template <unsigned WIDTH, class Message> TPV_FN void two_shot_push(const tpv_ar_args &a)
{
    using Unit = typename Message::Unit;
    const unsigned column = blockIdx.x * blockDim.x + threadIdx.x;
    Mail<TPV_AR_TWO_SHOT_PUSH, WIDTH, Unit> mail(a);
    Unit terms[WIDTH];

    if (column < a.shard) {
#pragma unroll
        for (unsigned r = 0; r < WIDTH; r++)
            terms[r] = Message::load(a, r * a.shard + column);
#pragma unroll
        for (unsigned r = 0; r < WIDTH; r++)
            mail.send(r, 0, 0, sendable(terms[r]));
    }
    mail.count_call();
    if (column >= a.shard)
        return;
    mail.receive(0, 0, terms);

    const Unit total = sendable(sum(terms, a));
#pragma unroll
    for (unsigned r = 0; r < WIDTH; r++) {
        mail.send(r, 1, 0, total);
        terms[r] = total;
    }
    mail.clear(0, 0);
    mail.receive(1, 0, terms);
#pragma unroll
    for (unsigned r = 0; r < WIDTH; r++)
        Message::store(a, r * a.shard + column, terms[r]);
    mail.clear(1, 0);
}

template <tpv_ar_algorithm ALGORITHM, unsigned WIDTH, class Message>
TPV_FN void push_message(const tpv_ar_args &a)
{
    if constexpr (ALGORITHM == TPV_AR_PUSH)
        push<WIDTH, Message>(a);
    else
        two_shot_push<WIDTH, Message>(a);
}

/* Ranks may differ in alignment: the packets that they exchange are the same. */
template <tpv_ar_algorithm ALGORITHM, unsigned WIDTH, unsigned WORDS>
TPV_FN void push_packets(const tpv_ar_args &a)
{
    if (((uintptr_t)a.send | (uintptr_t)a.recv | a.bytes) % sizeof(Packet<WORDS>) == 0)
        push_message<ALGORITHM, WIDTH, Whole<WORDS>>(a);
    else
        push_message<ALGORITHM, WIDTH, Ragged<WORDS>>(a);
}

template <tpv_ar_algorithm ALGORITHM, unsigned WIDTH> TPV_FN void push_kernel(const tpv_ar_args &a)
{
    if (a.packet_bytes == TPV_AR_WORD)
        push_packets<ALGORITHM, WIDTH, 1>(a);
    else
        push_packets<ALGORITHM, WIDTH, 4>(a);
}

#endif
