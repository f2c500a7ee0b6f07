/* Finds the ConfigMaps and Secrets that a job's pods name. */
#include "common/kinds/hooks.h"

struct reference {
    const char *holder; /* From an item of the list to the object that has the name and "optional". */
    const char *name_key;
    bool secret;
};

static void add_references(json_t *found, const json_t *list, const struct reference *references)
{
    JX_EACH (list, item) {
        for (const struct reference *reference = references; reference->holder; reference++) {
            const json_t *holder = jx_get(item, reference->holder);
            const char *name = jx_str(holder, reference->name_key);
            /* Every namespace has its own cluster's CA under this name. */
            if (!text_is_dns_subdomain(name) || (!reference->secret && text_is(name, "kube-root-ca.crt"))) {
                continue;
            }
            const char *resource = reference->secret ? "secrets" : "configmaps";
            AUTO_FREE char *key = xasprintf("%s/%s", resource, name);
            const json_t *earlier = json_object_get(found, key);
            bool optional = jx_true(holder, "optional") && (!earlier || jx_true(earlier, "optional"));
            json_object_set_new(found, key,
                                json_pack("{ss ss ss sb}", "kind", reference->secret ? "Secret" : "ConfigMap",
                                          "resource", resource, "name", name, "optional", optional));
        }
    }
}

static void add_pod(json_t *found, const json_t *spec)
{
    static const struct reference in_volumes[] = {{"configMap", "name", false},
                                                  {"secret", "secretName", true},
                                                  {"csi.nodePublishSecretRef", "name", true},
                                                  {0}};
    static const struct reference in_projections[] = {
        {"configMap", "name", false}, {"secret", "name", true}, {0}};
    static const struct reference in_env[] = {
        {"valueFrom.configMapKeyRef", "name", false}, {"valueFrom.secretKeyRef", "name", true}, {0}};
    static const struct reference in_env_from[] = {
        {"configMapRef", "name", false}, {"secretRef", "name", true}, {0}};
    static const struct reference in_pull_secrets[] = {{"", "name", true}, {0}};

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
}

json_t *job_dependencies(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                         struct error *err)
{
    AUTO_ROLES roles = {0};
    if (!job_roles(kind, job, lookup, &roles, err)) {
        return NULL;
    }
    json_auto_t *found = json_object();
    ROLES_EACH (&roles, role) {
        add_pod(found, jx_get(role->template, "spec"));
    }
    json_t *list = json_array();
    JX_EACH_KEY (found, key, dependency) {
        json_array_append(list, dependency);
    }
    return list;
}
