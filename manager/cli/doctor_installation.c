/* doctor's checks of how the manager is installed, and of what a managed cluster may do to it. */
#include <inttypes.h>
#include <string.h>

#include "common/controller/anchor.h"
#include "manager/cli/doctor.h"
#include "manager/webhook/webhook_config.h"

static void check_pods_are_made(struct doctor *doctor, const json_t *deployment)
{
    const json_t *failure = condition_find(jx_get(deployment, "status"), "ReplicaFailure");
    if (jx_is(failure, "status", "True")) {
        bool fixed_user = jx_get(deployment, "spec.template.spec.securityContext.runAsUser");
        doctor_find(doctor, "FAIL",
                    fixed_user ? "take runAsUser and runAsGroup off its Deployment, if the cluster chooses "
                                 "the user, as OpenShift does"
                               : "change its Deployment to meet that policy or quota",
                    "manager: its pods are refused: %s", text_or(jx_str(failure, "message"), ""));
    }
}

static bool may_not_in(const struct doctor *doctor, const char *namespace, const char *verb,
                       const char *group, const char *resource)
{
    struct remote *manager = doctor->cli->manager;
    json_auto_t *known =
        remote_get(manager, "v1", "serviceaccounts", doctor->namespace, doctor->account, NULL);
    size_t length = strcspn(resource, "/");
    json_auto_t *review =
        json_pack("{s{so s{ss* ss ss ss% ss*}}}", "spec", "user",
                  jx_textf("system:serviceaccount:%s:%s", doctor->namespace, doctor->account),
                  "resourceAttributes", "namespace", namespace, "verb", verb, "group", group, "resource",
                  resource, length, "subresource", resource[length] ? resource + length + 1 : NULL);
    struct kube_request request = {"POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review};
    json_auto_t *answer = known ? remote_call(manager, &request, NULL) : NULL;
    return answer && !jx_true(answer, "status.allowed");
}

bool doctor_manager_may_not(const struct doctor *doctor, const char *verb, const char *group,
                            const char *resource)
{
    return may_not_in(doctor, NULL, verb, group, resource);
}

void doctor_check_deployment(struct doctor *doctor)
{
    json_auto_t *deployment = remote_get(doctor->cli->manager, "apps/v1", "deployments", doctor->namespace,
                                         MANAGER_SERVER_NAME, NULL);
    const json_t *pod = jx_get(deployment, "spec.template.spec");
    int64_t port = jx_int(jx_find(jx_get(pod, "containers.0.ports"), "name", "https"), "containerPort", 0);
    if (port && jx_int(deployment, "status.readyReplicas", 0)) {
        doctor->see_manager = xasprintf(
            "its pods are ready, so let the API server reach them on port %" PRId64 ", in firewalls and "
            "NetworkPolicies; or choose an open port with the chart's manager.port, such as 10250 on private "
            "GKE",
            port);
    } else {
        doctor->see_manager =
            xasprintf("see that its pods are ready, and read their logs: kubectl -n %s logs "
                      "deployment/" MANAGER_SERVER_NAME,
                      doctor->namespace);
    }
    check_pods_are_made(doctor, deployment);
    doctor->account = xstrdup(text_or(jx_str(pod, "serviceAccountName"), MANAGER_SERVER_NAME));
    if (doctor_manager_may_not(doctor, "get", READ_GROUP, "queueviews/needs")) {
        doctor_find(doctor, "warn", APPLY_ROLES,
                    "manager: its account may not get queueviews/needs, so submitters are not told what no "
                    "worker has");
    }
    if (doctor_manager_may_not(doctor, "patch", "", "pods/status")) {
        doctor_find(doctor, "warn", APPLY_ROLES,
                    "manager: its account may not patch pods/status, so Pods, Deployments, StatefulSets and "
                    "LeaderWorkerSets run outside their queues");
    }
    if (may_not_in(doctor, doctor->namespace, "update", "", "configmaps")) {
        doctor_find(
            doctor, "warn", APPLY_ROLES,
            "manager: its account may not update ConfigMaps in its namespace, so usage is not stored");
    }
    if (doctor_manager_may_not(doctor, "create", "authentication.k8s.io", "tokenreviews")) {
        doctor_find(
            doctor, "warn", APPLY_ROLES,
            "manager: its account may not create TokenReviews, so it cannot check who reads /metrics");
    }
}

/* The manager's writes take the field back, so another owner has written it since. */
static void check_other_writers(struct doctor *doctor, const json_t *object, const char *field)
{
    JX_EACH (jx_get(object, "metadata.managedFields"), entry) {
        const char *writer = text_or(jx_str(entry, "manager"), "");
        if (!text_starts(writer, FIELD_MANAGER) && !text_starts(writer, "kubectl-davit") &&
            jx_get(jx_get(entry, "fieldsV1"), field)) {
            doctor_find(doctor, "warn", "have it leave that object to the manager, which undoes its changes",
                        "%s %s: \"%s\" rewrites it", jx_str(object, "kind"), object_name(object), writer);
        }
    }
}

static void check_crd(struct doctor *doctor, const json_t *hooks)
{
    json_auto_t *crd = doctor_get(
        doctor, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/clusterqueues." KUEUE_GROUP, NULL);
    if (!crd) {
        return;
    }
    bool kueues = object_annotation(crd, "controller-gen.kubebuilder.io/version");
    if (!kueues && !text_is(object_label(crd, LABEL_PART_OF), "davit")) {
        doctor_find(doctor, "warn", "kubectl apply --server-side --force-conflicts -f deploy/crds",
                    "CRDs: they are of an older release, since Helm never updates them");
    }
    if (!json_equal(jx_get(crd, "spec.conversion.webhook.clientConfig.caBundle"),
                    jx_get(hooks, "webhooks.0.clientConfig.caBundle"))) {
        doctor_find(doctor, "warn",
                    kueues ? "kubectl davit migrate --apply"
                           : "have whatever installs the CRDs apply them, not replace them, and leave "
                             "spec.conversion alone",
                    "CRDs: the manager does not convert v1beta1");
    }
}

void doctor_check_registrations(struct doctor *doctor)
{
    struct error err = {0};
    const char *fix =
        "start the manager; outside its cluster, give it an --advertise-url at which it answers";
    json_auto_t *hooks = doctor_get(
        doctor, "/apis/" WEBHOOK_API "/mutatingwebhookconfigurations/" WEBHOOK_CONFIGURATION, &err);
    if (!hooks) {
        doctor_find_error(doctor, "webhooks", &err, fix);
        return;
    }
    if (!jx_get(hooks, "webhooks.0")) {
        doctor_find(doctor, "FAIL", fix, "webhooks: the manager has not registered them");
        return;
    }
    doctor_find(doctor, "ok", NULL, "webhooks: registered");
    if (!jx_find(jx_get(hooks, "metadata.ownerReferences"), "name", ANCHOR_ROLE)) {
        doctor_find(doctor, "warn", APPLY_ROLES,
                    "webhooks: ClusterRole " ANCHOR_ROLE " does not own them, so uninstalling may leave them "
                    "and the APIServices behind");
    }
    json_auto_t *validating = doctor_get(
        doctor, "/apis/" WEBHOOK_API "/validatingwebhookconfigurations/" WEBHOOK_CONFIGURATION, NULL);
    json_auto_t *service =
        doctor_get(doctor, "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1." READ_GROUP, NULL);
    check_other_writers(doctor, hooks, "f:webhooks");
    check_other_writers(doctor, validating, "f:webhooks");
    check_other_writers(doctor, service, "f:spec.f:caBundle");
    check_crd(doctor, hooks);
}
