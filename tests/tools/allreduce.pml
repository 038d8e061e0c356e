/* The protocol of kernels/allreduce*.cuh, for one block of each rank; blocks share nothing.
 *
 * The ranks make an endless sequence of calls, each with any algorithm and size, and every access
 * to a peer's memory is a step of its own. spin finds wrong data as a failed assertion and a hang
 * as an invalid end state. Memory is sequentially consistent here, so this proves the protocol,
 * not the choice of fences. Each BREAK_ macro plants a mistake that must be found. */

#ifndef RANKS
#define RANKS 2
#endif
#ifndef WORDS
#define WORDS 2 /* of a lane; they arrive one by one */
#endif

#define TAGS 3 /* a call's data is its number, from 1 to this and round again */
#define WRAP 2 /* of the counters: the least that there can be */
#define EMPTY 0

#define PUSH 0
#define TWO_SHOT_PUSH 1
#define ONE_SHOT 2
#define TWO_SHOT 3

#ifdef BREAK_SECOND_MAILBOX
#define PARITY 0
#else
#define PARITY (calls[algorithm] % 2)
#endif

/* Boxes: push's, and one for each step of two-shot push. Arrays: two for each pull algorithm. */
#define SLOT(owner, box, source, word) \
    mail[((((owner) * 3 + (box)) * 2 + PARITY) * RANKS + (source)) * WORDS + (word)]
#define FLAG(owner, array, source) \
    flags[((owner) * 4 + (algorithm - ONE_SHOT) * 2 + (array)) * RANKS + (source)]
#define PEER ((me + step) % RANKS)

byte mail[RANKS * 3 * 2 * RANKS * WORDS];
byte flags[RANKS * 4 * RANKS];
byte input[RANKS];
byte output[RANKS * RANKS]; /* [owner][shard] */

/* The first rank to reach a call chooses it for all. */
byte planned_algorithm[TAGS + 1], planned_words[TAGS + 1], takers[TAGS + 1];

inline choose()
{
    atomic {
        if
        :: takers[tag] == 0 ->
            select(algorithm : PUSH .. TWO_SHOT);
            select(words : 1 .. WORDS);
            planned_algorithm[tag] = algorithm;
            planned_words[tag] = (algorithm < ONE_SHOT -> words : 0)
        :: else
        fi;
        algorithm = planned_algorithm[tag];
        words = planned_words[tag];
        takers[tag] = (takers[tag] + 1) % RANKS;
        if
        :: takers[tag] == 0 -> planned_algorithm[tag] = 0; planned_words[tag] = 0
        :: else
        fi;
        calls[algorithm] = (calls[algorithm] + 1) % WRAP
    }
}

inline exchange(box)
{
    for (step : 1 .. RANKS - 1) {
        for (word : 0 .. words - 1) {
            SLOT(PEER, box, me, word) = tag
        }
    }
    for (step : 1 .. RANKS - 1) {
        for (word : 0 .. words - 1) {
#ifdef BREAK_EVERY_WORD
            word > 0 || SLOT(me, box, PEER, word) != EMPTY;
#else
            SLOT(me, box, PEER, word) != EMPTY;
#endif
            assert(SLOT(me, box, PEER, word) == tag);
#ifndef BREAK_CLEARING
            SLOT(me, box, PEER, word) = EMPTY
#endif
        }
    }
}

inline barrier(array, value)
{
    for (step : 1 .. RANKS - 1) {
        FLAG(PEER, array, me) = value
    }
    for (step : 1 .. RANKS - 1) {
        FLAG(me, array, PEER) == value
    }
}

inline pull()
{
#if defined BREAK_SECOND_ARRAY
    barrier(0, 1 + 2 * calls[algorithm]);
#elif !defined BREAK_OPENING
    barrier(0, calls[algorithm]);
#endif
    for (step : 1 .. RANKS - 1) {
        assert(input[PEER] == tag);
        if
        :: algorithm == TWO_SHOT -> output[PEER * RANKS + me] = tag
        :: else
        fi
    }
#if defined BREAK_SECOND_ARRAY
    barrier(0, 2 + 2 * calls[algorithm]);
#elif !defined BREAK_CLOSING
    barrier(1, calls[algorithm]);
#endif
}

/* What the stream does next: it consumes the output, and reuses both buffers. */
inline consume()
{
    d_step {
        for (step : 1 .. RANKS - 1) {
            assert(output[me * RANKS + PEER] == (algorithm == TWO_SHOT -> tag : EMPTY));
            output[me * RANKS + PEER] = EMPTY
        }
        input[me] = EMPTY;
        tag = tag % TAGS + 1;
        algorithm = 0;
        words = 0;
        word = 0
    }
}

active [RANKS] proctype rank()
{
    byte me = _pid, tag = 1, algorithm, words, step, word;
    byte calls[4];

    do
    :: input[me] = tag;
        choose();
        if
        :: algorithm == PUSH -> exchange(0)
        :: algorithm == TWO_SHOT_PUSH -> exchange(1); exchange(2)
        :: else -> pull()
        fi;
        consume()
    od
}
