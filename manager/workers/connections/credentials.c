#include "manager/workers/connections/credentials.h"

#include <string.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/controller/cache.h"

#define PROFILE_API "multicluster.x-k8s.io/v1alpha1"
#define BAD_KUBECONFIG "BadKubeConfig"
#define INSECURE_KUBECONFIG "InsecureKubeConfig"
#define BAD_PROFILE "BadClusterProfile"

enum {
    MAX_FILE_BYTES = 1 << 20
};

struct credentials {
    struct kube_api *api;
    struct discovery *discovery;
    const struct settings *settings;
    struct cache *secrets;
    struct cache *profiles; /* NULL while their API is not served. */
    void (*changed)(void *arg, const char *name);
    void *arg;
};

static void on_object(void *arg, const char *key, const json_t *object UNUSED)
{
    struct credentials *credentials = arg;
    const char *slash = strchr(key, '/');
    credentials->changed(credentials->arg, slash ? slash + 1 : key);
}

static void on_synced(void *arg)
{
    struct credentials *credentials = arg;
    credentials->changed(credentials->arg, NULL);
}

/* The namespace may hold other Secrets, large ones and ones that are none of our business. */
static bool keep_kubeconfig(void *arg UNUSED, json_t *secret)
{
    jx_set(secret, "data", json_pack("{sO*}", "kubeconfig", jx_get(secret, "data.kubeconfig")));
    jx_set(secret, "metadata.annotations", NULL);
    return true;
}

static struct cache *follow(struct credentials *credentials, const char *api_version, const char *resource,
                            bool (*keep)(void *arg, json_t *object))
{
    static const struct cache_listener listener = {.changed = on_object, .synced = on_synced};
    AUTO_FREE char *path = kube_path(api_version, resource, credentials->settings->namespace, NULL);
    struct cache *cache = cache_new(credentials->api, &(struct cache_spec){.watch.path = path, .keep = keep});
    cache_listen(cache, &listener, credentials);
    return cache;
}

static void on_discovery(void *arg)
{
    struct credentials *credentials = arg;
    if (!discovery_serves(credentials->discovery, PROFILE_API, "clusterprofiles")) {
        cache_free(credentials->profiles);
        credentials->profiles = NULL;
    } else if (!credentials->profiles) {
        credentials->profiles = follow(credentials, PROFILE_API, "clusterprofiles", NULL);
    }
    on_synced(credentials);
}

struct credentials *credentials_new(struct kube_api *api, struct discovery *discovery,
                                    const struct settings *settings,
                                    void (*changed)(void *arg, const char *name), void *arg)
{
    struct credentials *credentials = NEW(struct credentials);
    *credentials = (struct credentials){
        .api = api, .discovery = discovery, .settings = settings, .changed = changed, .arg = arg};
    credentials->secrets = follow(credentials, "v1", "secrets", keep_kubeconfig);
    discovery_listen(discovery, on_discovery, credentials);
    on_discovery(credentials);
    return credentials;
}

void credentials_free(struct credentials *credentials)
{
    discovery_unlisten(credentials->discovery, credentials);
    cache_free(credentials->secrets);
    cache_free(credentials->profiles);
    free(credentials);
}

const char *credentials_location(const json_t *cluster)
{
    const char *profile = jx_str(cluster, "spec.clusterSource.clusterProfileRef.name");
    return profile ? profile : jx_str(cluster, "spec.clusterSource.kubeConfig.location");
}

bool credentials_in_file(const json_t *cluster)
{
    return jx_is(cluster, "spec.clusterSource.kubeConfig.locationType", "Path");
}

/* `what` is "Secret ns/name" or the like. */
static json_t *look_up(struct cache *cache, const char *key, const char *what, const char *reason,
                       struct fault *fault)
{
    json_t *object = cache_synced(cache) ? cache_get(cache, key) : NULL;
    if (!object && cache_synced(cache)) {
        fault_set(fault, reason, "%s does not exist: create it, or name another in spec.clusterSource", what);
    } else if (!object && cache_fault(cache)) {
        fault_set(fault, reason, "the manager cannot read %s: %s", what, cache_fault(cache)->message);
    }
    return object;
}

