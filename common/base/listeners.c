#include "common/base/listeners.h"

#include "common/base/alloc.h"

void listeners_add(struct listeners *listeners, struct listener listener)
{
    /* The gaps that removals left are closed here, unless a caller is walking over them. */
    if (!listeners->calling) {
        size_t kept = 0;
        for (size_t i = 0; i < listeners->count; i++) {
            if (listeners->all[i].call) {
                listeners->all[kept++] = listeners->all[i];
            }
        }
        listeners->count = kept;
    }
    listeners->all = xreallocarray(listeners->all, listeners->count + 1, sizeof(listeners->all[0]));
    listeners->all[listeners->count++] = listener;
}

void listeners_remove(struct listeners *listeners, void *arg)
{
    for (size_t i = 0; i < listeners->count; i++) {
        if (listeners->all[i].arg == arg) {
            listeners->all[i].call = NULL;
        }
    }
}

struct listener_walk listeners_begin(struct listeners *listeners)
{
    listeners->calling++;
    return (struct listener_walk){.listeners = listeners, .count = listeners->count};
}

const struct listener *listeners_next(struct listener_walk *walk)
{
    while (walk->next < walk->count) {
        walk->current = walk->listeners->all[walk->next++];
        if (walk->current.call) {
            return &walk->current;
        }
    }
    walk->listeners->calling--;
    walk->listeners = NULL;
    return NULL;
}

void listeners_call(struct listeners *listeners)
{
    LISTENERS_EACH (listeners, listener) {
        listener->call(listener->arg);
    }
}

void listeners_clear(struct listeners *listeners)
{
    free(listeners->all);
    *listeners = (struct listeners){0};
}
