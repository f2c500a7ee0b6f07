/* A map from strings to pointers, in insertion order. A zeroed map is empty. It copies keys and borrows
 * values. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct map_entry;
struct map {
    struct map_entry *entries;
};

/* NULL if absent, or if the key is NULL. */
void *map_get(const struct map *map, const char *key);
/* Returns the map's own copy of the key, which lives until the key is removed. */
const char *map_put(struct map *map, const char *key, void *value);
/* Returns the value that the key had, or NULL. */
void *map_remove(struct map *map, const char *key);
size_t map_size(const struct map *map);
/* free_value may be NULL. */
void map_clear(struct map *map, void (*free_value)(void *));

struct map_cursor {
    struct map_entry *next;
    const char *key;
    void *value;
};
struct map_cursor map_begin(const struct map *map);
bool map_next(struct map_cursor *cursor);

/* Declares `at`, with at.key and at.value. The body may remove the current entry, and no other. */
#define MAP_EACH(map, at) for (struct map_cursor at = map_begin(map); map_next(&(at));)
