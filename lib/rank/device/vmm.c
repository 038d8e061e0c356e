/* Memory that is shared by descriptor, on either back end. */
#include "rank/device/ops.h"

#include "rank/device/loan.h"

#include <stdlib.h>
#include <unistd.h>

struct tpv_vmm_block {
    struct tpv_vmm_block *next;
    void *base;
    size_t bytes;
    struct tpv_loan loan;
};

int tpv_device_alloc_vmm(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err)
{
    struct tpv_vmm_block *block = calloc(1, sizeof *block);

    *out = NULL;
    if (!block)
        return tpv_fail_memory(err);
    block->bytes = bytes;

    const int fd = dev->ops->vmm_create(dev, &block->bytes, err);
    if (fd < 0 || tpv_loan_open(&block->loan, fd, err) < 0) {
        free(block);
        return -1;
    }
    if (dev->ops->vmm_map(dev, fd, block->bytes, &block->base, err) < 0) {
        tpv_loan_close(&block->loan);
        free(block);
        return -1;
    }
    block->next = dev->vmm_blocks;
    dev->vmm_blocks = block;
    *out = block->base;
    return 0;
}

static struct tpv_vmm_block **block_holding(struct tpv_device *dev, const void *memory)
{
    struct tpv_vmm_block **link = &dev->vmm_blocks;

    while (*link && (uintptr_t)memory - (uintptr_t)(*link)->base >= (*link)->bytes)
        link = &(*link)->next;
    return link;
}

static void free_block(struct tpv_device *dev, struct tpv_vmm_block **link)
{
    struct tpv_vmm_block *block = *link;

    *link = block->next;
    dev->ops->vmm_unmap(dev, block->base, block->bytes);
    tpv_loan_close(&block->loan);
    free(block);
}

bool tpv_vmm_free(struct tpv_device *dev, void *memory)
{
    struct tpv_vmm_block **link = block_holding(dev, memory);
    const bool found = *link;

    if (found)
        free_block(dev, link);
    return found;
}

void tpv_vmm_free_all(struct tpv_device *dev)
{
    while (dev->vmm_blocks)
        free_block(dev, &dev->vmm_blocks);
}

bool tpv_vmm_describe(struct tpv_device *dev, const void *memory, struct tpv_ipc_handle *out)
{
    const struct tpv_vmm_block *block = *block_holding(dev, memory);

    if (!block)
        return false;
    memcpy(out->vendor, block->loan.name, sizeof block->loan.name);
    out->base = (uintptr_t)block->base;
    out->bytes = block->bytes;
    out->vmm = true;
    return true;
}

int tpv_vmm_import(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void **out,
                   struct tpv_error *err)
{
    const int fd = tpv_loan_borrow((const char *)handle->vendor, dev->deadline, err);
    const int rc = fd < 0 ? -1 : dev->ops->vmm_map(dev, fd, handle->bytes, out, err);

    if (fd >= 0)
        close(fd);
    return rc;
}
