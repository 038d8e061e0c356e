/* Memory that is freed all at once, and arrays that grow in it. */
#ifndef TPV_BASE_POOL_H
#define TPV_BASE_POOL_H

#include "common/base/util.h"

#include <stdbool.h>

struct tpv_block;

/* Starts zeroed. Lack of memory is remembered, so that one test can follow many additions. */
struct tpv_pool {
    struct tpv_block *blocks;
    bool exhausted;
};

/* Zeroed memory, or NULL. */
void *tpv_pool_alloc(struct tpv_pool *pool, size_t count, size_t size);

/* A copy that tpv_text_clean has made safe to show. It is "" for NULL, and without memory. */
const char *tpv_pool_text(struct tpv_pool *pool, const char *text);

void tpv_pool_free(struct tpv_pool *pool);

#define TPV_ARRAY(type)                                                                            \
    struct {                                                                                       \
        type *at;                                                                                  \
        int count;                                                                                 \
    }

#define TPV_FOR(item, array)                                                                       \
    for (typeof(*(array).at) *item = (array).at; item && item < (array).at + (array).count; item++)

/* Adds a value to an array that began empty. False without memory. */
#define TPV_PUSH(pool, array, ...)                                                                 \
    ({                                                                                             \
        const typeof(*(array).at) pushed = __VA_ARGS__;                                            \
        typeof((array).at) room =                                                                  \
            tpv_pool_room(pool, (array).at, (array).count, sizeof(typeof(pushed)));                \
        if (room)                                                                                  \
            ((array).at = room)[(array).count++] = pushed;                                         \
        room != NULL;                                                                              \
    })

/* For TPV_PUSH: the items, moved if need be so that one more fits; or NULL. */
void *tpv_pool_room(struct tpv_pool *pool, void *items, int count, size_t size);

#endif
