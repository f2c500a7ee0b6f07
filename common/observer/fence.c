#include "common/observer/fence.h"

#include "common/base/log.h"
#include "common/base/metrics.h"

enum {
    RETRY_MS = 250,
    /* A copy that finished a moment ago must keep its result, so the delete names the version that was seen
     * unfinished. One whose status never rests must still stop. */
    CAREFUL_TRIES = 2,
};

static const struct metric fenced_total = {"davit_agent_fenced_total", METRIC_COUNTER,
                                           "Copies stopped because the lease from the manager ran out."};

struct stop {
    struct fence *fence;
    char *path;
    struct kube_call *call;
    unsigned conflicts;
    bool done;
    bool complained;
};

struct fence {
    struct kube_api *api;
    const struct clock *clock;
    const struct attempts *attempts;
    struct timer *timer;
    int64_t ends_ms;
    struct map stops; /* By the copy's UID. */
};

static void stop_free(void *pointer)
{
    struct stop *stop = pointer;
    kube_cancel(stop->call);
    free(stop->path);
    free(stop);
}

static void on_deleted(void *arg, const struct kube_reply *reply)
{
    struct stop *stop = arg;
    stop->call = NULL;
    if (!reply->err) {
        stop->done = true;
        metric_add(&fenced_total, NULL, 1);
        log_warn("stopped a copy, because the lease from the manager ran out", "copy", stop->path);
    } else if (reply->err->code == ERROR_NOT_FOUND) {
        stop->done = true;
    } else if (reply->err->code == ERROR_CONFLICT) {
        stop->conflicts++;
    } else if (!stop->complained) {
        stop->complained = true;
        log_error("cannot stop a fenced copy, so it may run twice", "copy", stop->path, "error",
                  reply->err->message);
    }
}

static void send_delete(struct stop *stop, const struct copy *copy)
{
    json_auto_t *options = kube_delete_options(copy->uid);
    if (stop->conflicts < CAREFUL_TRIES) {
        jx_set(options, "preconditions.resourceVersion", jx_text(copy->version));
    }
    struct kube_request request = {.method = "DELETE", .path = copy->path, .body = options};
    stop->call = kube_call(stop->fence->api, &request, on_deleted, stop);
}

static void condemn_all(struct fence *fence)
{
    MAP_EACH (&fence->attempts->fenced, at) {
        if (!map_get(&fence->stops, at.key)) {
            struct stop *stop = NEW(struct stop);
            *stop = (struct stop){.fence = fence, .path = xstrdup(((const struct copy *)at.value)->path)};
            map_put(&fence->stops, at.key, stop);
        }
    }
}

static void review(void *arg)
{
    struct fence *fence = arg;
    int64_t left_ms = fence->ends_ms - clock_now_ms(fence->clock);
    if (left_ms <= 0) {
        condemn_all(fence);
    }
    MAP_EACH (&fence->stops, at) {
        struct stop *stop = at.value;
        const struct copy *copy = map_get(&fence->attempts->fenced, at.key);
        if (!stop->call && !copy) {
            stop_free(map_remove(&fence->stops, at.key));
        } else if (!stop->call && !stop->done) {
            send_delete(stop, copy);
        }
    }
    if (map_size(&fence->stops) > 0) {
        timer_start(fence->timer, RETRY_MS);
    } else if (left_ms > 0) {
        timer_start(fence->timer, left_ms);
    }
}

struct fence *fence_new(struct kube_api *api, const struct clock *clock, const struct attempts *attempts)
{
    struct fence *fence = NEW(struct fence);
    *fence = (struct fence){
        .api = api, .clock = clock, .attempts = attempts, .timer = timer_new(clock, review, fence)};
    fence_renew(fence, clock_now_ms(clock) + FENCE_START_GRACE_MS);
    return fence;
}

void fence_free(struct fence *fence)
{
    if (fence) {
        map_clear(&fence->stops, stop_free);
        timer_free(fence->timer);
        free(fence);
    }
}

void fence_renew(struct fence *fence, int64_t ends_ms)
{
    fence->ends_ms = ends_ms;
    if (map_size(&fence->stops) == 0) {
        timer_start(fence->timer, ends_ms - clock_now_ms(fence->clock));
    }
}

void fence_notice(struct fence *fence)
{
    if (map_size(&fence->attempts->fenced) > 0) {
        timer_ensure(fence->timer, 0);
    }
}
