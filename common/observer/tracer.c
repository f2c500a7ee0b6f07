#include "common/observer/tracer.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/copy.h"
#include "common/observer/attempt.h"

/* Controllers repeat themselves, so what is dropped at these limits comes again. */
enum {
    MAX_UNTRACED = 256,
    MAX_TRACED = 4096,
};

struct tracer {
    struct kube_api *api;
    struct attempts *attempts;
    char *origin;
    traced_fn *on_traced;
    void (*changed)(void *arg);
    void *arg;
    json_t *untraced; /* {"namespace", "uid", "path", "news"} of subjects yet to be read, oldest first. */
    json_t *traced;   /* A subject's UID to its attempt; to "" if it is someone else's. */
    struct kube_call *call;
};

static struct observed_attempt *attempt_with(const struct tracer *tracer, const char *uid)
{
    const struct copy *copy = map_get(&tracer->attempts->unfinished, uid);
    return copy ? copy->attempt
                : map_get(&tracer->attempts->by_name,
                          json_string_value(json_object_get(tracer->traced, text_or(uid, ""))));
}

/* What an operator makes for a copy is owned by it, or passes its marks on to Pods. */
static const char *attempt_behind(const struct tracer *tracer, const json_t *object)
{
    const struct observed_attempt *owner = attempt_with(tracer, jx_str(object_controller(object), "uid"));
    json_auto_t *marks = copy_marks(object);
    if (!owner && jx_is(jx_find(marks, "0", LABEL_ORIGIN), "1", tracer->origin)) {
        owner = map_get(&tracer->attempts->by_name, jx_str(jx_find(marks, "0", LABEL_ATTEMPT), "1"));
    }
    return owner ? owner->name : "";
}

static void deliver(const struct tracer *tracer, const char *namespace, const char *uid, const json_t *news)
{
    struct observed_attempt *attempt = attempt_with(tracer, uid);
    if (attempt && attempt->copies && text_is(attempt->copies->namespace, namespace)) {
        tracer->on_traced(tracer->arg, attempt, news);
    }
}

static void trace_next(struct tracer *tracer);

static void on_subject(void *arg, const struct kube_reply *reply)
{
    struct tracer *tracer = arg;
    json_auto_t *object = kube_reply_object(reply);
    const char *uid = jx_str(tracer->untraced, "0.uid");
    tracer->call = NULL;
    if (json_object_size(tracer->traced) >= MAX_TRACED) {
        json_object_clear(tracer->traced);
    }
    if (object || (reply->err && reply->err->code == ERROR_FORBIDDEN)) {
        json_object_set_new(
            tracer->traced, uid,
            json_string(text_is(object_uid(object), uid) ? attempt_behind(tracer, object) : ""));
    } else {
        json_array_remove(tracer->untraced, 0);
    }
    trace_next(tracer);
    tracer->changed(tracer->arg);
}

static void trace_next(struct tracer *tracer)
{
    while (!tracer->call && json_array_size(tracer->untraced)) {
        const json_t *next = json_array_get(tracer->untraced, 0);
        if (json_object_get(tracer->traced, jx_str(next, "uid"))) {
            deliver(tracer, jx_str(next, "namespace"), jx_str(next, "uid"), jx_get(next, "news"));
            json_array_remove(tracer->untraced, 0);
        } else {
            tracer->call = kube_call(tracer->api, &(struct kube_request){"GET", jx_str(next, "path")},
                                     on_subject, tracer);
        }
    }
}

void tracer_find(struct tracer *tracer, const char *namespace, const json_t *subject, const json_t *news)
{
    const char *api_version = text_or(jx_str(subject, "apiVersion"), "");
    const char *resource = kinds_resource_of(api_version, text_or(jx_str(subject, "kind"), ""));
    const char *name = text_or(jx_str(subject, "name"), NULL);
    const char *uid = text_or(jx_str(subject, "uid"), NULL);
    if (!uid || !map_get(&tracer->attempts->busy_namespaces, namespace)) {
        return;
    }
    if (attempt_with(tracer, uid)) {
        deliver(tracer, namespace, uid, news);
    } else if (resource && name && json_array_size(tracer->untraced) < MAX_UNTRACED) {
        AUTO_FREE char *path = kube_path(api_version, resource, namespace, name);
        json_array_append_new(tracer->untraced, json_pack("{ss ss ss sO}", "namespace", namespace, "uid", uid,
                                                          "path", path, "news", news));
        trace_next(tracer);
    }
}

struct tracer *tracer_new(struct kube_api *api, struct attempts *attempts, const char *origin,
                          traced_fn *on_traced, void (*changed)(void *arg), void *arg)
{
    struct tracer *tracer = NEW(struct tracer);
    *tracer = (struct tracer){.api = api,
                              .attempts = attempts,
                              .origin = xstrdup(origin),
                              .on_traced = on_traced,
                              .changed = changed,
                              .arg = arg,
                              .untraced = json_array(),
                              .traced = json_object()};
    return tracer;
}

void tracer_free(struct tracer *tracer)
{
    kube_cancel(tracer->call);
    json_decref(tracer->untraced);
    json_decref(tracer->traced);
    free(tracer->origin);
    free(tracer);
}
