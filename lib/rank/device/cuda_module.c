#include "rank/device/cuda_module.h"

#include <pthread.h>
#include <stdlib.h>

/* Made by kernels/embed.sh; ends with a NULL name. */
extern const struct tpv_image {
    const char *name;
    const void *fatbin;
} tpv_images[];

/* A module or a function. They last as long as their context, which is as long as the process. */
struct loaded {
    struct loaded *next;
    CUcontext context;
    void *handle;
    char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct loaded *modules, *functions;

static void *recall(const struct loaded *list, CUcontext context, const char *name)
{
    for (; list; list = list->next)
        if (list->context == context && strcmp(list->name, name) == 0)
            return list->handle;
    return NULL;
}

static int remember(struct loaded **list, CUcontext context, const char *name, void *handle,
                    struct tpv_error *err)
{
    struct loaded *entry = malloc(sizeof *entry + strlen(name) + 1);

    if (!entry)
        return tpv_fail_memory(err);
    *entry = (struct loaded){ .next = *list, .context = context, .handle = handle };
    memcpy(entry->name, name, strlen(name) + 1);
    *list = entry;
    return 0;
}

static int load_module(CUcontext context, const char *name, CUmodule *out, struct tpv_error *err)
{
    const struct tpv_image *image = tpv_images;

    *out = recall(modules, context, name);
    if (*out)
        return 0;
    while (image->name && strcmp(image->name, name) != 0)
        image++;
    if (!image->name)
        return tpv_fail_bug(err, "kernels/%s.cu is not in this build", name);
    if (TPV_CU(err, ModuleLoadData, out, image->fatbin) < 0)
        return -1;
    return remember(&modules, context, name, *out, err);
}

static int load_function(CUcontext context, const struct tpv_kernel *kernel, CUfunction *out,
                         struct tpv_error *err)
{
    CUmodule module;

    if (load_module(context, kernel->module, &module, err) < 0 ||
        TPV_CU(err, ModuleGetFunction, out, module, kernel->name) < 0)
        return -1;
    return remember(&functions, context, kernel->name, *out, err);
}

int tpv_cuda_function(CUcontext context, const struct tpv_kernel *kernel, CUfunction *out,
                      struct tpv_error *err)
{
    int rc = 0;

    pthread_mutex_lock(&lock);
    *out = recall(functions, context, kernel->name);
    if (!*out) {
        tpv_trace_starting(1); /* a card newer than the build compiles the PTX now */
        rc = load_function(context, kernel, out, err);
        tpv_trace_starting(-1);
    }
    pthread_mutex_unlock(&lock);
    return rc;
}
