/* For a build without libibverbs' header. Nothing gets past tpv_verbs_load. */
#include "rank/comm/verbs.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

int tpv_verbs_load(struct tpv_error *err)
{
    return tpv_fail(err, TPV_ID_UNSUPPORTED, "this build has no RDMA verbs");
}

int tpv_verbs_open(const struct tpv_verbs_choice *choice, struct tpv_verbs_port **out,
                   struct tpv_error *err)
{
    return tpv_verbs_load(err);
}

void tpv_verbs_close(struct tpv_verbs_port *port)
{
}

const struct tpv_verbs_address *tpv_verbs_address_of(const struct tpv_verbs_port *port)
{
    return NULL;
}

int tpv_verbs_register(struct tpv_verbs_port *port, void *memory, size_t bytes, int dma_buf,
                       struct tpv_verbs_region *out, struct tpv_error *err)
{
    return tpv_verbs_load(err);
}

int tpv_verbs_queue_new(struct tpv_verbs_port *port, struct tpv_verbs_queue **out,
                        struct tpv_verbs_address *address, struct tpv_error *err)
{
    return tpv_verbs_load(err);
}

int tpv_verbs_connect(struct tpv_verbs_queue *queue, const struct tpv_verbs_address *other,
                      struct tpv_error *err)
{
    return tpv_verbs_load(err);
}

int tpv_verbs_post(struct tpv_verbs_queue *queue, enum tpv_verbs_direction direction,
                   struct tpv_verbs_region local, struct tpv_verbs_region remote, size_t bytes,
                   int copies, struct tpv_error *err)
{
    return tpv_verbs_load(err);
}

int tpv_verbs_poll(struct tpv_verbs_queue *queue, struct tpv_error *err)
{
    return tpv_verbs_load(err);
}
