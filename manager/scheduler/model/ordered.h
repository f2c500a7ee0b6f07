/* An intrusive sorted set: a treap. Removal compares nothing, so an element's key may change just before it.
 * Zeroed sets are empty, and zeroed links are in no set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct ordered_link {
    struct ordered_link *parent; /* The root is its own. */
    struct ordered_link *child[2];
};

struct ordered {
    struct ordered_link *root;
    struct ordered_link *first;
};

typedef bool link_before_fn(const struct ordered_link *a, const struct ordered_link *b);

void ordered_add(struct ordered *set, struct ordered_link *link, link_before_fn *before);
/* Does nothing if the link is in no set. */
void ordered_remove(struct ordered *set, struct ordered_link *link);
struct ordered_link *ordered_next(const struct ordered_link *link);

static inline struct ordered_link *ordered_first(const struct ordered *set)
{
    return set->first;
}

static inline void *link_owner(const struct ordered_link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

#define ORDERED_OWNER(link, type, member) ((type *)link_owner(link, offsetof(type, member)))
#define ORDERED_FIRST(set, type, member) ORDERED_OWNER(ordered_first(set), type, member)
#define ORDERED_NEXT(item, type, member) ORDERED_OWNER(ordered_next(&(item)->member), type, member)
/* Declares `item`. The body must not change the set. */
#define ORDERED_EACH(set, type, member, item)                                                                \
    for (__typeof__(type) *(item) = ORDERED_FIRST(set, type, member); (item);                                \
         (item) = ORDERED_NEXT(item, type, member))
