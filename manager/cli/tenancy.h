/* Whose installation a namespace of a worker holds. The agent's Secret tells, where a manager has delivered
 * one, and so does the mark that join leaves on the dispatcher's account. Failing both, the copies do. */
#pragma once

#include "manager/cli/membership.h"

/* The manager that the command is run against, as a worker's objects name it. */
struct manager_identity {
    char *origin;   /* NULL if the user's rights do not tell. */
    char *identity; /* Of its cluster; the origin, unless another is configured. May be NULL. */
};
void tenant_load(struct manager_identity *tenant, const struct cli *cli);
void tenant_clear(struct manager_identity *tenant);

/* Marks the account among these agent_manifests(). */
void tenant_mark(const struct manager_identity *tenant, json_t *manifests, const char *worker_name);
/* Refuses a namespace that is another manager's. `cluster` is the worker's MultiKueueCluster, or NULL. */
bool tenant_check(const struct manager_identity *tenant, struct remote *worker, const char *namespace,
                  const json_t *cluster, struct error *err);
/* A new array of the namespaces that hold the accounts of a worker of this name; empty if none is known to.
 * An error if there are accounts outside the default namespace that may be those. */
json_t *tenant_namespaces(const struct manager_identity *tenant, struct remote *worker,
                          const char *worker_name, struct error *err);
