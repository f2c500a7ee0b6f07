#include "manager/cli/manager_namespace.h"

#include "manager/cli/agent_manifests.h"

static json_t *api_service(const struct cli *cli)
{
    return remote_get(cli->manager, "apiregistration.k8s.io/v1", "apiservices", NULL, "v1alpha1." READ_GROUP,
                      NULL);
}

static char *namespace_if_available(const json_t *service)
{
    return condition_true(jx_get(service, "status"), "Available")
               ? xstrdup(jx_str(service, "spec.service.namespace"))
               : NULL;
}

char *manager_namespace_serving(const struct cli *cli)
{
    json_auto_t *service = api_service(cli);
    return namespace_if_available(service);
}

char *manager_namespace_find(const struct cli *cli)
{
    json_auto_t *service = api_service(cli);
    char *serving = namespace_if_available(service);
    if (serving) {
        return serving;
    }
    /* Until a new manager leads, the APIService is missing or still an earlier installation's. */
    const char *path = "/apis/apps/v1/deployments?fieldSelector=metadata.name%3D" MANAGER_SERVER_NAME;
    json_auto_t *found = remote_call(cli->manager, &(struct kube_request){"GET", path}, NULL);
    const char *deployed = jx_get(found, "items.1") ? NULL : jx_str(found, "items.0.metadata.namespace");
    return xstrdup(text_or(deployed, text_or(jx_str(service, "spec.service.namespace"), DEFAULT_NAMESPACE)));
}
