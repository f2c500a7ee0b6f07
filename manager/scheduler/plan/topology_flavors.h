#pragma once

#include "manager/scheduler/trial.h"

/* These two note why not. */

/* For a flavor that exists. */
bool topology_flavor_suits(const struct trial *trial, const struct pod_set *set,
                           const struct resource_group *group, const struct symbol *name);
/* Whether each set that has been given flavors, and each group, has one topology that suits it. Domains may
 * be looked for only if so. */
bool topology_flavors_agree(const struct trial *trial, const struct assignment *assignment);
/* Whether a check has yet to ask for the nodes of a set that needs domains. */
bool topology_flavors_lack_nodes_yet(const struct trial *trial, const struct assignment *assignment);
