/* Every algorithm and type at awkward counts and alignments, bit for bit against a host loop. */
#include "tests/gpu/allreduce/tests.h"

#include <stdlib.h>

#define MARGIN 64
#define MOST 70001
#define BYTES (MOST * sizeof(float) + 2 * MARGIN)
#define GUARD 0x5a

struct values {
    struct rig *rig;
    char *in, *out;       /* on the device */
    char *got, *expected; /* on the host */
    uint64_t stream;
};

/* All ranks must have the same NaN too. */
static void expect(const struct tpv_awkward_args *data, char *expected)
{
    const uint64_t nan = data->type == TPV_F32 ? 0x7fffffff : 0x7fff;

    for (size_t i = 0; i < data->count; i++) {
        const uint64_t bits = tpv_awkward_sum(data, i);

        tpv_store_bits(expected, data->type, i, tpv_is_nan(data->type, bits) ? nan : bits);
    }
}

static int try_case(struct values *v, enum tpv_dtype type, size_t count, size_t skew,
                    struct tpv_error *err)
{
    struct rig *rig = v->rig;
    const struct tpv_awkward_args data = rig_data(rig, type, count, v->stream++);
    const size_t size = tpv_dtype_size(type), span = count * size + 2 * MARGIN;
    const size_t in_at = skew * size, out_at = MARGIN / 2 + 3 * skew * size;

    memset(v->expected, GUARD, span);
    if (tpv_device_write(rig->dev, v->out, v->expected, span, err) < 0 ||
        rig_fill(rig, data, v->in + in_at, err) < 0 || rig_quiesce(rig, err) < 0 ||
        tpv_comm_sum(rig->comm, v->in + in_at, v->out + out_at, count, type, err) < 0 ||
        tpv_device_read(rig->dev, v->got, v->out, span, err) < 0)
        return -1;
    expect(&data, v->expected + out_at);
    for (size_t i = 0; i < span; i++)
        if (v->got[i] != v->expected[i])
            return tpv_fail(err, TPV_ID_ERROR, "%s of %zu %s at element %zu: byte %td is wrong",
                            tpv_peer_algorithm_name(tpv_peer_last(rig->comm)), count,
                            tpv_dtype_name(type), skew, (ptrdiff_t)(i - out_at));
    return 0;
}

static int try_algorithm(struct values *v, enum tpv_ar_algorithm algorithm, struct tpv_error *err)
{
    static const size_t counts[] = { 0, 1, 7, 8, 129, 4096, MOST - 1, MOST };

    tpv_peer_force(v->rig->comm, algorithm);
    for (enum tpv_dtype type = TPV_F32; type <= TPV_BF16; type++)
        for (size_t i = 0; i < 2 * TPV_COUNT(counts); i++)
            if (try_case(v, type, counts[i / 2], i % 2, err) < 0)
                return -1;
    if (tpv_peer_last(v->rig->comm) != algorithm)
        return tpv_fail(err, TPV_ID_ERROR, "%s was not used", tpv_peer_algorithm_name(algorithm));
    return 0;
}

static int try_all(struct values *v, struct tpv_error *err)
{
    if (rig_alloc(v->rig, BYTES, &v->in, err) < 0 || rig_alloc(v->rig, BYTES, &v->out, err) < 0 ||
        tpv_peer_register(v->rig->comm, v->in, BYTES, err) <= 0 ||
        tpv_peer_register(v->rig->comm, v->out, BYTES, err) <= 0)
        return -1;
    for (enum tpv_ar_algorithm a = 0; a < TPV_AR_ALGORITHMS; a++)
        if (try_algorithm(v, a, err) < 0)
            return -1;
    return 0;
}

int test_values(struct rig *rig, void *unused, struct tpv_error *err)
{
    struct values v = { .rig = rig, .got = malloc(BYTES), .expected = malloc(BYTES) };
    const int rc = v.got && v.expected ? try_all(&v, err) : tpv_fail_memory(err);

    (void)unused;
    free(v.got);
    free(v.expected);
    return rc;
}
