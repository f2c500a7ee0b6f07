/* One request to the read API, and the handlers that answer it. */
#pragma once

#include "common/kube/client.h"
#include "common/net/tunnel.h"
#include "manager/views/names.h"
#include "manager/views/readapi.h"

struct readapi {
    struct dispatch_env env;
    struct dispatch *dispatch;
    struct accounting *accounting;
    struct view_request *requests;
};

/* Each kind has limits of its own, so that those that last do not keep out those that end. */
enum request_kind {
    REQUEST_BRIEF,
    REQUEST_FOLLOW,
    REQUEST_SESSION, /* It asks to switch protocols. */
};

typedef void job_pod_fn(struct view_request *request, const struct worker *worker, const json_t *pod);

/* It lives until one of the functions below ends it, or its reader leaves. That stops whatever it awaits. */
struct view_request {
    struct readapi *readapi;
    struct http_exchange *exchange;
    json_t *user;
    char *namespace;  /* NULL for all. */
    char *name;       /* NULL for a list. */
    const char *verb; /* "exec" or "portforward"; else NULL. */
    char *rest;       /* The path after that. */
    char *worker;     /* These two are set if it is about one Pod. */
    char *pod;
    enum request_kind kind;
    bool streaming;

    struct kube_call *call;
    struct timer *timer;
    struct kube_stream *stream;
    struct tunnel *tunnel;
    struct usage_query *query;
    struct usage_totals *totals;
    const struct kube_api *stream_api; /* Only to notice that the worker has another by now. */

    json_t *state;                                 /* The handler's own. */
    void (*resume)(struct view_request *request);  /* Called when a full reply has room again. */
    void (*allowed)(struct view_request *request); /* Called when a check of access has passed. */
    job_pod_fn *found_pod;
    struct view_request *prev;
    struct view_request *next;
};

/* Answers with a Status. */
void reply_status(struct http_exchange *exchange, int code, const char *format, ...) PRINTF_LIKE(3);

/* NULL, having answered, if the user or all users together have too many under way. */
struct view_request *request_new(struct readapi *readapi, const json_t *user, struct http_exchange *exchange);
/* Steals the body. */
void request_reply(struct view_request *request, json_t *body);
/* With JSON that is text already. */
void request_reply_text(struct view_request *request, const char *body);
/* With a Status, or once it streams by cutting the connection. */
void request_fail(struct view_request *request, int code, const char *format, ...) PRINTF_LIKE(3);
/* Says who reached into what. The reason may be NULL. */
void request_log_session(const struct view_request *request, const char *message, const char *reason);
void request_begin_stream(struct view_request *request, const char *content_type);
void request_end_stream(struct view_request *request);
/* Fails those that stream from this worker, if it is lost or its client is about to close. */
void requests_review_worker(void *readapi, const char *name);

/* gauges.c: the same state, as metrics. */
void gauges_start(struct readapi *readapi);
void gauges_stop(struct readapi *readapi);

/* Each handler ends its request, now or later. */
void serve_workers(struct view_request *request);
void serve_nodes(struct view_request *request);
void serve_quotas(struct view_request *request);
void serve_queues(struct view_request *request);
void serve_trial(struct view_request *request);
void serve_needs(struct view_request *request);
void serve_job(struct view_request *request);
void serve_jobs(struct view_request *request);
void serve_pods(struct view_request *request);
void serve_log(struct view_request *request);
void serve_reach(struct view_request *request);
void serve_pending(struct view_request *request);
void serve_usage(struct view_request *request);
