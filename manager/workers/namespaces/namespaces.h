/* Gives the workers of a ClusterQueue the namespaces that were onboarded to it. It creates them, and keeps up
 * the Pod Security labels of those that it created. It deletes none, and leaves a worker's own alone. */
#pragma once

#include "common/controller/events.h"
#include "manager/catalog/catalog.h"
#include "manager/workers/state/roster.h"

struct namespaces;

struct namespaces *namespaces_new(const struct clock *clock, struct catalog *catalog, struct roster *roster,
                                  struct events *events);
void namespaces_free(struct namespaces *namespaces);
