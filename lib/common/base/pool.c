#include "common/base/pool.h"

#include "common/base/text.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct tpv_block {
    struct tpv_block *next;
    _Alignas(max_align_t) char bytes[];
};

void *tpv_pool_alloc(struct tpv_pool *pool, size_t count, size_t size)
{
    struct tpv_block *block =
        count > SIZE_MAX / 2 / size ? NULL : calloc(1, sizeof *block + count * size);

    if (!block) {
        pool->exhausted = true;
        return NULL;
    }
    block->next = pool->blocks;
    pool->blocks = block;
    return block->bytes;
}

const char *tpv_pool_text(struct tpv_pool *pool, const char *text)
{
    char *copy = text && *text ? tpv_pool_alloc(pool, strlen(text) + 1, 1) : NULL;

    if (!copy)
        return "";
    memcpy(copy, text, strlen(text) + 1);
    tpv_text_clean(copy);
    return copy;
}

/* An array's room is its count, rounded up to a power of two. */
void *tpv_pool_room(struct tpv_pool *pool, void *items, int count, size_t size)
{
    if (count & (count - 1))
        return items;

    void *moved = tpv_pool_alloc(pool, count ? 2 * (size_t)count : 1, size);
    return moved && count ? memcpy(moved, items, (size_t)count * size) : moved;
}

void tpv_pool_free(struct tpv_pool *pool)
{
    for (struct tpv_block *block; (block = pool->blocks); free(block))
        pool->blocks = block->next;
    pool->exhausted = false;
}
