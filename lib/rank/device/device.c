#include "rank/device/ops.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/trace.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct tpv_watcher {
    struct tpv_watcher *next;
    int (*poll)(void *arg, struct tpv_error *err);
    void *arg;
};

struct tpv_mapping {
    struct tpv_mapping *next;
    struct tpv_ipc_handle handle;
    void *base;
    unsigned users;
};

int tpv_device_open(enum tpv_backend backend, int ordinal, double deadline, struct tpv_device **out,
                    struct tpv_error *err)
{
    *out = NULL;
    if ((backend == TPV_BACKEND_HOST ? tpv_host_open(out, err) : tpv_cuda_open(ordinal, out, err)) <
        0)
        return -1;
    (*out)->deadline = deadline;
    return 0;
}

int tpv_device_bind(struct tpv_device *dev, struct tpv_error *err)
{
    return dev->ops->bind(dev, err);
}

static void drop_mapping(struct tpv_device *dev, struct tpv_mapping **link)
{
    struct tpv_mapping *mapping = *link;

    *link = mapping->next;
    if (mapping->handle.vmm)
        dev->ops->vmm_unmap(dev, mapping->base, mapping->handle.bytes);
    else
        dev->ops->unmap(dev, &mapping->handle, mapping->base);
    free(mapping);
}

void tpv_device_close(struct tpv_device *dev)
{
    if (!dev)
        return;
    while (dev->mappings)
        drop_mapping(dev, &dev->mappings);
    while (dev->watchers)
        tpv_device_unwatch(dev, dev->watchers->arg);
    tpv_vmm_free_all(dev);
    dev->ops->close(dev);
}

int tpv_device_alloc(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err)
{
    size_t free_bytes, total_bytes;
    struct tpv_error ignored;

    *out = NULL;
    if (dev->ops->alloc(dev, TPV_MAX(bytes, 1), out, err) == 0)
        return 0;
    if (err->verdict == TPV_UNTESTED &&
        tpv_device_memory(dev, &free_bytes, &total_bytes, &ignored) == 0)
        tpv_text_append(err->message, sizeof err->message, "; wanted %s, and %s of %s are free",
                        TPV_SIZE(bytes), TPV_SIZE(free_bytes), TPV_SIZE(total_bytes));
    return -1;
}

void tpv_device_free(struct tpv_device *dev, void *memory)
{
    if (memory && !tpv_vmm_free(dev, memory))
        dev->ops->free(dev, memory);
}

int tpv_device_memory(struct tpv_device *dev, size_t *free_bytes, size_t *total_bytes,
                      struct tpv_error *err)
{
    return dev->ops->memory(dev, free_bytes, total_bytes, err);
}

int tpv_device_alloc_pinned(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err)
{
    *out = NULL;
    return dev->ops->alloc_pinned(dev, TPV_MAX(bytes, 1), out, err);
}

void tpv_device_free_pinned(struct tpv_device *dev, void *memory)
{
    if (memory)
        dev->ops->free_pinned(dev, memory);
}

int tpv_device_copy(struct tpv_device *dev, void *to, const void *from, size_t bytes,
                    struct tpv_error *err)
{
    return bytes ? dev->ops->copy(dev, to, from, bytes, err) : 0;
}

int tpv_device_set(struct tpv_device *dev, void *memory, int byte, size_t bytes,
                   struct tpv_error *err)
{
    return bytes ? dev->ops->set(dev, memory, byte, bytes, err) : 0;
}

/* The driver would wait for the stream by itself, with no deadline and no eye on the watchers. */
static int copy_now(struct tpv_device *dev, void *to, const void *from, size_t bytes,
                    struct tpv_error *err)
{
    if (tpv_device_wait(dev, err) < 0 || tpv_device_copy(dev, to, from, bytes, err) < 0)
        return -1;
    return tpv_device_wait(dev, err);
}

int tpv_device_write(struct tpv_device *dev, void *to, const void *host, size_t bytes,
                     struct tpv_error *err)
{
    return copy_now(dev, to, host, bytes, err);
}

int tpv_device_read(struct tpv_device *dev, void *host, const void *from, size_t bytes,
                    struct tpv_error *err)
{
    return copy_now(dev, host, from, bytes, err);
}

int tpv_device_wait(struct tpv_device *dev, struct tpv_error *err)
{
    const double began = tpv_now();

    if (dev->capturing)
        return tpv_fail_bug(err, "a stream was awaited during capture");
    for (;;) {
        const int idle = dev->ops->idle(dev, err);

        if (idle < 0)
            return -1;
        for (const struct tpv_watcher *w = dev->watchers; w; w = w->next)
            if (w->poll(w->arg, err) < 0)
                return -1;
        if (idle) {
            tpv_trace_tick();
            return 0;
        }

        const double now = tpv_now();
        if (now > dev->deadline)
            return tpv_fail(err, TPV_ID_ERROR, "the GPU had not finished its work after %.1f s",
                            now - began);
        /* NCCL's proxy thread may need this core. */
        if (now - began < 1e-3)
            sched_yield();
        else
            tpv_sleep(50e-6);
    }
}

int tpv_device_watch(struct tpv_device *dev, int (*poll)(void *arg, struct tpv_error *err),
                     void *arg, struct tpv_error *err)
{
    struct tpv_watcher *watcher = malloc(sizeof *watcher);

    if (!watcher)
        return tpv_fail_memory(err);
    *watcher = (struct tpv_watcher){ .next = dev->watchers, .poll = poll, .arg = arg };
    dev->watchers = watcher;
    return 0;
}

