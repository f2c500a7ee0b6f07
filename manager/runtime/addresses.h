/* The names under which a replica is reached. */
#pragma once

#include "manager/runtime/options.h"

/* A new array: what its serving certificate must cover. */
json_t *addresses_served(const struct options *options);
/* New strings: where other replicas reach it, and the name under which it holds the Lease. */
char *address_for_replicas(const struct options *options, int port);
char *replica_identity(uint32_t random);
