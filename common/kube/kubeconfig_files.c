/* Where configurations are found: named files, KUBECONFIG, the home folder and a Pod's account. */
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/base/yaml.h"
#include "common/kube/kubeconfig_parts.h"
#include "common/net/url.h"

#define ACCOUNT_FOLDER "/var/run/secrets/kubernetes.io/serviceaccount"

static void anchor_path(json_t *entry, const char *field, const char *folder)
{
    const char *path = jx_str(entry, field);
    if (path && *path && *path != '/') {
        jx_set(entry, field, jx_textf("%s/%s", folder, path));
    }
}

void kubeconfig_anchor(json_t *document, const char *folder)
{
    JX_EACH (jx_get(document, "clusters"), entry) {
        anchor_path(entry, "cluster.certificate-authority", folder);
    }
    JX_EACH (jx_get(document, "users"), entry) {
        anchor_path(entry, "user.client-certificate", folder);
        anchor_path(entry, "user.client-key", folder);
        anchor_path(entry, "user.tokenFile", folder);
        /* A bare command is looked up in PATH. */
        if (strchr(text_or(jx_str(entry, "user.exec.command"), ""), '/')) {
            anchor_path(entry, "user.exec.command", folder);
        }
    }
}

static json_t *read_document(const char *path, struct error *err)
{
    size_t length = 0;
    AUTO_FREE char *text = file_read(path, &length, err);
    json_t *document = text ? yaml_to_json(text, length, err) : NULL;
    if (text && !document) {
        error_wrap(err, "kubeconfig %s", path);
    }
    AUTO_FREE char *copy = xstrdup(path);
    kubeconfig_anchor(document, dirname(copy));
    return document;
}

static struct kube_config *from_document(const json_t *document, const char *source, const char *context,
                                         struct error *err)
{
    struct kube_config *config =
        kubeconfig_from_json(document, &(struct kubeconfig_options){.context = context}, err);
    if (!config) {
        error_wrap(err, "kubeconfig %s", source);
    }
    return config;
}

/* The first file to define a name wins, since entries are searched in order. Missing files are skipped. */
static json_t *merge_files(const char *list, struct error *err)
{
    static const char *const sections[] = {"clusters", "users", "contexts"};
    json_auto_t *merged = json_object();
    AUTO_FREE char *paths = xstrdup(list);
    char *rest = NULL;
    for (const char *path = strtok_r(paths, ":", &rest); path; path = strtok_r(NULL, ":", &rest)) {
        bool exists = access(path, F_OK) == 0;
        json_auto_t *document = exists ? read_document(path, err) : NULL;
        if (exists && !document) {
            return NULL;
        }
        for (size_t i = 0; document && i < COUNT_OF(sections); i++) {
            json_array_extend(jx_array(merged, sections[i]), jx_get(document, sections[i]));
        }
        if (!kubeconfig_given(jx_get(merged, "current-context"))) {
            jx_set(merged, "current-context", jx_ref(jx_get(document, "current-context")));
        }
    }
    return json_incref(merged);
}

struct kube_config *kubeconfig_load(const char *path, const char *context, struct error *err)
{
    if (path && *path) {
        json_auto_t *document = read_document(path, err);
        return document ? from_document(document, path, context, err) : NULL;
    }
    AUTO_FREE char *in_home = xasprintf("%s/.kube/config", text_or(getenv("HOME"), ""));
    const char *list = text_or(getenv("KUBECONFIG"), in_home);
    json_auto_t *merged = merge_files(list, err);
    if (!merged || json_object_size(merged)) {
        return merged ? from_document(merged, list, context, err) : NULL;
    }
    if (getenv("KUBERNETES_SERVICE_HOST") && !context) {
        return kubeconfig_in_cluster(ACCOUNT_FOLDER, err);
    }
    error_set(err, ERROR_NOT_FOUND, "there is no kubeconfig at %s; pass --kubeconfig or set KUBECONFIG",
              list);
    return NULL;
}

struct kube_config *kubeconfig_for_server(const char *path, struct error *err)
{
    return path && *path ? kubeconfig_load(path, NULL, err) : kubeconfig_in_cluster(ACCOUNT_FOLDER, err);
}

struct kube_config *kubeconfig_in_cluster(const char *folder, struct error *err)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    if (!host || !*host) {
        error_set(err, ERROR_NOT_FOUND,
                  "not in a Pod, since KUBERNETES_SERVICE_HOST is unset; pass --kubeconfig");
        return NULL;
    }
    AUTO_FREE char *address = host_port_join(host, text_or(getenv("KUBERNETES_SERVICE_PORT"), "443"));
    AUTO_FREE char *namespace_path = xasprintf("%s/namespace", folder);
    AUTO_FREE char *namespace = token_from_file(namespace_path, NULL);
    json_auto_t *document =
        json_pack("{ss s[{ss s{ss ss ss*}}] s[{ss s{so ss}}] s[{ss s{ss}}]}", "current-context", "pod", //
                  "contexts", "name", "pod", "context", "cluster", "pod", "user", "pod", "namespace",
                  namespace, "clusters", "name", "pod", "cluster", "server", jx_textf("https://%s", address),
                  "certificate-authority", "ca.crt", //
                  "users", "name", "pod", "user", "tokenFile", "token");
    struct kube_config *config =
        kubeconfig_from_json(document, &(struct kubeconfig_options){.folder = folder}, err);
    if (!config) {
        error_wrap(err, "the Pod's service account is unusable (is automountServiceAccountToken off?)");
        return NULL;
    }
    config->in_cluster = true;
    return config;
}
