#include "manager/webhook/conversion/crd_keeper.h"

#include "common/base/log.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/controller/cache.h"
#include "common/controller/reconciler.h"
#include "common/controller/repairs.h"
#include "manager/webhook/conversion/crd_patch.h"

#define CRD_API "apiextensions.k8s.io/v1"
#define CRDS "customresourcedefinitions"

enum {
    /* A busy API server needs longer than the usual deadline to validate Kueue's own Workload CRD. */
    WRITE_TIMEOUT_MS = 60000
};

static const char *const crd_names[] = {
    "admissionchecks." KUEUE_GROUP,
    "clusterqueues." KUEUE_GROUP,
    "cohorts." KUEUE_GROUP,
    "localqueues." KUEUE_GROUP,
    "multikueueclusters." KUEUE_GROUP,
    "multikueueconfigs." KUEUE_GROUP,
    "provisioningrequestconfigs." KUEUE_GROUP,
    "resourceflavors." KUEUE_GROUP,
    "topologies." KUEUE_GROUP,
    "workloadpriorityclasses." KUEUE_GROUP,
    "workloads." KUEUE_GROUP,
};

struct crd_keeper {
    struct kube_api *api;
    const struct clock *clock;
    struct cache *webhooks;
    struct cache *crds; /* Metadata only: some schemas take megabytes. */
    struct reconciler *reconciler;
    json_t *client_config;
    json_t *patches; /* By CRD name: what its last reading calls for. */
    json_t *settled; /* By CRD name: the resourceVersion that was found to need nothing. */
    struct repairs repairs[COUNT_OF(crd_names)];
};

/* COUNT_OF(crd_names) for another's CRD. */
static size_t crd_index(const char *name)
{
    size_t index = 0;
    while (index < COUNT_OF(crd_names) && !text_is(name, crd_names[index])) {
        index++;
    }
    return index;
}

static bool on_crd_read(void *arg, const char *name, const struct kube_reply *reply)
{
    struct crd_keeper *keeper = arg;
    json_auto_t *crd = reply->err ? NULL : jx_parse(reply->body, reply->length, NULL);
    if (reply->err) {
        if (reply->err->code != ERROR_CONFLICT) {
            log_warn("cannot turn on v1beta1", "crd", name, "error", reply->err->message);
        }
        return false;
    }
    json_t *patch = keeper->client_config ? conversion_crd_patch(crd, keeper->client_config) : NULL;
    if (patch) {
        json_object_set_new(keeper->patches, name, patch);
    } else {
        json_object_set_new(keeper->settled, name,
                            jx_text(text_or(jx_str(crd, "metadata.resourceVersion"), "")));
    }
    return true;
}

static bool on_spec_written(void *arg, const char *name, const struct kube_reply *reply)
{
    struct crd_keeper *keeper = arg;
    if (!reply->err && repairs_written(&keeper->repairs[crd_index(name)], clock_now_ms(keeper->clock))) {
        log_warn(RIVAL_WARNING, "kind", "CustomResourceDefinition", "name", name);
    }
    return on_crd_read(arg, name, reply);
}

static void reconcile(void *arg, const char *name)
{
    struct crd_keeper *keeper = arg;
    const char *version = jx_str(cache_peek(keeper->crds, NULL, name), "metadata.resourceVersion");
    const char *settled = json_string_value(json_object_get(keeper->settled, name));
    json_auto_t *patch = json_incref(json_object_get(keeper->patches, name));
    json_object_del(keeper->patches, name);
    if (!keeper->client_config || !version ||
        (settled && (!*settled || kube_version_compare(settled, version) >= 0))) {
        return;
    }
    bool writes_spec = text_starts(jx_str(patch, "0.path"), "/spec/");
    int64_t wait_ms =
        writes_spec ? repairs_wait_ms(&keeper->repairs[crd_index(name)], clock_now_ms(keeper->clock)) : 0;
    if (wait_ms) {
        reconciler_touch_after(keeper->reconciler, name, wait_ms);
        return;
    }
    AUTO_FREE char *path = kube_path(CRD_API, CRDS, NULL, name);
    AUTO_FREE char *as_us = xasprintf("%s?fieldManager=" CONVERSION_FIELD_MANAGER, path);
    struct kube_request read = {.method = "GET", .path = path};
    struct kube_request write = {.method = "PATCH",
                                 .path = as_us,
                                 .body = patch,
                                 .content_type = "application/json-patch+json",
                                 .timeout_ms = WRITE_TIMEOUT_MS};
    reconciler_call(keeper->reconciler, name, keeper->api, patch ? &write : &read,
                    writes_spec ? on_spec_written : on_crd_read);
}

static void on_webhooks_changed(void *arg, UNUSED const char *key, const json_t *configuration)
{
    struct crd_keeper *keeper = arg;
    json_auto_t *before = keeper->client_config;
    keeper->client_config = conversion_client_config(jx_get(configuration, "webhooks.0.clientConfig"));
    if (!json_equal(before, keeper->client_config)) {
        json_object_clear(keeper->settled);
        json_object_clear(keeper->patches);
        for (size_t i = 0; i < COUNT_OF(crd_names); i++) {
            keeper->repairs[i] = (struct repairs){0};
            reconciler_touch(keeper->reconciler, crd_names[i]);
        }
    }
}

static void on_crd_changed(void *arg, const char *name, UNUSED const json_t *crd)
{
    reconciler_touch(((struct crd_keeper *)arg)->reconciler, name);
}

static bool keep_ours(UNUSED void *arg, json_t *crd)
{
    jx_set(crd, "metadata.annotations", NULL);
    return crd_index(object_name(crd)) < COUNT_OF(crd_names);
}

struct crd_keeper *crd_keeper_new(struct kube_api *api, const struct clock *clock,
                                  const char *webhook_configuration)
{
    static const struct cache_listener webhooks_listener = {.changed = on_webhooks_changed};
    static const struct cache_listener crds_listener = {.changed = on_crd_changed};
    struct crd_keeper *keeper = NEW(struct crd_keeper);
    *keeper =
        (struct crd_keeper){.api = api, .clock = clock, .patches = json_object(), .settled = json_object()};
    keeper->reconciler = reconciler_new(clock, reconcile, keeper);

    AUTO_FREE char *by_name = xasprintf("metadata.name=%s", webhook_configuration);
    struct cache_spec webhooks = {
        .watch = {.path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
                  .field_selector = by_name}};
    keeper->webhooks = cache_new(api, &webhooks);
    cache_listen(keeper->webhooks, &webhooks_listener, keeper);

    struct cache_spec crds = {.watch = {.path = "/apis/" CRD_API "/" CRDS, .metadata_only = true},
                              .keep = keep_ours,
                              .trees = true};
    keeper->crds = cache_new(api, &crds);
    cache_listen(keeper->crds, &crds_listener, keeper);
    return keeper;
}

void crd_keeper_free(struct crd_keeper *keeper)
{
    if (keeper) {
        reconciler_free(keeper->reconciler);
        cache_free(keeper->webhooks);
        cache_free(keeper->crds);
        json_decref(keeper->client_config);
        json_decref(keeper->patches);
        json_decref(keeper->settled);
        free(keeper);
    }
}
