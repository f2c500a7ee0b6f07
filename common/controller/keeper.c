#include "common/controller/keeper.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/object.h"
#include "common/controller/reconciler.h"
#include "common/controller/repairs.h"

#define OWNERS "metadata.ownerReferences"

struct keeper {
    struct kube_api *api;
    const struct clock *clock;
    const struct anchor *anchor;
    char *name;
    char *apply_path;
    struct cache *cache;
    struct reconciler *reconciler;
    json_t *wanted;
    /* These two are text: they are seldom read, and the webhooks' trees would take most of a megabyte. */
    char *sent;
    char *outcome; /* What the server made of `sent`: it may hold what others have added. */
    struct repairs repairs;
};

/* Whether the stored object agrees with the model in all that `wanted` speaks of. */
static bool shows(const json_t *stored, const json_t *model, const json_t *wanted)
{
    bool same = stored && model;
    JX_EACH_KEY (wanted, key, ignored) {
        same &= text_is(key, "metadata") || jx_same_at(stored, model, key);
    }
    JX_EACH_KEY (jx_get(wanted, "metadata.annotations"), key, ignored) {
        same &= text_is(object_annotation(stored, key), object_annotation(model, key));
    }
    const char *owner = jx_str(wanted, OWNERS ".0.uid");
    return same && (!owner || !jx_find(jx_get(stored, OWNERS), "uid", owner) ==
                                  !jx_find(jx_get(model, OWNERS), "uid", owner));
}

static bool on_applied(void *arg, UNUSED const char *key, const struct kube_reply *reply)
{
    struct keeper *keeper = arg;
    const char *kind = jx_str(keeper->wanted, "kind");
    json_auto_t *outcome = kube_reply_object(reply);
    free(keeper->outcome);
    keeper->outcome = outcome ? jx_dump(outcome) : NULL;
    if (!outcome) {
        log_warn("cannot register with the API server", "kind", kind, "name", keeper->name, "error",
                 reply->err ? reply->err->message : NULL);
        return false;
    }
    log_info("registered with the API server", "kind", kind, "name", keeper->name);
    if (repairs_written(&keeper->repairs, clock_now_ms(keeper->clock))) {
        log_warn(RIVAL_WARNING, "kind", kind, "name", keeper->name);
    }
    cache_absorb(keeper->cache, outcome);
    return true;
}

static json_t *wanted_with_owner(const struct keeper *keeper)
{
    json_t *wanted = jx_clone(keeper->wanted);
    const json_t *owner = keeper->anchor ? anchor_reference(keeper->anchor) : NULL;
    jx_set(wanted, OWNERS, owner ? json_pack("[O]", owner) : NULL);
    return wanted;
}

static void reconcile(void *arg, const char *name)
{
    struct keeper *keeper = arg;
    if (!keeper->wanted || !cache_synced(keeper->cache)) {
        return;
    }
    json_auto_t *stored = cache_get(keeper->cache, name);
    json_auto_t *wanted = wanted_with_owner(keeper);
    AUTO_FREE char *text = jx_dump(wanted);
    bool repeats = text_is(text, keeper->sent);
    json_auto_t *outcome =
        repeats && keeper->outcome ? jx_parse(keeper->outcome, strlen(keeper->outcome), NULL) : NULL;
    if (shows(stored, wanted, wanted) || shows(stored, outcome, wanted)) {
        return;
    }
    int64_t wait_ms = repeats ? repairs_wait_ms(&keeper->repairs, clock_now_ms(keeper->clock)) : 0;
    if (wait_ms) {
        reconciler_touch_after(keeper->reconciler, name, wait_ms);
        return;
    }
    text_replace(&keeper->sent, text);
    struct kube_request request = {"PATCH", keeper->apply_path, wanted, "application/apply-patch+yaml"};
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

struct keeper *keeper_new(struct kube_api *api, const struct clock *clock, const struct anchor *anchor,
                          const char *api_version, const char *resource, const char *namespace,
                          const char *name)
{
    static const struct cache_listener listener = {.changed = on_changed, .synced = on_synced};
    AUTO_FREE char *collection = kube_path(api_version, resource, namespace, NULL);
    AUTO_FREE char *path = kube_path(api_version, resource, namespace, name);
    AUTO_FREE char *selector = xasprintf("metadata.name=%s", name);
    struct keeper *keeper = NEW(struct keeper);
    *keeper = (struct keeper){
        .api = api,
        .clock = clock,
        .anchor = anchor,
        .name = namespace ? xasprintf("%s/%s", namespace, name) : xstrdup(name),
        .apply_path = xasprintf("%s?force=true", path),
        .cache = cache_new(api, &(struct cache_spec){.watch = {collection, .field_selector = selector}}),
        .reconciler = reconciler_new(clock, reconcile, keeper)};
    cache_listen(keeper->cache, &listener, keeper);
    if (anchor) {
        cache_listen(anchor_cache(anchor), &listener, keeper);
    }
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
    free(keeper->sent);
    free(keeper->outcome);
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
