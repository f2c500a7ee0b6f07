#include "common/observer/warnings.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/kinds/copy.h"
#include "common/observer/attempt.h"

#define EVENTS "/api/v1/events"

/* Controllers repeat a refusal, so one that is dropped at these limits comes again. */
enum {
    MAX_UNTRACED = 256,
    MAX_TRACED = 4096,
};

struct warnings {
    struct kube_api *api;
    struct attempts *attempts;
    char *origin;
    void (*changed)(void *arg);
    void *arg;
    struct kube_watch *watch;
    struct kube_watch *group_watch;
    char *forbidden;
    json_t *untraced; /* Events whose subjects have yet to be read, oldest first. */
    json_t *traced;   /* A subject's UID to its attempt; to "" if it is someone else's. */
    struct kube_call *call;
};

static int64_t last_seen_ms(const json_t *event)
{
    static const char *const paths[] = {"series.lastObservedTime", "lastTimestamp", "eventTime",
                                        "metadata.creationTimestamp"};
    int64_t at_ms = 0;
    for (size_t i = 0; !at_ms && i < COUNT_OF(paths); i++) {
        at_ms = timestamp_parse(jx_str(event, paths[i]));
    }
    /* As coarse as a Pod's creation time, with which it is compared. */
    return at_ms - at_ms % 1000;
}

/* Each controller has its own reason for a create that failed, but all pass on the API server's words. */
static json_t *problem_in(const json_t *event)
{
    const char *reason = text_or(jx_str(event, "reason"), "Warning");
    const char *message = text_or(jx_str(event, "message"), "");
    const char *kind = text_or(jx_str(event, "involvedObject.kind"), "");
    bool waits = text_is(kind, "PodGroup") || strstr(message, "exceeded quota");
    bool refuses = waits || (strstr(reason, "Creat") && !strstr(message, "already exists")) ||
                   strstr(message, " is forbidden") || strstr(message, "denied the request");
    return json_pack("{so so so so si sI so* so*}", "reason", jx_textf("%.*s", MAX_REASON_BYTES, reason),
                     "message", jx_textf("%.*s", MAX_MESSAGE_BYTES, message), "kind",
                     jx_textf("%.*s", MAX_REASON_BYTES, kind), "pod",
                     jx_textf("%.253s", text_or(jx_str(event, "involvedObject.name"), "")), "count", 1,
                     "atMs", (json_int_t)last_seen_ms(event), "refuses", refuses ? json_true() : NULL,
                     "waits", waits ? json_true() : NULL);
}

static void on_event(void *arg, const struct kube_event *event);

static void note(struct warnings *warnings, struct attempt *attempt, const json_t *event)
{
    if (!attempt || !attempt->copies ||
        !jx_is(event, "involvedObject.namespace", attempt->copies->namespace)) {
        return;
    }
    /* Volcano gives the cause, such as a full queue, only in a Normal Event. */
    if (jx_is(event, "involvedObject.kind", "PodGroup") && !warnings->group_watch) {
        struct kube_watch_spec spec = {
            EVENTS, .field_selector = "involvedObject.kind=PodGroup,type=Normal,reason=Unschedulable"};
        warnings->group_watch = kube_watch(warnings->api, &spec, on_event, warnings);
    }
    json_auto_t *problem = problem_in(event);
    AUTO_FREE char *key = xasprintf("%s %s %d", jx_str(problem, "kind"), jx_str(problem, "reason"),
                                    jx_is(event, "type", "Normal"));
    attempt->warnings = attempt->warnings ? attempt->warnings : json_object();
    const json_t *known = json_object_get(attempt->warnings, key);
    if (known ? jx_int(known, "atMs", 0) <= jx_int(problem, "atMs", 0)
              : json_object_size(attempt->warnings) < MAX_PROBLEMS) {
        json_object_set(attempt->warnings, key, problem);
        attempt_changed(warnings->attempts, attempt);
    }
}

static struct attempt *attempt_with(const struct warnings *warnings, const char *uid)
{
    const struct copy *copy = map_get(&warnings->attempts->unfinished, uid);
    return copy ? copy->attempt
                : map_get(&warnings->attempts->by_name,
                          json_string_value(json_object_get(warnings->traced, text_or(uid, ""))));
}

/* What an operator makes for a copy is owned by it, or passes its marks on to Pods. */
static const char *attempt_behind(const struct warnings *warnings, const json_t *object)
{
    const struct attempt *owner = attempt_with(warnings, jx_str(object_controller(object), "uid"));
    json_auto_t *marks = copy_marks(object);
    if (!owner && jx_is(jx_find(marks, "0", LABEL_ORIGIN), "1", warnings->origin)) {
        owner = map_get(&warnings->attempts->by_name, jx_str(jx_find(marks, "0", LABEL_ATTEMPT), "1"));
    }
    return owner ? owner->name : "";
}

