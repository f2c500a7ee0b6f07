#include "common/controller/discovery.h"

#include "common/base/listeners.h"
#include "common/base/log.h"

#define AGGREGATED(version) "application/json;g=apidiscovery.k8s.io;v=" version ";as=APIGroupDiscoveryList"

enum {
    POLL_MS = 2000 /* An unchanged answer is an empty 304. */
};

struct discovery {
    struct kube_api *api;
    struct timer *timer;
    struct kube_call *call;
    /* Each maps an apiVersion to its set of resources, and is NULL until it is read. */
    json_t *core; /* Read once: it does not change while a server runs. */
    json_t *groups;
    char *etag;
    bool failing;
    bool doubting; /* The last answer left out something that is still taken to be served. */
    struct listeners listeners;
};

static json_t *read_version(const json_t *version, const json_t *before)
{
    json_t *resources = json_object();
    if (jx_is(version, "freshness", "Stale")) {
        json_object_update(resources, (json_t *)before);
    }
    JX_EACH (jx_get(version, "resources"), resource) {
        json_object_set_new(resources, text_or(jx_str(resource, "resource"), ""), json_true());
    }
    return resources;
}

static json_t *read_list(const json_t *list, const json_t *before)
{
    json_t *served = json_object();
    JX_EACH (jx_get(list, "items"), group) {
        const char *name = text_or(jx_str(group, "metadata.name"), "");
        JX_EACH (jx_get(group, "versions"), version) {
            AUTO_FREE char *api_version =
                xasprintf("%s%s%s", name, *name ? "/" : "", text_or(jx_str(version, "version"), ""));
            json_object_set_new(served, api_version,
                                read_version(version, json_object_get(before, api_version)));
        }
    }
    return served;
}

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct discovery *discovery = arg;
    discovery->call = NULL;
    timer_start(discovery->timer, POLL_MS);
    json_auto_t *list = reply->status == 304 ? NULL : kube_reply_object(reply);
    bool failed = reply->status != 304 && !jx_is(list, "kind", "APIGroupDiscoveryList");
    if (failed && !discovery->failing) {
        log_warn("cannot discover a cluster's APIs", "error",
                 reply->err ? reply->err->message
                            : "no aggregated discovery; Kubernetes 1.27 or later is needed");
    }
    discovery->failing = failed;
    if (failed || !list) {
        return;
    }
    if (!discovery->core) {
        discovery->core = read_list(list, NULL);
        timer_start(discovery->timer, 0);
        return;
    }
    json_auto_t *before = discovery->groups;
    json_auto_t *listed = read_list(list, before);
    /* A server that has just started leaves out its CRDs for a moment, and believing that would drop caches.
     * So it takes two answers in a row to withdraw a resource. */
    json_auto_t *both = before ? jx_clone(before) : json_object();
    jx_merge(both, listed);
    discovery->doubting = !discovery->doubting && !json_equal(both, listed);
    discovery->groups = json_incref(discovery->doubting ? both : listed);
    text_replace(&discovery->etag, discovery->doubting ? NULL : reply->etag);
    if (!json_equal(before, discovery->groups)) {
        listeners_call(&discovery->listeners);
    }
}

static void poll_server(void *arg)
{
    struct discovery *discovery = arg;
    struct kube_request request = {.method = "GET",
                                   .path = discovery->core ? "/apis" : "/api",
                                   .accept = AGGREGATED("v2") "," AGGREGATED("v2beta1") ",application/json",
                                   .if_none_match = discovery->etag};
    discovery->call = kube_call(discovery->api, &request, on_reply, discovery);
}

struct discovery *discovery_new(struct kube_api *api, const struct clock *clock)
{
    struct discovery *discovery = NEW(struct discovery);
    discovery->api = api;
    discovery->timer = timer_new(clock, poll_server, discovery);
    timer_start(discovery->timer, 0);
    return discovery;
}

void discovery_free(struct discovery *discovery)
{
    if (!discovery) {
        return;
    }
    kube_cancel(discovery->call);
    timer_free(discovery->timer);
    listeners_clear(&discovery->listeners);
    json_decref(discovery->core);
    json_decref(discovery->groups);
    free(discovery->etag);
    free(discovery);
}

void discovery_listen(struct discovery *discovery, void (*changed)(void *arg), void *arg)
{
    listeners_add(&discovery->listeners, (struct listener){.call = changed, .arg = arg});
}

void discovery_unlisten(struct discovery *discovery, void *arg)
{
    listeners_remove(&discovery->listeners, arg);
}

bool discovery_synced(const struct discovery *discovery)
{
    return discovery->groups != NULL;
}

bool discovery_serves(const struct discovery *discovery, const char *api_version, const char *resource)
{
    return json_object_get(json_object_get(discovery->groups, api_version), resource) ||
           json_object_get(json_object_get(discovery->core, api_version), resource);
}
