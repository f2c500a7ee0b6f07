/* The queue that `join --queue` makes or adds to, and a worker's place in any queue. */
#pragma once

#include "manager/cli/membership.h"

/* A new array of what to apply so that the queue `name` has this worker, with a LocalQueue in the command's
 * namespace. `room` is the worker's allocatable amounts. A ClusterQueue that someone else made is kept. */
json_t *starter_plan(const struct cli *cli, const char *name, const char *worker, const json_t *room,
                     struct error *err);
/* Applies one of those. A quota that someone has edited stays. */
bool starter_apply(const struct cli *cli, const json_t *object, struct error *err);
/* Takes the worker out of every MultiKueueConfig and starter quota, and deletes a starter queue that it
 * leaves without workers. */
bool starter_remove_worker(const struct cli *cli, const char *worker, struct error *err);
