#include "common/base/listeners.h"

#include "common/base/alloc.h"

void listeners_add(struct listeners *listeners, void (*call)(void *arg), void *arg)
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
    listeners->all[listeners->count++] = (struct listener){call, arg};
}

void listeners_remove(struct listeners *listeners, void *arg)
{
    for (size_t i = 0; i < listeners->count; i++) {
        if (listeners->all[i].arg == arg) {
            listeners->all[i].call = NULL;
        }
    }
}

void listeners_call(struct listeners *listeners)
{
    listeners->calling++;
    for (size_t i = 0, count = listeners->count; i < count; i++) {
        if (listeners->all[i].call) {
            listeners->all[i].call(listeners->all[i].arg);
        }
    }
    listeners->calling--;
}

void listeners_clear(struct listeners *listeners)
{
    free(listeners->all);
    *listeners = (struct listeners){0};
}
