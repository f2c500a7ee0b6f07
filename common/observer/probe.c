#include "common/observer/probe.h"

#include <string.h>

#include "common/base/object.h"

enum {
    RETRY_MS = 500,
    OUTAGE_INTERVAL_MS = 1000,
    IDENTITY_RETRY_MS = 300000, /* Each refusal is a line in someone's audit log. */
};

struct probe {
    struct kube_api *api;
    const struct clock *clock;
    void (*changed)(void *arg);
    void *arg;
    struct timer *timer;
    struct kube_call *call;
    bool asking_identity;
    int64_t ask_identity_at_ms;
    unsigned failures;
    bool decided;
    struct error outage;
    char *identity;
};

/* Messages of one cause differ in their figures, and nobody should rewrite a status for that. */
static bool same_words(const char *a, const char *b)
{
    static const char digits[] = "0123456789";
    for (;; a++, b++) {
        a += strspn(a, digits);
        b += strspn(b, digits);
        if (*a != *b || !*a) {
            return *a == *b;
        }
    }
}

static void on_failure(struct probe *probe, const struct error *err)
{
    bool is_outage = ++probe->failures >= 2;
    timer_start(probe->timer, is_outage ? OUTAGE_INTERVAL_MS : RETRY_MS);
    if (is_outage && (err->code != probe->outage.code || !same_words(err->message, probe->outage.message))) {
        probe->outage = *err;
        probe->decided = true;
        probe->changed(probe->arg);
    }
}

static void on_success(struct probe *probe, const char *identity)
{
    bool changed = !probe->decided || probe_outage(probe);
    if (identity) {
        changed |= text_replace(&probe->identity, identity);
    }
    probe->failures = 0;
    probe->decided = true;
    probe->outage.code = ERROR_NONE;
    timer_start(probe->timer, PROBE_INTERVAL_MS);
    if (changed) {
        probe->changed(probe->arg);
    }
}

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct probe *probe = arg;
    probe->call = NULL;
    json_auto_t *answer = kube_reply_object(reply);
    if (reply->err && probe->asking_identity &&
        (reply->err->code == ERROR_FORBIDDEN || reply->err->code == ERROR_NOT_FOUND)) {
        probe->ask_identity_at_ms = clock_now_ms(probe->clock) + IDENTITY_RETRY_MS;
        timer_start(probe->timer, 0);
    } else if (reply->status == 429 && probe->decided) {
        /* It is busy, which is not the same as gone. */
        on_success(probe, NULL);
    } else if (reply->err) {
        on_failure(probe, reply->err);
    } else if (jx_is(answer, "kind", probe->asking_identity ? "Namespace" : "APIVersions")) {
        on_success(probe, text_or(object_uid(answer), NULL));
    } else {
        struct error err = {0};
        error_set(&err, ERROR_INVALID, "what answers is not a Kubernetes API server");
        on_failure(probe, &err);
    }
}

static void ask(void *arg)
{
    struct probe *probe = arg;
    probe->asking_identity = clock_now_ms(probe->clock) >= probe->ask_identity_at_ms;
    struct kube_request request = {
        .method = "GET",
        /* Every authenticated user may read /api, and nobody else. */
        .path = probe->asking_identity ? "/api/v1/namespaces/kube-system" : "/api",
        .priority = KUBE_URGENT,
        .timeout_ms = PROBE_TIMEOUT_MS,
    };
    probe->call = kube_call(probe->api, &request, on_reply, probe);
}

struct probe *probe_new(struct kube_api *api, const struct clock *clock, void (*changed)(void *arg),
                        void *arg)
{
    struct probe *probe = NEW(struct probe);
    *probe = (struct probe){
        .api = api, .clock = clock, .changed = changed, .arg = arg, .timer = timer_new(clock, ask, probe)};
    ask(probe);
    return probe;
}

void probe_free(struct probe *probe)
{
    if (probe) {
        kube_cancel(probe->call);
        timer_free(probe->timer);
        free(probe->identity);
        free(probe);
    }
}

bool probe_decided(const struct probe *probe)
{
    return probe->decided;
}

const struct error *probe_outage(const struct probe *probe)
{
    return probe->outage.code == ERROR_NONE ? NULL : &probe->outage;
}

const char *probe_identity(const struct probe *probe)
{
    return probe->identity;
}
