#include "test/unit/check.h"

#include "manager/cli/advice.h"

#define DIRECT "https://api.test"
#define RANCHER "https://rancher.test/k8s/clusters/c-m-1"

static const struct advice_case {
    const char *name;
    const char *reason;
    struct kube_config config;
    const char *advice; /* NULL for none. */
} cases[] = {
    {"a token that Rancher's proxy refuses", "AuthenticationFailed", {RANCHER}, "JWT Authentication"},
    {"a token that the worker refuses", "AuthenticationFailed", {DIRECT}},
    {"a Rancher that is out of reach", "ClientConnectionFailed", {RANCHER}, "another address"},
    {"a proxy that is out of reach",
     "ClientConnectionFailed",
     {DIRECT, .proxy_url = "http://p"},
     "proxy too"},
    {"a kubeconfig that may not be read", "ClientConnectionFailed", {0}, "another address"},
    {"watches that do not work", "NotObserved", {DIRECT}, "holds back watches"},
    {"a worker that was not tried", NULL, {RANCHER}},
};

static void check_case(void **state)
{
    const struct advice_case *c = *state;
    const char *advice = worker_advice(c->reason, c->config.server ? &c->config : NULL);
    if (c->advice) {
        assert_contains(advice, c->advice);
    } else {
        assert_null(advice);
    }
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
