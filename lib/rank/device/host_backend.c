/* The host back end. Its memory is shared between processes as GPU memory is, through handles. */
#include "rank/device/ops.h"

#include "common/base/clock.h"
#include "common/base/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* Enough to tell one from another in tests of faulty multiprocessors. */
#define HOST_SM_COUNT 4

struct block {
    struct block *next;
    char *base;
    size_t bytes;
    int fd;
};

struct step {
    struct step *next;
    void (*kernel)(const void *args);
    int (*call)(const void *args, struct tpv_error *err);
    max_align_t args[];
};

struct tpv_graph {
    struct step *first;
};

struct host_device {
    struct tpv_device dev;
    struct block *blocks;
    struct step *captured, **next_step;
    double marks[TPV_DEVICE_MARKS];
};

static struct host_device *host_of(struct tpv_device *dev)
{
    return (struct host_device *)dev;
}

static int host_alloc(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err)
{
    struct block *block = malloc(sizeof *block);

    if (!block)
        return tpv_fail_memory(err);
    *block = (struct block){ .next = host_of(dev)->blocks, .base = MAP_FAILED, .bytes = bytes };
    block->fd = memfd_create("tpv-device", MFD_CLOEXEC);
    if (block->fd >= 0 && ftruncate(block->fd, (off_t)bytes) == 0)
        block->base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, block->fd, 0);
    if (block->base == MAP_FAILED) {
        tpv_error_set_with(err, TPV_ID_HOST_MEMORY,
                           "Give the job more memory, and check its ulimits.",
                           "cannot allocate shared memory: %s", strerror(errno));
        if (block->fd >= 0)
            close(block->fd);
        free(block);
        return -1;
    }
    host_of(dev)->blocks = block;
    *out = block->base;
    return 0;
}

static struct block **block_holding(struct tpv_device *dev, const void *memory)
{
    struct block **link = &host_of(dev)->blocks;

    while (*link && (uintptr_t)memory - (uintptr_t)(*link)->base >= (*link)->bytes)
        link = &(*link)->next;
    return link;
}

static void host_free(struct tpv_device *dev, void *memory)
{
    struct block **link = block_holding(dev, memory);
    struct block *block = *link;

    if (!block)
        return;
    *link = block->next;
    munmap(block->base, block->bytes);
    close(block->fd);
    free(block);
}

static int host_memory(struct tpv_device *dev, size_t *free_bytes, size_t *total_bytes,
                       struct tpv_error *err)
{
    struct sysinfo info;

    (void)dev;
    if (sysinfo(&info) < 0)
        return tpv_fail(err, TPV_ID_HOST_MEMORY, "sysinfo: %s", strerror(errno));
    *free_bytes = (size_t)(info.freeram + info.bufferram) * info.mem_unit;
    *total_bytes = (size_t)info.totalram * info.mem_unit;
    return 0;
}

static int host_alloc_pinned(struct tpv_device *dev, size_t bytes, void **out,
                             struct tpv_error *err)
{
    (void)dev;
    return posix_memalign(out, 256, bytes) == 0 ? 0 : tpv_fail_memory(err);
}

static void host_free_pinned(struct tpv_device *dev, void *memory)
{
    (void)dev;
    free(memory);
}

static int run_step(const struct step *step, const void *args, struct tpv_error *err)
{
    if (step->call)
        return step->call(args, err);
    if (step->kernel)
        step->kernel(args);
    tpv_trace_tick();
    return 0;
}

static int enqueue(struct tpv_device *dev, const struct step *step, const void *args, size_t size,
                   struct tpv_error *err)
{
    if (!dev->capturing)
        return run_step(step, args, err);

    struct step *kept = malloc(sizeof *kept + size);
    if (!kept)
        return tpv_fail_memory(err);
    *kept = *step;
    memcpy(kept->args, args, size);
    *host_of(dev)->next_step = kept;
    host_of(dev)->next_step = &kept->next;
    return 0;
}

struct fill {
    void *to;
    const void *from; /* NULL: byte */
    int byte;
    size_t bytes;
};

static void fill(const void *args)
{
    const struct fill *job = args;

    if (job->from)
        memmove(job->to, job->from, job->bytes);
    else
        memset(job->to, job->byte, job->bytes);
}

static int host_copy(struct tpv_device *dev, void *to, const void *from, size_t bytes,
                     struct tpv_error *err)
{
    const struct fill job = { .to = to, .from = from, .bytes = bytes };

    return enqueue(dev, &(struct step){ .kernel = fill }, &job, sizeof job, err);
}

static int host_set(struct tpv_device *dev, void *memory, int byte, size_t bytes,
                    struct tpv_error *err)
{
    const struct fill job = { .to = memory, .byte = byte, .bytes = bytes };

    return enqueue(dev, &(struct step){ .kernel = fill }, &job, sizeof job, err);
}

static int host_load(struct tpv_device *dev, const struct tpv_kernel *kernel, struct tpv_error *err)
{
    (void)dev;
    return kernel->host ? 0 : tpv_fail_bug(err, "kernel %s runs only on a GPU", kernel->name);
}

static int host_launch(struct tpv_device *dev, const struct tpv_kernel *kernel,
                       struct tpv_grid grid, const void *args, struct tpv_error *err)
{
    (void)grid;
    if (host_load(dev, kernel, err) < 0)
        return -1;
    return enqueue(dev, &(struct step){ .kernel = kernel->host }, args, kernel->args_size, err);
}

static int host_call(struct tpv_device *dev, int (*fn)(const void *args, struct tpv_error *err),
                     const void *args, size_t args_size, struct tpv_error *err)
{
    return enqueue(dev, &(struct step){ .call = fn }, args, args_size, err);
}

