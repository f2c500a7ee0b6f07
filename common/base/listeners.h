/* Those to tell, in the order they were added, when something happens. A zeroed set is empty. */
#pragma once

#include <stddef.h>

typedef void listener_fn(void *arg);

struct listener {
    /* Whoever owns the set knows which it holds. */
    union {
        listener_fn *call;
        void (*function)(void); /* Of another type. */
        const void *callbacks;
    };
    void *arg;
};

struct listeners {
    struct listener *all;
    size_t count;
    unsigned calling;
};

void listeners_add(struct listeners *listeners, struct listener listener);
/* Removes each that has this arg. */
void listeners_remove(struct listeners *listeners, void *arg);
/* For a set of plain functions. */
void listeners_call(struct listeners *listeners);
void listeners_clear(struct listeners *listeners);

struct listener_walk {
    struct listeners *listeners;
    size_t next;
    size_t count;
    struct listener current;
};
struct listener_walk listeners_begin(struct listeners *listeners);
/* NULL at the end. */
const struct listener *listeners_next(struct listener_walk *walk);

/* Declares `item`. The body must not leave the loop. It may add and remove listeners; those that it adds are
 * first told the next time. */
#define LISTENERS_EACH(set, item)                                                                            \
    for (struct listener_walk item##_walk = listeners_begin(set); item##_walk.listeners;)                    \
        for (const struct listener *(item); ((item) = listeners_next(&item##_walk));)