static json_t *find_secret(const struct credentials *credentials, const char *name, struct fault *fault)
{
    AUTO_FREE char *key = xasprintf("%s/%s", credentials->settings->namespace, name);
    AUTO_FREE char *what = xasprintf("Secret %s", key);
    json_auto_t *secret = look_up(credentials->secrets, key, what, BAD_KUBECONFIG, fault);
    const char *encoded = text_or(jx_str(secret, "data.kubeconfig"), NULL);
    if (secret && !encoded) {
        fault_set(fault, BAD_KUBECONFIG,
                  "%s has nothing under the key \"kubeconfig\": put the kubeconfig there", what);
    }
    return encoded ? json_pack("{soss}", "what", jx_text(what), "kubeconfig", encoded) : NULL;
}

char *credentials_edition(const struct credentials *credentials, const json_t *cluster)
{
    const char *name = jx_str(cluster, "spec.clusterSource.kubeConfig.location");
    if (!name || credentials_in_file(cluster)) {
        return NULL;
    }
    AUTO_FREE char *key = xasprintf("%s/%s", credentials->settings->namespace, name);
    json_auto_t *secret = cache_get(credentials->secrets, key);
    const char *version = jx_str(secret, "metadata.resourceVersion");
    return version ? xasprintf("%s@%s", key, version) : NULL;
}

static json_t *find_file(const char *folder, const char *location, struct fault *fault)
{
    if (!folder) {
        fault_set(fault, INSECURE_KUBECONFIG,
                  "kubeconfigs by Path are turned off: set davit.kubeconfigFolder in the manager's "
                  "configuration, or use a Secret");
        return NULL;
    }
    AUTO_FREE char *path = location[0] == '/' ? xstrdup(location) : xasprintf("%s/%s", folder, location);
    AUTO_FREE char *real_folder = realpath(folder, NULL);
    AUTO_FREE char *real_path = realpath(path, NULL);
    AUTO_FREE char *inside =
        real_folder ? xasprintf("%s/", text_is(real_folder, "/") ? "" : real_folder) : NULL;
    /* One answer for both, so that it does not tell which files exist elsewhere. */
    if (!inside || !real_path || !text_starts(real_path, inside)) {
        fault_set(fault, BAD_KUBECONFIG,
                  "%s is not a file inside %s: put the kubeconfig in that folder, which links may not leave",
                  location, folder);
        return NULL;
    }
    /* Reading a pipe would stall the loop. */
    struct stat about;
    bool regular = stat(real_path, &about) == 0 && S_ISREG(about.st_mode) && about.st_size <= MAX_FILE_BYTES;
    size_t length = 0;
    AUTO_FREE char *text = regular ? file_read(real_path, &length, NULL) : NULL;
    if (!text) {
        fault_set(fault, BAD_KUBECONFIG, "%s is not a readable file of at most 1 MiB", location);
        return NULL;
    }
    AUTO_FREE char *encoded = base64_encode(text, length);
    return json_pack("{soss}", "what", jx_textf("file %s", location), "kubeconfig", encoded);
}

