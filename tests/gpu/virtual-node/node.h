/* One real GPU shown as a node of VIRTUAL_GPUS, joined by an NVSwitch: see tests/gpu/node.sh. */
#ifndef TPV_TESTS_GPU_VIRTUAL_NODE_NODE_H
#define TPV_TESTS_GPU_VIRTUAL_NODE_NODE_H

#include <dlfcn.h>
#include <stdlib.h>

/* The path of the vendor's library that this one stands in front of. */
#ifndef REAL_LIBRARY
#define REAL_LIBRARY ""
#endif

#define MOST_GPUS 14

static inline int virtual_gpus(void)
{
    const char *text = getenv("VIRTUAL_GPUS");

    return text ? (int)strtol(text, NULL, 10) : 8;
}

static inline int bus_of(int gpu)
{
    return 0x18 + 0x10 * gpu;
}

/* A GPU's UUID begins with its number. */
static inline int gpu_of_uuid(const char *uuid)
{
    return (int)strtol(uuid + sizeof "GPU", NULL, 16);
}

static inline void *real_symbol(const char *name)
{
    return dlsym(dlopen(REAL_LIBRARY, RTLD_NOW), name);
}

#endif
