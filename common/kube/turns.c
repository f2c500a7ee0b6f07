#include "common/kube/turns.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/base/text.h"

/* A namespace or a resource. It exists while it has lanes. */
struct share {
    const char *key;
    size_t lanes;
    size_t running;
    int64_t held_until_ms;
};

/* It exists while it has turns. */
struct turn_lane {
    const char *key;
    struct share *resource;
    struct share *namespace; /* NULL for a lazy lane. */
    struct turn *waiting;
    size_t running;
    struct turn_lane *prev, *next;
};

static struct share *share_join(struct turns *turns, const char *key)
{
    struct share *share = map_get(&turns->shares, key);
    if (!share) {
        share = NEW(struct share);
        share->key = map_put(&turns->shares, key, share);
    }
    share->lanes++;
    return share;
}

static void share_leave(struct turns *turns, struct share *share)
{
    if (share && --share->lanes == 0) {
        free(map_remove(&turns->shares, share->key));
    }
}

static const char *skip_segment(const char *path)
{
    return *path == '/' ? path + 1 + strcspn(path + 1, "/?") : path;
}

static struct turn_lane *lane_for(struct turns *turns, const char *path, bool lazy)
{
    const char *api_end = skip_segment(skip_segment(text_starts(path, "/apis/") ? skip_segment(path) : path));
    const char *scope_end =
        text_starts(api_end, "/namespaces/") ? skip_segment(skip_segment(api_end)) : api_end;
    AUTO_FREE char *resource = xasprintf("%.*s%.*s", (int)(api_end - path), path,
                                         (int)(skip_segment(scope_end) - scope_end), scope_end);
    AUTO_FREE char *namespace = xstrndup(api_end, (size_t)(scope_end - api_end));
    AUTO_FREE char *key = xasprintf("%s %s", resource, lazy ? "lazy" : namespace);
    struct turn_lane *lane = map_get(&turns->lanes, key);
    if (!lane) {
        lane = NEW(struct turn_lane);
        lane->key = map_put(&turns->lanes, key, lane);
        lane->resource = share_join(turns, resource);
        lane->namespace = lazy ? NULL : share_join(turns, namespace);
        struct turn_lane **list = lazy ? &turns->lazy : &turns->order;
        DL_APPEND(*list, lane);
    }
    return lane;
}

void turns_add(struct turns *turns, struct turn *turn, const char *path, bool lazy, int64_t now_ms)
{
    *turn = (struct turn){.lane = lane_for(turns, path, lazy), .since_ms = now_ms};
    DL_APPEND(turn->lane->waiting, turn);
    turns->normal += !lazy;
}

static bool is_due(const struct turn_lane *lane, int64_t now_ms)
{
    return lane->waiting && lane->resource->held_until_ms <= now_ms;
}

/* The lazy lane whose first request has waited longest; with `busy`, only if that is long enough. */
static struct turn_lane *choose_lazy(const struct turns *turns, bool busy, int64_t now_ms)
{
    struct turn_lane *oldest = NULL;
    struct turn_lane *lane = NULL;
    DL_FOREACH (turns->running_lazy < (size_t)2 * TURNS_AT_ONCE_LAZY ? turns->lazy : NULL, lane) {
        int64_t patience_ms = lane->running ? TURNS_LAZY_OVERDUE_MS : TURNS_LAZY_WAIT_MS;
        if (is_due(lane, now_ms) && lane->running < TURNS_AT_ONCE_LAZY &&
            (!busy || now_ms - lane->waiting->since_ms >= patience_ms) &&
            (!oldest || lane->waiting->since_ms < oldest->waiting->since_ms)) {
            oldest = lane;
        }
    }
    return oldest;
}

static struct turn_lane *choose_lane(struct turns *turns, int64_t now_ms)
{
    struct turn_lane *lane = choose_lazy(turns, true, now_ms);
    if (lane) {
        return lane;
    }
    bool normal_waits = false;
    DL_FOREACH (turns->order, lane) {
        normal_waits |= is_due(lane, now_ms);
        if (is_due(lane, now_ms) && lane->namespace->running < TURNS_AT_ONCE_PER_SHARE &&
            lane->resource->running < TURNS_AT_ONCE_PER_SHARE) {
            DL_DELETE(turns->order, lane);
            DL_APPEND(turns->order, lane);
            return lane;
        }
    }
    return normal_waits ? NULL : choose_lazy(turns, false, now_ms);
}

static void set_running(struct turns *turns, struct turn *turn, bool running)
{
    struct turn_lane *lane = turn->lane;
    size_t *counts[] = {&turns->running, &lane->running, &lane->resource->running,
                        lane->namespace ? &lane->namespace->running : &turns->running_lazy};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        *counts[i] = running ? *counts[i] + 1 : *counts[i] - 1;
    }
    turn->running = running;
}

struct turn *turns_next(struct turns *turns, int64_t now_ms)
{
    struct turn_lane *lane = turns->running < TURNS_AT_ONCE ? choose_lane(turns, now_ms) : NULL;
    if (!lane) {
        return NULL;
    }
    struct turn *turn = lane->waiting;
    DL_DELETE(lane->waiting, turn);
    set_running(turns, turn, true);
    return turn;
}

void turns_put_back(struct turns *turns, struct turn *turn, int64_t until_ms)
{
    struct share *resource = turn->lane->resource;
    resource->held_until_ms = until_ms > resource->held_until_ms ? until_ms : resource->held_until_ms;
    set_running(turns, turn, false);
    DL_PREPEND(turn->lane->waiting, turn);
}

void turns_remove(struct turns *turns, struct turn *turn)
{
    struct turn_lane *lane = turn->lane;
    if (!lane) {
        return;
    }
    if (turn->running) {
        turns_put_back(turns, turn, 0);
    }
    DL_DELETE(lane->waiting, turn);
    turn->lane = NULL;
    turns->normal -= lane->namespace != NULL;
    if (lane->waiting || lane->running) {
        return;
    }
    struct turn_lane **list = lane->namespace ? &turns->order : &turns->lazy;
    DL_DELETE(*list, lane);
    share_leave(turns, lane->resource);
    share_leave(turns, lane->namespace);
    free(map_remove(&turns->lanes, lane->key));
}
