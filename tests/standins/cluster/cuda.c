/* libcuda.so.1: see standin.h. Its GPUs offer no peer access. */
#include "tests/standins/cluster/standin.h"

#include "kernels/pattern.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OUT_OF_MEMORY = 2, NOT_SUPPORTED = 801 };
enum { ATTRIBUTE_PCI_BUS = 33, ATTRIBUTE_MAJOR = 75, ATTRIBUTE_DMA_BUF = 124 };
enum { ATTRIBUTE_VMM = 102, ATTRIBUTE_DESCRIPTORS = 103, ATTRIBUTE_MULTICAST = 132 };

int cuGetProcAddress_v2(const char *name, void **address, int abi, unsigned long long flags,
                        void *status);

double standin_clock;
long standin_writes;
int standin_device;

static int succeed(void)
{
    return 0;
}

static int query(void)
{
    static int milliseconds = -1;

    if (milliseconds < 0)
        milliseconds = standin_number("FAKE_WAIT_MS", 0);
    return milliseconds ? usleep(1000 * (unsigned)milliseconds) : 0;
}
static int refuse(void)
{
    return NOT_SUPPORTED;
}

static int version(int *out)
{
    *out = 12080;
    return 0;
}

static int describe(int result, const char **out)
{
    (void)result;
    *out = "a stand-in's error";
    return 0;
}

static int count(int *out)
{
    *out = standin_number("FAKE_GPUS", 1);
    return 0;
}

static int get(int *device, int ordinal)
{
    *device = ordinal;
    return 0;
}

static int name_of(char *out, int size)
{
    snprintf(out, (size_t)size, "NVIDIA H100");
    return 0;
}

/* The UUID and the address are those that the stand-in NVML gives. */
static int uuid_of(char *out, int device)
{
    memset(out, 0, 16);
    out[3] = (char)device;
    out[15] = (char)standin_number("FAKE_NODE", 0);
    return 0;
}

static int attribute(int *out, int which, int device)
{
    *out = which == ATTRIBUTE_PCI_BUS ? 0x1a + 0x10 * device : which == ATTRIBUTE_MAJOR ? 9 : 0;
    if (which == ATTRIBUTE_VMM || which == ATTRIBUTE_DESCRIPTORS || which == ATTRIBUTE_MULTICAST)
        *out = getenv("FAKE_MULTICAST") != NULL;
    if (which == ATTRIBUTE_DMA_BUF)
        *out = getenv("FAKE_DMA_BUF") != NULL;
    return 0;
}

static int handle(double **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? 0 : OUT_OF_MEMORY;
}

static int context(double **out, int device)
{
    standin_device = device;
    return handle(out);
}

static int record(double *event)
{
    *event = standin_clock += 1e-9;
    return 0;
}

static int elapsed(float *ms, const double *from, const double *to)
{
    *ms = (float)(1e3 * (*to - *from));
    return 0;
}

static int allocate(void **out, size_t bytes)
{
    return posix_memalign(out, 256, bytes) ? OUT_OF_MEMORY : 0;
}

static int release(void *memory)
{
    free(memory);
    return 0;
}

static int export_range(int *fd)
{
    *fd = open("/dev/null", O_RDONLY);
    return 0;
}

static int memory_info(size_t *free_bytes, size_t *total)
{
    *free_bytes = *total = (size_t)1 << 32;
    return 0;
}

static int copy(void *to, const void *from, size_t bytes)
{
    standin_writes++;
    memmove(to, from, bytes);
    return 0;
}

static int set(void *memory, unsigned char byte, size_t bytes)
{
    standin_writes++;
    memset(memory, byte, bytes);
    return 0;
}

static int function(char **out, void *module, const char *name)
{
    (void)module;
    *out = strdup(name);
    return *out ? 0 : OUT_OF_MEMORY;
}

#define RUN_IF_IT_IS(kernel)                                                                       \
    if (strcmp(name, #kernel) == 0) {                                                              \
        const struct kernel##_args args = *(struct kernel##_args *)*parameters;                    \
                                                                                                   \
        for (uint64_t i = 0; i < args.count; i++)                                                  \
            kernel##_at(&args, i);                                                                 \
        return 0;                                                                                  \
    }

static int launch(const char *name, int blocks, int gy, int gz, int threads, int y, int z,
                  int shared, void *stream, void **parameters)
{
    (void)blocks, (void)gy, (void)gz, (void)threads, (void)y, (void)z, (void)shared, (void)stream;
    standin_writes++;
    RUN_IF_IT_IS(tpv_fill)
    RUN_IF_IT_IS(tpv_match)
    RUN_IF_IT_IS(tpv_guard)
    RUN_IF_IT_IS(tpv_flip)
    return standin_multicast_launch(name, *parameters);
}

int cuGetProcAddress_v2(const char *name, void **address, int abi, unsigned long long flags,
                        void *status)
{
    const struct {
        const char *name;
        void *address;
    } calls[] = {
        { "cuInit", (void *)succeed },
        { "cuDriverGetVersion", (void *)version },
        { "cuGetErrorName", (void *)describe },
        { "cuGetErrorString", (void *)describe },
        { "cuDeviceGetCount", (void *)count },
        { "cuDeviceGet", (void *)get },
        { "cuDeviceGetName", (void *)name_of },
        { "cuDeviceGetUuid", (void *)uuid_of },
        { "cuDeviceGetAttribute", (void *)attribute },
        { "cuDevicePrimaryCtxRetain", (void *)context },
        { "cuCtxSetCurrent", (void *)succeed },
        { "cuStreamCreate", (void *)handle },
        { "cuStreamQuery", (void *)query },
        { "cuEventCreate", (void *)handle },
        { "cuEventRecord", (void *)record },
        { "cuEventElapsedTime", (void *)elapsed },
        { "cuMemAlloc", (void *)allocate },
        { "cuMemHostAlloc", (void *)allocate },
        { "cuMemFree", (void *)release },
        { "cuMemFreeHost", (void *)release },
        { "cuMemGetHandleForAddressRange", (void *)export_range },
        { "cuMemGetInfo", (void *)memory_info },
        { "cuMemcpyAsync", (void *)copy },
        { "cuMemsetD8Async", (void *)set },
        { "cuModuleLoadData", (void *)handle },
        { "cuModuleGetFunction", (void *)function },
        { "cuLaunchKernel", (void *)launch },
        { name, standin_multicast_call(name) ? standin_multicast_call(name) : (void *)refuse },
    };
    size_t i = 0;

    (void)abi, (void)flags, (void)status;
    while (strcmp(calls[i].name, name) != 0)
        i++;
    *address = calls[i].address;
    return 0;
}
