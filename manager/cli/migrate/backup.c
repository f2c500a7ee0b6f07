#include "manager/cli/migrate/backup.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/views/names.h"
#include "manager/webhook/conversion/crd_patch.h"
#include "manager/webhook/webhook_config.h"

#define BACKUP_KEY "backup.json"
#define EXEMPTION "not-davit-migrate"

enum {
    FORMAT = 1
};

/* With one of these, cert-manager would overwrite Davit's trust bundle with Kueue's. */
static const char *const injectors[] = {"cert-manager.io/inject-ca-from",
                                        "cert-manager.io/inject-ca-from-secret"};

static bool is_crd(const json_t *object)
{
    return jx_is(object, "kind", "CustomResourceDefinition");
}

bool is_kueue_wiring(const json_t *object)
{
    if (jx_is(object, "kind", "APIService")) {
        const char *service = jx_str(object, "spec.service.name");
        return jx_is(object, "spec.group", VISIBILITY_GROUP) && service &&
               !text_starts(service, MANAGER_SERVER_NAME);
    }
    JX_EACH (jx_get(object, "webhooks"), webhook) {
        const char *path = text_or(jx_str(webhook, "clientConfig.service.path"),
                                   text_or(jx_str(webhook, "clientConfig.url"), ""));
        if (strstr(path, "-kueue-x-k8s-io-") && text_ends(jx_str(webhook, "name"), ".kb.io")) {
            return true;
        }
    }
    return text_is(object_name(object), "kueue-mutating-webhook-configuration") ||
           text_is(object_name(object), "kueue-validating-webhook-configuration");
}

bool is_davit_wiring(const json_t *object)
{
    return text_is(object_name(object), WEBHOOK_CONFIGURATION) ||
           text_starts(jx_str(object, "spec.service.name"), MANAGER_SERVER_NAME);
}

bool crd_has_old_objects(const json_t *crd)
{
    return jx_is(crd, "spec.conversion.strategy", "Webhook") &&
           jx_has(jx_get(crd, "status.storedVersions"), "v1beta1");
}

static char *address_of(const json_t *crd)
{
    return jx_is(crd, "spec.conversion.strategy", "Webhook")
               ? conversion_address(jx_get(crd, "spec.conversion.webhook.clientConfig"))
               : NULL;
}

bool crd_is_handed_over(const json_t *crd)
{
    AUTO_FREE char *address = address_of(crd);
    return address && text_is(address, object_annotation(crd, ANNOTATION_CONVERTED_AT));
}

static json_t *old_version(const json_t *crd)
{
    return jx_find(jx_get(crd, "spec.versions"), "name", "v1beta1");
}

/* A manager that was started first has given a webhook only to the CRDs that had none. */
static json_t *crd_settings(const json_t *crd)
{
    json_t *settings = json_pack("{so sb s{}}", "conversion",
                                 crd_is_handed_over(crd) || !jx_get(crd, "spec.conversion")
                                     ? json_pack("{ss}", "strategy", "None")
                                     : jx_clone(jx_get(crd, "spec.conversion")),
                                 "served", jx_true(old_version(crd), "served"), "annotations");
    for (size_t i = 0; i < COUNT_OF(injectors); i++) {
        json_object_set_new(jx_get(settings, "annotations"), injectors[i],
                            jx_text(object_annotation(crd, injectors[i])));
    }
    return settings;
}

static json_t *as_manifest(const json_t *object)
{
    json_t *manifest = jx_clone(object);
    jx_set(manifest, "status", NULL);
    jx_set(manifest, "metadata",
           json_pack("{ss sO* sO*}", "name", object_name(object), "labels", jx_get(object, "metadata.labels"),
                     "annotations", jx_get(object, "metadata.annotations")));
    return manifest;
}

static json_t *find_saved(const json_t *objects, const char *kind, const char *name)
{
    JX_EACH (objects, object) {
        if (jx_is(object, "kind", kind) && text_is(object_name(object), name)) {
            return object;
        }
    }
    return NULL;
}

static void save_object(json_t *objects, const json_t *object)
{
    json_auto_t *manifest = as_manifest(object);
    json_t *saved = find_saved(objects, jx_str(object, "kind"), object_name(object));
    if (!saved) {
        json_array_append(objects, manifest);
        return;
    }
    /* An interrupted run may have taken annotations off. */
    jx_merge(jx_get(saved, "metadata"), jx_get(manifest, "metadata"));
    json_object_del(manifest, "metadata");
    json_object_update(saved, manifest);
}

/* A manager that was started first has overwritten the v1beta2 APIService. Kueue's two are alike. */
static void infer_api_service(json_t *objects)
{
    const json_t *older = find_saved(objects, "APIService", "v1beta1." VISIBILITY_GROUP);
    if (older && !find_saved(objects, "APIService", "v1beta2." VISIBILITY_GROUP)) {
        json_t *newer = jx_clone(older);
        jx_set(newer, "metadata.name", json_string("v1beta2." VISIBILITY_GROUP));
        jx_set(newer, "spec.version", json_string("v1beta2"));
        object_set_annotation(newer, "kubectl.kubernetes.io/last-applied-configuration", NULL);
        json_array_append_new(objects, newer);
    }
}

