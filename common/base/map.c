#include "common/base/map.h"

#include <string.h>

#include "common/base/containers.h"

struct map_entry {
    UT_hash_handle hh;
    void *value;
    char key[];
};

static struct map_entry *find(const struct map *map, const char *key)
{
    struct map_entry *entry = NULL;
    if (key) {
        HASH_FIND_STR(map->entries, key, entry);
    }
    return entry;
}

void *map_get(const struct map *map, const char *key)
{
    struct map_entry *entry = find(map, key);
    return entry ? entry->value : NULL;
}

const char *map_put(struct map *map, const char *key, void *value)
{
    struct map_entry *entry = find(map, key);
    if (!entry) {
        size_t length = strlen(key);
        entry = xmalloc(sizeof(*entry) + length + 1);
        memcpy(entry->key, key, length + 1);
        HASH_ADD_KEYPTR(hh, map->entries, entry->key, length, entry);
    }
    entry->value = value;
    return entry->key;
}

void *map_remove(struct map *map, const char *key)
{
    struct map_entry *entry = find(map, key);
    if (!entry) {
        return NULL;
    }
    void *value = entry->value;
    HASH_DEL(map->entries, entry);
    free(entry);
    return value;
}

size_t map_size(const struct map *map)
{
    return HASH_COUNT(map->entries);
}

void map_clear(struct map *map, void (*free_value)(void *))
{
    struct map_entry *entry = map->entries;
    HASH_CLEAR(hh, map->entries);
    while (entry) {
        struct map_entry *next = entry->hh.next;
        if (free_value) {
            free_value(entry->value);
        }
        free(entry);
        entry = next;
    }
}

struct map_cursor map_begin(const struct map *map)
{
    return (struct map_cursor){.next = map->entries};
}

bool map_next(struct map_cursor *cursor)
{
    struct map_entry *entry = cursor->next;
    if (entry) {
        *cursor = (struct map_cursor){.next = entry->hh.next, .key = entry->key, .value = entry->value};
    }
    return entry != NULL;
}
