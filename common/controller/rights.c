#include "common/controller/rights.h"

#include <string.h>

enum {
    ASK_AGAIN_MS = 2000
};

struct rights {
    struct kube_api *api;
    struct timer *timer;
    struct kube_call *call;
    const char *const *needed;
    size_t granted; /* So many of `needed`. */
    const char *denied;
    void (*changed)(void *arg);
    void *arg;
};

static void on_answer(void *arg, const struct kube_reply *reply)
{
    struct rights *rights = arg;
    json_auto_t *review = kube_reply_object(reply);
    bool allowed = jx_true(review, "status.allowed");
    rights->call = NULL;
    rights->granted += allowed;
    if (rights_granted(rights)) {
        rights->denied = NULL;
        rights->changed(rights->arg);
        return;
    }
    timer_start(rights->timer, allowed ? 0 : ASK_AGAIN_MS);
    bool answered = review || (reply->err && reply->err->code == ERROR_FORBIDDEN);
    if (answered && !allowed && rights->denied != rights->needed[rights->granted]) {
        rights->denied = rights->needed[rights->granted];
        rights->changed(rights->arg);
    }
}

static void ask(void *arg)
{
    struct rights *rights = arg;
    const char *right = rights->needed[rights->granted];
    size_t verb = strcspn(right, " ");
    const char *resource = right + verb + 1;
    size_t length = strcspn(resource, "./");
    const char *rest = resource + length;
    json_auto_t *review = json_pack("{s{s{ss% ss% ss ss}}}", "spec", "resourceAttributes", "verb", right,
                                    verb, "resource", resource, length, "group", *rest == '.' ? rest + 1 : "",
                                    "subresource", *rest == '/' ? rest + 1 : "");
    struct kube_request request = {"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review};
    rights->call = kube_call(rights->api, &request, on_answer, rights);
}

struct rights *rights_new(struct kube_api *api, const struct clock *clock, const char *const *needed,
                          void (*changed)(void *arg), void *arg)
{
    struct rights *rights = NEW(struct rights);
    *rights = (struct rights){
        .api = api, .timer = timer_new(clock, ask, rights), .needed = needed, .changed = changed, .arg = arg};
    timer_start(rights->timer, 0);
    return rights;
}

void rights_free(struct rights *rights)
{
    if (rights) {
        kube_cancel(rights->call);
        timer_free(rights->timer);
        free(rights);
    }
}

bool rights_granted(const struct rights *rights)
{
    return !rights->needed[rights->granted];
}

const char *rights_denied(const struct rights *rights)
{
    return rights->denied;
}
