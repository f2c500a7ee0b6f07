#include "manager/webhook/registrar.h"

#include "common/base/log.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/controller/keeper.h"
#include "common/net/http_client.h"
#include "manager/webhook/webhook_config.h"

enum {
    PROBE_TIMEOUT_MS = 3000,
    PROBE_BACKOFF_MS = 100,
    MAX_PROBE_BACKOFF_MS = 2000,
    FAILURES_BEFORE_WARNING = 5,
};

struct registrar {
    struct registrar_options options;
    struct timer *timer;
    struct http_client *prober; /* NULL once the webhooks are known to answer. */
    bool probing;
    unsigned failures;
    struct keeper *mutating;
    struct keeper *validating;
};

static json_t *defaulted_namespaces(const struct catalog *catalog)
{
    json_t *names = json_array();
    json_auto_t *queues = catalog_list(catalog, CATALOG_LOCAL_QUEUE, NULL);
    JX_EACH (queues, queue) {
        if (text_is(object_name(queue), "default") &&
            catalog_manages_namespace(catalog, object_namespace(queue))) {
            json_array_append_new(names, json_string(object_namespace(queue)));
        }
    }
    return names;
}

static void on_probed(void *arg, const struct http_response *response)
{
    struct registrar *registrar = arg;
    registrar->probing = false;
    if (!response->err && response->status == 200) {
        http_client_free(registrar->prober);
        registrar->prober = NULL;
        timer_start(registrar->timer, 0);
        return;
    }
    if (++registrar->failures == FAILURES_BEFORE_WARNING) {
        log_warn(
            "the webhooks are not registered until this manager answers at --advertise-url; fix that flag",
            "url", registrar->options.url, "error", response->err ? response->err->message : "not ready");
    }
    timer_start(registrar->timer, backoff_ms(registrar->failures, PROBE_BACKOFF_MS, MAX_PROBE_BACKOFF_MS, 0));
}

/* A webhook that fails closed and cannot be reached would refuse every queued job. */
static void probe(struct registrar *registrar)
{
    AUTO_FREE char *url = xasprintf("%s/readyz", registrar->options.url);
    http_client_configure(registrar->prober, &(struct http_client_options){
                                                 .ca_pem = authority_bundle(registrar->options.authority)});
    registrar->probing = true;
    http_send(registrar->prober, &(struct http_request){.url = url, .timeout_ms = PROBE_TIMEOUT_MS},
              &(struct http_handler){.done = on_probed}, registrar);
}

static void step(void *arg)
{
    struct registrar *registrar = arg;
    const struct registrar_options *options = &registrar->options;
    if (registrar->prober) {
        if (!registrar->probing) {
            probe(registrar);
        }
        return;
    }
    /* To register without them meanwhile would let Pods past their queues. */
    if (options->pod_rights && !rights_granted(options->pod_rights) && !rights_denied(options->pod_rights)) {
        return;
    }
    AUTO_FREE char *password = authority_password(options->authority);
    struct webhook_target target = {options->url, authority_bundle(options->authority), options->own_username,
                                    password, options->pod_rights && rights_granted(options->pod_rights)};
    json_auto_t *namespaces = defaulted_namespaces(options->catalog);
    keeper_want(registrar->validating, webhook_config_validating(options->settings, &target));
    keeper_want(registrar->mutating, webhook_config_mutating(options->settings, &target, namespaces));
}

static void on_authority(void *arg)
{
    const struct registrar *registrar = arg;
    timer_ensure(registrar->timer, 0);
}

void registrar_rights_changed(struct registrar *registrar)
{
    if (registrar) {
        timer_ensure(registrar->timer, 0);
    }
}

static void on_catalog(void *arg, enum catalog_kind kind, const char *key)
{
    const struct registrar *registrar = arg;
    if ((kind == CATALOG_LOCAL_QUEUE && (!key || text_ends(key, "/default"))) ||
        (kind == CATALOG_NAMESPACE && registrar->options.settings->managed_namespaces)) {
        timer_ensure(registrar->timer, 0);
    }
}

struct registrar *registrar_new(const struct registrar_options *options)
{
    const struct clock *clock = loop_clock(options->loop);
    struct registrar *registrar = NEW(struct registrar);
    *registrar = (struct registrar){
        .options = *options,
        .timer = timer_new(clock, step, registrar),
        /* A Service sends calls only to replicas that are ready, and a leader is. */
        .prober = options->url ? http_client_new(options->loop, &(struct http_client_options){0}) : NULL,
        .validating = keeper_new(options->api, clock, options->anchor, WEBHOOK_API,
                                 "validatingwebhookconfigurations", NULL, WEBHOOK_CONFIGURATION),
        .mutating = keeper_new(options->api, clock, options->anchor, WEBHOOK_API,
                               "mutatingwebhookconfigurations", NULL, WEBHOOK_CONFIGURATION)};
    authority_listen(options->authority, on_authority, registrar);
    catalog_listen(options->catalog, on_catalog, registrar);
    timer_start(registrar->timer, 0);
    return registrar;
}

void registrar_free(struct registrar *registrar)
{
    if (!registrar) {
        return;
    }
    authority_unlisten(registrar->options.authority, registrar);
    catalog_unlisten(registrar->options.catalog, registrar);
    timer_free(registrar->timer);
    http_client_free(registrar->prober);
    keeper_free(registrar->mutating);
    keeper_free(registrar->validating);
    free(registrar);
}
