/* Test data and its verification, both on the device. Expectations queue up behind the work they
 * judge, and one tpv_verify_collect settles them all with a single wait. */
#ifndef TPV_RANK_CHECKS_VERIFY_H
#define TPV_RANK_CHECKS_VERIFY_H

#include "kernels/pattern.h"
#include "kernels/tally.h"
#include "rank/checks/run.h"

/* Scratch that an output takes beyond its data, at most. */
#define TPV_OUTPUT_OVERHEAD 768

/* Scratch for a result: poisoned, between guard bands that the next collect verifies. */
int tpv_output(struct tpv_run *run, enum tpv_dtype type, size_t count, void **out,
               struct tpv_error *err);

/* NaN for floating-point types, and 0xA5 bytes for integers. */
int tpv_poison(struct tpv_device *dev, enum tpv_dtype type, void *data, size_t count,
               struct tpv_error *err);

int tpv_pattern_fill(struct tpv_device *dev, const struct tpv_pattern *pattern, void *data,
                     size_t count, struct tpv_error *err);

/* The format names the case in the message of a failure. */
int tpv_expect_pattern(struct tpv_run *run, const struct tpv_pattern *pattern, const void *data,
                       size_t count, struct tpv_error *err, const char *format, ...) TPV_PRINTF(6);

/* Bit for bit; both buffers are on the device. */
int tpv_expect_equal(struct tpv_run *run, enum tpv_dtype type, const void *data,
                     const void *expected, size_t count, struct tpv_error *err, const char *format,
                     ...) TPV_PRINTF(7);

/* A tally for the check's own verifying kernel, which is launched before the next expectation. */
int tpv_expect_tally(struct tpv_run *run, enum tpv_dtype type, size_t count, struct tpv_tally **out,
                     struct tpv_error *err, const char *format, ...) TPV_PRINTF(6);

/* Waits for the device, and calls tpv_result_wrong for each failed expectation. Returns how many
 * failed, or -1. The runner collects once more when a check returns. */
int tpv_verify_collect(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err);

#endif
