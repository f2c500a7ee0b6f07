#include "manager/webhook/conversion/strays.h"

#include "common/base/log.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/controller/cache.h"
#include "common/controller/reconciler.h"
#include "manager/webhook/conversion/conversion.h"

/* The specs of the other kinds mean the same in both versions. */
static const char *const resources[] = {"clusterqueues", "multikueueclusters"};

struct strays {
    struct stray_kind {
        struct kube_api *api;
        const char *resource;
        struct cache *cache;
        struct reconciler *reconciler;
    } kinds[COUNT_OF(resources)];
};

static bool is_stray(const json_t *object)
{
    const json_t *spec = jx_get(object, "spec");
    return jx_get(spec, "cohort") || jx_get(spec, "admissionChecks") || jx_get(spec, "kubeConfig") ||
           jx_get(spec, "clusterProfileRef") || jx_is(spec, "flavorFungibility.whenCanBorrow", "Borrow") ||
           jx_is(spec, "flavorFungibility.whenCanPreempt", "Preempt");
}

json_t *stray_patch(const json_t *object)
{
    if (!is_stray(object)) {
        return NULL;
    }
    json_auto_t *written = jx_clone(object);
    jx_set(written, "apiVersion", json_string(KUEUE_OLD_API));
    object_set_annotation(written, ANNOTATION_CONVERSION, NULL); /* It speaks of an earlier write. */
    json_auto_t *converted = conversion_convert(written, KUEUE_API, NULL);
    return converted ? object_guarded_patch(object, converted) : NULL;
}

static bool on_patched(void *arg, const char *name, const struct kube_reply *reply)
{
    const struct stray_kind *kind = arg;
    json_auto_t *object = kube_reply_object(reply);
    if (object) {
        cache_absorb(kind->cache, object);
    } else if (reply->err && reply->err->code != ERROR_CONFLICT) {
        log_warn("cannot convert from v1beta1", "resource", kind->resource, "name", name, "error",
                 reply->err->message);
    }
    return false;
}

static void reconcile(void *arg, const char *name)
{
    struct stray_kind *kind = arg;
    json_auto_t *object = cache_get(kind->cache, name);
    json_auto_t *patch = stray_patch(object);
    if (patch) {
        AUTO_FREE char *path = kube_path(KUEUE_API, kind->resource, NULL, name);
        reconciler_call(kind->reconciler, name, kind->api, &(struct kube_request){"PATCH", path, patch},
                        on_patched);
    }
}

static void on_changed(void *arg, const char *name, UNUSED const json_t *object)
{
    reconciler_touch(((struct stray_kind *)arg)->reconciler, name);
}

static bool keep(UNUSED void *arg, json_t *object)
{
    return is_stray(object);
}

struct strays *strays_new(struct kube_api *api, const struct clock *clock)
{
    static const struct cache_listener listener = {.changed = on_changed};
    struct strays *strays = NEW(struct strays);
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        struct stray_kind *kind = &strays->kinds[i];
        AUTO_FREE char *path = kube_path(KUEUE_API, resources[i], NULL, NULL);
        *kind = (struct stray_kind){api, resources[i],
                                    cache_new(api, &(struct cache_spec){.watch = {path}, .keep = keep}),
                                    reconciler_new(clock, reconcile, kind)};
        cache_listen(kind->cache, &listener, kind);
    }
    return strays;
}

void strays_free(struct strays *strays)
{
    for (size_t i = 0; strays && i < COUNT_OF(resources); i++) {
        reconciler_free(strays->kinds[i].reconciler);
        cache_free(strays->kinds[i].cache);
    }
    free(strays);
}