static char *subject_path(const json_t *event)
{
    const json_t *subject = jx_get(event, "involvedObject");
    const char *api_version = text_or(jx_str(subject, "apiVersion"), "");
    const char *resource = kinds_resource_of(api_version, text_or(jx_str(subject, "kind"), ""));
    const char *name = text_or(jx_str(subject, "name"), NULL);
    return resource && name ? kube_path(api_version, resource, jx_str(subject, "namespace"), name) : NULL;
}

static void trace_next(struct warnings *warnings);

static void on_subject(void *arg, const struct kube_reply *reply)
{
    struct warnings *warnings = arg;
    json_auto_t *object = kube_reply_object(reply);
    const char *uid = jx_str(warnings->untraced, "0.involvedObject.uid");
    warnings->call = NULL;
    if (json_object_size(warnings->traced) >= MAX_TRACED) {
        json_object_clear(warnings->traced);
    }
    if (object || (reply->err && reply->err->code == ERROR_FORBIDDEN)) {
        json_object_set_new(
            warnings->traced, uid,
            json_string(text_is(object_uid(object), uid) ? attempt_behind(warnings, object) : ""));
    } else {
        json_array_remove(warnings->untraced, 0);
    }
    trace_next(warnings);
    warnings->changed(warnings->arg);
}

static void trace_next(struct warnings *warnings)
{
    while (!warnings->call && json_array_size(warnings->untraced)) {
        const json_t *event = json_array_get(warnings->untraced, 0);
        const char *uid = jx_str(event, "involvedObject.uid");
        if (json_object_get(warnings->traced, uid)) {
            note(warnings, attempt_with(warnings, uid), event);
            json_array_remove(warnings->untraced, 0);
        } else {
            AUTO_FREE char *path = subject_path(event);
            warnings->call =
                kube_call(warnings->api, &(struct kube_request){"GET", path}, on_subject, warnings);
        }
    }
}

static void take_in(struct warnings *warnings, json_t *event)
{
    const char *uid = text_or(jx_str(event, "involvedObject.uid"), NULL);
    if (!uid || !map_get(&warnings->attempts->busy_namespaces, object_namespace(event))) {
        return;
    }
    if (jx_is(event, "involvedObject.kind", "Pod")) {
        members_warn(warnings->attempts, uid, text_or(jx_str(event, "reason"), "Warning"),
                     jx_str(event, "message"));
        return;
    }
    struct attempt *attempt = attempt_with(warnings, uid);
    AUTO_FREE char *path = attempt ? NULL : subject_path(event);
    if (attempt) {
        note(warnings, attempt, event);
    } else if (path && json_array_size(warnings->untraced) < MAX_UNTRACED) {
        json_array_append(warnings->untraced, event);
        trace_next(warnings);
    }
}

static void on_event(void *arg, const struct kube_event *event)
{
    struct warnings *warnings = arg;
    if (event->type == KUBE_PUT) {
        take_in(warnings, event->object);
    } else if (event->type == KUBE_FAILED && event->err->code == ERROR_FORBIDDEN) {
        text_replace(&warnings->forbidden, event->err->message);
    } else if (event->type == KUBE_LIST_END || event->type == KUBE_RESUMED) {
        text_replace(&warnings->forbidden, NULL);
    }
    warnings->changed(warnings->arg);
}

struct warnings *warnings_new(struct kube_api *api, struct attempts *attempts, const char *origin,
                              void (*changed)(void *arg), void *arg)
{
    struct warnings *warnings = NEW(struct warnings);
    *warnings = (struct warnings){.api = api,
                                  .attempts = attempts,
                                  .origin = xstrdup(origin),
                                  .changed = changed,
                                  .arg = arg,
                                  .untraced = json_array(),
                                  .traced = json_object()};
    warnings->watch = kube_watch(api, &(struct kube_watch_spec){EVENTS, .field_selector = "type=Warning"},
                                 on_event, warnings);
    return warnings;
}

void warnings_free(struct warnings *warnings)
{
    if (warnings) {
        kube_cancel(warnings->call);
        kube_watch_stop(warnings->watch);
        kube_watch_stop(warnings->group_watch);
        json_decref(warnings->untraced);
        json_decref(warnings->traced);
        free(warnings->forbidden);
        free(warnings->origin);
        free(warnings);
    }
}

const char *warnings_forbidden(const struct warnings *warnings)
{
    return warnings ? warnings->forbidden : NULL;
}
