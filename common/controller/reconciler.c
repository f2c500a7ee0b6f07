#include "common/controller/reconciler.h"

#include <assert.h>

#include "common/base/containers.h"
#include "common/base/map.h"
#include "common/base/timestamp.h"

enum {
    PASSES_PER_TURN = 32, /* Then the loop may serve webhooks. */
    TURN_MS = 2,          /* Or sooner, where objects are large. */
    RETRY_BASE_MS = 20,
    RETRY_MAX_MS = 10000,
};

/* Exists only while its key is due, waiting or calling. */
struct item {
    struct reconciler *reconciler;
    const char *key;
    struct timer *timer;
    int64_t wake_ms;
    struct kube_call *call;
    reconcile_reply_fn *on_reply;
    unsigned failures;
    bool due;
    bool touched_in_call;
    bool reading;
    bool unsatisfied;
    struct item *prev, *next;
};

struct reconciler {
    const struct clock *clock;
    reconcile_fn *reconcile;
    void *arg;
    struct map items;
    struct item *queue;
    struct item *current; /* Whose reconcile is running. */
    struct timer *turn;
};

static struct item *item_for(struct reconciler *reconciler, const char *key)
{
    struct item *item = map_get(&reconciler->items, key);
    if (!item) {
        item = NEW(struct item);
        item->reconciler = reconciler;
        item->key = map_put(&reconciler->items, key, item);
    }
    return item;
}

static void item_free(void *pointer)
{
    struct item *item = pointer;
    kube_cancel(item->call);
    timer_free(item->timer);
    free(item);
}

static void make_due(void *arg)
{
    struct item *item = arg;
    struct reconciler *reconciler = item->reconciler;
    if (item->call) {
        item->touched_in_call = true;
    } else if (!item->due) {
        item->due = true;
        DL_APPEND(reconciler->queue, item);
        timer_ensure(reconciler->turn, 0);
    }
}

static void run_turn(void *arg)
{
    struct reconciler *reconciler = arg;
    int64_t until_ms = clock_now_ms(reconciler->clock) + TURN_MS;
    for (int pass = 0;
         pass < PASSES_PER_TURN && reconciler->queue && clock_now_ms(reconciler->clock) <= until_ms; pass++) {
        struct item *item = reconciler->queue;
        DL_DELETE(reconciler->queue, item);
        item->due = false;
        if (item->call) {
            continue;
        }
        timer_free(item->timer);
        item->timer = NULL;
        reconciler->current = item;
        reconciler->reconcile(reconciler->arg, item->key);
        reconciler->current = NULL;
        if (!item->due && !item->call && !item->timer) {
            item_free(map_remove(&reconciler->items, item->key));
        }
    }
    if (reconciler->queue) {
        timer_ensure(reconciler->turn, 0);
    }
}

struct reconciler *reconciler_new(const struct clock *clock, reconcile_fn *reconcile, void *arg)
{
    struct reconciler *reconciler = NEW(struct reconciler);
    *reconciler = (struct reconciler){.clock = clock, .reconcile = reconcile, .arg = arg};
    reconciler->turn = timer_new(clock, run_turn, reconciler);
    return reconciler;
}

void reconciler_free(struct reconciler *reconciler)
{
    if (reconciler) {
        map_clear(&reconciler->items, item_free);
        timer_free(reconciler->turn);
        free(reconciler);
    }
}

void reconciler_touch(struct reconciler *reconciler, const char *key)
{
    make_due(item_for(reconciler, key));
}

void reconciler_touch_after(struct reconciler *reconciler, const char *key, int64_t delay_ms)
{
    struct item *item = item_for(reconciler, key);
    int64_t wake_ms = clock_now_ms(reconciler->clock) + delay_ms;
    if (!item->timer) {
        item->timer = timer_new(reconciler->clock, make_due, item);
    } else if (wake_ms >= item->wake_ms && item->wake_ms > clock_now_ms(reconciler->clock)) {
        return;
    }
    item->wake_ms = wake_ms;
    timer_start(item->timer, delay_ms);
}

static void on_call_done(void *arg, const struct kube_reply *reply)
{
    struct item *item = arg;
    struct reconciler *reconciler = item->reconciler;
    item->call = NULL;
    bool handled = item->on_reply && item->on_reply(reconciler->arg, item->key, reply);
    bool failed = (reply->err && !handled) || item->unsatisfied;
    /* A read that works says nothing of the write that follows it and keeps failing. */
    item->failures = failed ? item->failures + 1 : item->reading ? item->failures : 0;
    /* A conflict is answered by a newer object, which may have come while the call was under way. */
    if (!failed || (item->touched_in_call && reply->err && reply->err->code == ERROR_CONFLICT)) {
        make_due(item);
    } else {
        reconciler_touch_after(
            reconciler, item->key,
            backoff_ms(item->failures, RETRY_BASE_MS, RETRY_MAX_MS, clock_random(reconciler->clock)));
    }
}

void reconciler_call(struct reconciler *reconciler, const char *key, struct kube_api *api,
                     const struct kube_request *request, reconcile_reply_fn *on_reply)
{
    struct item *item = item_for(reconciler, key);
    /* A second call would lose the first one's reply. */
    assert(item == reconciler->current && !item->call);
    item->on_reply = on_reply;
    item->touched_in_call = item->unsatisfied = false;
    item->reading = text_is(request->method, "GET");
    item->call = kube_call(api, request, on_call_done, item);
}

bool reconciler_back_off(struct reconciler *reconciler, const char *key)
{
    item_for(reconciler, key)->unsatisfied = true;
    return false;
}
