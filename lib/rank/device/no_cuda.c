/* The CUDA back end of a build without a toolkit. */
#include "rank/device/multicast.h"
#include "rank/device/ops.h"

static int absent(struct tpv_error *err)
{
    return tpv_fail_with(
        err, TPV_ID_CUDA_MISSING,
        "Install a CUDA toolkit and build again, or rehearse with --backend=host.",
        "this tp-validate was built without CUDA, so it cannot reach a GPU's driver");
}

int tpv_cuda_list(int ordinal, struct tpv_device_list *out, struct tpv_error *err)
{
    (void)ordinal;
    *out = (struct tpv_device_list){ 0 };
    return absent(err);
}

int tpv_cuda_open(int ordinal, struct tpv_device **out, struct tpv_error *err)
{
    (void)ordinal, (void)out;
    return absent(err);
}

int tpv_multicast_take(struct tpv_device *dev, struct tpv_multicast *m,
                       enum tpv_multicast_step step, struct tpv_error *err)
{
    (void)dev, (void)m, (void)step;
    return tpv_fail(err, TPV_ID_UNSUPPORTED, "multicast needs a build with CUDA");
}
