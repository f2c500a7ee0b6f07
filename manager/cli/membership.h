/* What join and leave share. */
#pragma once

#include "manager/cli/agent_manifests.h"
#include "manager/cli/command.h"

/* On what `join` makes on the manager cluster, which `leave` may therefore delete. */
#define LABEL_MADE_BY "davit.dev/made-by"
#define MADE_BY_JOIN "join"
/* With a worker's name, the Secret in which `join` stores its kubeconfig. */
#define WORKER_SECRET_PREFIX "davit-worker-"

struct worker_access {
    const char *kubeconfig;
    const char *context;
};
#define WORKER_ACCESS_FLAGS(access)                                                                          \
    {"worker-kubeconfig", "FILE", "An administrator's kubeconfig for the worker. It is not stored",          \
     .text = &(access).kubeconfig},                                                                          \
    {                                                                                                        \
        "worker-context", "NAME", "The worker's context, in that file or else in your own kubeconfig",       \
            .text = &(access).context                                                                        \
    }
#define MANAGER_NAMESPACE_FLAG(variable)                                                                     \
    {"manager-namespace", "NAME", "Where davit-manager is installed. Default: where it is found",            \
     .text = &(variable)}

static inline bool worker_access_given(const struct worker_access *access)
{
    return access->kubeconfig || access->context;
}
struct remote *worker_open(const struct cli *cli, const struct worker_access *access, struct error *err);
/* A new string that tells clusters apart, as the manager does: the UID of the namespace kube-system. */
char *worker_identity(struct remote *worker, struct error *err);
/* The same, as a MultiKueueCluster's status has it; NULL if it does not know. */
const char *registered_identity(const json_t *cluster);
/* Where a MultiKueueCluster, which may be NULL, has its agent. */
const char *registered_agent_namespace(const json_t *cluster);
/* A new config from a worker's Secret on the manager cluster, or NULL. */
struct kube_config *registered_kubeconfig(const json_t *secret, struct error *err);
bool made_by_join(const json_t *object);

/* Deletes an object on the worker, and says so if it was there. */
bool worker_delete(struct remote *worker, const json_t *object, struct error *err);

/* Prints "<place>: <kind>/<name> <what happened>". */
void report_object(const char *place, const json_t *object, const char *happened);
