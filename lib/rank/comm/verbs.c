#include "rank/comm/verbs.h"

#include "common/base/pool.h"
#include "common/base/trace.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

/* A dead path is an error after eight waits of 0.27 s. */
#define ACK_TIMEOUT 16
#define RETRIES 7

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

/* Without it, writes to the host's memory are slow on some CPUs. Older headers lack its name. */
#define RELAXED_ORDERING (1U << 20)

#define CALLS(X)                                                                                   \
    X(get_device_list)                                                                             \
    X(free_device_list)                                                                            \
    X(get_device_name)                                                                             \
    X(open_device)                                                                                 \
    X(close_device)                                                                                \
    X(query_port)                                                                                  \
    X(query_gid)                                                                                   \
    X(alloc_pd)                                                                                    \
    X(dealloc_pd)                                                                                  \
    X(reg_mr)                                                                                      \
    X(dereg_mr)                                                                                    \
    X(create_cq)                                                                                   \
    X(destroy_cq)                                                                                  \
    X(create_qp)                                                                                   \
    X(modify_qp)                                                                                   \
    X(destroy_qp)                                                                                  \
    X(wc_status_str)

static struct {
#define FIELD(name) __typeof__(ibv_##name) *name;
    CALLS(FIELD)
#undef FIELD

    /* NULL before rdma-core 28, and 34. */
    struct ibv_mr *(*reg_mr_iova2)(struct ibv_pd *pd, void *memory, size_t bytes, uint64_t address,
                                   unsigned access);
    struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *pd, uint64_t offset, size_t bytes,
                                    uint64_t address, int fd, int access);
} verbs;

