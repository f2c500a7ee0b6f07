#include "manager/readapi/registration.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/kube/client.h"
#include "common/net/url.h"
#include "common/store/cache.h"
#include "common/store/reconciler.h"
#include "manager/readapi/names.h"

#define REGISTRATION_API "apiregistration.k8s.io/v1"
#define ANNOTATION_NUDGED "davit.dev/nudged-at"

enum {
    NUDGE_FIRST_MS = 500,
    NUDGE_MAX_MS = 5 * 60 * 1000,
};

/* One object that is kept as it should be. Its name is the reconciler's key. */
struct kept {
    const char *name;
    bool is_service;
    struct cache *cache;
    unsigned nudges;
    int64_t next_nudge_ms;
};

struct apiservices {
    struct apiservices_options options;
    struct url external;
    struct reconciler *passes;
    struct kept kept[3];
    size_t count;
};

static json_t *wanted_spec(const struct apiservices *all, const struct kept *kept)
{
    int64_t port = 443;
    if (all->external.port) {
        text_to_int(all->external.port, &port);
    }
    if (kept->is_service) {
        return json_pack("{ss ss}", "type", "ExternalName", "externalName", all->external.host);
    }
    const char *bundle = authority_bundle(all->options.authority);
    AUTO_FREE char *encoded = base64_encode(bundle, strlen(bundle));
    size_t dot = strcspn(kept->name, ".");
    return json_pack("{ss ss% si si ss s{ss ss sI}}", "group", kept->name + dot + 1, "version", kept->name,
                     dot, "groupPriorityMinimum", 100, "versionPriority", 100, "caBundle", encoded, "service",
                     "namespace", all->options.namespace, "name",
                     all->external.host ? EXTERNAL_SERVICE : MANAGER_SERVER_NAME, "port", (json_int_t)port);
}

static char *path_of(const struct apiservices *all, const struct kept *kept, const char *name)
{
    return kept->is_service ? kube_path("v1", "services", all->options.namespace, name)
                            : kube_path(REGISTRATION_API, "apiservices", NULL, name);
}

static struct kept *find(struct apiservices *all, const char *name)
{
    struct kept *kept = all->kept;
    while (!text_is(kept->name, name)) {
        kept++;
    }
    return kept;
}

static bool on_written(void *arg, const char *name, const struct kube_reply *reply)
{
    json_auto_t *object = kube_reply_object(reply);
    if (object) {
        cache_absorb(find(arg, name)->cache, object);
    } else if (reply->err) {
        log_warn("cannot register the read API", "object", name, "error", reply->err->message);
    }
    return false;
}

/* After an outage the API server looks again only every 30 s, or when the APIService changes. */
static bool nudge_is_due(struct apiservices *all, struct kept *kept, const json_t *stored)
{
    int64_t now_ms = clock_now_ms(all->options.clock);
    if (!jx_is(condition_find(jx_get(stored, "status"), "Available"), "status", "False")) {
        kept->nudges = 0;
        return false;
    }
    if (now_ms < kept->next_nudge_ms) {
        reconciler_touch_after(all->passes, kept->name, kept->next_nudge_ms - now_ms);
        return false;
    }
    kept->next_nudge_ms = now_ms + backoff_ms(++kept->nudges, NUDGE_FIRST_MS, NUDGE_MAX_MS, 0);
    return true;
}

static void reconcile(void *arg, const char *name)
{
    struct apiservices *all = arg;
    struct kept *kept = find(all, name);
    if (!cache_synced(kept->cache)) {
        return;
    }
    const json_t *stored = cache_peek(kept->cache, kept->is_service ? all->options.namespace : NULL, name);
    json_auto_t *spec = wanted_spec(all, kept);
    /* Kueue registers its visibility API unverified, and that excludes a caBundle. */
    bool differs = jx_true(stored, "spec.insecureSkipTLSVerify");
    JX_EACH_KEY (spec, field, value) {
        differs |= !json_equal(value, json_object_get(jx_get(stored, "spec"), field));
    }
    if (!differs && !nudge_is_due(all, kept, stored)) {
        return;
    }
    json_auto_t *body =
        json_pack("{ss ss s{ss} sO}", "apiVersion", kept->is_service ? "v1" : REGISTRATION_API, "kind",
                  kept->is_service ? "Service" : "APIService", "metadata", "name", name, "spec", spec);
    if (!kept->is_service) {
        jx_set(body, "spec.insecureSkipTLSVerify", json_false());
        object_set_annotation(body, ANNOTATION_NUDGED,
                              timestamp_micro(clock_wall_ms(all->options.clock)).text);
    }
    AUTO_FREE char *object = path_of(all, kept, name);
    AUTO_FREE char *path = xasprintf("%s?fieldManager=" FIELD_MANAGER "&force=true", object);
    reconciler_call(
        all->passes, name, all->options.api,
        &(struct kube_request){
            .method = "PATCH", .path = path, .body = body, .content_type = "application/apply-patch+yaml"},
        on_written);
}

static void touch_all(void *arg)
{
    struct apiservices *all = arg;
    for (size_t i = 0; i < all->count; i++) {
        reconciler_touch(all->passes, all->kept[i].name);
    }
}

static void on_changed(void *arg, UNUSED const char *key, UNUSED const json_t *object)
{
    touch_all(arg);
}

static void keep(struct apiservices *all, const char *name, bool is_service)
{
    static const struct cache_listener listener = {.changed = on_changed, .synced = touch_all};
    struct kept *kept = &all->kept[all->count++];
    *kept = (struct kept){.name = name, .is_service = is_service};
    AUTO_FREE char *path = path_of(all, kept, NULL);
    AUTO_FREE char *selector = xasprintf("metadata.name=%s", name);
    kept->cache =
        cache_new(all->options.api,
                  &(struct cache_spec){.watch = {.path = path, .field_selector = selector}, .trees = true});
    cache_listen(kept->cache, &listener, all);
}

struct apiservices *apiservices_new(const struct apiservices_options *options)
{
    struct apiservices *all = NEW(struct apiservices);
    all->options = *options;
    all->passes = reconciler_new(options->clock, reconcile, all);
    authority_listen(options->authority, touch_all, all);
    if (options->external_url) {
        if (!url_parse(options->external_url, &all->external, NULL) ||
            !text_is_dns_subdomain(all->external.host)) {
            log_warn(
                "the read API is not registered: --advertise-url must have a DNS name or an IPv4 address");
            return all;
        }
        keep(all, EXTERNAL_SERVICE, true);
    }
    keep(all, "v1alpha1." READ_GROUP, false);
    keep(all, "v1beta2." VISIBILITY_GROUP, false);
    return all;
}

void apiservices_free(struct apiservices *apiservices)
{
    if (!apiservices) {
        return;
    }
    authority_unlisten(apiservices->options.authority, apiservices);
    reconciler_free(apiservices->passes);
    for (size_t i = 0; i < apiservices->count; i++) {
        cache_free(apiservices->kept[i].cache);
    }
    url_clear(&apiservices->external);
    free(apiservices);
}
