/* Which algorithm serves a message, and on what grid. The figures come from bench/allreduce. */
#include "rank/comm/peer/peer_private.h"

/* The multiprocessors of the card that the table was measured on. */
#define REFERENCE_SM_COUNT 132
#define WARP 32
#define BLOCK_WORDS 1024 /* the fewest that are worth a block, counting all ranks' */

struct tuning {
    size_t largest[TPV_AR_TWO_SHOT_PUSH + 1]; /* the push algorithms' messages; two-shot's beyond */
    bool one_shot_if_staged;                  /* it saves the copy out of staging */
};

static const struct tuning *tuning_of(const struct tpv_comm *comm)
{
    static const struct tuning two = { { 576 * TPV_KIB, 0 }, true };
    static const struct tuning four = { { 128 * TPV_KIB, 768 * TPV_KIB }, false };
    static const struct tuning eight = { { 32 * TPV_KIB, 384 * TPV_KIB }, false };

    return comm->team.size <= 2 ? &two : comm->team.size <= 4 ? &four : &eight;
}

const char *tpv_peer_algorithm_name(enum tpv_ar_algorithm algorithm)
{
    static const char *const names[] = { "push", "two-shot-push", "one-shot", "two-shot",
                                         "automatic" };

    return names[algorithm];
}

/* Blocks wait for each other, so all ranks' must be resident even where they share a card. */
unsigned tpv_peer_block_limit(const struct tpv_device *dev, int ranks)
{
    const int sm_count = dev->small_work ? REFERENCE_SM_COUNT : dev->sm_count;

    return (unsigned)TPV_MAX(TPV_MIN(sm_count / ranks, TPV_AR_MAX_BLOCKS), 1);
}

/* The most bytes of one launch. */
size_t tpv_peer_capacity(const struct tpv_comm *comm, enum tpv_ar_algorithm algorithm)
{
    const size_t ranks = (size_t)comm->team.size;

    if (!tpv_peer_pushes(algorithm))
        return SIZE_MAX;
    return (size_t)tpv_peer_of(comm)->blocks * tpv_ar_lane_bytes(algorithm, tpv_ar_width(ranks)) *
           (algorithm == TPV_AR_PUSH ? 1 : ranks);
}

size_t tpv_peer_threshold(const struct tpv_comm *comm, enum tpv_ar_algorithm algorithm)
{
    if (!tpv_peer_pushes(algorithm))
        return 0;
    return TPV_MIN(tuning_of(comm)->largest[algorithm], tpv_peer_capacity(comm, algorithm));
}

enum tpv_ar_algorithm tpv_peer_choose(const struct tpv_comm *comm, size_t bytes, bool staged)
{
    if (tpv_peer_of(comm)->forced)
        return tpv_peer_of(comm)->choice;
    if (bytes <= tpv_peer_threshold(comm, TPV_AR_PUSH))
        return TPV_AR_PUSH;
    if (bytes <= tpv_peer_threshold(comm, TPV_AR_TWO_SHOT_PUSH))
        return TPV_AR_TWO_SHOT_PUSH;
    return staged && tuning_of(comm)->one_shot_if_staged ? TPV_AR_ONE_SHOT : TPV_AR_TWO_SHOT;
}

void tpv_peer_force(struct tpv_comm *comm, enum tpv_ar_algorithm algorithm)
{
    tpv_peer_of(comm)->forced = algorithm != TPV_AR_AUTOMATIC;
    tpv_peer_of(comm)->choice = algorithm;
}

enum tpv_ar_algorithm tpv_peer_last(const struct tpv_comm *comm)
{
    return tpv_peer_of(comm)->last;
}

static size_t parts(size_t total, size_t each)
{
    return (total + each - 1) / each;
}

/* Every block gets work, since one that heard from no peer could run two calls ahead of it. */
static struct tpv_grid cover(size_t packets, size_t fewest_threads, size_t most_blocks)
{
    const size_t wanted = tpv_round_up(parts(packets, most_blocks), WARP);
    const size_t threads = TPV_MIN(TPV_MAX(wanted, fewest_threads), TPV_AR_MAX_THREADS);

    return (struct tpv_grid){
        .blocks = (unsigned)TPV_MIN(parts(packets, threads), most_blocks),
        .threads = (unsigned)threads,
    };
}

/* Single words, while there are threads for them: a thread's own instructions set the time then. */
static struct tpv_grid divide_push(unsigned blocks, size_t shards, struct tpv_ar_args *args)
{
    const bool in_words = args->bytes <= shards * blocks * TPV_AR_MAX_THREADS * TPV_AR_WORD;

    args->packet_bytes = in_words ? TPV_AR_WORD : TPV_AR_VECTOR;
    args->packets = (uint32_t)parts(args->bytes, args->packet_bytes);
    args->shard = (uint32_t)parts(args->packets, shards);
    return cover(args->shard, in_words ? BLOCK_WORDS / tpv_ar_width(args->ranks) : WARP, blocks);
}

static struct tpv_grid divide_pull(unsigned blocks, size_t shards, struct tpv_ar_args *args)
{
    /* Shards start on whole cache lines, so that no two ranks write to one. */
    const size_t shard = tpv_round_up(parts(args->bytes, shards), WARP * TPV_AR_VECTOR);

    args->begin = shards == 1 ? 0 : TPV_MIN(args->rank * shard, args->bytes);
    args->end = TPV_MIN(args->begin + shard, args->bytes);
    return cover(shard / TPV_AR_VECTOR, TPV_AR_MAX_THREADS, blocks);
}

struct tpv_grid tpv_peer_divide(const struct tpv_comm *comm, enum tpv_ar_algorithm algorithm,
                                struct tpv_ar_args *args)
{
    const struct tpv_peer *peer = tpv_peer_of(comm);
    const size_t shards =
        algorithm == TPV_AR_PUSH || algorithm == TPV_AR_ONE_SHOT ? 1 : args->ranks;
    struct tpv_grid grid = tpv_peer_pushes(algorithm) ? divide_push(peer->blocks, shards, args)
                                                      : divide_pull(peer->blocks, shards, args);

    /* A push kernel admits the next before it has heard from its peers. A pull kernel would then
     * take whole multiprocessors, which a late peer on the same card still needs. */
    grid.overlap = tpv_peer_pushes(algorithm) || !tpv_peer_pushes(peer->last);
    return grid;
}
