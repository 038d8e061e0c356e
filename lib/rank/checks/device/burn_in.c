/* burn-in: rounds of memory tests, products and collectives, until the time is up or a rank has
 * seen a fault. */
#include "common/base/clock.h"
#include "common/base/trace.h"
#include "rank/checks/check.h"
#include "rank/checks/device/marches.h"
#include "rank/checks/device/product.h"
#include "rank/checks/device/sm_test.h"
#include "rank/checks/verify.h"

#define RETEST_SECONDS 3.0
#define LEAST_MARGIN_SECONDS 1.5  /* the leader ends a trial before the ranks' own deadline */
#define MOST_MARGIN_SECONDS 120.0 /* left for the diagnosis */
#define MOST_HEAT_SECONDS 1.0     /* of products in one round */
#define EXCHANGES 4               /* in one round */

struct burn {
    struct tpv_run *run;
    struct tpv_result *res;
    struct tpv_comm *world;
    struct tpv_region region;
    struct tpv_product product;
    bool has_product;
    struct tpv_clocks clocks;
    double seconds;
    unsigned round, exchanges;
};

/* Of each collective's larger buffer. Ranks that share a GPU talk through sockets. */
static size_t message_bytes(const struct tpv_run *run)
{
    if (run->dev->small_work)
        return 64 * TPV_KIB;
    return run->any_shared ? 4 * TPV_MIB : 64 * TPV_MIB;
}

static const enum tpv_op_kind kinds[] = { TPV_ALLREDUCE, TPV_ALLGATHER, TPV_REDUCESCATTER };

static size_t scratch(const struct tpv_run *run)
{
    const size_t message = message_bytes(run) + (size_t)run->size * sizeof(float);

    return tpv_product_scratch(run) + tpv_sm_test_scratch(run) +
           2 * TPV_COUNT(kinds) * (message + TPV_OUTPUT_OVERHEAD);
}

struct burn_exchange {
    struct tpv_pattern expected;
    size_t received;
};

static int prepare(struct burn *b, struct tpv_op *op, struct burn_exchange *exchange,
                   struct tpv_error *err)
{
    struct tpv_run *run = b->run;
    const size_t ranks = (size_t)run->size;
    const size_t share = TPV_MAX(message_bytes(run) / tpv_dtype_size(op->type) / ranks, 1);
    const size_t sent = op->kind == TPV_ALLGATHER ? share : share * ranks;
    const struct tpv_pattern mine = {
        .kind = op->kind == TPV_ALLGATHER ? TPV_PATTERN_BITS : TPV_PATTERN_EXACT,
        .type = op->type,
        .ranks = run->size,
        .owner = run->rank,
        .seed = tpv_hash(run->seed, 4 + op->kind, b->exchanges),
        .share = share,
    };
    void *send = NULL;

    exchange->expected = mine;
    exchange->expected.owner = op->kind == TPV_ALLGATHER ? TPV_GATHERED : TPV_REDUCED;
    exchange->expected.first = op->kind == TPV_REDUCESCATTER ? share * (size_t)run->rank : 0;
    exchange->received = op->kind == TPV_REDUCESCATTER ? share : share * ranks;
    if (tpv_scratch(run, sent * tpv_dtype_size(op->type), &send, err) < 0 ||
        tpv_output(run, op->type, exchange->received, &op->recv, err) < 0)
        return -1;
    op->send = send;
    op->count = TPV_MIN(sent, exchange->received);
    return tpv_pattern_fill(run->dev, &mine, send, sent, err);
}

/* These steps all return how many faults they saw, or -1. */
static int communicate(struct burn *b, struct tpv_error *err)
{
    const size_t mark = tpv_scratch_mark(b->run);
    struct tpv_op ops[TPV_COUNT(kinds)];
    struct burn_exchange exchanges[TPV_COUNT(kinds)];

    for (size_t i = 0; i < TPV_COUNT(kinds); i++) {
        ops[i] = (struct tpv_op){ .kind = kinds[i], .type = b->exchanges % 2 ? TPV_BF16 : TPV_F32 };
        if (prepare(b, &ops[i], &exchanges[i], err) < 0)
            return -1;
    }
    if (tpv_comm_submit(b->world, ops, TPV_COUNT(ops), err) < 0)
        return -1;
    for (size_t i = 0; i < TPV_COUNT(kinds); i++)
        if (tpv_expect_pattern(b->run, &exchanges[i].expected, ops[i].recv, exchanges[i].received,
                               err, "%s of %s in round %u", tpv_op_name(kinds[i]),
                               tpv_dtype_name(ops[i].type), b->round + 1) < 0)
            return -1;

    const int wrong = tpv_verify_collect(b->run, b->res, err);

    tpv_scratch_rewind(b->run, mark);
    b->exchanges++;
    return wrong;
}

