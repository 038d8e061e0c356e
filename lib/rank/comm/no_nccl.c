/* NCCL in a build without nccl.h: no communicator gets past its start. */
#include "rank/comm/nccl_setup.h"

#include "rank/comm/comm.h"

int tpv_nccl_load(const char *library, struct tpv_nccl_identity *out, struct tpv_error *err)
{
    (void)library, (void)out;
    return tpv_fail_with(err, TPV_ID_NCCL_MISSING, "Install nccl.h, and build tp-validate again.",
                         "this tp-validate was built without NCCL");
}

static int refuse(struct tpv_comm *comm, struct tpv_error *err)
{
    (void)comm;
    return tpv_nccl_load("", NULL, err);
}

static void close_nothing(struct tpv_comm *comm)
{
    (void)comm;
}

const struct tpv_transport tpv_transport_nccl = {
    .name = "NCCL",
    .start = refuse,
    .close = close_nothing,
};
