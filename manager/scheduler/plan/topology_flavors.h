#pragma once

#include "manager/scheduler/trial.h"

/* These two note why not. */

/* For a flavor that exists. */
bool topology_flavor_suits(const struct trial *trial, const struct pod_set *set,
                           const struct resource_group *group, const struct symbol *name);
/* Whether each set that has been given flavors, and each group, has one topology that suits it. Domains may
 * be looked for only if so. */
bool topology_flavors_agree(const struct trial *trial, const struct assignment *assignment);
/* Takes their topology from the sets whose nodes a check has yet to ask for, so that they need no room. */
void topology_flavors_await_nodes(const struct trial *trial, struct assignment *assignment);
