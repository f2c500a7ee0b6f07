#include "common/kinds/dependencies.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/devices.h"
#include "common/kinds/hooks.h"

#define RECORD_PREFIX "v1 "

const struct dependency_api dependency_apis[DEPENDENCY_KINDS] = {
    [DEPENDS_ON_CONFIG_MAP] = {"v1", "", "ConfigMap", "configmaps"},
    [DEPENDS_ON_SECRET] = {"v1", "", "Secret", "secrets"},
    [DEPENDS_ON_TEMPLATE] = {DEVICE_API, DEVICE_GROUP, "ResourceClaimTemplate", "resourceclaimtemplates"},
    [DEPENDS_ON_ACCOUNT] = {"v1", "", "ServiceAccount", "serviceaccounts"},
    [DEPENDS_ON_SERVICE] = {"v1", "", "Service", "services"},
};

json_t *dependency_new(enum dependency_kind kind, const char *name, bool optional)
{
    return json_pack("{ss ss ss sb}", "kind", dependency_apis[kind].kind, "resource",
                     dependency_apis[kind].resource, "name", name, "optional", optional);
}

enum dependency_kind dependency_kind_of(const json_t *dependency)
{
    enum dependency_kind kind = 0;
    while (kind + 1 < DEPENDENCY_KINDS && !jx_is(dependency, "resource", dependency_apis[kind].resource)) {
        kind++;
    }
    return kind;
}

bool dependency_is_best_effort(enum dependency_kind kind)
{
    return kind == DEPENDS_ON_ACCOUNT || kind == DEPENDS_ON_SERVICE;
}

bool dependency_is_made_by(const json_t *dependency, const json_t *job)
{
    const char *name = jx_str(dependency, "name");
    JX_EACH (jx_is(job, "kind", "AppWrapper") ? jx_get(job, "spec.components") : NULL, component) {
        const json_t *wrapped = jx_get(component, "template");
        if (jx_same_at(wrapped, dependency, "kind") && text_is(object_name(wrapped), name)) {
            return true;
        }
    }
    return jx_is(job, "kind", "JobSet") && dependency_kind_of(dependency) == DEPENDS_ON_SERVICE &&
           text_is(name, text_or(jx_str(job, "spec.network.subdomain"), object_name(job)));
}

struct reference {
    const char *holder; /* From an item of the list to the object that has the name and "optional". */
    const char *name_key;
    enum dependency_kind kind;
    bool optional; /* Pods start without it, whatever they say. */
};

static void add_references(json_t *found, const json_t *list, const struct reference *references)
{
    JX_EACH (list, item) {
        for (const struct reference *reference = references; reference->holder; reference++) {
            const json_t *holder = jx_get(item, reference->holder);
            const char *name = jx_str(holder, reference->name_key);
            /* Every namespace has its own cluster's CA under this name. */
            if (!text_is_dns_subdomain(name) ||
                (reference->kind == DEPENDS_ON_CONFIG_MAP && text_is(name, "kube-root-ca.crt"))) {
                continue;
            }
            AUTO_FREE char *key = xasprintf("%d/%s", reference->kind, name);
            const json_t *earlier = json_object_get(found, key);
            bool optional = (reference->optional || jx_true(holder, "optional")) &&
                            (!earlier || jx_true(earlier, "optional"));
            json_object_set_new(found, key, dependency_new(reference->kind, name, optional));
        }
    }
}

static void add_named(json_t *found, enum dependency_kind kind, const char *name)
{
    if (text_is_dns_subdomain(name)) {
        AUTO_FREE char *key = xasprintf("%d/%s", kind, name);
        json_object_set_new(found, key, dependency_new(kind, name, true));
    }
}

