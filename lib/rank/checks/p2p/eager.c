/* custom-ar-eager: the custom all-reduce on unregistered buffers, without a graph. The two cases
 * are all ones, which would also pass if a rank read itself in place of its peers; what follows
 * them would not. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "kernels/allreduce_data.h"
#include "rank/checks/check.h"
#include "rank/checks/p2p/group.h"
#include "rank/checks/p2p/launch_count.h"
#include "rank/checks/verify.h"

TPV_KERNEL_EACH("allreduce_data", tpv_awkward_fill, struct tpv_awkward_args)
TPV_KERNEL_EACH("allreduce_data", tpv_awkward_match, struct tpv_awkward_args)

#define ONES_BYTES 8192
#define AWKWARD_COUNT 2039 /* no whole number of vectors or shards, and fits the least mailbox */
#define LATE_SECONDS 1e-3
#define SCRATCH_BYTES (8 * TPV_MIB)

struct eager {
    struct tpv_run *run;
    struct tpv_comm *comm;
    struct tpv_ledger ledger;
    uint32_t stream;
};

static int constant(struct tpv_run *run, enum tpv_dtype type, size_t count, float value, void **out,
                    struct tpv_error *err)
{
    union {
        uint32_t words[ONES_BYTES / 4];
        uint16_t halves[ONES_BYTES / 2];
    } host;

    for (size_t i = 0; i < count; i++)
        tpv_store(&host, type, i, value);
    if (tpv_scratch(run, sizeof host, out, err) < 0)
        return -1;
    return tpv_device_write(run->dev, *out, &host, count * tpv_dtype_size(type), err);
}

static int sum_ones(struct eager *e, enum tpv_dtype type, size_t count, struct tpv_error *err)
{
    void *ones, *expected, *out;

    if (constant(e->run, type, count, 1, &ones, err) < 0 ||
        constant(e->run, type, count, (float)e->comm->team.size, &expected, err) < 0 ||
        tpv_output(e->run, type, count, &out, err) < 0 ||
        tpv_comm_sum(e->comm, ones, out, count, type, err) < 0)
        return -1;
    return tpv_expect_equal(e->run, type, out, expected, count, err,
                            "custom all-reduce (%s) of %zu %s ones",
                            tpv_ledger_enter(&e->ledger, 1), count, tpv_dtype_name(type));
}

/* Sums that are rounded, with zeros of both signs, subnormals, infinities and NaN. */
static int sum_awkward(struct eager *e, enum tpv_dtype type, size_t count, struct tpv_error *err)
{
    struct tpv_awkward_args data = {
        .count = count,
        .type = type,
        .rank = e->comm->team.rank,
        .ranks = e->comm->team.size,
        .seed = tpv_hash(e->run->seed, e->stream++, 0),
    };
    void *out;

    if (tpv_scratch(e->run, count * tpv_dtype_size(type), &data.data, err) < 0 ||
        tpv_awkward_fill(e->run->dev, &data, err) < 0 ||
        tpv_output(e->run, type, count, &out, err) < 0 ||
        tpv_comm_sum(e->comm, data.data, out, count, type, err) < 0 ||
        tpv_expect_tally(e->run, type, count, &data.tally, err,
                         "custom all-reduce (%s) of %zu %s values of every kind",
                         tpv_ledger_enter(&e->ledger, 1), count, tpv_dtype_name(type)) < 0)
        return -1;
    data.data = out;
    return tpv_awkward_match(e->run->dev, &data, err);
}

/* One rank, another each time, comes late. */
static int sum_hashed(struct eager *e, enum tpv_dtype type, size_t bytes, struct tpv_error *err)
{
    const struct tpv_team *team = &e->comm->team;
    const size_t count = bytes / tpv_dtype_size(type);
    const struct tpv_pattern mine = { .kind = TPV_PATTERN_EXACT,
                                      .type = type,
                                      .ranks = team->size,
                                      .owner = team->rank,
                                      .stream = e->stream++,
                                      .seed = e->run->seed };
    struct tpv_pattern total = mine;
    void *in, *out;

    total.owner = TPV_REDUCED;
    if ((int)mine.stream % team->size == team->rank)
        tpv_sleep(LATE_SECONDS);
    if (tpv_scratch(e->run, bytes, &in, err) < 0 ||
        tpv_output(e->run, type, count, &out, err) < 0 ||
        tpv_pattern_fill(e->run->dev, &mine, in, count, err) < 0 ||
        tpv_comm_sum(e->comm, in, out, count, type, err) < 0 ||
        tpv_expect_pattern(e->run, &total, out, count, err, "custom all-reduce (%s) of %s in %s",
                           tpv_ledger_enter(&e->ledger, 1), TPV_SIZE(bytes),
                           tpv_dtype_name(type)) < 0)
        return -1;
    return tpv_expect_pattern(e->run, &mine, in, count, err,
                              "the input after a custom all-reduce of %s", TPV_SIZE(bytes));
}

static int try_algorithms(struct eager *e, struct tpv_error *err)
{
    int rc = 0;

    for (enum tpv_ar_algorithm a = 0; rc == 0 && a < TPV_AR_ALGORITHMS; a++) {
        tpv_peer_force(e->comm, a);
        rc = sum_awkward(e, (e->run->seed + a) % (TPV_BF16 + 1), AWKWARD_COUNT, err);
    }
    tpv_peer_force(e->comm, TPV_AR_AUTOMATIC);
    return rc;
}

static int try_thresholds(struct eager *e, struct tpv_error *err)
{
    for (enum tpv_ar_algorithm a = 0; a < TPV_AR_ALGORITHMS; a++) {
        const size_t bytes = tpv_peer_threshold(e->comm, a);

        if (bytes > 0 && (sum_hashed(e, TPV_F16, bytes - TPV_AR_VECTOR, err) < 0 ||
                          sum_hashed(e, TPV_BF16, bytes, err) < 0 ||
                          sum_hashed(e, TPV_F32, bytes + TPV_AR_VECTOR, err) < 0))
            return -1;
    }
    return 0;
}

static int run_eager(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_peer_group *group;

    if (tpv_peer_group_of(run, &group, err) < 0)
        return -1;
    if (!tpv_peer_group_ready(group, res))
        return 0;

    struct eager e = { .run = run, .comm = group->comm };
    if (tpv_ledger_open(&e.ledger, e.comm, err) < 0 || sum_ones(&e, TPV_F32, 1024, err) < 0 ||
        sum_ones(&e, TPV_BF16, 4096, err) < 0 || try_algorithms(&e, err) < 0 ||
        (run->settings->level == TPV_QUICK ? sum_hashed(&e, TPV_F32, 16 * TPV_KIB, err)
                                           : try_thresholds(&e, err)) < 0 ||
        tpv_verify_collect(run, res, err) < 0)
        return -1;
    res->cases = 2;
    return tpv_ledger_close(&e.ledger, res, err);
}

static size_t scratch(const struct tpv_run *run)
{
    return run->settings->level == TPV_QUICK ? TPV_MIB : SCRATCH_BYTES;
}

const struct tpv_check tpv_check_custom_ar_eager = { .scratch = scratch, .run = run_eager };
