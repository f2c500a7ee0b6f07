/* The Pods of a job in a queue without workers, which run in the manager cluster. */
#pragma once

#include "manager/cli/command.h"

/* Fills in `pods`, or `error`, in the parts that run there. `job` is a JobView's. */
void local_pods_add(const struct cli *cli, const json_t *job, json_t *parts);
