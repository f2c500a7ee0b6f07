/* HyperJobs for tests, written briefly. */
#pragma once

#include "manager/hyperjob/parts/layout.h"
#include "test/unit/check.h"

#define GPU "nvidia.com/gpu"
#define POD(gpus)                                                                                            \
    "template: {spec: {containers: [{name: c, image: i, resources: {requests: {" GPU ": " #gpus "}}}]}}"
#define TASK(name, replicas, gpus) "{name: " name ", replicas: " #replicas ", " POD(gpus) "}"
/* One replicatedJob, named r. */
#define ONE_JOB(fields, tasks) "replicatedJobs: [{name: r, " fields ", templateSpec: {tasks: [" tasks "]}}]"

#define TORCH_GROUP "plugins: {pytorch: ['--rdzv-endpoint=meet:29400']}, "

/* A HyperJob named h with these spec fields. once_tasks may be NULL. */
json_t *sample_object(const char *spec, const char *once_tasks);
/* Fails the test if it is refused. */
struct hyperjob *sample_read(const char *spec, const char *once_tasks);