static json_t *find_profile(const struct credentials *credentials, const char *name, struct fault *fault)
{
    if (!credentials->profiles) {
        if (discovery_synced(credentials->discovery)) {
            fault_set(fault, BAD_PROFILE, "this cluster does not serve ClusterProfiles: install their CRD");
        }
        return NULL;
    }
    AUTO_FREE char *key = xasprintf("%s/%s", credentials->settings->namespace, name);
    AUTO_FREE char *what = xasprintf("ClusterProfile %s", key);
    json_auto_t *profile = look_up(credentials->profiles, key, what, BAD_PROFILE, fault);
    if (!profile) {
        return NULL;
    }
    JX_EACH (credentials->settings->credential_providers, provider) {
        json_t *access = jx_find(jx_get(profile, "status.accessProviders"), "name", jx_str(provider, "name"));
        if (!access) {
            access = jx_find(jx_get(profile, "status.credentialProviders"), "name", jx_str(provider, "name"));
        }
        if (jx_get(access, "cluster")) {
            return json_pack("{sosOsO}", "what", jx_text(what), "cluster", jx_get(access, "cluster"), "exec",
                             jx_get(provider, "execConfig"));
        }
    }
    fault_set(fault, BAD_PROFILE,
              "%s offers no provider that the manager knows: add one of its status.accessProviders to "
              "multiKueue.clusterProfile.accessProviders in the manager's configuration",
              what);
    return NULL;
}

json_t *credentials_find(const struct credentials *credentials, const json_t *cluster, struct fault *fault)
{
    const char *location = text_or(credentials_location(cluster), NULL);
    bool by_profile = jx_get(cluster, "spec.clusterSource.clusterProfileRef");
    if (!location || (by_profile && jx_get(cluster, "spec.clusterSource.kubeConfig"))) {
        fault_set(fault, BAD_KUBECONFIG,
                  "spec.clusterSource needs exactly one of kubeConfig.location and clusterProfileRef.name");
        return NULL;
    }
    if (by_profile) {
        return find_profile(credentials, location, fault);
    }
    return credentials_in_file(cluster) ? find_file(credentials->settings->kubeconfig_folder, location, fault)
                                        : find_secret(credentials, location, fault);
}

static struct kube_config *config_of(const json_t *cluster, json_t *user, bool untrusted, struct error *err)
{
    json_auto_t *document =
        json_pack("{sss[{ssso}]s[{ssso}]s[{sss{ssss}}]}", "current-context", "profile", "clusters", "name",
                  "profile", "cluster", jx_ref(cluster), "users", "name", "profile", "user", user, "contexts",
                  "name", "profile", "context", "cluster", "profile", "user", "profile");
    return kubeconfig_from_json(document, &(struct kubeconfig_options){.untrusted = untrusted}, err);
}

/* The address is someone else's word and is checked as such. The plugin is the operator's own choice. */
static struct kube_config *parse_profile(const json_t *found, struct error *err)
{
    struct kube_config *checked =
        config_of(jx_get(found, "cluster"), json_pack("{ss}", "token", "unused"), true, err);
    if (!checked) {
        return NULL;
    }
    kube_config_free(checked);
    json_t *exec =
        json_pack("{ssss}", "apiVersion", "client.authentication.k8s.io/v1", "interactiveMode", "Never");
    jx_merge(exec, jx_get(found, "exec"));
    return config_of(jx_get(found, "cluster"), json_pack("{so}", "exec", exec), false, err);
}

struct kube_config *credentials_parse(const struct settings *settings, const json_t *found,
                                      struct fault *fault)
{
    struct error err = {0};
    struct kube_config *config = NULL;
    bool by_profile = jx_get(found, "cluster");
    if (by_profile) {
        config = parse_profile(found, &err);
    } else {
        size_t length = 0;
        AUTO_FREE char *text = base64_decode(jx_str(found, "kubeconfig"), &length);
        struct kubeconfig_options options = {.untrusted = true, .exec_plugins = settings->exec_plugins};
        config = kubeconfig_parse(text ? text : "", text ? length : 0, &options, &err);
    }
    if (!config) {
        const char *malformed = by_profile ? BAD_PROFILE : BAD_KUBECONFIG;
        fault_set(fault, err.code == ERROR_FORBIDDEN ? INSECURE_KUBECONFIG : malformed, "%s: %s",
                  jx_str(found, "what"), err.message);
    }
    return config;
}
