/* Entries by a key of text, in the order in which they were made. */
#ifndef TPV_BASE_MAP_H
#define TPV_BASE_MAP_H

#include "common/base/pool.h"

struct tpv_entry {
    const char *key;
    double value;           /* the caller's */
    TPV_ARRAY(int) members; /* the caller's, in the map's pool */
    void *data;             /* the caller's */
    struct tpv_entry *next;
};

/* Starts zeroed. */
struct tpv_map {
    struct tpv_pool pool;
    struct tpv_entry *first, *last, spare;
    int count;
    void *tree;
};

/* The key's entry, which starts zeroed. Without memory it is one that is not kept, and the pool is
 * marked exhausted. */
struct tpv_entry *tpv_map_at(struct tpv_map *map, const char *key);

/* NULL where there is none. */
struct tpv_entry *tpv_map_find(const struct tpv_map *map, const char *key);

void tpv_map_free(struct tpv_map *map);

#define TPV_FOR_ENTRY(entry, map)                                                                  \
    for (struct tpv_entry *entry = (map).first; entry; entry = entry->next)

#endif
