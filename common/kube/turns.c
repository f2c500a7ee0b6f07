#include "common/kube/turns.h"

#include <string.h>

#include "common/base/containers.h"

/* It exists while it has turns. */
struct lane {
    const char *namespace; /* NULL for the lazy lane. */
    struct turn *waiting;
    size_t running;
    struct lane *prev, *next;
};

static struct lane *lane_for(struct turns *turns, const char *path)
{
    static const char marker[] = "/namespaces/";
    const char *start = strstr(path, marker);
    start = start ? start + strlen(marker) : "";
    AUTO_FREE char *namespace = xstrndup(start, strcspn(start, "/?"));
    struct lane *lane = map_get(&turns->lanes, namespace);
    if (!lane) {
        lane = NEW(struct lane);
        lane->namespace = map_put(&turns->lanes, namespace, lane);
        DL_APPEND(turns->order, lane);
    }
    return lane;
}

void turns_add(struct turns *turns, struct turn *turn, const char *path, bool lazy, int64_t now_ms)
{
    if (lazy && !turns->lazy) {
        turns->lazy = NEW(struct lane);
    }
    *turn = (struct turn){.lane = lazy ? turns->lazy : lane_for(turns, path), .since_ms = now_ms};
    DL_APPEND(turn->lane->waiting, turn);
    turns->normal += !lazy;
}

static struct lane *choose_lane(struct turns *turns, int64_t now_ms)
{
    struct lane *lazy = turns->lazy;
    bool lazy_ready = lazy && lazy->waiting && lazy->running < TURNS_AT_ONCE_LAZY;
    if (lazy_ready &&
        now_ms - lazy->waiting->since_ms >= (lazy->running ? TURNS_LAZY_OVERDUE_MS : TURNS_LAZY_WAIT_MS)) {
        return lazy;
    }
    bool normal_waits = false;
    struct lane *lane = NULL;
    DL_FOREACH (turns->order, lane) {
        normal_waits |= lane->waiting != NULL;
        if (lane->waiting && lane->running < TURNS_AT_ONCE_PER_LANE) {
            DL_DELETE(turns->order, lane);
            DL_APPEND(turns->order, lane);
            return lane;
        }
    }
    return lazy_ready && !normal_waits ? lazy : NULL;
}

struct turn *turns_next(struct turns *turns, int64_t now_ms)
{
    struct lane *lane = turns->running < TURNS_AT_ONCE ? choose_lane(turns, now_ms) : NULL;
    if (!lane) {
        return NULL;
    }
    struct turn *turn = lane->waiting;
    DL_DELETE(lane->waiting, turn);
    turn->running = true;
    lane->running++;
    turns->running++;
    return turn;
}

void turns_put_back(struct turns *turns, struct turn *turn)
{
    turn->running = false;
    turn->lane->running--;
    turns->running--;
    DL_PREPEND(turn->lane->waiting, turn);
}

void turns_remove(struct turns *turns, struct turn *turn)
{
    struct lane *lane = turn->lane;
    if (!lane) {
        return;
    }
    if (turn->running) {
        turns_put_back(turns, turn);
    }
    DL_DELETE(lane->waiting, turn);
    turn->lane = NULL;
    turns->normal -= lane != turns->lazy;
    if (lane->waiting || lane->running) {
        return;
    }
    if (lane == turns->lazy) {
        turns->lazy = NULL;
    } else {
        DL_DELETE(turns->order, lane);
        map_remove(&turns->lanes, lane->namespace);
    }
    free(lane);
}
