#include "manager/webhook/conversion/crd_patch.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"

json_t *conversion_client_config(const json_t *admission_client_config)
{
    const char *url = jx_str(admission_client_config, "url");
    const json_t *service = jx_get(admission_client_config, "service");
    if (!text_or(jx_str(admission_client_config, "caBundle"), NULL) ||
        (!text_starts(url, "https://") && !service)) {
        return NULL;
    }
    json_t *config = jx_clone(admission_client_config);
    if (service) {
        jx_set(config, "service.path", json_string(CONVERSION_PATH));
    } else {
        size_t host_end = strlen("https://") + strcspn(url + strlen("https://"), "/");
        jx_set(config, "url", jx_textf("%.*s" CONVERSION_PATH, (int)host_end, url));
    }
    return config;
}

json_t *conversion_settings(const json_t *client_config)
{
    return json_pack("{ss s{s[s] so}}", "strategy", "Webhook", "webhook", "conversionReviewVersions", "v1",
                     "clientConfig", jx_ref(client_config));
}

char *conversion_address(const json_t *client_config)
{
    const char *url = jx_str(client_config, "url");
    return url ? xstrdup(url)
               : xasprintf("%s/%s", text_or(jx_str(client_config, "service.namespace"), ""),
                           text_or(jx_str(client_config, "service.name"), ""));
}

/* Takes over both. */
static void add_step(json_t *patch, const char *op, json_t *path, json_t *value)
{
    json_array_append_new(patch, json_pack("{ss so so*}", "op", op, "path", path, "value", value));
}

static bool converted_by_another(const json_t *crd, const char *ours)
{
    AUTO_FREE char *address = conversion_address(jx_get(crd, "spec.conversion.webhook.clientConfig"));
    return jx_is(crd, "spec.conversion.strategy", "Webhook") && !text_is(address, ours) &&
           !text_is(address, object_annotation(crd, ANNOTATION_CONVERTED_AT));
}

static void add_conversion(json_t *patch, const json_t *crd, const json_t *client_config, const char *address)
{
    bool versions_alike = jx_is(crd, "spec.names.kind", "ResourceFlavor") ||
                          jx_is(crd, "spec.names.kind", "Topology") ||
                          jx_is(crd, "spec.names.kind", "ProvisioningRequestConfig") ||
                          jx_is(crd, "spec.names.kind", "WorkloadPriorityClass");
    json_auto_t *conversion = conversion_settings(client_config);
    if (versions_alike || json_equal(conversion, jx_get(crd, "spec.conversion"))) {
        return;
    }
    add_step(patch, "add", json_string("/spec/conversion"), json_incref(conversion));
    json_auto_t *marked = json_pack("{so}", "metadata", jx_clone(jx_get(crd, "metadata")));
    object_set_annotation(marked, ANNOTATION_CONVERTED_AT, address);
    add_step(patch, "add", json_string("/metadata/annotations"),
             jx_ref(jx_get(marked, "metadata.annotations")));
}

static void add_serving(json_t *patch, const json_t *crd, const json_t *client_config)
{
    const json_t *versions = jx_get(crd, "spec.versions");
    const json_t *old = jx_find(versions, "name", "v1beta1");
    AUTO_FREE char *address = conversion_address(client_config);
    /* While a second version is served, the API server has every write converted for its watch cache. */
    bool on_hot_path = jx_is(crd, "spec.names.kind", "Workload") && !jx_true(old, "served");
    if (!old || !jx_find(versions, "name", "v1beta2") || on_hot_path || converted_by_another(crd, address)) {
        return;
    }
    add_conversion(patch, crd, client_config, address);
    JX_EACH (versions, version) {
        if (version == old && !jx_true(old, "served")) {
            add_step(patch, "add", jx_textf("/spec/versions/%zu/served", JX_INDEX(version)), json_true());
        }
    }
}

/* Whoever last wrote spec.versions owns all of it, and applying the CRDs again would then be a conflict. */
static void add_disowning(json_t *patch, const json_t *crd)
{
    JX_EACH (jx_get(crd, "metadata.managedFields"), entry) {
        if (jx_is(entry, "manager", CONVERSION_FIELD_MANAGER)) {
            add_step(patch, "remove", jx_textf("/metadata/managedFields/%zu", JX_INDEX(entry)), NULL);
            return;
        }
    }
}

json_t *conversion_crd_patch(const json_t *crd, const json_t *client_config)
{
    json_auto_t *patch = json_array();
    add_serving(patch, crd, client_config);
    if (json_array_size(patch) == 0) {
        add_disowning(patch, crd);
    }
    if (json_array_size(patch) == 0) {
        return NULL;
    }
    add_step(patch, "add", json_string("/metadata/resourceVersion"),
             jx_ref(jx_get(crd, "metadata.resourceVersion")));
    return json_incref(patch);
}
