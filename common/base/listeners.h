/* Callbacks to run, in the order they were added, when something happens. A zeroed set is empty. */
#pragma once

#include <stddef.h>

struct listener {
    void (*call)(void *arg);
    void *arg;
};

struct listeners {
    struct listener *all;
    size_t count;
    unsigned calling;
};

void listeners_add(struct listeners *listeners, void (*call)(void *arg), void *arg);
/* Removes each that has this arg. */
void listeners_remove(struct listeners *listeners, void *arg);
/* A callback may add and remove listeners; those that it adds are first called the next time. */
void listeners_call(struct listeners *listeners);
void listeners_clear(struct listeners *listeners);
