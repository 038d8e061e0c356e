#include "common/base/map.h"

#include <search.h>
#include <string.h>

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct tpv_entry *)a)->key, ((const struct tpv_entry *)b)->key);
}

struct tpv_entry *tpv_map_find(const struct tpv_map *map, const char *key)
{
    struct tpv_entry **found = tfind(&(struct tpv_entry){ key }, &map->tree, compare_keys);

    return found ? *found : NULL;
}

struct tpv_entry *tpv_map_at(struct tpv_map *map, const char *key)
{
    struct tpv_entry *entry = tpv_map_find(map, key);

    if (entry)
        return entry;
    entry = tpv_pool_alloc(&map->pool, 1, sizeof *entry + strlen(key) + 1);
    if (entry)
        entry->key = memcpy(entry + 1, key, strlen(key) + 1);
    if (!entry || !tsearch(entry, &map->tree, compare_keys)) {
        map->pool.exhausted = true;
        map->spare = (struct tpv_entry){ "" };
        return &map->spare;
    }
    *(map->last ? &map->last->next : &map->first) = entry;
    map->count++;
    return map->last = entry;
}

static void leave_to_pool(void *entry)
{
    (void)entry;
}

void tpv_map_free(struct tpv_map *map)
{
    tdestroy(map->tree, leave_to_pool);
    tpv_pool_free(&map->pool);
    *map = (struct tpv_map){ 0 };
}
