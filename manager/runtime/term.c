#include "manager/runtime/term.h"

#include "common/base/log.h"
#include "manager/dispatch/dispatch.h"
#include "manager/hyperjob/hyperjobs.h"
#include "manager/jobs/jobs.h"
#include "manager/pods/pods.h"
#include "manager/queues/queues.h"
#include "manager/views/apiservices.h"
#include "manager/views/readapi.h"
#include "manager/webhook/conversion/crd_keeper.h"
#include "manager/webhook/conversion/strays.h"
#include "manager/webhook/registrar.h"
#include "manager/webhook/webhook_config.h"
#include "manager/workers/connections/clusters.h"
#include "manager/workers/namespaces/namespaces.h"

struct term {
    const struct term_env *shared;
    struct strays *strays;
    struct anchor *anchor;
    struct registrar *registrar;
    struct crd_keeper *crd_keeper;
    struct apiservices *apiservices;
    struct events *events;
    struct scheduler *scheduler;
    struct roster *roster;
    struct clusters *clusters;
    struct namespaces *namespaces;
    struct queues *queues;
    struct dispatch *dispatch;
    struct jobs *jobs;
    struct rights *pod_rights; /* With `pods`, NULL if the configuration leaves Pods out. */
    struct pods *pods;
    struct hyperjobs *hyperjobs;
    struct accounting *accounting;
    struct readapi *readapi;
};

static void register_with_api_server(struct term *term)
{
    const struct term_env *shared = term->shared;
    const struct options *options = shared->options;
    struct kube_api *api = kube_client_api(shared->client);
    if (options->kubeconfig && !options->advertise_url) {
        log_warn("no webhooks are registered, so jobs get no defaults; pass --advertise-url");
        return;
    }
    term->anchor = anchor_new(api, loop_clock(shared->loop));
    term->registrar =
        registrar_new(&(struct registrar_options){.loop = shared->loop,
                                                  .api = api,
                                                  .authority = shared->authority,
                                                  .catalog = shared->catalog,
                                                  .settings = &options->settings,
                                                  .url = options->kubeconfig ? options->advertise_url : NULL,
                                                  .own_username = shared->own_username,
                                                  .anchor = term->anchor,
                                                  .pod_rights = term->pod_rights});
    term->crd_keeper = crd_keeper_new(api, loop_clock(shared->loop), WEBHOOK_CONFIGURATION);
    term->apiservices = apiservices_new(&(struct apiservices_options){
        api, loop_clock(shared->loop), shared->authority, options->settings.namespace,
        options->kubeconfig ? options->advertise_url : NULL, term->anchor});
}

static void on_pod_rights(void *arg)
{
    struct term *term = arg;
    if (rights_denied(term->pod_rights)) {
        log_warn("Pods and the serving kinds are not queued; apply this release's roles", "lacks",
                 rights_denied(term->pod_rights));
    }
    pods_rights_changed(term->pods);
    registrar_rights_changed(term->registrar);
}

struct term *term_new(const struct term_env *shared, struct history history)
{
    const struct settings *settings = &shared->options->settings;
    const struct clock *clock = loop_clock(shared->loop);
    struct kube_api *api = kube_client_api(shared->client);
    struct term *term = NEW(struct term);
    term->shared = shared;
    if (settings_manages_any_pods(settings)) {
        term->pod_rights = rights_new(api, clock, pods_rights, on_pod_rights, term);
    }
    register_with_api_server(term);
    term->strays = strays_new(api, clock);
    term->events = events_new(api, clock);
    term->scheduler = scheduler_new(
        &(struct scheduler_options){.fair_sharing = settings->fair_sharing,
                                    .preemption_strategies = settings->preemption_strategies,
                                    .starvation_ms = settings->starvation_ms,
                                    .ignores_undeclared = settings->ignores_undeclared,
                                    .usage = {settings->usage.sampling_ms, settings->usage.half_life_ms,
                                              settings->usage.resource_weights}});
    term->roster = roster_new(clock, term->scheduler);
    term->clusters =
        clusters_new(&(struct clusters_options){.loop = shared->loop,
                                                .client = shared->client,
                                                .guard = shared->guard,
                                                .discovery = shared->discovery,
                                                .catalog = shared->catalog,
                                                .authority = shared->authority,
                                                .roster = term->roster,
                                                .settings = settings,
                                                .advertise_url = shared->options->advertise_url});
    term->namespaces = namespaces_new(clock, shared->catalog, term->roster, term->events);
    term->queues = queues_new(&(struct queues_spec){api, clock, shared->catalog, term->scheduler, settings});
    struct dispatch_env env = {.api = api,
                               .clock = clock,
                               .settings = settings,
                               .discovery = shared->discovery,
                               .catalog = shared->catalog,
                               .events = term->events,
                               .scheduler = term->scheduler,
                               .roster = term->roster,
                               .queues = term->queues,
                               .history = history};
    term->dispatch = dispatch_new(&env);
    term->jobs = jobs_new(&env, term->dispatch);
    term->hyperjobs = hyperjobs_new(&env, term->dispatch);
    term->pods = term->pod_rights ? pods_new(&env, term->dispatch, term->pod_rights) : NULL;
    term->accounting = accounting_new(&env, term->dispatch);
    term->readapi = readapi_new(&env, term->dispatch, term->accounting);
    gateway_serve_users(shared->gateway, readapi_serve, term->readapi);
    gateway_serve_agents(shared->gateway, clusters_serve_agent, term->clusters);
    return term;
}

void term_flush(struct term *term, void (*done)(void *arg), void *arg)
{
    accounting_flush(term->accounting, done, arg);
}

void term_free(struct term *term)
{
    if (!term) {
        return;
    }
    gateway_serve_agents(term->shared->gateway, NULL, NULL);
    gateway_serve_users(term->shared->gateway, NULL, NULL);
    readapi_free(term->readapi);
    dispatch_free(term->dispatch);
    accounting_free(term->accounting);
    jobs_free(term->jobs);
    pods_free(term->pods);
    hyperjobs_free(term->hyperjobs);
    queues_free(term->queues);
    namespaces_free(term->namespaces);
    clusters_free(term->clusters);
    roster_free(term->roster);
    scheduler_free(term->scheduler);
    events_free(term->events);
    crd_keeper_free(term->crd_keeper);
    apiservices_free(term->apiservices);
    registrar_free(term->registrar);
    rights_free(term->pod_rights);
    anchor_free(term->anchor);
    strays_free(term->strays);
    free(term);
}
