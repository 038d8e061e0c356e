/* libcuda's multicast objects. An object is a file with a part for each GPU, and memory that is
 * bound to it is that part. */
#include "tests/standins/cluster/standin.h"

#include "kernels/multicast.h"

#include <cuda.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#define GRANULE ((size_t)1 << 21)
#define MEMORY 1000000 /* its handle; an object's is a descriptor */

/* How CUmulticastObjectProp begins, which the oldest cuda.h lacks. */
struct object_kind {
    unsigned numDevices;
    size_t size;
};

static int object, device, gpus;
static char *parts, *multicast_address;

static bool fault_is(const char *name)
{
    const char *fault = getenv("FAKE_MULTICAST");

    return fault && strcmp(fault, name) == 0;
}

static int granularity(size_t *out)
{
    *out = GRANULE;
    return 0;
}

static int adopt(CUmemGenericAllocationHandle *out, int fd)
{
    *out = (CUmemGenericAllocationHandle)(object = fd);
    gpus = (int)((size_t)lseek(fd, 0, SEEK_END) / GRANULE);
    parts = mmap(NULL, (size_t)gpus * GRANULE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return parts == MAP_FAILED;
}

static int create(CUmemGenericAllocationHandle *out, const struct object_kind *kind)
{
    static int tries;
    const int fd = memfd_create("multicast", 0);

    if (fault_is("late") && ++tries < 3)
        return CUDA_ERROR_SYSTEM_NOT_READY;
    if (fault_is("unsupported"))
        return CUDA_ERROR_NOT_SUPPORTED;
    return kind->size != GRANULE || ftruncate(fd, (off_t)(kind->numDevices * GRANULE)) ||
           adopt(out, fd);
}

static int export_handle(int *out, CUmemGenericAllocationHandle handle)
{
    *out = dup((int)handle);
    return 0;
}

static int import_handle(CUmemGenericAllocationHandle *out, void *fd)
{
    return adopt(out, dup((int)(uintptr_t)fd));
}

static int current_device(int *out)
{
    *out = standin_device;
    return 0;
}

static int add_device(CUmemGenericAllocationHandle handle, int added)
{
    device = added;
    return (int)handle != object;
}

static int create_memory(CUmemGenericAllocationHandle *out)
{
    *out = MEMORY;
    return 0;
}

static int bind_memory(void)
{
    if (fault_is("hang") && device == 1)
        sleep(3600);
    if (fault_is("crash") && device == 1)
        abort();
    return fault_is("unbound") ? CUDA_ERROR_INVALID_VALUE : 0;
}

static int reserve(void **out, size_t bytes)
{
    *out = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *out == MAP_FAILED;
}

static int map(char *address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle)
{
    if (handle != MEMORY) {
        multicast_address = address;
        return 0;
    }
    return mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, object,
                (off_t)(offset + (size_t)device * GRANULE)) == MAP_FAILED;
}

static int succeed(void)
{
    return 0;
}

static uint32_t *in_part(int gpu, const uint32_t *address)
{
    return (uint32_t *)(parts + (size_t)gpu * GRANULE +
                        ((const char *)address - multicast_address));
}

int standin_multicast_launch(const char *name, const void *untyped)
{
    const struct tpv_multicast_args *args = untyped;
    const bool stores = strcmp(name, "tpv_multicast_store") == 0;

    if (!stores && strcmp(name, "tpv_multicast_sum") != 0)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (fault_is("kernel"))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    for (uint64_t i = 0; i < args->count; i++) {
        if (!stores)
            args->to[i] = fault_is("sum") && i == 9;
        for (int gpu = 0; gpu < gpus; gpu++)
            if (!stores)
                args->to[i] += in_part(gpu, args->from)[i];
            else if (!(fault_is("store") && gpu == 0 && device == 1))
                in_part(gpu, args->to)[i] = args->from[i];
    }
    return 0;
}

void *standin_multicast_call(const char *name)
{
    static const struct {
        const char *name;
        void *address;
    } calls[] = {
        { "cuMulticastGetGranularity", (void *)granularity },
        { "cuMemGetAllocationGranularity", (void *)granularity },
        { "cuMulticastCreate", (void *)create },
        { "cuMemExportToShareableHandle", (void *)export_handle },
        { "cuMemImportFromShareableHandle", (void *)import_handle },
        { "cuCtxGetDevice", (void *)current_device },
        { "cuMulticastAddDevice", (void *)add_device },
        { "cuMemCreate", (void *)create_memory },
        { "cuMulticastBindMem", (void *)bind_memory },
        { "cuMemAddressReserve", (void *)reserve },
        { "cuMemMap", (void *)map },
        { "cuMemSetAccess", (void *)succeed },
    };

    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(calls[i].name, name) == 0)
            return calls[i].address;
    return NULL;
}
