#include "rank/checks/verify.h"

#include "rank/checks/run_private.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

TPV_KERNEL_EACH("pattern", tpv_fill, struct tpv_fill_args)
TPV_KERNEL_EACH("pattern", tpv_match, struct tpv_match_args)
TPV_KERNEL_EACH("pattern", tpv_guard, struct tpv_guard_args)

/* More pending expectations than this are settled early. Tally 0 belongs to the guard bands. */
#define TALLIES 512

struct expectation {
    enum tpv_dtype type;
    size_t count;
    char label[160];
};

struct tpv_verifier {
    struct tpv_tally *tallies; /* on the device */
    struct tpv_tally read[TALLIES];
    struct expectation expectations[TALLIES];
    int used;
    struct tpv_guard_args guards[TALLIES];
    int nguards;
    int failed; /* since the last collect */
};

static int verifier_of(struct tpv_run *run, struct tpv_verifier **out, struct tpv_error *err)
{
    void *tallies;

    *out = run->private->verifier;
    if (*out)
        return 0;
    if (tpv_device_alloc(run->dev, sizeof(*out)->read, &tallies, err) < 0)
        return -1;
    *out = run->private->verifier = calloc(1, sizeof **out);
    if (!*out) {
        tpv_device_free(run->dev, tallies);
        return tpv_fail_memory(err);
    }
    (*out)->tallies = tallies;
    (*out)->used = 1;
    return tpv_device_set(run->dev, tallies, 0, sizeof(*out)->read, err);
}

void tpv_verifier_free(struct tpv_run *run)
{
    if (run->private->verifier)
        tpv_device_free(run->dev, run->private->verifier->tallies);
    free(run->private->verifier);
}

struct value_text {
    char text[48];
};

static struct value_text value_text(enum tpv_dtype type, uint64_t bits)
{
    struct value_text out;

    if (tpv_dtype_is_float(type))
        snprintf(out.text, sizeof out.text, "%.9g", (double)tpv_decode(type, bits));
    else
        snprintf(out.text, sizeof out.text, "0x%" PRIx64, bits);
    return out;
}

static void complain(struct tpv_result *res, const struct expectation *expectation,
                     const struct tpv_tally *tally)
{
    tpv_result_wrong(res, "%s: %llu of %zu elements wrong; element %" PRIu64 " is %s instead of %s",
                     expectation->label, tally->wrong, expectation->count, tally->index,
                     value_text(expectation->type, tally->got).text,
                     value_text(expectation->type, tally->expected).text);
}

static int settle(struct tpv_run *run, struct tpv_verifier *v, struct tpv_result *res,
                  struct tpv_error *err)
{
    const size_t bytes = (size_t)v->used * sizeof *v->read;
    const int failed_before = v->failed;

    for (int i = 0; i < v->nguards; i++)
        if (tpv_guard(run->dev, &v->guards[i], err) < 0)
            return -1;
    if (tpv_device_read(run->dev, v->read, v->tallies, bytes, err) < 0)
        return -1;

    for (int i = 1; i < v->used; i++) {
        if (v->read[i].wrong) {
            complain(res, &v->expectations[i], &v->read[i]);
            v->failed++;
        }
    }
    if (v->read[0].wrong) {
        tpv_result_wrong(res, "%llu bytes beside an output were overwritten", v->read[0].wrong);
        v->failed++;
    }
    v->used = 1;
    v->nguards = 0;
    return v->failed > failed_before ? tpv_device_set(run->dev, v->tallies, 0, bytes, err) : 0;
}

int tpv_verify_collect(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_verifier *v = run->private->verifier;

    if (!v)
        return tpv_device_wait(run->dev, err);
    if ((v->used > 1 || v->nguards > 0 ? settle(run, v, res, err)
                                       : tpv_device_wait(run->dev, err)) < 0)
        return -1;

    const int failed = v->failed;
    v->failed = 0;
    return failed;
}

static int make_room(struct tpv_run *run, struct tpv_verifier **out, struct tpv_error *err)
{
    if (verifier_of(run, out, err) < 0)
        return -1;
    if ((*out)->used < TALLIES && (*out)->nguards < TALLIES)
        return 0;
    return settle(run, *out, run->private->result, err);
}

static uint8_t poison_byte(enum tpv_dtype type)
{
    return tpv_dtype_is_float(type) ? 0xff : 0xa5;
}

int tpv_poison(struct tpv_device *dev, enum tpv_dtype type, void *data, size_t count,
               struct tpv_error *err)
{
    return tpv_device_set(dev, data, poison_byte(type), count * tpv_dtype_size(type), err);
}

int tpv_output(struct tpv_run *run, enum tpv_dtype type, size_t count, void **out,
               struct tpv_error *err)
{
    const size_t bytes = count * tpv_dtype_size(type), guarded = bytes + 2 * TPV_GUARD_BYTES;
    struct tpv_verifier *v;
    void *memory;

    if (make_room(run, &v, err) < 0 || tpv_scratch(run, guarded, &memory, err) < 0)
        return -1;
    *out = (char *)memory + TPV_GUARD_BYTES;
    v->guards[v->nguards++] = (struct tpv_guard_args){
        .count = 2 * TPV_GUARD_BYTES,
        .data = *out,
        .bytes = bytes,
        .tally = &v->tallies[0],
        .poison = poison_byte(type),
    };
    return tpv_device_set(run->dev, memory, poison_byte(type), guarded, err);
}

int tpv_pattern_fill(struct tpv_device *dev, const struct tpv_pattern *pattern, void *data,
                     size_t count, struct tpv_error *err)
{
    const struct tpv_fill_args args = { .count = count, .data = data, .pattern = *pattern };

    return tpv_fill(dev, &args, err);
}

__attribute__((format(printf, 6, 0))) static int expect(struct tpv_run *run, enum tpv_dtype type,
                                                        size_t count, struct tpv_tally **out,
                                                        struct tpv_error *err, const char *format,
                                                        va_list args)
{
    struct tpv_verifier *v;

    if (make_room(run, &v, err) < 0)
        return -1;

    struct expectation *expectation = &v->expectations[v->used];
    expectation->type = type;
    expectation->count = count;
    vsnprintf(expectation->label, sizeof expectation->label, format, args);
    *out = &v->tallies[v->used++];
    return 0;
}

int tpv_expect_tally(struct tpv_run *run, enum tpv_dtype type, size_t count, struct tpv_tally **out,
                     struct tpv_error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const int rc = expect(run, type, count, out, err, format, args);
    va_end(args);
    return rc;
}

int tpv_expect_pattern(struct tpv_run *run, const struct tpv_pattern *pattern, const void *data,
                       size_t count, struct tpv_error *err, const char *format, ...)
{
    struct tpv_match_args match = { .count = count, .data = data, .pattern = *pattern };
    va_list args;

    va_start(args, format);
    const int rc = expect(run, pattern->type, count, &match.tally, err, format, args);
    va_end(args);
    return rc < 0 ? -1 : tpv_match(run->dev, &match, err);
}

int tpv_expect_equal(struct tpv_run *run, enum tpv_dtype type, const void *data,
                     const void *expected, size_t count, struct tpv_error *err, const char *format,
                     ...)
{
    struct tpv_match_args match = {
        .count = count, .data = data, .expected = expected, .pattern.type = type
    };
    va_list args;

    va_start(args, format);
    const int rc = expect(run, type, count, &match.tally, err, format, args);
    va_end(args);
    return rc < 0 ? -1 : tpv_match(run->dev, &match, err);
}
