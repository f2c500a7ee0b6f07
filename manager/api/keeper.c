#include "manager/api/keeper.h"

#include "common/base/log.h"
#include "common/store/reconciler.h"

enum {
    REPAIR_INTERVAL_MS = 1000 /* Someone who keeps editing the object must not make us spin. */
};

struct keeper {
    struct kube_api *api;
    const struct clock *clock;
    char *name;
    char *apply_path;
    struct cache *cache;
    struct reconciler *reconciler;
    json_t *wanted;
    json_t *sent;
    json_t *outcome; /* What the server made of `sent`: it may hold what others have added. */
    int64_t repair_at_ms;
};

static bool shows(const json_t *stored, const json_t *model)
{
    JX_EACH_KEY (model, key, value) {
        if (!text_is(key, "metadata") && !text_is(key, "status") &&
            !json_equal(value, json_object_get(stored, key))) {
            return false;
        }
    }
    return stored && model;
}

static bool on_applied(void *arg, UNUSED const char *key, const struct kube_reply *reply)
{
    struct keeper *keeper = arg;
    json_decref(keeper->outcome);
    keeper->outcome = kube_reply_object(reply);
    if (!keeper->outcome) {
        log_warn("cannot register with the API server", "kind", jx_str(keeper->sent, "kind"), "name",
                 keeper->name, "error", reply->err ? reply->err->message : NULL);
        return false;
    }
    log_info("registered with the API server", "kind", jx_str(keeper->sent, "kind"), "name", keeper->name);
    json_auto_t *copy = jx_clone(keeper->outcome);
    cache_absorb(keeper->cache, copy);
    return true;
}

static void reconcile(void *arg, const char *name)
{
    struct keeper *keeper = arg;
    json_auto_t *stored = cache_get(keeper->cache, name);
    bool repeats = json_equal(keeper->wanted, keeper->sent);
    if (!keeper->wanted || !cache_synced(keeper->cache) || shows(stored, keeper->wanted) ||
        (repeats && shows(stored, keeper->outcome))) {
        return;
    }
    int64_t now_ms = clock_now_ms(keeper->clock);
    if (repeats && now_ms < keeper->repair_at_ms) {
        reconciler_touch_after(keeper->reconciler, name, keeper->repair_at_ms - now_ms);
        return;
    }
    keeper->repair_at_ms = now_ms + REPAIR_INTERVAL_MS;
    json_decref(keeper->sent);
    keeper->sent = json_incref(keeper->wanted);
    struct kube_request request = {"PATCH", keeper->apply_path, keeper->wanted,
                                   "application/apply-patch+yaml"};
    reconciler_call(keeper->reconciler, name, keeper->api, &request, on_applied);
}

static void on_synced(void *arg)
{
    const struct keeper *keeper = arg;
    reconciler_touch(keeper->reconciler, keeper->name);
}

static void on_changed(void *arg, UNUSED const char *key, UNUSED const json_t *object)
{
    on_synced(arg);
}

struct keeper *keeper_new(struct kube_api *api, const struct clock *clock, const char *api_version,
                          const char *resource, const char *namespace, const char *name)
{
    static const struct cache_listener listener = {.changed = on_changed, .synced = on_synced};
    AUTO_FREE char *collection = kube_path(api_version, resource, namespace, NULL);
    AUTO_FREE char *path = kube_path(api_version, resource, namespace, name);
    AUTO_FREE char *selector = xasprintf("metadata.name=%s", name);
    struct keeper *keeper = NEW(struct keeper);
    *keeper = (struct keeper){
        .api = api,
        .clock = clock,
        .name = namespace ? xasprintf("%s/%s", namespace, name) : xstrdup(name),
        .apply_path = xasprintf("%s?force=true", path),
        .cache = cache_new(api, &(struct cache_spec){.watch = {collection, .field_selector = selector}}),
        .reconciler = reconciler_new(clock, reconcile, keeper)};
    cache_listen(keeper->cache, &listener, keeper);
    return keeper;
}

void keeper_free(struct keeper *keeper)
{
    if (!keeper) {
        return;
    }
    reconciler_free(keeper->reconciler);
    cache_free(keeper->cache);
    json_decref(keeper->wanted);
    json_decref(keeper->sent);
    json_decref(keeper->outcome);
    free(keeper->name);
    free(keeper->apply_path);
    free(keeper);
}

void keeper_want(struct keeper *keeper, json_t *object)
{
    json_auto_t *before = keeper->wanted;
    keeper->wanted = object;
    if (!json_equal(before, object)) {
        on_synced(keeper);
    }
}

struct cache *keeper_cache(const struct keeper *keeper)
{
    return keeper->cache;
}
