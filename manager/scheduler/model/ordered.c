#include "manager/scheduler/model/ordered.h"

#include "manager/scheduler/model/values.h"

/* The address shapes the tree, and never the order. */
static uint64_t weight(const struct ordered_link *link)
{
    return hash_mix(0, (uintptr_t)link);
}

static struct ordered_link *parent_of(const struct ordered_link *link)
{
    return link->parent == link ? NULL : link->parent;
}

/* Puts `heir`, which may be NULL, where `link` hangs. */
static void replace(struct ordered *set, const struct ordered_link *link, struct ordered_link *heir)
{
    struct ordered_link *parent = parent_of(link);
    if (parent) {
        parent->child[parent->child[1] == link] = heir;
    } else {
        set->root = heir;
    }
    if (heir) {
        heir->parent = parent ? parent : heir;
    }
}

static void rotate_up(struct ordered *set, struct ordered_link *link)
{
    struct ordered_link *parent = link->parent;
    bool side = parent->child[1] == link;
    struct ordered_link *inner = link->child[!side];
    replace(set, parent, link);
    parent->child[side] = inner;
    if (inner) {
        inner->parent = parent;
    }
    link->child[!side] = parent;
    parent->parent = link;
}

void ordered_add(struct ordered *set, struct ordered_link *link, link_before_fn *before)
{
    *link = (struct ordered_link){.parent = link};
    struct ordered_link **slot = &set->root;
    /* Jobs are admitted in order, so each new reservation is the lowest so far. */
    if (set->first && before(link, set->first)) {
        link->parent = set->first;
        slot = &set->first->child[0];
    }
    while (*slot) {
        link->parent = *slot;
        slot = &(*slot)->child[!before(link, *slot)];
    }
    *slot = link;
    if (!set->first || set->first->child[0] == link) {
        set->first = link;
    }
    while (parent_of(link) && weight(link) > weight(link->parent)) {
        rotate_up(set, link);
    }
}

void ordered_remove(struct ordered *set, struct ordered_link *link)
{
    if (!link->parent) {
        return;
    }
    if (set->first == link) {
        set->first = ordered_next(link);
    }
    while (link->child[0] && link->child[1]) {
        rotate_up(set, link->child[weight(link->child[1]) > weight(link->child[0])]);
    }
    replace(set, link, link->child[0] ? link->child[0] : link->child[1]);
    *link = (struct ordered_link){0};
}

static struct ordered_link *leftmost(struct ordered_link *link)
{
    while (link && link->child[0]) {
        link = link->child[0];
    }
    return link;
}

struct ordered_link *ordered_next(const struct ordered_link *link)
{
    if (link->child[1]) {
        return leftmost(link->child[1]);
    }
    while (parent_of(link) && link->parent->child[1] == link) {
        link = link->parent;
    }
    return parent_of(link);
}
