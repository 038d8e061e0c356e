#include "rank/checks/device/product.h"

#include "common/base/clock.h"
#include "rank/checks/device/speed.h"
#include "rank/software/libraries.h"
#include "rank/vendor/cublas.h"

#define BATCH 32

TPV_KERNEL_EACH("stress", tpv_product_operands, struct tpv_product_args)
TPV_KERNEL_EACH("stress", tpv_product_answers, struct tpv_product_args)
TPV_KERNEL_EACH("stress", tpv_product_match, struct tpv_product_args)

static void multiply_on_host(const void *untyped)
{
    const struct tpv_product_args *p = untyped;

    for (uint32_t i = 0; i < p->side * p->side; i++) {
        const uint32_t row = i % p->side * p->depth;
        const uint32_t column = i / p->side * p->depth;
        float sum = 0;

        for (uint32_t k = 0; k < p->depth; k++)
            sum += tpv_load(p->a, p->type, row + k) * tpv_load(p->b, p->type, column + k);
        p->c[i] = sum;
    }
}

static const struct tpv_kernel host_product = { "", "tpv_product_on_host",
                                                sizeof(struct tpv_product_args), multiply_on_host };

static struct tpv_product_args shape(const struct tpv_run *run)
{
    if (run->dev->small_work)
        return (struct tpv_product_args){ .side = 72, .depth = 16, .type = TPV_BF16 };
    return (struct tpv_product_args){ .side = 4096,
                                      .depth = 8192,
                                      .type = run->dev->capability >= 80 ? TPV_BF16 : TPV_F16 };
}

enum part { PART_A, PART_B, PART_C, PART_ANSWERS, PART_TALLIES, PART_WORKSPACE, PARTS };

static size_t part_bytes(const struct tpv_run *run, enum part part)
{
    const struct tpv_product_args p = shape(run);
    const size_t operand = (size_t)p.side * p.depth * tpv_dtype_size(p.type);
    const size_t bytes[PARTS] = {
        [PART_A] = operand,
        [PART_B] = operand,
        [PART_C] = (size_t)p.side * p.side * sizeof *p.c,
        [PART_ANSWERS] = sizeof *p.answers * TPV_PRODUCT_ANSWERS,
        [PART_TALLIES] = sizeof *p.tally * BATCH,
        [PART_WORKSPACE] = run->dev->stream ? TPV_CUBLAS_WORKSPACE : 1,
    };

    return tpv_round_up(bytes[part], 256);
}

size_t tpv_product_scratch(const struct tpv_run *run)
{
    size_t bytes = 0;

    for (enum part part = 0; part < PARTS; part++)
        bytes += part_bytes(run, part);
    return bytes;
}

int tpv_product_open(struct tpv_product *product, struct tpv_run *run, struct tpv_error *err)
{
    struct tpv_product_args *p = &product->args;
    void *parts[PARTS];

    *product = (struct tpv_product){ .run = run, .args = shape(run) };
    for (enum part part = 0; part < PARTS; part++)
        if (tpv_scratch(run, part_bytes(run, part), &parts[part], err) < 0)
            return -1;
    p->a = parts[PART_A];
    p->b = parts[PART_B];
    p->c = parts[PART_C];
    p->answers = parts[PART_ANSWERS];
    p->tally = parts[PART_TALLIES];

    const struct tpv_cublas_product wanted = {
        p->side, p->depth, p->type, p->a, p->b, p->c, parts[PART_WORKSPACE], run->dev->stream
    };

    return !run->dev->stream || tpv_cublas_open(tpv_job_libraries(run->settings)->cublas, &wanted,
                                                &product->cublas, err) == 0;
}

void tpv_product_close(struct tpv_product *product)
{
    tpv_cublas_close(product->cublas);
    product->cublas = NULL;
}

