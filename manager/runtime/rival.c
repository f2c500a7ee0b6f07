#include "manager/runtime/rival.h"

#include "common/base/log.h"
#include "common/base/names.h"
#include "common/controller/cache.h"
#include "common/kube/lease.h"

struct rival {
    struct kube_api *api;
    const struct clock *clock;
    char *namespace;
    void (*changed)(void *arg, bool out);
    void *arg;
    struct cache *cache;
    struct lease *lease; /* From when Kueue's is first seen. */
};

bool rival_is_out(const struct rival *rival)
{
    return rival && (rival->lease ? lease_held(rival->lease) : cache_synced(rival->cache));
}

static void on_lease(void *arg, UNUSED const char *key, const json_t *lease)
{
    struct rival *rival = arg;
    if (!lease || rival->lease) {
        return;
    }
    const char *holder = text_or(jx_str(lease, "spec.holderIdentity"), KUEUE_LEASE_HOLDER);
    if (!text_is(holder, KUEUE_LEASE_HOLDER)) {
        log_warn("standing by until Kueue's manager has stopped", "lease", KUEUE_LEASE, "holder", holder);
    }
    struct lease_options options = {rival->namespace, KUEUE_LEASE, KUEUE_LEASE_HOLDER,
                                    .changed = rival->changed, .arg = rival->arg};
    rival->lease = lease_new(rival->api, rival->clock, &options);
    rival->changed(rival->arg, false);
}

static void on_synced(void *arg)
{
    const struct rival *rival = arg;
    if (!rival->lease) {
        rival->changed(rival->arg, rival_is_out(rival));
    }
}

struct rival *rival_new(struct kube_api *api, const struct clock *clock, const char *namespace,
                        void (*changed)(void *arg, bool out), void *arg)
{
    static const struct cache_listener listener = {.changed = on_lease, .synced = on_synced};
    AUTO_FREE char *path = kube_path("coordination.k8s.io/v1", "leases", namespace, NULL);
    struct rival *rival = NEW(struct rival);
    *rival = (struct rival){api, clock, xstrdup(namespace), changed, arg};
    rival->cache =
        cache_new(api, &(struct cache_spec){.watch = {path, .field_selector = "metadata.name=" KUEUE_LEASE}});
    cache_listen(rival->cache, &listener, rival);
    return rival;
}

void rival_free(struct rival *rival)
{
    if (rival) {
        lease_free(rival->lease);
        cache_free(rival->cache);
        free(rival->namespace);
        free(rival);
    }
}
