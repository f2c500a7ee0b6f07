#include "manager/cli/advice.h"

#include <string.h>

const char *worker_advice(const char *reason, const struct kube_config *config)
{
    if (text_is(reason, "AuthenticationFailed") && config && strstr(config->server, "/k8s/clusters/")) {
        return "that address is Rancher's proxy, which by default refuses the worker's own tokens, new ones "
               "too: "
               "turn on JWT Authentication for the cluster in Rancher, or give join a --worker-server that "
               "leads straight to the API server";
    }
    if (text_is(reason, "ClientConnectionFailed")) {
        return config && config->proxy_url
                   ? "the manager must reach the kubeconfig's proxy too: if it needs none, give join a "
                     "--worker-server"
                   : "if the manager reaches it at another address, give join a --worker-server";
    }
    if (text_is(reason, "NotObserved")) {
        return "see that no proxy or load balancer before it holds back watches";
    }
    return NULL;
}
