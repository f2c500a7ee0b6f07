#include "manager/views/apiservices.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/controller/keeper.h"
#include "common/net/url.h"
#include "manager/views/names.h"

#define REGISTRATION_API "apiregistration.k8s.io/v1"
#define ANNOTATION_NUDGED "davit.dev/nudged-at"

enum {
    NUDGE_FIRST_MS = 250,
    NUDGE_MAX_MS = 5 * 60 * 1000,
};

static const char *const names[] = {"v1alpha1." READ_GROUP, "v1beta2." VISIBILITY_GROUP};

struct apiservices {
    struct apiservices_options options;
    struct url external;
    struct keeper *service;
    struct keeper *keepers[COUNT_OF(names)];
    struct timer *nudge;
    unsigned nudges;
};

static json_t *api_service(const struct apiservices *all, const char *name)
{
    int64_t port = 443;
    if (all->service) {
        text_to_int(all->external.port, &port);
    }
    const char *bundle = authority_bundle(all->options.authority);
    AUTO_FREE char *encoded = base64_encode(bundle, strlen(bundle));
    size_t dot = strcspn(name, ".");
    /* Kueue may have registered its visibility API unverified, which would exclude a caBundle. */
    return json_pack("{ss ss s{ss} s{ss ss% si si ss sb s{ss ss sI}}}", "apiVersion", REGISTRATION_API,
                     "kind", "APIService", "metadata", "name", name, "spec", "group", name + dot + 1,
                     "version", name, dot, "groupPriorityMinimum", 100, "versionPriority", 100, "caBundle",
                     encoded, "insecureSkipTLSVerify", false, "service", "namespace", all->options.namespace,
                     "name", all->service ? EXTERNAL_SERVICE : MANAGER_SERVER_NAME, "port", (json_int_t)port);
}

static void want_all(void *arg)
{
    const struct apiservices *all = arg;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        keeper_want(all->keepers[i], api_service(all, names[i]));
    }
}

/* After an outage the API server tries again only every 30 s, or when the APIService changes. */
static void nudge(void *arg)
{
    struct apiservices *all = arg;
    bool down = false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_auto_t *stored = cache_get(keeper_cache(all->keepers[i]), names[i]);
        if (jx_is(condition_find(jx_get(stored, "status"), "Available"), "status", "False")) {
            down = true;
            json_auto_t *patch = json_object();
            object_set_annotation(patch, ANNOTATION_NUDGED,
                                  timestamp_micro(clock_wall_ms(all->options.clock)).text);
            AUTO_FREE char *path = kube_path(REGISTRATION_API, "apiservices", NULL, names[i]);
            kube_call(all->options.api, &(struct kube_request){"PATCH", path, patch}, NULL, NULL);
        }
    }
    all->nudges = down ? all->nudges + 1 : 0;
    if (down) {
        timer_start(all->nudge, backoff_ms(all->nudges, NUDGE_FIRST_MS, NUDGE_MAX_MS, 0));
    }
}

static void on_changed(void *arg, UNUSED const char *key, UNUSED const json_t *object)
{
    const struct apiservices *all = arg;
    timer_ensure(all->nudge, 0);
}

struct apiservices *apiservices_new(const struct apiservices_options *options)
{
    static const struct cache_listener listener = {.changed = on_changed};
    struct apiservices *all = NEW(struct apiservices);
    all->options = *options;
    if (options->external_url) {
        if (!url_parse(options->external_url, &all->external, NULL) ||
            !text_is_dns_subdomain(all->external.host)) {
            log_warn(
                "the read API is not registered: --advertise-url must have a DNS name or an IPv4 address");
            url_clear(&all->external);
            free(all);
            return NULL;
        }
        all->service = keeper_new(options->api, options->clock, NULL, "v1", "services", options->namespace,
                                  EXTERNAL_SERVICE);
        keeper_want(all->service, json_pack("{ss ss s{ss} s{ss ss}}", "apiVersion", "v1", "kind", "Service",
                                            "metadata", "name", EXTERNAL_SERVICE, "spec", "type",
                                            "ExternalName", "externalName", all->external.host));
    }
    all->nudge = timer_new(options->clock, nudge, all);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        all->keepers[i] = keeper_new(options->api, options->clock, options->anchor, REGISTRATION_API,
                                     "apiservices", NULL, names[i]);
        cache_listen(keeper_cache(all->keepers[i]), &listener, all);
    }
    authority_listen(options->authority, want_all, all);
    want_all(all);
    return all;
}

void apiservices_free(struct apiservices *apiservices)
{
    if (!apiservices) {
        return;
    }
    authority_unlisten(apiservices->options.authority, apiservices);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        keeper_free(apiservices->keepers[i]);
    }
    keeper_free(apiservices->service);
    timer_free(apiservices->nudge);
    url_clear(&apiservices->external);
    free(apiservices);
}