static int host_bind(struct tpv_device *dev, struct tpv_error *err)
{
    (void)dev, (void)err;
    return 0;
}

static int host_idle(struct tpv_device *dev, struct tpv_error *err)
{
    (void)dev, (void)err;
    return 1;
}

static int host_mark(struct tpv_device *dev, int mark, struct tpv_error *err)
{
    (void)err;
    host_of(dev)->marks[mark] = tpv_now();
    return 0;
}

static int host_elapsed(struct tpv_device *dev, int from, int to, double *seconds,
                        struct tpv_error *err)
{
    (void)err;
    *seconds = host_of(dev)->marks[to] - host_of(dev)->marks[from];
    return 0;
}

static void free_steps(struct step *step)
{
    while (step) {
        struct step *next = step->next;

        free(step);
        step = next;
    }
}

static int host_capture_begin(struct tpv_device *dev, struct tpv_error *err)
{
    (void)err;
    free_steps(host_of(dev)->captured);
    host_of(dev)->captured = NULL;
    host_of(dev)->next_step = &host_of(dev)->captured;
    return 0;
}

static int host_capture_end(struct tpv_device *dev, struct tpv_graph **out, struct tpv_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return tpv_fail_memory(err);
    (*out)->first = host_of(dev)->captured;
    host_of(dev)->captured = NULL;
    return 0;
}

static int host_replay(struct tpv_device *dev, struct tpv_graph *graph, struct tpv_error *err)
{
    (void)dev;
    for (const struct step *step = graph->first; step; step = step->next)
        if (run_step(step, step->args, err) < 0)
            return -1;
    return 0;
}

static void host_free_graph(struct tpv_device *dev, struct tpv_graph *graph)
{
    (void)dev;
    free_steps(graph->first);
    free(graph);
}

static int host_describe(struct tpv_device *dev, const void *memory, struct tpv_ipc_handle *out,
                         struct tpv_error *err)
{
    const struct block *block = *block_holding(dev, memory);

    if (!block)
        return tpv_fail(err, TPV_ID_PEER_MAPPING, "this memory cannot be shared between processes");
    out->base = (uintptr_t)block->base;
    out->bytes = block->bytes;
    snprintf((char *)out->vendor, sizeof out->vendor, "/proc/%d/fd/%d", (int)getpid(), block->fd);
    return 0;
}

static int host_map(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void **out,
                    struct tpv_error *err)
{
    (void)dev;
    if (tpv_ipc_is_local(handle)) {
        *out = (void *)(uintptr_t)handle->base;
        return 0;
    }

    const int fd = open((const char *)handle->vendor, O_RDWR | O_CLOEXEC);
    *out =
        fd < 0 ? MAP_FAILED : mmap(NULL, handle->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (*out == MAP_FAILED)
        tpv_error_set(err, TPV_ID_ERROR, "cannot map a peer's memory: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return *out == MAP_FAILED ? -1 : 0;
}

static void host_unmap(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void *base)
{
    (void)dev;
    if (!tpv_ipc_is_local(handle))
        munmap(base, handle->bytes);
}

static enum tpv_reach host_reach(struct tpv_device *dev, const struct tpv_gpu *peer)
{
    (void)dev, (void)peer;
    return TPV_REACH_YES;
}

static int host_vmm_create(struct tpv_device *dev, size_t *bytes, struct tpv_error *err)
{
    const int fd = memfd_create("tpv-device", MFD_CLOEXEC);

    (void)dev;
    *bytes = tpv_round_up(*bytes, (size_t)getpagesize());
    if (fd >= 0 && ftruncate(fd, (off_t)*bytes) == 0)
        return fd;
    tpv_error_set(err, TPV_ID_HOST_MEMORY, "cannot allocate shared memory: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

static int host_vmm_map(struct tpv_device *dev, int fd, size_t bytes, void **out,
                        struct tpv_error *err)
{
    (void)dev;
    *out = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return *out == MAP_FAILED
               ? tpv_fail(err, TPV_ID_HOST_MEMORY, "cannot map shared memory: %s", strerror(errno))
               : 0;
}

static void host_vmm_unmap(struct tpv_device *dev, void *base, size_t bytes)
{
    (void)dev;
    munmap(base, bytes);
}

static void host_close(struct tpv_device *dev)
{
    struct host_device *host = host_of(dev);

    while (host->blocks)
        host_free(dev, host->blocks->base);
    free_steps(host->captured);
    free(host);
}

static const struct tpv_device_ops host_ops = {
    .bind = host_bind,
    .close = host_close,
    .alloc = host_alloc,
    .free = host_free,
    .memory = host_memory,
    .alloc_pinned = host_alloc_pinned,
    .free_pinned = host_free_pinned,
    .copy = host_copy,
    .set = host_set,
    .load = host_load,
    .launch = host_launch,
    .host_call = host_call,
    .idle = host_idle,
    .mark = host_mark,
    .elapsed = host_elapsed,
    .capture_begin = host_capture_begin,
    .capture_end = host_capture_end,
    .replay = host_replay,
    .free_graph = host_free_graph,
    .describe = host_describe,
    .map = host_map,
    .unmap = host_unmap,
    .reach = host_reach,
    .vmm_create = host_vmm_create,
    .vmm_map = host_vmm_map,
    .vmm_unmap = host_vmm_unmap,
};

int tpv_host_open(struct tpv_device **out, struct tpv_error *err)
{
    struct host_device *host = calloc(1, sizeof *host);

    if (!host)
        return tpv_fail_memory(err);
    host->dev.ops = &host_ops;
    host->dev.sm_count = HOST_SM_COUNT;
    host->dev.small_work = true;
    host->dev.any_peers = true;
    host->dev.vmm = true;
    host->dev.testable_bytes = 4 * TPV_MIB;
    *out = &host->dev;
    return 0;
}
