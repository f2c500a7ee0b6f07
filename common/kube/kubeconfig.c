#include "common/kube/kubeconfig.h"

#include <ctype.h>
#include <string.h>

#include "common/base/file.h"
#include "common/base/yaml.h"
#include "common/kube/kubeconfig_parts.h"
#include "common/net/pki.h"
#include "common/net/url.h"

#define EXEC_API "client.authentication.k8s.io/"

bool kubeconfig_given(const json_t *value)
{
    return json_is_true(value) || json_is_number(value) || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

static const char *skip_byte_order_mark(const char *text)
{
    return text_starts(text, "\xef\xbb\xbf") ? text + 3 : text;
}

char *token_clean(const char *text, struct error *err)
{
    text = skip_byte_order_mark(text);
    text += strspn(text, " \t\r\n");
    size_t length = 0;
    while (isgraph((unsigned char)text[length])) {
        length++;
    }
    if (!length || text[length + strspn(text + length, " \t\r\n")]) {
        error_set(err, ERROR_INVALID,
                  "the token is empty, or holds a space, a line break or a character that "
                  "is not ASCII; give it whole, on one line");
        return NULL;
    }
    return xstrndup(text, length);
}

char *token_from_file(const char *path, struct error *err)
{
    AUTO_FREE char *text = file_read(path, NULL, err);
    return text ? token_clean(text, err) : NULL;
}

/* Leaves *text NULL if the field says nothing. YAML reads an unquoted 12345 as a number. */
static bool read_text(const json_t *entry, const char *field, char **text, struct error *err)
{
    const json_t *value = json_object_get(entry, field);
    if (!kubeconfig_given(value)) {
        return true;
    }
    *text = json_is_integer(value) ? jx_dump(value) : xstrdup(json_string_value(value));
    return *text || error_set(err, ERROR_INVALID, "%s must be text; put it in quotes", field);
}

static bool read_switch(const json_t *entry, const char *field, bool *on, struct error *err)
{
    const json_t *value = json_object_get(entry, field);
    *on = json_is_true(value);
    return *on || !kubeconfig_given(value) ||
           error_set(err, ERROR_INVALID, "%s must be true or false, without quotes", field);
}

/* Reads `field`-data, or the file that `field` names. */
static bool read_pem(const json_t *entry, const char *field, char **pem, char **path, struct error *err)
{
    AUTO_FREE char *data_field = xasprintf("%s-data", field);
    AUTO_FREE char *data = NULL;
    if (!read_text(entry, field, path, err) || !read_text(entry, data_field, &data, err)) {
        return false;
    }
    if (data && *path) {
        return error_set(err, ERROR_INVALID, "both %s and %s are given; keep one", field, data_field);
    }
    if (*path) {
        *pem = file_read(*path, NULL, err);
        return *pem || error_wrap(err, "%s", field);
    }
    *pem = data ? base64_decode(data, NULL) : NULL;
    return !data || (*pem && strstr(*pem, "-----BEGIN ")) ||
           error_set(err, ERROR_INVALID,
                     "%s is not the base64 of a PEM file; export it with kubectl config view --raw --flatten",
                     data_field);
}

static bool read_server(struct kube_config *config, const json_t *cluster, struct error *err)
{
    AUTO_FREE char *given = NULL;
    if (!read_text(cluster, "server", &given, err)) {
        return false;
    }
    if (!given) {
        return error_set(err, ERROR_INVALID, "server is missing; give the API server's URL");
    }
    size_t length = strlen(given);
    while (length && strchr("/ \t\r\n", given[length - 1])) {
        length--;
    }
    config->server = xasprintf("%s%.*s", strstr(given, "://") ? "" : "https://", (int)length, given);
    AUTO_URL url = {0};
    if (!url_parse(config->server, &url, err)) {
        return error_wrap(err, "server");
    }
    bool plain_allowed = !config->untrusted && text_starts(config->server, "http://");
    if (url.has_extras || !(text_starts(config->server, "https://") || plain_allowed)) {
        return error_set(err, ERROR_FORBIDDEN, "server must be an https:// URL without a user or a query");
    }
    return true;
}

static bool read_cluster(struct kube_config *config, const json_t *cluster, struct error *err)
{
    AUTO_FREE char *ca_file = NULL;
    if (!read_server(config, cluster, err) ||
        !read_pem(cluster, "certificate-authority", &config->ca_pem, &ca_file, err) ||
        !read_text(cluster, "tls-server-name", &config->server_name, err) ||
        !read_text(cluster, "proxy-url", &config->proxy_url, err) ||
        !read_switch(cluster, "insecure-skip-tls-verify", &config->insecure, err) ||
        !read_switch(cluster, "disable-compression", &config->disable_compression, err)) {
        return false;
    }
    int64_t ignored = 0;
    if (config->ca_pem && !pki_validity(config->ca_pem, &ignored, &ignored)) {
        return error_set(err, ERROR_INVALID, "certificate-authority holds no whole PEM certificate");
    }
    if (config->ca_pem && config->insecure) {
        return error_set(err, ERROR_INVALID,
                         "insecure-skip-tls-verify is set beside a certificate authority; remove it");
    }
    if (config->server_name && strpbrk(config->server_name, "/@?#\\ \t\r\n")) {
        return error_set(err, ERROR_INVALID, "tls-server-name must be a host name");
    }
    if (text_starts(config->proxy_url, "socks5://")) {
        /* Go lets the proxy resolve names, which libcurl spells with an h. */
        AUTO_FREE char *resolving = xasprintf("socks5h%s", strchr(config->proxy_url, ':'));
        text_replace(&config->proxy_url, resolving);
    } else if (config->proxy_url && !text_starts(config->proxy_url, "http://") &&
               !text_starts(config->proxy_url, "https://") && !text_starts(config->proxy_url, "socks5h://")) {
        return error_set(err, ERROR_INVALID, "proxy-url must start with http://, https:// or socks5://");
    }
    return true;
}

static bool all_strings(const json_t *array)
{
    JX_EACH (array, item) {
        if (!json_is_string(item)) {
            return false;
        }
    }
    return json_is_array(array) || !kubeconfig_given(array);
}

/* What provideClusterInfo tells a plugin. */
static json_t *cluster_info(const struct kube_config *config, const json_t *cluster)
{
    AUTO_FREE char *ca = config->ca_pem ? base64_encode(config->ca_pem, strlen(config->ca_pem)) : NULL;
    const json_t *extension = jx_find(jx_get(cluster, "extensions"), "name", EXEC_API "exec");
    return json_pack("{ss ss* ss* sO* sb sO*}", "server", config->server, "tls-server-name",
                     config->server_name, "certificate-authority-data", ca, "proxy-url",
                     jx_get(cluster, "proxy-url"), "insecure-skip-tls-verify", config->insecure, "config",
                     jx_get(extension, "extension"));
}

static bool read_exec(struct kube_config *config, const json_t *cluster, const json_t *exec,
                      struct error *err)
{
    if (!kubeconfig_given(exec)) {
        return true;
    }
    if (!*text_or(jx_str(exec, "command"), "")) {
        return error_set(err, ERROR_INVALID, "exec.command is missing");
    }
    if (!jx_is(exec, "apiVersion", EXEC_API "v1beta1") && !jx_is(exec, "apiVersion", EXEC_API "v1")) {
        return error_set(err, ERROR_INVALID, "exec.apiVersion must be " EXEC_API "v1 or " EXEC_API "v1beta1");
    }
    const char *mode = text_or(jx_str(exec, "interactiveMode"),
                               jx_is(exec, "apiVersion", EXEC_API "v1") ? "" : "IfAvailable");
    if (!text_is(mode, "Never") && !text_is(mode, "IfAvailable") && !text_is(mode, "Always")) {
        return error_set(err, ERROR_INVALID, "exec.interactiveMode must be Never, IfAvailable or Always");
    }
    if (!all_strings(jx_get(exec, "args"))) {
        return error_set(err, ERROR_INVALID, "exec.args must be a list of strings; put numbers in quotes");
    }
    JX_EACH (jx_get(exec, "env"), variable) {
        const char *name = text_or(jx_str(variable, "name"), "=");
        if (strchr(name, '=') || !jx_str(variable, "value")) {
            return error_set(err, ERROR_INVALID, "each of exec.env needs a name and a value, both strings");
        }
    }
    config->exec = jx_clone(exec);
    jx_set(config->exec, "cluster",
           jx_true(exec, "provideClusterInfo") ? cluster_info(config, cluster) : NULL);
    return true;
}

static void add_impersonation(struct kube_config *config, const char *header, const json_t *value)
{
    if (json_string_length(value)) {
        config->impersonation = config->impersonation ? config->impersonation : json_array();
        json_array_append_new(config->impersonation,
                              jx_textf("Impersonate-%s: %s", header, json_string_value(value)));
    }
}

static bool read_impersonation(struct kube_config *config, const json_t *user, struct error *err)
{
    add_impersonation(config, "User", jx_get(user, "as"));
    add_impersonation(config, "Uid", jx_get(user, "as-uid"));
    JX_EACH (jx_get(user, "as-groups"), group) {
        add_impersonation(config, "Group", group);
    }
    JX_EACH_KEY (jx_get(user, "as-user-extra"), key, values) {
        AUTO_FREE char *escaped = text_url_escape(key);
        AUTO_FREE char *header = xasprintf("Extra-%s", escaped);
        JX_EACH (values, value) {
            add_impersonation(config, header, value);
        }
    }
    return !config->impersonation || json_string_length(jx_get(user, "as")) ||
           error_set(err, ERROR_INVALID, "as-uid, as-groups and as-user-extra need a user in `as`");
}

static bool read_token(struct kube_config *config, const json_t *user, struct error *err)
{
    AUTO_FREE char *token = NULL;
    if (!read_text(user, "token", &token, err) || !read_text(user, "tokenFile", &config->token_file, err)) {
        return false;
    }
    /* The legacy providers keep their last token here. Only their own tools can refresh it. */
    const json_t *provider = jx_get(user, "auth-provider");
    if (!token && kubeconfig_given(provider)) {
        token =
            xstrdup(text_or(jx_str(provider, "config.id-token"), jx_str(provider, "config.access-token")));
        if (!token) {
            return error_set(err, ERROR_INVALID,
                             "auth-provider holds no token; use its exec plugin, such as kubelogin, instead");
        }
    }
    config->token = config->token_file ? token_from_file(config->token_file, token ? NULL : err) : NULL;
    if (!config->token && token) {
        config->token = token_clean(token, err);
    }
    return config->token || (!token && !config->token_file);
}

static bool read_user(struct kube_config *config, const json_t *cluster, const json_t *user,
                      struct error *err)
{
    AUTO_FREE char *username = NULL;
    AUTO_FREE char *password = NULL;
    if (!read_pem(user, "client-certificate", &config->cert_pem, &config->cert_file, err) ||
        !read_pem(user, "client-key", &config->key_pem, &config->key_file, err) ||
        !read_token(config, user, err) || !read_text(user, "username", &username, err) ||
        !read_text(user, "password", &password, err) || !read_impersonation(config, user, err) ||
        !read_exec(config, cluster, jx_get(user, "exec"), err)) {
        return false;
    }
    if (!config->cert_pem != !config->key_pem) {
        return error_set(err, ERROR_INVALID, "client-certificate and client-key must be given together");
    }
    if (config->cert_pem && !pki_check_pair(&(struct pki_pair){config->cert_pem, config->key_pem}, err)) {
        return error_wrap(err, "client-certificate and client-key");
    }
    if (username && config->token) {
        return error_set(err, ERROR_INVALID, "both a token and a username are given; keep one");
    }
    if (username) {
        AUTO_FREE char *both = xasprintf("%s:%s", username, text_or(password, ""));
        config->basic_auth = base64_encode(both, strlen(both));
    }
    return true;
}

/* The body of the entry that `name` names in the list of clusters, users or contexts. */
static const json_t *find_entry(const json_t *document, const char *what, const json_t *name,
                                struct error *err)
{
    AUTO_FREE char *list = xasprintf("%ss", what);
    if (!kubeconfig_given(name)) {
        error_set(err, ERROR_INVALID, "no %s is chosen; set %s", what,
                  text_is(what, "context") ? "current-context" : "one in the context");
        return NULL;
    }
    JX_EACH (jx_get(document, list), entry) {
        if (json_equal(jx_get(entry, "name"), name)) {
            return json_is_object(jx_get(entry, what)) ? jx_get(entry, what) : json_null();
        }
    }
    error_set(err, ERROR_INVALID, "%s \"%s\" is not among the %s; add it, or choose another", what,
              text_or(json_string_value(name), "?"), list);
    return NULL;
}

static bool read_document(struct kube_config *config, const json_t *document,
                          const struct kubeconfig_options *options, struct error *err)
{
    if (!json_is_object(document)) {
        return error_set(
            err, ERROR_INVALID, "%s; give the text that kubectl config view --raw --flatten prints",
            json_is_null(document) ? "it is empty" : "it is not a kubeconfig, or is encoded twice");
    }
    json_auto_t *chosen = options->context && *options->context ? jx_text(options->context)
                                                                : jx_ref(jx_get(document, "current-context"));
    const json_t *context = find_entry(document, "context", chosen, err);
    const json_t *cluster = context ? find_entry(document, "cluster", jx_get(context, "cluster"), err) : NULL;
    const json_t *user = json_null();
    if (cluster && kubeconfig_given(jx_get(context, "user"))) {
        user = find_entry(document, "user", jx_get(context, "user"), err);
    }
    return cluster && user &&
           (!options->untrusted || kubeconfig_vet(cluster, user, options->exec_plugins, err)) &&
           read_text(context, "namespace", &config->namespace, err) && read_cluster(config, cluster, err) &&
           read_user(config, cluster, user, err);
}

struct kube_config *kubeconfig_from_json(const json_t *document, const struct kubeconfig_options *options,
                                         struct error *err)
{
    json_auto_t *anchored = jx_clone(document);
    if (options->folder && !options->untrusted) {
        kubeconfig_anchor(anchored, options->folder);
    }
    struct kube_config *config = NEW(struct kube_config);
    config->untrusted = options->untrusted;
    if (!read_document(config, anchored, options, err)) {
        kube_config_free(config);
        return NULL;
    }
    return config;
}

struct kube_config *kubeconfig_parse(const char *text, size_t length,
                                     const struct kubeconfig_options *options, struct error *err)
{
    json_auto_t *document = yaml_to_json(text, length, err);
    return document ? kubeconfig_from_json(document, options, err) : NULL;
}

char *kube_config_proxy_url(const struct kube_config *config)
{
    return text_starts(config->proxy_url, "socks5h://")
               ? xasprintf("socks5%s", strchr(config->proxy_url, ':'))
               : xstrdup(config->proxy_url);
}

void kube_config_free(struct kube_config *config)
{
    if (!config) {
        return;
    }
    char *texts[] = {config->server,    config->ca_pem,     config->server_name, config->proxy_url,
                     config->namespace, config->cert_pem,   config->key_pem,     config->cert_file,
                     config->key_file,  config->token_file, config->token,       config->basic_auth};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        free(texts[i]);
    }
    json_decref(config->impersonation);
    json_decref(config->exec);
    free(config);
}
