#include "manager/cli/agent_manifests.h"

#include <string.h>

#include "common/base/object.h"
#include "common/base/yaml.h"
#include "manager/cli/embedded.h"

#define BASE "deploy/agent/"
#define EXTRAS BASE "extras/"

static json_t *extra_names(void)
{
    json_t *names = json_array();
    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        if (text_starts(file->path, EXTRAS)) {
            const char *name = file->path + strlen(EXTRAS);
            json_array_append_new(names, json_stringn(name, strcspn(name, ".")));
        }
    }
    return names;
}

static json_t *files_of(const struct agent_setup *setup, struct error *err)
{
    const char *text = embedded_text(BASE "kustomization.yaml");
    json_auto_t *kustomization = yaml_to_json(text, strlen(text), err);
    json_t *files = jx_get(kustomization, "resources");
    json_auto_t *known = extra_names();
    json_auto_t *extras = text_is(setup->extras, "all") ? json_incref(known) : jx_split(setup->extras);
    JX_EACH (extras, extra) {
        if (!jx_has(known, json_string_value(extra))) {
            AUTO_FREE char *names = jx_dump(known);
            error_set(err, ERROR_INVALID, "--extras takes some of %s, not \"%s\"", names,
                      json_string_value(extra));
            return NULL;
        }
        json_array_append_new(files, jx_textf("extras/%s.yaml", json_string_value(extra)));
    }
    return json_incref(files);
}

/* Cluster-wide roles get the namespace as a suffix, as in the chart, so that two managers can share a worker.
 */
static void relocate(json_t *object, const char *namespace)
{
    if (text_is(namespace, DEFAULT_NAMESPACE)) {
        return;
    }
    if (jx_is(object, "kind", "Namespace")) {
        jx_set(object, "metadata.name", jx_text(namespace));
    } else if (jx_str(object, "metadata.namespace")) {
        jx_set(object, "metadata.namespace", jx_text(namespace));
    } else {
        jx_set(object, "metadata.name", jx_textf("%s-%s", object_name(object), namespace));
    }
    if (jx_is(object, "kind", "ClusterRoleBinding")) {
        jx_set(object, "roleRef.name", jx_text(object_name(object)));
    }
    JX_EACH (jx_get(object, "subjects"), subject) {
        jx_set(subject, "namespace", jx_text(namespace));
    }
}

static void customise(json_t *deployment, const struct agent_setup *setup)
{
    json_t *pod = jx_get(deployment, "spec.template.spec");
    if (setup->image) {
        jx_set(jx_get(pod, "containers.0"), "image", jx_text(setup->image));
    }
    jx_set(pod, "imagePullSecrets", jx_ref(setup->pull_secrets));
}

json_t *agent_manifests(const struct agent_setup *setup, struct error *err)
{
    json_auto_t *files = files_of(setup, err);
    json_t *manifests = files ? json_array() : NULL;
    JX_EACH (files, file) {
        AUTO_FREE char *path = xasprintf(BASE "%s", json_string_value(file));
        const char *text = embedded_text(path);
        json_auto_t *objects = yaml_to_json_all(text, strlen(text), err);
        JX_EACH (objects, object) {
            if (setup->without_agent && text_starts(object_name(object), AGENT_NAME)) {
                continue;
            }
            if (jx_is(object, "kind", "Deployment")) {
                customise(object, setup);
            }
            relocate(object, setup->namespace);
            json_array_append(manifests, object);
        }
    }
    return manifests;
}
