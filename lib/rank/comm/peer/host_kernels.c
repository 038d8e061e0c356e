/* The all-reduce kernels of the host back end. They keep the GPU's protocol and memory layout, as
 * a grid of one block, which uses the mailboxes of all blocks. */
#include "rank/comm/peer/peer_private.h"

#include "common/base/clock.h"

#include <sched.h>

#define YIELDS 64 /* before a wait starts to sleep: ranks may outnumber cores */
#define SLEEP_SECONDS 100e-6
#define RUN 256 /* words that are handled at once; it divides a lane */
#define RUN_BYTES (RUN * sizeof(uint32_t))

struct kernel {
    const struct tpv_ar_args *a;
    enum tpv_ar_algorithm algorithm;
    uint32_t call;
};

struct wait {
    unsigned turns;
    double began;
};

static bool fail(const struct kernel *k, enum tpv_ar_phase phase, unsigned peer)
{
    struct tpv_ar_control *control = k->a->control;

    control->failed = tpv_ar_failure(k->algorithm, phase, peer);
    __atomic_store_n(&control->status->failure, control->failed, __ATOMIC_RELAXED);
    return false;
}

static bool wait_more(const struct kernel *k, struct wait *wait)
{
    const struct tpv_ar_status *status = k->a->control->status;

    if (wait->turns++ == 0)
        wait->began = tpv_now();
    if (wait->turns < YIELDS)
        sched_yield();
    else
        tpv_sleep(SLEEP_SECONDS);
    return !status->abort && (tpv_now() - wait->began) * 1e9 <= (double)status->patience_ns;
}

static bool begin(struct kernel *k, const void *args, enum tpv_ar_algorithm algorithm)
{
    *k = (struct kernel){ .a = args, .algorithm = algorithm };
    if (k->a->control->failed)
        return false;
    k->call = ++k->a->control->calls[algorithm][0];
    return true;
}

static inline __attribute__((always_inline)) void
sum_as(enum tpv_dtype type, void *out, const void *const *terms, unsigned ranks, size_t bytes)
{
    for (size_t i = 0; i < bytes / tpv_dtype_size(type); i++) {
        float total = tpv_load(terms[0], type, i);

        for (unsigned r = 1; r < ranks; r++)
            total += tpv_load(terms[r], type, i);
        /* A CPU keeps the payload of a NaN, where a GPU has only this one. */
        tpv_store(out, type, i, __builtin_isnan(total) ? tpv_f32_value(0x7fffffff) : total);
    }
}

static void sum(const struct tpv_ar_args *a, void *out, const void *const *terms, size_t bytes)
{
    if (a->type == TPV_F32)
        sum_as(TPV_F32, out, terms, a->ranks, bytes);
    else if (a->type == TPV_F16)
        sum_as(TPV_F16, out, terms, a->ranks, bytes);
    else
        sum_as(TPV_BF16, out, terms, a->ranks, bytes);
}

/* Part of a message or shard, as mailbox words and as elements. */
struct run {
    size_t at, bytes;
    union {
        uint32_t words[RUN];
        uint16_t halves[2 * RUN];
    };
};

static void start_run(struct run *run, size_t at, size_t total)
{
    run->at = at;
    run->bytes = TPV_MIN(RUN_BYTES, total - at);
}

/* How much of a run lies inside the message, in the shard that starts at first. */
static size_t inside(const struct tpv_ar_args *a, const struct run *run, size_t first)
{
    return first + run->at < a->bytes ? TPV_MIN(run->bytes, a->bytes - first - run->at) : 0;
}

static void load_run(const struct tpv_ar_args *a, struct run *run, size_t first)
{
    memset(run->words, 0, run->bytes);
    if (inside(a, run, first))
        memcpy(run->words, a->send + first + run->at, inside(a, run, first));
}

static void store_run(const struct tpv_ar_args *a, const struct run *run, size_t first)
{
    if (inside(a, run, first))
        memcpy(a->recv + first + run->at, run->words, inside(a, run, first));
}

static uint32_t *slots(const struct kernel *k, unsigned owner, unsigned source, unsigned step,
                       size_t at)
{
    const unsigned width = tpv_ar_width(k->a->ranks);
    const size_t lane = tpv_ar_lane_bytes(k->algorithm, width);

    return (void *)(k->a->shared.of[owner] +
                    tpv_ar_box(k->algorithm, width, (unsigned)(at / lane), k->call, step) +
                    source * lane + at % lane);
}

