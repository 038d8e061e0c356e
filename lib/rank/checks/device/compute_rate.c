/* compute-rate: the rate of verified products through cuBLASLt, and the clocks under that load.
 * No device attribute gives a peak, so the rate is judged against like GPUs, by the leader. */
#include "rank/checks/check.h"
#include "rank/checks/device/product.h"
#include "rank/vendor/cublas.h"

#include <limits.h>
#include <stdlib.h>

#define SECONDS 0.1

static int measure(struct tpv_product *product, struct tpv_result *res, struct tpv_error *err)
{
    const struct tpv_run *run = product->run;
    struct tpv_clocks clocks = { 0 };
    char path[PATH_MAX];
    const int wrong = tpv_product_sustain(product, run->seed, SECONDS, &clocks, res, err);

    if (wrong < 0)
        return -1;
    res->cases++;
    if (product->cublas && realpath(tpv_cublas_path(product->cublas), path))
        tpv_result_note(res, "through %s", path);
    tpv_clocks_report(&clocks, run->settings, res);
    if (!wrong) {
        tpv_result_metric(res, "matmul_tflops", product->tflops, TPV_FOLD_MIN);
        tpv_result_rate(res, "matmul_tflops", product->tflops, 0);
    }
    return 0;
}

static int test_card(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_product product;
    int status = tpv_product_open(&product, run, err);

    if (status == 0)
        tpv_result_note(res, "%s", err->message);
    if (status > 0)
        status = measure(&product, res, err);
    tpv_product_close(&product);
    return status;
}

/* The card's other ranks wait here, so that the time is not charged to the next check too. */
static int run_check(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    if (run->card_team.rank == 0 && test_card(run, res, err) < 0)
        return -1;
    return tpv_team_barrier(&run->card_team, err);
}

const struct tpv_check tpv_check_compute_rate = {
    .machine = true,
    .scratch = tpv_product_scratch,
    .run = run_check,
};
