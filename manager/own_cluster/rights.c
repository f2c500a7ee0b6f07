#include "manager/own_cluster/rights.h"

#include <string.h>

enum {
    ASK_AGAIN_MS = 2000
};

static const char *const needed[] = {"list nodes", "watch nodes", "list pods",
                                     "watch pods", "patch pods",  "delete pods"};

struct own_rights {
    struct kube_api *api;
    struct timer *timer;
    struct kube_call *call;
    size_t granted; /* So many of `needed`. */
    const char *denied;
    void (*changed)(void *arg);
    void *arg;
};

static void on_answer(void *arg, const struct kube_reply *reply)
{
    struct own_rights *rights = arg;
    json_auto_t *review = kube_reply_object(reply);
    bool allowed = jx_true(review, "status.allowed");
    rights->call = NULL;
    rights->granted += allowed;
    if (own_rights_granted(rights)) {
        rights->denied = NULL;
        rights->changed(rights->arg);
        return;
    }
    timer_start(rights->timer, allowed ? 0 : ASK_AGAIN_MS);
    if (review && !allowed && rights->denied != needed[rights->granted]) {
        rights->denied = needed[rights->granted];
        rights->changed(rights->arg);
    }
}

static void ask(void *arg)
{
    struct own_rights *rights = arg;
    const char *right = needed[rights->granted];
    size_t verb = strcspn(right, " ");
    json_auto_t *review = json_pack("{s{s{ss% ss}}}", "spec", "resourceAttributes", "verb", right, verb,
                                    "resource", right + verb + 1);
    struct kube_request request = {"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review};
    rights->call = kube_call(rights->api, &request, on_answer, rights);
}

struct own_rights *own_rights_new(struct kube_api *api, const struct clock *clock, void (*changed)(void *arg),
                                  void *arg)
{
    struct own_rights *rights = NEW(struct own_rights);
    *rights = (struct own_rights){
        .api = api, .timer = timer_new(clock, ask, rights), .changed = changed, .arg = arg};
    timer_start(rights->timer, 0);
    return rights;
}

void own_rights_free(struct own_rights *rights)
{
    if (rights) {
        kube_cancel(rights->call);
        timer_free(rights->timer);
        free(rights);
    }
}

bool own_rights_granted(const struct own_rights *rights)
{
    return rights->granted == COUNT_OF(needed);
}

const char *own_rights_denied(const struct own_rights *rights)
{
    return rights->denied;
}