void tpv_device_unwatch(struct tpv_device *dev, void *arg)
{
    for (struct tpv_watcher **link = &dev->watchers; *link; link = &(*link)->next) {
        struct tpv_watcher *watcher = *link;

        if (watcher->arg == arg) {
            *link = watcher->next;
            free(watcher);
            return;
        }
    }
}

int tpv_device_load(struct tpv_device *dev, const struct tpv_kernel *kernel, struct tpv_error *err)
{
    return dev->ops->load(dev, kernel, err);
}

int tpv_device_launch(struct tpv_device *dev, const struct tpv_kernel *kernel, struct tpv_grid grid,
                      const void *args, struct tpv_error *err)
{
    return dev->ops->launch(dev, kernel, grid, args, err);
}

struct tpv_grid tpv_grid_for(const struct tpv_device *dev, uint64_t count)
{
    const uint64_t threads = 256;
    const uint64_t blocks = TPV_MIN((count + threads - 1) / threads, (uint64_t)dev->sm_count * 16);

    return (struct tpv_grid){ .blocks = (unsigned)TPV_MAX(blocks, 1), .threads = threads };
}

int tpv_device_mark(struct tpv_device *dev, int mark, struct tpv_error *err)
{
    if (mark < 0 || mark >= TPV_DEVICE_MARKS)
        return tpv_fail_bug(err, "there is no mark %d", mark);
    return dev->ops->mark(dev, mark, err);
}

int tpv_device_elapsed(struct tpv_device *dev, int from, int to, double *seconds,
                       struct tpv_error *err)
{
    if (tpv_device_wait(dev, err) < 0)
        return -1;
    return dev->ops->elapsed(dev, from, to, seconds, err);
}

int tpv_device_capture_begin(struct tpv_device *dev, struct tpv_error *err)
{
    if (dev->ops->capture_begin(dev, err) < 0)
        return -1;
    dev->capturing = true;
    return 0;
}

int tpv_device_capture_end(struct tpv_device *dev, struct tpv_graph **out, struct tpv_error *err)
{
    *out = NULL;
    dev->capturing = false;
    return dev->ops->capture_end(dev, out, err);
}

bool tpv_device_capturing(const struct tpv_device *dev)
{
    return dev->capturing;
}

int tpv_device_replay(struct tpv_device *dev, struct tpv_graph *graph, struct tpv_error *err)
{
    return dev->ops->replay(dev, graph, err);
}

void tpv_device_free_graph(struct tpv_device *dev, struct tpv_graph *graph)
{
    if (graph)
        dev->ops->free_graph(dev, graph);
}

int tpv_device_host_call(struct tpv_device *dev, int (*fn)(const void *args, struct tpv_error *err),
                         const void *args, size_t args_size, struct tpv_error *err)
{
    if (!dev->ops->host_call)
        return tpv_fail_bug(err, "host code was put on a GPU's stream");
    return dev->ops->host_call(dev, fn, args, args_size, err);
}

/* Ranks in containers of their own may all have the same pid. */
static uint64_t this_process(void)
{
    struct stat pids = { 0 };

    stat("/proc/self/ns/pid", &pids);
    return (uint64_t)pids.st_ino << 32 | (uint64_t)getpid();
}

int tpv_device_export(struct tpv_device *dev, const void *memory, struct tpv_ipc_handle *out,
                      struct tpv_error *err)
{
    *out = (struct tpv_ipc_handle){ .process = this_process() };
    if (!tpv_vmm_describe(dev, memory, out) && dev->ops->describe(dev, memory, out, err) < 0)
        return -1;
    out->offset = (uintptr_t)memory - out->base;
    return 0;
}

int tpv_device_dma_buf(struct tpv_device *dev, void *memory, size_t bytes, struct tpv_error *err)
{
    return dev->ops->dma_buf(dev, memory, bytes, err);
}

bool tpv_ipc_is_local(const struct tpv_ipc_handle *handle)
{
    return handle->process == this_process();
}

static struct tpv_mapping **find_mapping(struct tpv_device *dev, const struct tpv_ipc_handle *h)
{
    struct tpv_mapping **link = &dev->mappings;

    while (*link && ((*link)->handle.process != h->process || (*link)->handle.base != h->base))
        link = &(*link)->next;
    return link;
}

int tpv_device_import(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void **out,
                      struct tpv_error *err)
{
    struct tpv_mapping **link = find_mapping(dev, handle);

    if (!*link) {
        struct tpv_mapping *mapping = calloc(1, sizeof *mapping);

        if (!mapping)
            return tpv_fail_memory(err);
        if ((handle->vmm ? tpv_vmm_import : dev->ops->map)(dev, handle, &mapping->base, err) < 0) {
            free(mapping);
            return -1;
        }
        mapping->handle = *handle;
        *link = mapping;
    }
    (*link)->users++;
    *out = (char *)(*link)->base + handle->offset;
    return 0;
}

void tpv_device_release(struct tpv_device *dev, const struct tpv_ipc_handle *handle)
{
    struct tpv_mapping **link = find_mapping(dev, handle);

    if (*link && --(*link)->users == 0)
        drop_mapping(dev, link);
}

enum tpv_reach tpv_device_reach(struct tpv_device *dev, const struct tpv_gpu *peer)
{
    return dev->ops->reach(dev, peer);
}