static void add_pod(json_t *found, const json_t *spec)
{
    static const struct reference in_volumes[] = {{"configMap", "name", DEPENDS_ON_CONFIG_MAP},
                                                  {"secret", "secretName", DEPENDS_ON_SECRET},
                                                  {"csi.nodePublishSecretRef", "name", DEPENDS_ON_SECRET},
                                                  {0}};
    static const struct reference in_projections[] = {
        {"configMap", "name", DEPENDS_ON_CONFIG_MAP}, {"secret", "name", DEPENDS_ON_SECRET}, {0}};
    static const struct reference in_env[] = {{"valueFrom.configMapKeyRef", "name", DEPENDS_ON_CONFIG_MAP},
                                              {"valueFrom.secretKeyRef", "name", DEPENDS_ON_SECRET},
                                              {0}};
    static const struct reference in_env_from[] = {
        {"configMapRef", "name", DEPENDS_ON_CONFIG_MAP}, {"secretRef", "name", DEPENDS_ON_SECRET}, {0}};
    static const struct reference in_pull_secrets[] = {{"", "name", DEPENDS_ON_SECRET, true}, {0}};
    static const struct reference in_claims[] = {{"", "resourceClaimTemplateName", DEPENDS_ON_TEMPLATE}, {0}};

    add_references(found, jx_get(spec, "volumes"), in_volumes);
    JX_EACH (jx_get(spec, "volumes"), volume) {
        add_references(found, jx_get(volume, "projected.sources"), in_projections);
    }
    static const char *const lists[] = {"initContainers", "containers"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(spec, lists[i]), container) {
            add_references(found, jx_get(container, "env"), in_env);
            add_references(found, jx_get(container, "envFrom"), in_env_from);
        }
    }
    add_references(found, jx_get(spec, "imagePullSecrets"), in_pull_secrets);
    add_references(found, jx_get(spec, "resourceClaims"), in_claims);
    /* Every namespace has its own account "default". */
    const char *account = text_or(jx_str(spec, "serviceAccountName"), jx_str(spec, "serviceAccount"));
    add_named(found, DEPENDS_ON_ACCOUNT, text_is(account, "default") ? NULL : account);
    add_named(found, DEPENDS_ON_SERVICE, jx_str(spec, "subdomain"));
}

json_t *dependencies_of_templates(const json_t *templates)
{
    json_auto_t *found = json_object();
    JX_EACH (templates, template) {
        add_pod(found, jx_get(template, "spec"));
    }
    json_t *list = json_array();
    JX_EACH_KEY (found, key, dependency) {
        json_array_append(list, dependency);
    }
    return list;
}

json_t *job_dependencies(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                         struct error *err)
{
    AUTO_ROLES roles = {0};
    if (!job_roles(kind, job, lookup, &roles, err)) {
        return NULL;
    }
    json_auto_t *templates = json_array();
    ROLES_EACH (&roles, role) {
        json_array_append(templates, role->template);
    }
    return dependencies_of_templates(templates);
}

char *dependencies_format(const json_t *dependencies)
{
    AUTO_BUFFER list = {0};
    JX_EACH (dependencies, dependency) {
        buffer_join(&list, ",", "%s/%s%s", jx_str(dependency, "resource"), jx_str(dependency, "name"),
                    jx_true(dependency, "optional") ? "?" : "");
    }
    return buffer_take(&list);
}

void dependencies_record(json_t *job, const json_t *dependencies)
{
    AUTO_FREE char *list = dependencies_format(dependencies);
    AUTO_FREE char *record = *list ? xasprintf(RECORD_PREFIX "%s", list) : NULL;
    object_set_annotation(job, ANNOTATION_DEPENDENCIES, record);
}

json_t *dependencies_recorded(const json_t *job)
{
    const char *record = object_annotation(job, ANNOTATION_DEPENDENCIES);
    return dependencies_parse(text_starts(record, RECORD_PREFIX) ? record + strlen(RECORD_PREFIX) : NULL);
}

json_t *dependencies_parse(const char *list)
{
    json_auto_t *items = jx_split(list);
    json_t *dependencies = json_array();
    JX_EACH (items, item) {
        const char *text = json_string_value(item);
        for (enum dependency_kind kind = 0; kind < DEPENDENCY_KINDS; kind++) {
            AUTO_FREE char *prefix = xasprintf("%s/", dependency_apis[kind].resource);
            const char *start = text_starts(text, prefix) ? text + strlen(prefix) : "";
            AUTO_FREE char *name = xstrndup(start, strcspn(start, "?"));
            if (text_is_dns_subdomain(name)) {
                json_array_append_new(dependencies, dependency_new(kind, name, text_ends(text, "?")));
            }
        }
    }
    return dependencies;
}