/* A call that enters the kernel, where a sick adapter can hold it. */
#define TRACED(name, ...)                                                                          \
    ({                                                                                             \
        tpv_trace_enter(TPV_CALL_OTHER, "ibv_" #name);                                             \
        __auto_type traced = verbs.name(__VA_ARGS__);                                              \
        tpv_trace_leave();                                                                         \
        traced;                                                                                    \
    })

struct tpv_verbs_queue {
    struct tpv_verbs_port *port;
    struct ibv_cq *completions;
    struct ibv_qp *pair;
};

struct tpv_verbs_port {
    struct tpv_pool pool;
    struct tpv_verbs_choice choice;
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_port_attr state;
    struct tpv_verbs_address address;
    TPV_ARRAY(struct ibv_mr *) regions;
    TPV_ARRAY(struct tpv_verbs_queue *) queues;
};

int tpv_verbs_load(struct tpv_error *err)
{
    tpv_trace_enter(TPV_CALL_OTHER, "dlopen of libibverbs");
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    bool whole = library;
    tpv_trace_leave();

#define RESOLVE(name) whole = whole && (*(void **)&verbs.name = dlsym(library, "ibv_" #name));
    CALLS(RESOLVE)
#undef RESOLVE
    if (!whole)
        return tpv_fail(err, TPV_ID_UNSUPPORTED, "no verbs library: %s", dlerror());
    *(void **)&verbs.reg_mr_iova2 = dlsym(library, "ibv_reg_mr_iova2");
    *(void **)&verbs.reg_dmabuf_mr = dlsym(library, "ibv_reg_dmabuf_mr");
    return 0;
}

/* Queues count against the limit on locked memory too. */
static int refused(const char *what, int why, struct tpv_error *err)
{
    if (why == ENOMEM)
        return tpv_fail_with(err, TPV_ID_RDMA_SETUP, tpv_ids[TPV_ID_NCCL_LOCKED_MEMORY].remedy,
                             "too little memory may be locked to %s", what);
    return tpv_fail_with(err, TPV_ID_RDMA_SETUP, "Read the kernel log.", "it cannot %s: %s", what,
                         strerror(why));
}

static int open_context(struct tpv_verbs_port *port, struct tpv_error *err)
{
    static const char remedy[] = "Load ib_uverbs, install the adapter's verbs provider, and give "
                                 "the job and its container /dev/infiniband.";
    struct ibv_device **devices = TRACED(get_device_list, NULL), **device = devices;

    while (device && *device && strcmp(verbs.get_device_name(*device), port->choice.adapter) != 0)
        device++;

    const bool listed = device && *device;
    port->context = listed ? TRACED(open_device, *device) : NULL;

    const int why = errno;
    if (devices)
        verbs.free_device_list(devices);
    if (!listed)
        return tpv_fail_with(err, TPV_ID_UNSUPPORTED, remedy,
                             "its uverbs device or its provider library is missing");
    if (!port->context)
        return tpv_fail_with(err, TPV_ID_RDMA_SETUP, remedy,
                             "its uverbs device cannot be opened: %s", strerror(why));
    return 0;
}

static int describe(struct tpv_verbs_port *port, struct tpv_error *err)
{
    static const union ibv_gid empty;
    const uint8_t number = (uint8_t)port->choice.port;
    union ibv_gid gid;

    /* The exported call fills the front of the struct, which has all that is used here. */
    const int why = TRACED(query_port, port->context, number, (void *)&port->state);
    if (why)
        return refused("read its port's state", why, err);
    if (TRACED(query_gid, port->context, number, port->choice.gid_index, &gid) != 0 ||
        memcmp(gid.raw, empty.raw, sizeof gid.raw) == 0)
        return tpv_fail(err, TPV_ID_GID, "it has no GID %d", port->choice.gid_index);
    memcpy(port->address.gid, gid.raw, sizeof gid.raw);
    port->address.lid = port->state.lid;
    port->address.mtu = (uint16_t)(128 << port->state.active_mtu);
    return 0;
}

int tpv_verbs_open(const struct tpv_verbs_choice *choice, struct tpv_verbs_port **out,
                   struct tpv_error *err)
{
    struct tpv_verbs_port *port = calloc(1, sizeof *port);

    if (!port)
        return tpv_fail_memory(err);
    port->choice = *choice;

    int rc = open_context(port, err) < 0 ? -1 : describe(port, err);
    if (rc == 0 && !(port->domain = TRACED(alloc_pd, port->context)))
        rc = refused("make a protection domain", errno, err);
    if (rc < 0)
        tpv_verbs_close(port);
    else
        *out = port;
    return rc;
}

void tpv_verbs_close(struct tpv_verbs_port *port)
{
    if (!port)
        return;
    TPV_FOR (queue, port->queues) {
        if ((*queue)->pair)
            TRACED(destroy_qp, (*queue)->pair);
        if ((*queue)->completions)
            TRACED(destroy_cq, (*queue)->completions);
    }
    TPV_FOR (region, port->regions)
        TRACED(dereg_mr, *region);
    if (port->domain)
        TRACED(dealloc_pd, port->domain);
    if (port->context)
        TRACED(close_device, port->context);
    tpv_pool_free(&port->pool);
    free(port);
}

const struct tpv_verbs_address *tpv_verbs_address_of(const struct tpv_verbs_port *port)
{
    return &port->address;
}

int tpv_verbs_register(struct tpv_verbs_port *port, void *memory, size_t bytes, int dma_buf,
                       struct tpv_verbs_region *out, struct tpv_error *err)
{
    const uint64_t address = (uintptr_t)memory;
    struct ibv_mr *region = NULL;

    errno = EOPNOTSUPP;
    if (dma_buf >= 0 && verbs.reg_dmabuf_mr)
        region = TRACED(reg_dmabuf_mr, port->domain, 0, bytes, address, dma_buf,
                        ACCESS | RELAXED_ORDERING);
    else if (dma_buf < 0 && verbs.reg_mr_iova2)
        region =
            TRACED(reg_mr_iova2, port->domain, memory, bytes, address, ACCESS | RELAXED_ORDERING);
    else if (dma_buf < 0)
        region = TRACED(reg_mr, port->domain, memory, bytes, ACCESS);
    if (!region && dma_buf >= 0 && (errno == EOPNOTSUPP || errno == EPROTONOSUPPORT))
        return tpv_fail(err, TPV_ID_UNSUPPORTED, "it takes no dma-buf");

    /* A limit of nothing at all gives EPERM. */
    if (!region)
        return refused("register a buffer", errno == EPERM ? ENOMEM : errno, err);
    if (!TPV_PUSH(&port->pool, port->regions, region)) {
        TRACED(dereg_mr, region);
        return tpv_fail_memory(err);
    }
    *out = (struct tpv_verbs_region){ address, region->lkey, region->rkey };
    return 0;
}

int tpv_verbs_queue_new(struct tpv_verbs_port *port, struct tpv_verbs_queue **out,
                        struct tpv_verbs_address *address, struct tpv_error *err)
{
    struct tpv_verbs_queue *queue = tpv_pool_alloc(&port->pool, 1, sizeof *queue);

    if (!queue || !TPV_PUSH(&port->pool, port->queues, queue))
        return tpv_fail_memory(err);
    queue->port = port;
    queue->completions = TRACED(create_cq, port->context, 2 * TPV_VERBS_DEPTH, NULL, NULL, 0);

    struct ibv_qp_init_attr shape = {
        .send_cq = queue->completions,
        .recv_cq = queue->completions,
        .cap = { .max_send_wr = TPV_VERBS_DEPTH,
                 .max_recv_wr = 1,
                 .max_send_sge = 1,
                 .max_recv_sge = 1 },
        .qp_type = IBV_QPT_RC,
    };
    if (!queue->completions || !(queue->pair = TRACED(create_qp, port->domain, &shape)))
        return refused("make a queue", errno, err);

    struct ibv_qp_attr start = { .qp_state = IBV_QPS_INIT,
                                 .pkey_index = (uint16_t)port->choice.pkey_index,
                                 .port_num = (uint8_t)port->choice.port,
                                 .qp_access_flags = ACCESS };
    const int why = TRACED(modify_qp, queue->pair, &start,
                           IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    if (why)
        return refused("start a queue", why, err);
    *address = port->address;
    address->queue = queue->pair->qp_num;
    *out = queue;
    return 0;
}

static struct ibv_ah_attr path_to(const struct tpv_verbs_port *port,
                                  const struct tpv_verbs_address *other)
{
    const bool ethernet = port->state.link_layer == IBV_LINK_LAYER_ETHERNET;
    const bool other_subnet = memcmp(other->gid, port->address.gid, sizeof(uint64_t)) != 0;
    struct ibv_ah_attr path = {
        .dlid = other->lid,
        .sl = (uint8_t)port->choice.service_level,
        .port_num = (uint8_t)port->choice.port,
        .is_global = ethernet || other_subnet || (port->state.flags & IBV_QPF_GRH_REQUIRED),
        .grh = { .sgid_index = (uint8_t)port->choice.gid_index,
                 .hop_limit = UINT8_MAX,
                 .traffic_class = (uint8_t)port->choice.traffic_class },
    };

    memcpy(path.grh.dgid.raw, other->gid, sizeof other->gid);
    return path;
}

int tpv_verbs_connect(struct tpv_verbs_queue *queue, const struct tpv_verbs_address *other,
                      struct tpv_error *err)
{
    const unsigned mtu = TPV_MIN(other->mtu, queue->port->address.mtu);
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)__builtin_ctz(mtu / 128),
        .dest_qp_num = other->queue,
        .ah_attr = path_to(queue->port, other),
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = 12,
    };
    struct ibv_qp_attr sending = { .qp_state = IBV_QPS_RTS,
                                   .timeout = ACK_TIMEOUT,
                                   .retry_cnt = RETRIES,
                                   .rnr_retry = RETRIES,
                                   .max_rd_atomic = 1 };
    int why = TRACED(modify_qp, queue->pair, &receiving,
                     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

    if (!why)
        why = TRACED(modify_qp, queue->pair, &sending,
                     IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                         IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);

    /* On Ethernet the kernel looks for the other end's hardware address first. */
    if (why == ETIMEDOUT || why == EHOSTUNREACH || why == ENODATA)
        return tpv_fail(err, TPV_ID_RDMA_FAILURE, "nothing answers at the other end's address");
    return why ? tpv_fail(err, TPV_ID_RDMA_SETUP, "it cannot connect: %s", strerror(why)) : 0;
}

int tpv_verbs_post(struct tpv_verbs_queue *queue, enum tpv_verbs_direction direction,
                   struct tpv_verbs_region local, struct tpv_verbs_region remote, size_t bytes,
                   int copies, struct tpv_error *err)
{
    struct ibv_sge piece = { local.address, (uint32_t)bytes, local.local_key };
    struct ibv_send_wr requests[TPV_VERBS_DEPTH], *bad;

    for (int i = 0; i < copies; i++)
        requests[i] = (struct ibv_send_wr){
            .next = i + 1 < copies ? &requests[i + 1] : NULL,
            .sg_list = &piece,
            .num_sge = 1,
            .opcode = direction == TPV_VERBS_WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
            .send_flags = i + 1 < copies ? 0 : IBV_SEND_SIGNALED,
            .wr.rdma = { remote.address, remote.remote_key },
        };

    const int why = ibv_post_send(queue->pair, requests, &bad);
    return why ? tpv_fail(err, TPV_ID_RDMA_FAILURE, "it takes no work: %s", strerror(why)) : 0;
}

int tpv_verbs_poll(struct tpv_verbs_queue *queue, struct tpv_error *err)
{
    struct ibv_wc done;
    const int count = ibv_poll_cq(queue->completions, 1, &done);

    if (count < 0)
        return tpv_fail(err, TPV_ID_RDMA_FAILURE, "its completions cannot be read");
    if (count > 0 && done.status != IBV_WC_SUCCESS)
        return tpv_fail(err, TPV_ID_RDMA_FAILURE, "%s", verbs.wc_status_str(done.status));
    return count;
}
