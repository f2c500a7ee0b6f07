#include "manager/server/front_proxy.h"

#include <string.h>

#include "common/controller/cache.h"
#include "common/net/url.h"

struct front_proxy {
    struct cache *config_maps;
    struct pki_trust *trust;
    json_t *allowed_names; /* Empty allows any. */
    /* Lower-case header names. */
    json_t *username_headers;
    json_t *group_headers;
    json_t *extra_prefixes;
};

/* Each is a JSON array, held as text. One that is there but unreadable leaves *list NULL. */
static void read_list(json_t **list, const json_t *config_map, const char *key, bool lower)
{
    const char *given = text_or(json_string_value(json_object_get(jx_get(config_map, "data"), key)), "[]");
    AUTO_FREE char *text = lower ? text_lower(given) : xstrdup(given);
    json_decref(*list);
    *list = json_loads(text, JSON_DECODE_ANY, NULL);
}

static void on_changed(void *arg, UNUSED const char *key, const json_t *config_map)
{
    struct front_proxy *proxy = arg;
    read_list(&proxy->allowed_names, config_map, "requestheader-allowed-names", false);
    read_list(&proxy->username_headers, config_map, "requestheader-username-headers", true);
    read_list(&proxy->group_headers, config_map, "requestheader-group-headers", true);
    read_list(&proxy->extra_prefixes, config_map, "requestheader-extra-headers-prefix", true);
    pki_trust_free(proxy->trust);
    proxy->trust =
        proxy->allowed_names ? pki_trust_new(jx_str(config_map, "data.requestheader-client-ca-file")) : NULL;
}

struct front_proxy *front_proxy_new(struct kube_api *api)
{
    static const struct cache_listener listener = {.changed = on_changed};
    static const struct cache_spec spec = {
        .watch = {"/api/v1/namespaces/kube-system/configmaps",
                  .field_selector = "metadata.name=extension-apiserver-authentication"}};
    struct front_proxy *proxy = NEW(struct front_proxy);
    proxy->config_maps = cache_new(api, &spec);
    cache_listen(proxy->config_maps, &listener, proxy);
    return proxy;
}

void front_proxy_free(struct front_proxy *proxy)
{
    cache_free(proxy->config_maps);
    pki_trust_free(proxy->trust);
    json_decref(proxy->allowed_names);
    json_decref(proxy->username_headers);
    json_decref(proxy->group_headers);
    json_decref(proxy->extra_prefixes);
    free(proxy);
}

static json_t *values_of(const json_t *headers, const json_t *names)
{
    json_t *values = json_array();
    JX_EACH (names, name) {
        json_array_extend(values, json_object_get(headers, json_string_value(name)));
    }
    return values;
}

static json_t *extras_of(const json_t *headers, const json_t *prefixes)
{
    json_t *extras = json_object();
    JX_EACH (prefixes, item) {
        const char *prefix = text_or(json_string_value(item), ":");
        JX_EACH_KEY (headers, name, values) {
            const char *rest = text_starts(name, prefix) ? name + strlen(prefix) : NULL;
            AUTO_FREE char *key = rest ? url_unescape(rest, strlen(rest), false) : NULL;
            if (key) {
                json_object_set(extras, key, values);
            }
        }
    }
    return extras;
}

json_t *front_proxy_user(const struct front_proxy *proxy, struct http_exchange *exchange)
{
    const char *peer = http_peer(exchange, proxy->trust);
    if (!peer || (json_array_size(proxy->allowed_names) && !jx_has(proxy->allowed_names, peer))) {
        return NULL;
    }
    const json_t *headers = http_headers(exchange);
    json_auto_t *usernames = values_of(headers, proxy->username_headers);
    return json_pack("{ss so so}", "username", text_or(jx_str(usernames, "0"), "system:anonymous"), "groups",
                     values_of(headers, proxy->group_headers), "extra",
                     extras_of(headers, proxy->extra_prefixes));
}
