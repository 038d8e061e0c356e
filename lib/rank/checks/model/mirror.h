/* Many small tensors in one piece of scratch, with a copy on the host. One transfer takes all the
 * inputs to the device, and one brings all the results back to be compared in fp64. */
#ifndef TPV_RANK_CHECKS_MODEL_MIRROR_H
#define TPV_RANK_CHECKS_MODEL_MIRROR_H

#include "kernels/tensor.h"
#include "rank/checks/run.h"

struct tpv_mirror {
    struct tpv_device *dev;
    char *device, *host;
    size_t size, used;
    size_t *guards; /* where each band starts */
    size_t nguards;
    bool overflowed;
};

/* Takes size bytes of scratch. Close accepts a mirror that failed to open. */
int tpv_mirror_open(struct tpv_mirror *mirror, struct tpv_run *run, size_t size,
                    struct tpv_error *err);
void tpv_mirror_close(struct tpv_mirror *mirror);

/* Poisoned, and between guard bands. Lack of room is reported by tpv_mirror_upload. */
struct tpv_tensor tpv_mirror_take(struct tpv_mirror *mirror, enum tpv_dtype type, int count);

struct tpv_tensor tpv_tensor_part(struct tpv_tensor whole, int first, int count);

/* These act on the host's copy. */
void tpv_mirror_fill(struct tpv_mirror *mirror, struct tpv_tensor tensor, const double *values);
double tpv_mirror_value(const struct tpv_mirror *mirror, struct tpv_tensor tensor, size_t index);

int tpv_mirror_upload(struct tpv_mirror *mirror, struct tpv_error *err);

/* Waits for the device. A changed guard band is wrong data. */
int tpv_mirror_download(struct tpv_mirror *mirror, struct tpv_result *res, struct tpv_error *err);

/* Compares tensors of one case with their reference. A NaN never passes. */
struct tpv_comparison {
    const struct tpv_mirror *mirror;
    struct tpv_result *res;
    char label[128];
    double worst; /* the largest error so far, as a share of its limit */
};

/* expected may be NULL for zeros. */
void tpv_compare_within(struct tpv_comparison *comparison, const char *name,
                        struct tpv_tensor tensor, const double *expected, double limit);
void tpv_compare_exact(struct tpv_comparison *comparison, const char *name,
                       struct tpv_tensor tensor, const double *expected);

/* The largest magnitude. */
double tpv_largest(const double *values, size_t count);

#endif