/* Without cuBLASLt, the SM test is the load. */
static int compute(struct burn *b, struct tpv_error *err)
{
    const double heat = TPV_MIN(MOST_HEAT_SECONDS, b->seconds / (8 * TPV_MARCHES));
    const double end = tpv_now() + heat;
    uint64_t seed = tpv_hash(b->run->seed, 8, b->round);
    struct tpv_sm_outcome outcome;
    int wrong = 0;

    if (b->has_product)
        wrong = tpv_product_sustain(&b->product, seed, heat, &b->clocks, b->res, err);
    if (wrong < 0)
        return -1;
    do {
        if (tpv_sm_test(b->run, seed++, TPV_SM_MOST_WAVES, &outcome, b->res, err) < 0)
            return -1;
        if (!b->has_product)
            tpv_clocks_sample(&b->clocks, b->run);
    } while (!wrong && !outcome.wrong && tpv_now() < end);
    return wrong + outcome.wrong;
}

static int run_round(struct burn *b, struct tpv_error *err)
{
    struct tpv_march march;

    if (tpv_march_begin(&march, &b->region, b->run->seed, b->round, err) < 0)
        return -1;

    int faults = compute(b, err);

    for (int i = 0; i <= EXCHANGES && faults >= 0; i++) {
        const int more =
            i < EXCHANGES ? communicate(b, err) : tpv_march_end(&march, &b->region, b->res, err);

        faults = more < 0 ? -1 : faults + more;
    }
    return faults;
}

/* The least that any rank has time for. */
static int agree_on_length(struct burn *b, struct tpv_error *err)
{
    const struct tpv_run *run = b->run;
    const double duration = run->settings->duration;
    const double wanted = run->retest ? TPV_MIN(duration, RETEST_SECONDS) : duration;
    const double left = TPV_MAX(run->deadline - tpv_now(), 0);
    const double margin =
        TPV_MIN(TPV_MAX(left / 4, TPV_MIN(left / 2, LEAST_MARGIN_SECONDS)), MOST_MARGIN_SECONDS);
    int64_t negated_ms = -(int64_t)(1000 * (left - margin));

    if (tpv_team_max(&run->team, &negated_ms, 1, err) < 0)
        return -1;
    b->seconds = TPV_MIN(wanted, (double)-negated_ms / 1000);
    if (b->seconds >= wanted)
        return 0;
    tpv_result_note(b->res, "shortened from %g s to %.1f s to fit the timeout", wanted, b->seconds);
    if (!run->retest)
        tpv_result_add(b->res,
                       TPV_FINDING(TPV_ID_BURN_IN_SHORT, .scope = TPV_SCOPE_JOB,
                                   .evidence = { TPV_FIGURE("ran_seconds", b->seconds),
                                                 TPV_FIGURE("wanted_seconds", wanted) }),
                       "the burn-in had time for only %.1f s of its %g s", b->seconds, wanted);
    return 0;
}

static int burn(struct burn *b, int faults, struct tpv_error *err)
{
    const double began = tpv_now();
    int stop = 0;

    while (stop == 0) {
        const int more = run_round(b, err);
        const double spent = tpv_now() - began;

        if (more < 0)
            return -1;
        b->round++;
        b->res->cases++;
        tpv_trace_done(spent < b->seconds ? spent / b->seconds : 1);
        stop = tpv_team_any(&b->run->team, faults + more > 0 || spent >= b->seconds, err);
    }
    if (b->round < TPV_MARCHES)
        tpv_result_note(b->res, "%u of the %d memory tests ran", b->round, TPV_MARCHES);
    tpv_result_metric(b->res, "burn_seconds", tpv_now() - began, TPV_FOLD_MIN);
    tpv_result_metric(b->res, "tested_gib", (double)b->region.bytes / TPV_GIB, TPV_FOLD_SUM);
    if (b->has_product && b->run->card_team.size == 1)
        tpv_result_metric(b->res, "matmul_tflops", b->product.tflops, TPV_FOLD_MIN);
    if (b->clocks.samples > 0) /* NVML averages it over a second, too long for compute-rate */
        tpv_result_metric(b->res, "power_watts", b->clocks.most_watts, TPV_FOLD_MAX);
    tpv_clocks_report(&b->clocks, b->run->settings, b->res);
    return stop < 0 ? -1 : 0;
}

/* NCCL, cuBLASLt and the kernels allocate at their first use, so the memory test comes last, and
 * takes what they leave. */
static int warm_up(struct burn *b, struct tpv_error *err)
{
    const int opened = tpv_product_open(&b->product, b->run, err);

    if (opened == 0)
        tpv_result_note(b->res, "a lighter load of small products ran, since %s", err->message);
    b->has_product = opened > 0;
    if (opened < 0 || tpv_run_world(b->run, &b->world, err) < 0)
        return -1;

    const int faults = communicate(b, err);

    if (faults < 0 || tpv_team_barrier(&b->run->card_team, err) < 0 ||
        tpv_region_claim(&b->region, b->run, err) < 0 || agree_on_length(b, err) < 0)
        return -1;
    return faults;
}

static int run_check(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct burn b = { run, res };

    tpv_trace_done(0);

    const int faults = warm_up(&b, err);
    const int status = faults < 0 ? -1 : burn(&b, faults, err);

    /* After an error a collective may still be stuck on a stream, and freeing would wait for it. */
    if (status == 0 || !run->dev->stream) {
        tpv_region_release(&b.region);
        tpv_product_close(&b.product);
    }
    return status;
}

const struct tpv_check tpv_check_burn_in = { .scratch = scratch, .run = run_check };
