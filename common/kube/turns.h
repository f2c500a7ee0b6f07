/* Decides which waiting request is sent next. Namespaces take turns, and no namespace or resource gets every
 * connection, so one whose requests are many, slow or refused delays no other. It does no I/O. */
#pragma once

#include <stdint.h>

#include "common/base/map.h"

enum {
    TURNS_AT_ONCE = 16,
    TURNS_AT_ONCE_PER_SHARE = 12, /* For one namespace, and for one resource. */
    TURNS_AT_ONCE_LAZY = 4,       /* For one resource; twice that for all. */
    /* While normal requests wait, lazy ones go singly from this age, and in full from the next. */
    TURNS_LAZY_WAIT_MS = 3000,
    TURNS_LAZY_OVERDUE_MS = 30000,
};

struct turn_lane;

/* Part of a request. */
struct turn {
    struct turn_lane *lane;
    int64_t since_ms;
    bool running;
    struct turn *prev, *next;
};

/* A zeroed one is empty. It holds no memory while it is. */
struct turns {
    struct map lanes;  /* By resource and namespace. */
    struct map shares; /* By either. */
    struct turn_lane *order;
    struct turn_lane *lazy;
    size_t running;
    size_t running_lazy;
    size_t normal; /* Waiting or running. */
};

/* `path` is the request's. */
void turns_add(struct turns *turns, struct turn *turn, const char *path, bool lazy, int64_t now_ms);
/* Marks the next one as running; NULL if none may run now. */
struct turn *turns_next(struct turns *turns, int64_t now_ms);
/* A running one goes back to the head of its lane, and none of its resource runs before that time. */
void turns_put_back(struct turns *turns, struct turn *turn, int64_t until_ms);
/* Accepts one that was never added, or is already removed. */
void turns_remove(struct turns *turns, struct turn *turn);
