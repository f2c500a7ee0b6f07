#include "manager/cli/migrate/summary.h"

#include <string.h>

#include "manager/cli/membership.h"
#include "manager/cli/print.h"

struct remote *account_open(const struct migration *migration, const json_t *cluster, struct error *err)
{
    const json_t *source = jx_get(cluster, "spec.clusterSource.kubeConfig");
    if (!jx_str(source, "location") || jx_is(source, "locationType", "Path")) {
        error_set(err, ERROR_NOT_FOUND, "its kubeconfig is in no Secret");
        return NULL;
    }
    json_auto_t *secret = remote_get(migration->manager, "v1", "secrets", migration->namespace,
                                     jx_str(source, "location"), err);
    struct kube_config *config = secret ? registered_kubeconfig(secret, err) : NULL;
    return config ? remote_new(migration->cli->loop, config, migration->cli->request_timeout_ms) : NULL;
}

json_t *account_ask(struct remote *account, const char *verb, const char *api_version, const char *resource,
                    const char *namespace, struct error *err)
{
    size_t slash = strcspn(resource, "/");
    json_auto_t *review =
        json_pack("{ss ss s{s{ss ss% ss% ss ss*}}}", "apiVersion", "authorization.k8s.io/v1", "kind",
                  "SelfSubjectAccessReview", "spec", "resourceAttributes", "verb", verb, "group", api_version,
                  strcspn(api_version, "/"), "resource", resource, slash, "subresource",
                  resource + slash + (resource[slash] == '/'), "namespace", namespace);
    struct kube_request request = {"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review};
    return remote_call(account, &request, err);
}

/* A right may be granted by namespace. No answer is no denial: a worker that is away holds up nothing. */
static bool is_denied(const json_t *workloads, struct remote *account, const char *verb, const char *resource)
{
    struct error ignored = {0};
    json_auto_t *namespaces = json_pack("{sn}", "");
    JX_EACH (workloads, workload) {
        json_object_set_new(namespaces, object_namespace(workload), json_null());
    }
    JX_EACH_KEY (namespaces, namespace, unused) {
        json_auto_t *answer = account_ask(account, verb, KUEUE_API, resource, namespace, &ignored);
        if (!answer || jx_true(answer, "status.allowed")) {
            return false;
        }
    }
    return true;
}

/* MultiKueue inherits the worker's kubeconfig. With Davit's account it would call the worker active, yet
 * start no job there and finish no eviction. */
bool account_serves_multikueue(const struct migration *migration, const json_t *cluster,
                               const json_t *workloads)
{
    static const char *const needs[][2] = {{"create", "workloads"}, {"patch", "workloads/status"}};
    struct error err = {0};
    struct remote *account = account_open(migration, cluster, &err);
    json_auto_t *served =
        account ? remote_call(account, &(struct kube_request){"GET", "/apis/" KUEUE_API}, &err) : NULL;
    bool fit = true;
    for (size_t i = 0; fit && served && i < COUNT_OF(needs); i++) {
        if (is_denied(workloads, account, needs[i][0], needs[i][1])) {
            print_line(
                "FAIL  worker %s: the account in Secret %s may not %s %s, which MultiKueue needs. Name a "
                "Secret with MultiKueue's account in its MultiKueueCluster, or drain it and have it leave",
                object_name(cluster), jx_str(cluster, "spec.clusterSource.kubeConfig.location"), needs[i][0],
                needs[i][1]);
            fit = false;
        }
    }
    remote_close(account);
    return fit;
}
