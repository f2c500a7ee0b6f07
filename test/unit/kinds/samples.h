/* Jobs for the tests, written as YAML. */
#pragma once

#include "test/unit/check.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/kind.h"

#define POD_WITH(resources, more)                                                                            \
    "{spec: {containers: [{name: c, image: i, resources: " resources "}]" more "}}"
#define POD(cpu) POD_WITH("{requests: {cpu: '" cpu "'}}", "")
#define OBJECT(api, kind, metadata, spec)                                                                    \
    "{apiVersion: " api ", kind: " kind ", metadata: {name: demo, namespace: team" metadata                  \
    "}, spec: {" spec "}}"
#define JOB(metadata, spec) OBJECT("batch/v1", "Job", metadata, spec)
#define JOBSET(metadata, spec) OBJECT("jobset.x-k8s.io/v1alpha2", "JobSet", metadata, spec)
#define KUBEFLOW(kind, metadata, spec) OBJECT("kubeflow.org/v1", kind, metadata, spec)
#define MPI(metadata, spec) OBJECT("kubeflow.org/v2beta1", "MPIJob", metadata, spec)
#define TRAIN(metadata, spec) OBJECT("trainer.kubeflow.org/v1alpha1", "TrainJob", metadata, spec)
#define RAY(kind, metadata, spec) OBJECT("ray.io/v1", kind, metadata, spec)
#define WRAPPER(metadata, spec) OBJECT("workload.codeflare.dev/v1beta2", "AppWrapper", metadata, spec)
#define VOLCANO(metadata, spec) OBJECT("batch.volcano.sh/v1alpha1", "Job", metadata, spec)
#define GANG(name) ", annotations: {davit.dev/gang-scheduler: " name "}"

#define CHILD(name, more, spec) "{name: " name more ", template: {spec: {" spec "template: " POD("1") "}}}"
#define ROLE(name, more) name ": {" more "template: " POD("1") "}"
#define ONE_CPU POD("1")
#define TWO_CPUS POD("2")
#define LAUNCHER ROLE("Launcher", "")
#define ONE_WORKER ROLE("Worker", "")
#define TWO_WORKERS ROLE("Worker", "replicas: 2, ")
#define FOUR_WORKERS ROLE("Worker", "replicas: 4, ")
#define PLAIN_JOB JOB("", "template: " ONE_CPU)
#define RAY_HEAD POD_WITH("{requests: {cpu: '1', memory: 2Gi}}", "")
#define RAY_WORKER POD_WITH("{limits: {cpu: '1', memory: 1Gi}}", "")
#define RAY_CLUSTER(group)                                                                                   \
    "headGroupSpec: {template: " RAY_HEAD "}, "                                                              \
    "workerGroupSpecs: [{groupName: small, " group ", template: " RAY_WORKER "}]"
#define RAY_JOB(metadata, spec, group)                                                                       \
    RAY("RayJob", metadata, spec "rayClusterSpec: {" RAY_CLUSTER(group) "}")

enum {
    NOON_MS = 43200000 /* 1970-01-01T12:00:00Z */
};

const struct job_kind *kind_of(const json_t *job);
/* Finds the ClusterTrainingRuntimes torch, mpi, staged and grouped. */
extern const struct kind_lookup sample_lookup;
/* "head 1x1500m, small 2x1": each pod set's name, count and CPU. A new string. */
char *pod_sets_summary(const json_t *pod_sets);
/* copy_build() with the origin o, job UID u and attempt a-0. `more` is YAML with any of infos, abilities and
 * settings. */
json_t *build_sample(const json_t *job, const char *more, struct error *err);
