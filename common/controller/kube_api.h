/* One Kubernetes API server, as controllers see it. common/kube implements this over HTTPS, and the
 * simulation in memory, so code written against it does no I/O of its own.
 *
 * Callbacks run from the loop, never inside the call that started the work, and may start or stop anything.
 */
#pragma once

#include "common/base/jx.h"

enum kube_priority {
    KUBE_NORMAL,
    KUBE_LAZY,   /* Waits, for some seconds at most, while normal requests do: Events, counters, clean-up. */
    KUBE_URGENT, /* Never waits for a free connection, and is not retried: Leases and probes. */
};

/* A request's deadline, counted from when it is sent. The server is told to give up by then too. */
enum {
    KUBE_TIMEOUT_MS = 10000
};

struct kube_request {
    const char *method;
    const char *path; /* With its query, escaped. */
    const json_t *body;
    const char *content_type; /* Default: a merge patch for PATCH, else JSON. */
    const char *accept;
    const char *if_none_match;
    enum kube_priority priority;
    int64_t timeout_ms; /* Default: KUBE_TIMEOUT_MS. */
};

/* Borrowed for the callback. */
struct kube_reply {
    const struct error *err; /* NULL on 2xx and 304. Holds the server's own message. */
    int status;              /* 0 if there was no answer. */
    const char *body;
    size_t length;
    const char *etag;
};
typedef void kube_reply_fn(void *arg, const struct kube_reply *reply);

enum kube_event_type {
    KUBE_LIST_BEGIN, /* A list has just been asked for. It may come again before KUBE_LIST_END. */
    KUBE_PUT,        /* Listed, added or modified. */
    KUBE_UNREADABLE, /* As KUBE_PUT, but jansson refuses it: `object` holds what metadata could be saved. */
    KUBE_DELETE,
    KUBE_LIST_END, /* What was not sent since KUBE_LIST_BEGIN did not exist at `version`. */
    KUBE_FAILED,   /* A list or watch failed, so what was sent may be stale. It is retried with backoff. */
    KUBE_RESUMED,  /* After KUBE_FAILED, the watch is open again without a new list. */
};

/* Borrowed for the callback. Objects have apiVersion and kind, and no managedFields. */
struct kube_event {
    enum kube_event_type type;
    json_t *object; /* The receiver may edit it, and keep it with json_incref(). */
    const char *version;
    const struct error
        *err; /* With KUBE_UNREADABLE and KUBE_FAILED; with KUBE_LIST_END if watches still fail. */
};
typedef void kube_event_fn(void *arg, const struct kube_event *event);

struct kube_watch_spec {
    const char *path; /* Of a collection, without a query. */
    const char *label_selector;
    const char *field_selector;
    bool metadata_only;
    /* Optional, and given the receiver's arg. A change to a version that it has may be left out unparsed. */
    bool (*has_version)(void *arg, const char *version);
};

struct kube_call {
    void (*cancel)(struct kube_call *call);
};

struct kube_watch {
    void (*stop)(struct kube_watch *watch);
};

struct kube_api {
    struct kube_call *(*call)(struct kube_api *api, const struct kube_request *request, kube_reply_fn *done,
                              void *arg);
    struct kube_watch *(*watch)(struct kube_api *api, const struct kube_watch_spec *spec,
                                kube_event_fn *on_event, void *arg);
    size_t (*backlog)(const struct kube_api *api);
    void (*restored)(void *arg); /* Optional. Told that a list is older than what was seen before it. */
    void *restored_arg;
};

/* Copies the request. `done` fires exactly once unless the call is canceled, also when the client is closed
 * first. The handle is valid until then. With a NULL `done` the reply is dropped. */
static inline struct kube_call *kube_call(struct kube_api *api, const struct kube_request *request,
                                          kube_reply_fn *done, void *arg)
{
    return api->call(api, request, done, arg);
}

/* `done` never fires afterwards, though the request may still take effect. Accepts NULL. */
static inline void kube_cancel(struct kube_call *call)
{
    if (call) {
        call->cancel(call);
    }
}

/* Lists, then follows changes until stopped. Stop every watch before closing its client. */
static inline struct kube_watch *kube_watch(struct kube_api *api, const struct kube_watch_spec *spec,
                                            kube_event_fn *on_event, void *arg)
{
    return api->watch(api, spec, on_event, arg);
}

/* No event follows. Accepts NULL. */
static inline void kube_watch_stop(struct kube_watch *watch)
{
    if (watch) {
        watch->stop(watch);
    }
}

/* How many normal requests are waiting or under way: a sign of load. */
static inline size_t kube_backlog(const struct kube_api *api)
{
    return api->backlog(api);
}

/* A new reference to one served object, without managedFields. */
json_t *kube_parse(const char *text, size_t length, struct error *err);
/* The reply's object; NULL if the call failed or the body is unreadable. */
json_t *kube_reply_object(const struct kube_reply *reply);

/* A new, escaped path. The namespace and name may be NULL or empty; the resource may be "jobs/status". */
char *kube_path(const char *api_version, const char *resource, const char *namespace, const char *name);
/* A new DeleteOptions body: in the background, and only if the object still has this UID (unless NULL). */
json_t *kube_delete_options(const char *uid);
/* Orders two resourceVersions of one resource, as strcmp does; NULL is the oldest. */
int kube_version_compare(const char *a, const char *b);
