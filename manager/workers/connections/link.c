#include "manager/workers/connections/link.h"

#define ADDRESS_PREFIX "address-"

char *link_address_of(const struct kube_config *config)
{
    /* The URLs may hold passwords, and this ends up in a condition. */
    AUTO_FREE char *route = xasprintf("%s %s %s", config->server, text_or(config->server_name, ""),
                                      text_or(config->proxy_url, ""));
    AUTO_FREE char *digest = text_digest(route, 16);
    return xasprintf(ADDRESS_PREFIX "%s", digest);
}

bool link_identity_is_uid(const char *identity)
{
    return !text_starts(identity, ADDRESS_PREFIX);
}

static void explain_outage(struct link *link, const struct error *outage)
{
    if (outage->code == ERROR_UNAUTHORIZED || outage->code == ERROR_FORBIDDEN) {
        fault_set(&link->fault, "AuthenticationFailed",
                  "%s: the credentials are refused, so replace them (%s)", jx_str(link->credentials, "what"),
                  outage->message);
    } else {
        fault_set(
            &link->fault, "ClientConnectionFailed",
            "its API server cannot be reached (%s): check that it is up, and the server and certificate "
            "authority in %s",
            outage->message, jx_str(link->credentials, "what"));
    }
}

static void on_probe(void *arg)
{
    struct link *link = arg;
    const struct error *outage = probe_outage(link->probe);
    if (outage) {
        explain_outage(link, outage);
        kube_client_restart(link->client, outage);
    } else {
        fault_clear(&link->fault);
        kube_client_retry_watches(link->client);
        text_replace(&link->identity, text_or(probe_identity(link->probe), link->address));
    }
    link->reachable = !outage;
    link->changed(link->arg);
}

static void retire(struct link *link)
{
    probe_free(link->probe);
    link->probe = NULL;
    if (link->client) {
        link_close_retired(link);
        link->retired = link->client;
        link->client = NULL;
    }
    link->reachable = false;
    text_replace(&link->identity, NULL);
}

void link_use(struct link *link, const struct settings *settings, const json_t *credentials)
{
    if (json_equal(credentials, link->credentials)) {
        return;
    }
    json_decref(link->credentials);
    link->credentials = jx_ref(credentials);
    struct kube_config *config = credentials_parse(settings, credentials, &link->fault);
    if (!config) {
        retire(link);
        return;
    }
    config->one_of_many = true;
    AUTO_FREE char *address = link_address_of(config);
    if (text_replace(&link->address, address) || !link->client) {
        retire(link);
        fault_clear(&link->fault);
        link->client = kube_client_new(link->loop, config);
        kube_client_guard(link->client, link->guard);
    } else {
        probe_free(link->probe);
        kube_client_reconfigure(link->client, config);
    }
    link->probe = probe_new(kube_client_api(link->client), loop_clock(link->loop), on_probe, link);
}

void link_refuse(struct link *link, const struct fault *why)
{
    retire(link);
    json_decref(link->credentials);
    link->credentials = NULL;
    fault_set(&link->fault, why->reason, "%s", why->message);
}

void link_close_retired(struct link *link)
{
    kube_client_close(link->retired);
    link->retired = NULL;
}

void link_clear(struct link *link)
{
    retire(link);
    link_close_retired(link);
    json_decref(link->credentials);
    free(link->address);
    fault_clear(&link->fault);
}
