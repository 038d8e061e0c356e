/* A stand-in for libcuda.so.1 that gets as far as a context, to test what goes wrong before one.
 *
 *   FAKE_CUDA_GPUS   how many GPUs it shows (1)
 *   FAKE_CUDA_INIT   the result of cuInit (0)
 *   FAKE_CUDA_MAJOR  their compute capability (9)
 *   FAKE_CUDA_STUCK  a call that never returns
 *
 * If CUDA_VISIBLE_DEVICES starts with MIG-N at cuInit, it shows instance N alone.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOT_SUPPORTED 801
#define ATTRIBUTE_PCI_BUS 33
#define ATTRIBUTE_MAJOR 75

int cuGetProcAddress_v2(const char *name, void **address, int abi, unsigned long long flags,
                        void *status);

static int setting(const char *name, int otherwise)
{
    const char *value = getenv(name);

    return value ? (int)strtol(value, NULL, 10) : otherwise;
}

static int instance;

static int init(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");

    if (visible && strncmp(visible, "MIG-", 4) == 0)
        instance = (int)strtol(visible + 4, NULL, 10);
    return setting("FAKE_CUDA_INIT", 0);
}

static int version(int *out)
{
    *out = 13000;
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
    *out = instance ? 1 : setting("FAKE_CUDA_GPUS", 1);
    return 0;
}

static int get(int *device, int ordinal)
{
    *device = ordinal;
    return 0;
}

static int name_of(char *out, int size, int device)
{
    (void)device;
    snprintf(out, (size_t)size, "Stand-in GPU%s", instance ? " MIG 1g.10gb" : "");
    return 0;
}

static int uuid_of(char *out, int device)
{
    memset(out, 0x10 + device + instance, 16);
    return 0;
}

static int attribute(int *out, int which, int device)
{
    *out = which == ATTRIBUTE_PCI_BUS ? 0x40 + device : 0;
    if (which == ATTRIBUTE_MAJOR)
        *out = setting("FAKE_CUDA_MAJOR", 9);
    return 0;
}

static int unsupported(void)
{
    return NOT_SUPPORTED;
}

static int stuck(void)
{
    sleep(3600);
    return NOT_SUPPORTED;
}

int cuGetProcAddress_v2(const char *name, void **address, int abi, unsigned long long flags,
                        void *status)
{
    const char *stuck_call = getenv("FAKE_CUDA_STUCK");
    const struct {
        const char *name;
        void *address;
    } calls[] = {
        { stuck_call ? stuck_call : "", (void *)stuck },
        { "cuInit", (void *)init },
        { "cuDriverGetVersion", (void *)version },
        { "cuGetErrorName", (void *)describe },
        { "cuGetErrorString", (void *)describe },
        { "cuDeviceGetCount", (void *)count },
        { "cuDeviceGet", (void *)get },
        { "cuDeviceGetName", (void *)name_of },
        { "cuDeviceGetUuid", (void *)uuid_of },
        { "cuDeviceGetAttribute", (void *)attribute },
        { name, (void *)unsupported },
    };
    size_t i = 0;

    (void)abi, (void)flags, (void)status;
    while (strcmp(calls[i].name, name) != 0)
        i++;
    *address = calls[i].address;
    return 0;
}
