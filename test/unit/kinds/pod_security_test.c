/* What only other kinds than Job can ask for. A Job's pods are compared with a real API server's verdict. */
#include "common/kinds/pod_security.h"

#include "test/unit/check.h"

#define CONFINED                                                                                             \
    "{runAsNonRoot: true, allowPrivilegeEscalation: false, seccompProfile: {type: RuntimeDefault}, "         \
    "capabilities: {drop: [ALL]}}"
#define RAY(fields)                                                                                          \
    "{apiVersion: ray.io/v1, kind: RayCluster, spec: {" fields                                               \
    " headGroupSpec: {template: {spec: {containers: [{name: ray, image: ray, securityContext: " CONFINED     \
    "}]}}}}}"

static const struct security_case {
    const char *name;
    const char *level;
    const char *job;
    const char *forbidden;
} cases[] = {
    {"a confined cluster", "restricted", RAY(""), NULL},
    {"the sidecar that KubeRay adds", "restricted", RAY("enableInTreeAutoscaling: true,"),
     "without runAsNonRoot"},
    {"that sidecar, confined", "restricted",
     RAY("enableInTreeAutoscaling: true, autoscalerOptions: {securityContext: " CONFINED "},"), NULL},
    {"that sidecar, privileged", "baseline", RAY("autoscalerOptions: {securityContext: {privileged: true}},"),
     "privileged"},
    {"a piece of a pod spec", "baseline",
     "{spec: {overrides: [{spec: {volumes: [{name: v, hostPath: {path: /}}]}}]}}", "hostPath"},
    {"a Volcano Job's claim", "restricted",
     "{spec: {volumes: [{mountPath: /data, volumeClaim: {storageClassName: s}}]}}", NULL},
    {"anything, with no level", NULL, "{spec: {hostNetwork: true}}", NULL},
};

static void check_case(void **state)
{
    const struct security_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    struct pod_security policy = pod_security_of(NULL, c->level);
    const struct job_kind *kind =
        jx_str(job, "kind") ? kinds_find(jx_str(job, "apiVersion"), jx_str(job, "kind")) : NULL;
    struct error err = {0};
    assert_int_equal(pod_security_check_job(&policy, kind, job, NULL, &err), !c->forbidden);
    assert_contains(err.message, text_or(c->forbidden, ""));
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
