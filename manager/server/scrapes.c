#include "manager/server/scrapes.h"

#include <string.h>
#include <strings.h>

#include "common/base/containers.h"
#include "common/base/metrics.h"

#define METRICS_PATH "/metrics"
#define BEARER "Bearer "

enum {
    VERDICT_MS = 60000,
    /* Metrics matter most while the API server is down, so a verdict then stands for longer. */
    VERDICT_IN_OUTAGE_MS = 60 * 60000,
    MAX_VERDICTS = 64,
    MAX_REVIEWS = 4, /* Twice that with tokens that were allowed before, so that strangers crowd none out. */
    REVIEW_TIMEOUT_MS = 2000,
};

/* A scrape that waits for the API server's word on its token. */
struct scrape {
    struct scrapes *scrapes;
    struct http_exchange *exchange;
    const char *token;
    struct kube_call *call;
    struct scrape *prev, *next;
};

struct scrapes {
    struct kube_api *api;
    const struct clock *clock;
    bool guarded;
    json_t *allowed; /* Token to when it last was. */
    struct scrape *waiting;
    size_t waiting_count;
};

static void send_metrics(struct http_exchange *exchange)
{
    AUTO_FREE char *text = metrics_render();
    http_reply(exchange, 200, "text/plain; version=0.0.4; charset=utf-8", text, strlen(text));
}

static void refuse(struct http_exchange *exchange, int status, const char *why)
{
    if (status == 401) {
        http_add_header(exchange, "WWW-Authenticate", "Bearer");
    }
    http_reply_text(exchange, status, "%s\n", why);
}

static bool allowed_within(const struct scrapes *scrapes, const char *token, int64_t ms)
{
    const json_t *when = json_object_get(scrapes->allowed, token);
    return when && clock_now_ms(scrapes->clock) - json_integer_value(when) < ms;
}

static void end_scrape(struct scrape *scrape, int status, const char *why)
{
    struct scrapes *scrapes = scrape->scrapes;
    if (status == 401 || status == 403) {
        json_object_del(scrapes->allowed, scrape->token);
    }
    if (allowed_within(scrapes, scrape->token, VERDICT_IN_OUTAGE_MS)) {
        send_metrics(scrape->exchange);
    } else {
        refuse(scrape->exchange, status, why);
    }
    kube_cancel(scrape->call);
    DL_DELETE(scrapes->waiting, scrape);
    scrapes->waiting_count--;
    free(scrape);
}

/* NULL, with the scrape ended, if there is no answer. */
static json_t *review_in(struct scrape *scrape, const struct kube_reply *reply)
{
    json_t *review = kube_reply_object(reply);
    scrape->call = NULL;
    if (!review) {
        end_scrape(scrape, 503,
                   reply->status == 403 ? "the manager may not check tokens; apply deploy/manager/rbac.yaml"
                                        : "the API server cannot check the token now");
    }
    return review;
}

static void ask(struct scrape *scrape, const char *api_version, const char *kind, json_t *spec,
                kube_reply_fn *done)
{
    json_auto_t *review = json_pack("{ss ss so}", "apiVersion", api_version, "kind", kind, "spec", spec);
    AUTO_FREE char *lower = text_lower(kind);
    AUTO_FREE char *path = xasprintf("/apis/%s/%ss", api_version, lower);
    /* A busy leader's queue must not cost it its metrics. */
    struct kube_request request = {"POST", path, review, .priority = KUBE_URGENT,
                                   .timeout_ms = REVIEW_TIMEOUT_MS};
    scrape->call = kube_call(scrape->scrapes->api, &request, done, scrape);
}

static void on_access_reviewed(void *arg, const struct kube_reply *reply)
{
    struct scrape *scrape = arg;
    struct scrapes *scrapes = scrape->scrapes;
    json_auto_t *review = review_in(scrape, reply);
    if (jx_true(review, "status.allowed")) {
        if (json_object_size(scrapes->allowed) >= MAX_VERDICTS) {
            json_object_clear(scrapes->allowed);
        }
        json_object_set_new(scrapes->allowed, scrape->token, json_integer(clock_now_ms(scrapes->clock)));
        end_scrape(scrape, 200, "");
    } else if (review) {
        end_scrape(scrape, 403,
                   "this user may not get " METRICS_PATH "; bind it to ClusterRole davit-metrics-reader");
    }
}

static void on_token_reviewed(void *arg, const struct kube_reply *reply)
{
    struct scrape *scrape = arg;
    json_auto_t *review = review_in(scrape, reply);
    const json_t *user = jx_get(review, "status.user");
    if (jx_true(review, "status.authenticated")) {
        ask(scrape, "authorization.k8s.io/v1", "SubjectAccessReview",
            json_pack("{s{ss ss} sO* sO* sO* sO*}", "nonResourceAttributes", "verb", "get", "path",
                      METRICS_PATH, "user", jx_get(user, "username"), "uid", jx_get(user, "uid"), "groups",
                      jx_get(user, "groups"), "extra", jx_get(user, "extra")),
            on_access_reviewed);
    } else if (review) {
        end_scrape(scrape, 401, "the manager cluster does not accept this token");
    }
}

static void serve(void *arg, struct http_exchange *exchange)
{
    struct scrapes *scrapes = arg;
    const char *header = text_or(http_header(exchange, "authorization"), "");
    const char *token = strncasecmp(header, BEARER, strlen(BEARER)) == 0 ? header + strlen(BEARER) : "";
    if (!scrapes->guarded || allowed_within(scrapes, token, VERDICT_MS)) {
        send_metrics(exchange);
    } else if (!*token) {
        refuse(exchange, 401, "send a bearer token whose user may get " METRICS_PATH);
    } else if (scrapes->waiting_count >=
               (size_t)MAX_REVIEWS * (json_object_get(scrapes->allowed, token) ? 2 : 1)) {
        refuse(exchange, 429, "too many tokens are being checked; try again");
    } else {
        struct scrape *scrape = NEW(struct scrape);
        *scrape = (struct scrape){scrapes, exchange, token};
        DL_APPEND(scrapes->waiting, scrape);
        scrapes->waiting_count++;
        ask(scrape, "authentication.k8s.io/v1", "TokenReview", json_pack("{so}", "token", jx_text(token)),
            on_token_reviewed);
    }
}

struct scrapes *scrapes_new(struct http_server *server, struct kube_api *api, const struct clock *clock,
                            bool guarded)
{
    struct scrapes *scrapes = NEW(struct scrapes);
    *scrapes = (struct scrapes){api, clock, guarded, json_object()};
    http_server_route(server, &(struct http_route){"GET", METRICS_PATH, serve, scrapes});
    return scrapes;
}

void scrapes_free(struct scrapes *scrapes)
{
    if (!scrapes) {
        return;
    }
    struct scrape *scrape = NULL;
    struct scrape *next = NULL;
    DL_FOREACH_SAFE (scrapes->waiting, scrape, next) {
        end_scrape(scrape, 503, "the manager is stopping");
    }
    json_decref(scrapes->allowed);
    free(scrapes);
}
