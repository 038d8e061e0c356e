/* libibverbs.so.1: see standin.h. A queue's number is its process, whose memory the other end reads
 * and writes directly. A port's GID tells the other end of its fault. */
#include "tests/standins/cluster/standin.h"

#include "common/base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum fault { NONE, DEAD, SILENT, MTU, HALF, WRONG, LOOP, GPU, GPU_WRONG, GPU_HALF, LOCKED, CLOSED };
enum { GID_FAULT = 15, KEY_HOST = 1, KEY_GPU };

/* Half of what a port of 1 Gb/s gives. */
#define HALF_BYTES_PER_SECOND 58e6

struct completions {
    struct ibv_cq cq;
    double due; /* or 0 */
    enum ibv_wc_status status;
};

struct queue {
    struct ibv_qp qp;
    pid_t other;
    enum fault fault; /* of either end */
};

static enum fault fault_of(const struct ibv_device *device)
{
    static const char *const names[] = {
        "none", "dead", "silent",    "mtu",      "half",   "wrong",
        "loop", "gpu",  "gpu-wrong", "gpu-half", "locked", "closed"
    };
    char variable[128];

    snprintf(variable, sizeof variable, "FAKE_%s", device->name);

    const char *value = getenv(variable);
    for (size_t i = 0; value && i < TPV_COUNT(names); i++)
        if (strcmp(value, names[i]) == 0)
            return (enum fault)i;
    return NONE;
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
struct ibv_device **ibv_get_device_list(int *count)
{
    static struct ibv_device devices[8], *list[TPV_COUNT(devices) + 1];

    (void)count;
    for (int i = 0; i < TPV_MIN(standin_number("FAKE_ADAPTERS", 0), (int)TPV_COUNT(devices)); i++) {
        snprintf(devices[i].name, sizeof devices[i].name, "mlx5_%d", i);
        list[i] = &devices[i];
    }
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    (void)list;
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

static ssize_t copy(pid_t other, const struct iovec *local, const struct iovec *remote, bool reads)
{
    ssize_t moved = (reads ? process_vm_readv : process_vm_writev)(other, local, 1, remote, 1, 0);
    char path[32];

    if (moved >= 0 || errno != ENOSYS) /* QEMU lacks those calls */
        return moved;
    snprintf(path, sizeof path, "/proc/%d/mem", other);

    const int fd = open(path, O_RDWR | O_CLOEXEC);
    moved = (reads ? preadv : pwritev)(fd, local, 1, (off_t)(uintptr_t)remote->iov_base);
    close(fd);
    return moved;
}

static void carry_out(const struct queue *queue, const struct ibv_send_wr *request,
                      struct completions *done)
{
    const struct ibv_sge *piece = request->sg_list;
    const struct iovec local = { (void *)(uintptr_t)piece->addr, piece->length },
                       remote = { (void *)(uintptr_t)request->wr.rdma.remote_addr, piece->length };
    const bool away = queue->other != getpid(),
               in_gpu = piece->lkey == KEY_GPU || request->wr.rdma.rkey == KEY_GPU;
    const bool reads = request->opcode == IBV_WR_RDMA_READ;
    const enum fault fault = queue->fault;

    if (fault == LOOP || (in_gpu && fault == GPU) ||
        (away && (fault == DEAD || (fault == MTU && piece->length > 1024))) ||
        copy(queue->other, &local, &remote, reads) < 0)
        done->status = IBV_WC_RETRY_EXC_ERR;
    if (reads && piece->length > 4096 &&
        ((away && fault == WRONG) || (in_gpu && fault == GPU_WRONG)))
        ((char *)local.iov_base)[piece->length - 1] ^= 1;
    if (!reads && ((away && fault == HALF) || (in_gpu && fault == GPU_HALF)))
        done->due += piece->length / HALF_BYTES_PER_SECOND;
    if (away && fault == SILENT)
        done->due += 1e6;
}

static int post(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
    struct completions *done = (struct completions *)qp->send_cq;

    (void)bad;
    done->due = now();
    for (; request; request = request->next)
        carry_out((struct queue *)qp, request, done);
    return 0;
}

static int poll_completions(struct ibv_cq *cq, int most, struct ibv_wc *out)
{
    struct completions *done = (struct completions *)cq;

    (void)most;
    if (!done->due || now() < done->due) {
        usleep(1000);
        return 0;
    }
    done->due = 0;
    out->status = done->status;
    return 1;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = fault_of(device) == CLOSED ? NULL : calloc(1, sizeof *context);

    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (context)
        *context =
            (struct ibv_context){ device, { .poll_cq = poll_completions, .post_send = post } };
    errno = EACCES;
    return context;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *out)
{
    (void)context, (void)number;
    ((struct ibv_port_attr *)out)->active_mtu =
        standin_number("FAKE_MTU", 4096) == 4096 ? IBV_MTU_4096 : IBV_MTU_1024;
    ((struct ibv_port_attr *)out)->link_layer =
        IBV_LINK_LAYER_ETHERNET; /* so that GIDs are passed on */
    return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t number, int index, union ibv_gid *gid)
{
    (void)number;
    *gid = (union ibv_gid){ { 0xfe, 0x80, [GID_FAULT] = fault_of(context->device) } };
    return -(index > 0);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *domain = calloc(1, sizeof *domain);

    if (domain)
        domain->context = context;
    return domain;
}

/* A port registers the host's memory first. */
struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *memory, size_t bytes, int access)
{
    struct ibv_mr *region =
        fault_of(domain->context->device) == LOCKED ? NULL : calloc(1, sizeof *region);

    (void)memory, (void)bytes, (void)access;
    if (region)
        region->lkey = region->rkey = ++domain->handle;
    errno = ENOMEM;
    return region;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *domain, uint64_t offset, size_t bytes,
                                 uint64_t address, int fd, int access)
{
    const bool whole_pages = (address | bytes) % (uint64_t)getpagesize() == 0;

    errno = EINVAL;
    return fd >= 0 && !offset && whole_pages ? ibv_reg_mr(domain, NULL, bytes, access) : NULL;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *own,
                             struct ibv_comp_channel *channel, int vector)
{
    struct completions *done = calloc(1, sizeof *done);

    (void)entries, (void)own, (void)channel, (void)vector;
    if (done)
        done->cq.context = context;
    return (struct ibv_cq *)done;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *shape)
{
    struct queue *queue = calloc(1, sizeof *queue);

    if (queue)
        queue->qp = (struct ibv_qp){ domain->context, .send_cq = shape->send_cq,
                                     .qp_num = (uint32_t)getpid() };
    return (struct ibv_qp *)queue;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *change, int mask)
{
    struct queue *queue = (struct queue *)qp;
    const enum fault theirs = change->ah_attr.grh.dgid.raw[GID_FAULT],
                     own = fault_of(qp->context->device);

    if (mask & IBV_QP_DEST_QPN) {
        queue->other = (pid_t)change->dest_qp_num;
        queue->fault = own ? own : theirs <= LOOP ? theirs : NONE;
    }
    return 0;
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    (void)status;
    return "transport retry counter exceeded";
}

#define RELEASE(call, type)                                                                        \
    int call(struct type *object)                                                                  \
    {                                                                                              \
        free(object);                                                                              \
        return 0;                                                                                  \
    }
RELEASE(ibv_close_device, ibv_context)
RELEASE(ibv_dealloc_pd, ibv_pd)
RELEASE(ibv_dereg_mr, ibv_mr)
RELEASE(ibv_destroy_cq, ibv_cq)
RELEASE(ibv_destroy_qp, ibv_qp)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
