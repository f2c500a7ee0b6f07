/* The owner of ordinary jobs' Workloads: one controller per job kind, running while the manager serves that
 * kind. */
#pragma once

#include "manager/dispatch/dispatch.h"

struct jobs;

struct jobs *jobs_new(struct dispatch *dispatch, const struct dispatch_env *env);
void jobs_free(struct jobs *jobs);
/* Lets them act, once every cache has been listed. */
void jobs_start(struct jobs *jobs);
