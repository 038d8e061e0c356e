#include "rank/device/multicast.h"

#include "rank/device/cuda_vmm.h"

#include <unistd.h>

#if CUDA_VERSION >= TPV_CUDA_MULTICAST

/* The oldest driver that we take lacks these, but such a one offers no multicast either. */
#define MULTICAST(err, name, ...)                                                                  \
    ({                                                                                             \
        const PFN_cuMulticast##name##_v12010 call =                                                \
            (PFN_cuMulticast##name##_v12010)tpv_cuda_symbol("cuMulticast" #name, 12010);           \
        tpv_trace_enter(TPV_CALL_OTHER, "cuMulticast" #name);                                      \
        tpv_cuda_result("cuMulticast" #name, call ? call(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED,  \
                        err);                                                                      \
    })

static int create(struct tpv_multicast *m, struct tpv_error *err)
{
    CUmulticastObjectProp kind = { .numDevices = (unsigned)m->ranks,
                                   .size = m->offer.bytes,
                                   .handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR };
    CUmemGenericAllocationHandle object = 0;

    if (MULTICAST(err, GetGranularity, &m->offer.granule, &kind,
                  CU_MULTICAST_GRANULARITY_RECOMMENDED) < 0)
        return -1;
    kind.size = m->offer.bytes = tpv_round_up(m->offer.bytes, m->offer.granule);
    if (MULTICAST(err, Create, &object, &kind) < 0)
        return -1;
    m->object = object;

    const int fd = tpv_cuda_handle_export(object, err);
    if (fd < 0 || tpv_loan_open(&m->loan, fd, err) < 0)
        return -1;
    memcpy(m->offer.name, m->loan.name, sizeof m->offer.name);
    return 0;
}

static int import(const struct tpv_device *dev, struct tpv_multicast *m, struct tpv_error *err)
{
    const int fd = tpv_loan_borrow(m->offer.name, dev->deadline, err);
    CUmemGenericAllocationHandle object = 0;
    const int rc = fd < 0 ? -1 : tpv_cuda_handle_import(fd, &object, err);

    if (fd >= 0)
        close(fd);
    m->object = object;
    return rc;
}

static int bind_memory(struct tpv_multicast *m, struct tpv_error *err)
{
    CUmemGenericAllocationHandle memory = m->memory;
    size_t bytes = m->offer.bytes;

    if (!memory && tpv_cuda_memory_create(&bytes, &memory, err) < 0)
        return -1;
    m->memory = memory;
    return MULTICAST(err, BindMem, m->object, 0, memory, 0, m->offer.bytes, 0);
}

int tpv_multicast_take(struct tpv_device *dev, struct tpv_multicast *m,
                       enum tpv_multicast_step step, struct tpv_error *err)
{
    CUdevice device;

    switch (step) {
    case TPV_MULTICAST_CREATE:
        return create(m, err);
    case TPV_MULTICAST_IMPORT:
        return import(dev, m, err);
    case TPV_MULTICAST_ADD:
        return TPV_CU(err, CtxGetDevice, &device) < 0
                   ? -1
                   : MULTICAST(err, AddDevice, m->object, device);
    case TPV_MULTICAST_BIND:
        return bind_memory(m, err);
    case TPV_MULTICAST_MAP:
        break;
    }
    if (tpv_cuda_handle_map(m->memory, m->offer.bytes, 0, &m->own, err) < 0)
        return -1;
    return tpv_cuda_handle_map(m->object, m->offer.bytes, m->offer.granule, &m->all, err);
}

#else

int tpv_multicast_take(struct tpv_device *dev, struct tpv_multicast *m,
                       enum tpv_multicast_step step, struct tpv_error *err)
{
    (void)dev, (void)m, (void)step;
    return tpv_fail(err, TPV_ID_UNSUPPORTED, "multicast needs a build with CUDA 12.1");
}

#endif