/* A GPU's kernel boundary orders the clearing of slots before the next call's sends. */
static void end_of_kernel(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static void send_run(const struct kernel *k, unsigned peer, unsigned step, const struct run *run)
{
    uint32_t *to = slots(k, peer, k->a->rank, step, run->at);

    for (size_t i = 0; peer != k->a->rank && i < run->bytes / sizeof *to; i++)
        __atomic_store_n(&to[i], TPV_MIN(run->words[i], TPV_AR_EMPTY - 1), __ATOMIC_RELAXED);
}

static bool receive_run(const struct kernel *k, unsigned peer, unsigned step, struct run *run)
{
    uint32_t *from = slots(k, k->a->rank, peer, step, run->at);
    struct wait wait = { 0 };

    for (size_t i = 0; i < run->bytes / sizeof *from; i++) {
        while ((run->words[i] = __atomic_load_n(&from[i], __ATOMIC_RELAXED)) == TPV_AR_EMPTY)
            if (!wait_more(k, &wait))
                return fail(k, step ? TPV_AR_SUM : TPV_AR_INPUT, peer);
        __atomic_store_n(&from[i], TPV_AR_EMPTY, __ATOMIC_RELAXED);
    }
    return true;
}

/* Sums a run of the shard that starts at first, from this rank's input and its peers' mail. */
static bool sum_run(const struct kernel *k, struct run *total, size_t first)
{
    struct run runs[TPV_AR_MAX_RANKS];
    const void *terms[TPV_AR_MAX_RANKS] = { runs[0].words };

    for (unsigned r = 0; r < k->a->ranks; r++) {
        runs[r].at = total->at;
        runs[r].bytes = total->bytes;
        terms[r] = runs[r].words;
        if (r == k->a->rank)
            load_run(k->a, &runs[r], first);
        else if (!receive_run(k, r, 0, &runs[r]))
            return false;
    }
    sum(k->a, total->words, terms, total->bytes);
    store_run(k->a, total, first);
    return true;
}

/* Rank r sums the shard that starts at r * stride; with no stride, each sums all. */
static void push(const struct kernel *k, size_t shard, size_t stride)
{
    const struct tpv_ar_args *a = k->a;
    struct run run;

    for (unsigned r = 0; r < a->ranks; r++)
        for (size_t at = 0; at < shard; at += RUN_BYTES) {
            start_run(&run, at, shard);
            load_run(a, &run, r * stride);
            send_run(k, r, 0, &run);
        }
    for (size_t at = 0; at < shard; at += RUN_BYTES) {
        start_run(&run, at, shard);
        if (!sum_run(k, &run, a->rank * stride))
            return;
        for (unsigned r = 0; stride && r < a->ranks; r++)
            send_run(k, r, 1, &run);
    }
    for (unsigned r = 0; stride && r < a->ranks; r++)
        for (size_t at = 0; r != a->rank && at < shard; at += RUN_BYTES) {
            start_run(&run, at, shard);
            if (!receive_run(k, r, 1, &run))
                return;
            store_run(a, &run, r * stride);
        }
    end_of_kernel();
}

void tpv_ar_host_push(const void *args)
{
    struct kernel k;

    if (begin(&k, args, TPV_AR_PUSH))
        push(&k, (size_t)k.a->shard * k.a->packet_bytes, 0);
}

void tpv_ar_host_two_shot_push(const void *args)
{
    struct kernel k;

    if (begin(&k, args, TPV_AR_TWO_SHOT_PUSH))
        push(&k, (size_t)k.a->shard * k.a->packet_bytes, (size_t)k.a->shard * k.a->packet_bytes);
}

static uint32_t *flags(const struct kernel *k, unsigned owner, enum tpv_ar_phase phase)
{
    struct tpv_ar_flags *block = (void *)k->a->shared.of[owner];

    return phase == TPV_AR_OPENING ? block->opening : block->closing;
}

static bool barrier(const struct kernel *k, enum tpv_ar_phase phase)
{
    struct wait wait = { 0 };

    for (unsigned r = 0; r < k->a->ranks; r++)
        __atomic_store_n(&flags(k, r, phase)[k->a->rank], k->call, __ATOMIC_RELEASE);
    for (unsigned r = 0; r < k->a->ranks; r++)
        while (__atomic_load_n(&flags(k, k->a->rank, phase)[r], __ATOMIC_ACQUIRE) != k->call)
            if (!wait_more(k, &wait))
                return fail(k, phase, r);
    return true;
}

static void pull(const struct kernel *k)
{
    const struct tpv_ar_args *a = k->a;
    const bool to_all = k->algorithm == TPV_AR_TWO_SHOT;
    const size_t bytes = a->end - a->begin;

    if (!a->inputs->of[0] || (to_all && !a->outputs->of[0])) {
        fail(k, TPV_AR_UNREGISTERED, a->rank);
        return;
    }
    if (!barrier(k, TPV_AR_OPENING))
        return;

    char *const total = (to_all ? a->outputs->of[a->rank] + a->output_offset : a->recv) + a->begin;
    const void *terms[TPV_AR_MAX_RANKS] = { total };
    for (unsigned r = 0; r < a->ranks; r++)
        terms[r] = a->inputs->of[r] + a->input_offset + a->begin;
    sum(a, total, terms, bytes);
    for (unsigned r = 0; to_all && r < a->ranks; r++)
        if (r != a->rank)
            memcpy(a->outputs->of[r] + a->output_offset + a->begin, total, bytes);
    barrier(k, TPV_AR_CLOSING);
}

void tpv_ar_host_one_shot(const void *args)
{
    struct kernel k;

    if (begin(&k, args, TPV_AR_ONE_SHOT))
        pull(&k);
}

void tpv_ar_host_two_shot(const void *args)
{
    struct kernel k;

    if (begin(&k, args, TPV_AR_TWO_SHOT))
        pull(&k);
}

void tpv_ar_host_copy(const void *args)
{
    const struct tpv_ar_copy_args *a = args;

    memcpy(a->to, a->from, a->bytes);
}