static int draw(struct tpv_product *product, uint64_t seed, struct tpv_error *err)
{
    struct tpv_device *dev = product->run->dev;
    struct tpv_product_args *p = &product->args;

    p->seed = seed;
    p->count = (uint64_t)p->side * p->depth;
    if (tpv_product_operands(dev, p, err) < 0)
        return -1;
    p->count = TPV_PRODUCT_ANSWERS;
    if (tpv_product_answers(dev, p, err) < 0)
        return -1;
    p->count = (uint64_t)p->side * p->side;
    if (tpv_device_set(dev, p->c, 0xff, p->count * sizeof *p->c, err) < 0)
        return -1;
    return tpv_device_set(dev, p->tally, 0, sizeof *p->tally * BATCH, err);
}

static int multiply(struct tpv_product *product, struct tpv_error *err)
{
    if (product->cublas)
        return tpv_cublas_multiply(product->cublas, err);
    return tpv_device_launch(product->run->dev, &host_product, (struct tpv_grid){ 0 },
                             &product->args, err);
}

static int enqueue_batch(struct tpv_product *product, struct tpv_error *err)
{
    struct tpv_device *dev = product->run->dev;
    struct tpv_product_args match = product->args;

    for (int i = 0; i < BATCH; i++, match.tally++)
        if (tpv_device_mark(dev, 2 * i, err) < 0 || multiply(product, err) < 0 ||
            tpv_device_mark(dev, 2 * i + 1, err) < 0 || tpv_product_match(dev, &match, err) < 0)
            return -1;
    return 0;
}

/* Software gives the same result for the same operands, so only results that differ from each
 * other convict the hardware. */
static bool report_wrong_runs(const struct tpv_product *product, const struct tpv_tally *tallies,
                              struct tpv_result *res)
{
    const struct tpv_tally *bad = NULL;
    bool alike = true;
    int wrong = 0;

    for (const struct tpv_tally *t = tallies; t < tallies + BATCH; t++) {
        alike &= t->wrong == tallies->wrong && t->first_inverted == tallies->first_inverted;
        wrong += t->wrong > 0;
        bad = t->wrong > 0 && !bad ? t : bad;
    }
    if (!bad)
        return false;
    tpv_result_add(
        res,
        TPV_FINDING(
            TPV_ID_WRONG_DATA, .verdict = alike ? TPV_FAIL : TPV_HARDWARE,
            .remedy =
                alike
                    ? "Run the check on another GPU with this cuBLASLt: if it fails there too, the "
                      "software is at fault."
                    : "Take the GPU out of service and replace it: ECC cannot see wrong "
                      "arithmetic.",
            .evidence = { TPV_FIGURE("wrong_runs", wrong), TPV_FIGURE("runs", BATCH) }),
        "%d of %d runs of one %s matrix product were wrong; row %u, column %u is %.9g, not %.9g",
        wrong, BATCH, tpv_dtype_name(product->args.type),
        (unsigned)(bad->index % product->args.side), (unsigned)(bad->index / product->args.side),
        tpv_f32_value((uint32_t)bad->got), tpv_f32_value((uint32_t)bad->expected));
    return true;
}

static int settle_batch(struct tpv_product *product, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_device *dev = product->run->dev;
    const struct tpv_product_args *p = &product->args;
    struct tpv_tally tallies[BATCH];
    double seconds[BATCH];

    if (tpv_speed_timings(dev, BATCH, seconds, err) < 0 ||
        tpv_device_read(dev, tallies, p->tally, sizeof tallies, err) < 0)
        return -1;
    product->done += BATCH;
    product->tflops = 2e-12 * p->side * p->side * p->depth / seconds[BATCH / 2];
    return report_wrong_runs(product, tallies, res);
}

int tpv_product_sustain(struct tpv_product *product, uint64_t seed, double seconds,
                        struct tpv_clocks *clocks, struct tpv_result *res, struct tpv_error *err)
{
    const double end = tpv_now() + seconds;
    int status = draw(product, seed, err);

    while (status == 0) {
        if (enqueue_batch(product, err) < 0)
            return -1;
        tpv_clocks_sample(clocks, product->run);
        status = settle_batch(product, res, err);
        if (tpv_now() >= end && !tpv_clocks_in_doubt(clocks))
            break;
    }
    return status;
}
