/* The accounts by which migrate --revert reaches workers, and what they may do. */
#pragma once

#include "manager/cli/migrate/migrate.h"

/* The worker of a MultiKueueCluster, under the account in its Secret. */
struct remote *account_open(const struct migration *migration, const json_t *cluster, struct error *err);
/* A new access review with its verdict, or NULL. */
json_t *account_ask(struct remote *account, const char *verb, const char *api_version, const char *resource,
                    const char *namespace, struct error *err);
/* False, with a printed reason, if that account is seen to lack what MultiKueue needs for these Workloads. */
bool account_serves_multikueue(const struct migration *migration, const json_t *cluster,
                               const json_t *workloads);
