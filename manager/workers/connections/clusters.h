/* The leader's connections to its workers. It follows MultiKueueClusters and their credentials, keeps the
 * roster current, gives agents their identity, takes their reports, and writes each cluster's conditions. */
#pragma once

#include "common/kube/client.h"
#include "manager/catalog/catalog.h"
#include "manager/server/gateway.h"
#include "manager/workers/state/roster.h"

struct clusters;

/* Everything is borrowed until clusters_free(). */
struct clusters_options {
    struct loop *loop;
    struct kube_client *client; /* Of the manager's own cluster. */
    struct write_guard guard;   /* For the clients of workers. */
    struct discovery *discovery;
    struct catalog *catalog;
    struct authority *authority;
    struct roster *roster;
    const struct settings *settings; /* With its origin. */
    const char *advertise_url;       /* Where agents reach the manager; NULL leaves every worker agentless. */
};

struct clusters *clusters_new(const struct clusters_options *options);
/* Closes the workers' clients without telling the roster: free its listeners first, and the roster next. */
void clusters_free(struct clusters *clusters);

/* A gateway_agent_fn whose argument is the clusters. */
void clusters_serve_agent(void *arg, const struct agent_identity *agent, struct http_exchange *exchange);