json_t *backup_update(const json_t *earlier, const json_t *live)
{
    json_t *backup =
        earlier ? jx_clone(earlier) : json_pack("{si s[] s{}}", "format", FORMAT, "objects", "crds");
    json_t *crds = jx_object(backup, "crds");
    JX_EACH (live, object) {
        if (is_crd(object) && !(crd_is_handed_over(object) && json_object_get(crds, object_name(object)))) {
            json_object_set_new(crds, object_name(object), crd_settings(object));
        } else if (is_kueue_wiring(object)) {
            save_object(jx_array(backup, "objects"), object);
        }
    }
    infer_api_service(jx_array(backup, "objects"));
    return backup;
}

json_t *backup_to_config_map(const json_t *backup, const char *namespace)
{
    AUTO_FREE char *text = jx_dump(backup);
    return json_pack("{ss ss s{ss ss} s{ss}}", "apiVersion", "v1", "kind", "ConfigMap", "metadata", "name",
                     BACKUP_NAME, "namespace", namespace, "data", BACKUP_KEY, text);
}

json_t *backup_from_config_map(const json_t *config_map, struct error *err)
{
    const char *text =
        text_or(json_string_value(json_object_get(jx_get(config_map, "data"), BACKUP_KEY)), "");
    json_auto_t *backup = jx_parse(text, strlen(text), NULL);
    bool sound = jx_int(backup, "format", 0) == FORMAT && json_is_array(jx_get(backup, "objects")) &&
                 json_is_object(jx_get(backup, "crds"));
    JX_EACH (jx_get(backup, "objects"), object) {
        sound &= is_kueue_wiring(object) && (jx_is(object, "kind", "APIService") ||
                                             text_ends(jx_str(object, "kind"), "WebhookConfiguration"));
    }
    if (!sound) {
        error_set(err, ERROR_INVALID,
                  "ConfigMap %s/" BACKUP_NAME " is not a backup of format %d: use the release that wrote it, "
                  "or delete it and apply Kueue's manifests again",
                  object_namespace(config_map), FORMAT);
        return NULL;
    }
    return json_incref(backup);
}

json_t *backup_handover_patch(const json_t *object, const json_t *converter)
{
    json_auto_t *wanted = jx_clone(object);
    if (jx_is(object, "spec.conversion.strategy", "Webhook")) {
        AUTO_FREE char *address = conversion_address(converter);
        jx_set(wanted, "spec.conversion", conversion_settings(converter));
        object_set_annotation(wanted, ANNOTATION_CONVERTED_AT, address);
    }
    for (size_t i = 0; i < COUNT_OF(injectors); i++) {
        object_set_annotation(wanted, injectors[i], NULL);
    }
    return object_guarded_patch(object, wanted);
}

json_t *backup_restore_patch(const json_t *backup, const json_t *crd)
{
    if (!crd_is_handed_over(crd)) {
        return NULL;
    }
    json_t *saved = json_object_get(jx_get(backup, "crds"), object_name(crd));
    json_auto_t *settings = saved ? json_incref(saved) : crd_settings(crd);
    json_auto_t *wanted = jx_clone(crd);
    jx_set(wanted, "spec.conversion", jx_ref(jx_get(settings, "conversion")));
    if (old_version(wanted)) {
        jx_set(old_version(wanted), "served", json_boolean(jx_true(settings, "served")));
    }
    object_set_annotation(wanted, ANNOTATION_CONVERTED_AT, NULL);
    JX_EACH_KEY (jx_get(settings, "annotations"), key, value) {
        object_set_annotation(wanted, key, json_string_value(value));
    }
    return object_guarded_patch(crd, wanted);
}

json_t *crd_withdrawal_patch(const json_t *crd)
{
    if (!crd_is_handed_over(crd) || crd_has_old_objects(crd)) {
        return NULL;
    }
    json_auto_t *wanted = jx_clone(crd);
    jx_set(wanted, "spec.conversion", json_pack("{ss}", "strategy", "None"));
    object_set_annotation(wanted, ANNOTATION_CONVERTED_AT, NULL);
    /* Only Davit's own schemas lose no field without a webhook. */
    if (old_version(wanted) && !text_is(object_label(crd, LABEL_PART_OF), "davit")) {
        jx_set(old_version(wanted), "served", json_false());
    }
    return object_guarded_patch(crd, wanted);
}

json_t *webhooks_exemption_patch(const json_t *configuration, const char *username, const char *field_manager)
{
    json_auto_t *wanted = jx_clone(configuration);
    json_auto_t *name = jx_text(username);
    /* A JSON string is a CEL string too. */
    AUTO_FREE char *quoted = json_dumps(name, JSON_ENCODE_ANY);
    JX_EACH (jx_get(wanted, "webhooks"), webhook) {
        json_auto_t *conditions = json_array();
        JX_EACH (jx_get(webhook, "matchConditions"), condition) {
            if (!jx_is(condition, "name", EXEMPTION)) {
                json_array_append(conditions, condition);
            }
        }
        if (username) {
            json_array_append_new(conditions,
                                  json_pack("{ss so}", "name", EXEMPTION, "expression",
                                            jx_textf("request.userInfo.username != %s || "
                                                     "!has(request.options) || "
                                                     "request.options.?fieldManager.orValue('') != '%s'",
                                                     quoted, field_manager)));
        }
        jx_set(webhook, "matchConditions", json_array_size(conditions) ? json_incref(conditions) : NULL);
    }
    return object_guarded_patch(configuration, wanted);
}
