#include "common/controller/anchor.h"

#include "common/base/object.h"

#define RBAC_API "rbac.authorization.k8s.io/v1"

enum {
    /* A manager that still leads this long after the role's deletion was not uninstalled with it. */
    UNINSTALL_MS = 60000
};

struct anchor {
    const struct clock *clock;
    struct cache *cache;
    json_t *reference;
    int64_t deleted_ms; /* 0 while the role exists. */
};

static void on_changed(void *arg, UNUSED const char *key, const json_t *role)
{
    struct anchor *anchor = arg;
    anchor->deleted_ms = role ? 0 : clock_now_ms(anchor->clock);
    if (role) {
        json_decref(anchor->reference);
        anchor->reference = json_pack("{ss ss ss ss}", "apiVersion", RBAC_API, "kind", "ClusterRole", "name",
                                      ANCHOR_ROLE, "uid", object_uid(role));
    }
}

struct anchor *anchor_new(struct kube_api *api, const struct clock *clock)
{
    static const struct cache_listener listener = {.changed = on_changed};
    const struct cache_spec spec = {
        .watch = {"/apis/" RBAC_API "/clusterroles", .field_selector = "metadata.name=" ANCHOR_ROLE}};
    struct anchor *anchor = NEW(struct anchor);
    *anchor = (struct anchor){.clock = clock, .cache = cache_new(api, &spec)};
    cache_listen(anchor->cache, &listener, anchor);
    return anchor;
}

void anchor_free(struct anchor *anchor)
{
    if (anchor) {
        cache_free(anchor->cache);
        json_decref(anchor->reference);
        free(anchor);
    }
}

const json_t *anchor_reference(const struct anchor *anchor)
{
    bool outlived = anchor->deleted_ms && clock_now_ms(anchor->clock) - anchor->deleted_ms >= UNINSTALL_MS;
    return outlived ? NULL : anchor->reference;
}

struct cache *anchor_cache(const struct anchor *anchor)
{
    return anchor->cache;
}
