#include "common/observer/warnings.h"

#include <string.h>

#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/observer/attempt.h"
#include "common/observer/tracer.h"

#define EVENTS "/api/v1/events"

struct warnings {
    struct kube_api *api;
    struct attempts *attempts;
    void (*changed)(void *arg);
    void *arg;
    struct kube_watch *watch;
    struct kube_watch *group_watch;
    char *forbidden;
    struct tracer *tracer;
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

static void note(void *arg, struct observed_attempt *attempt, const json_t *event)
{
    struct warnings *warnings = arg;
    /* Volcano gives the cause, such as a full queue, only in a Normal Event. */
    if (jx_is(event, "involvedObject.kind", "PodGroup") && !warnings->group_watch) {
        struct kube_watch_spec spec = {
            EVENTS, .field_selector = "involvedObject.kind=PodGroup,type=Normal,reason=Unschedulable"};
        warnings->group_watch = kube_watch(warnings->api, &spec, on_event, warnings);
    }
    json_auto_t *problem = problem_in(event);
    bool of_queue = jx_is(event, "type", "Normal");
    jx_set(problem, "ofQueue", of_queue ? json_true() : NULL);
    AUTO_FREE char *key = xasprintf("%s %s %d", jx_str(problem, "kind"), jx_str(problem, "reason"), of_queue);
    attempt->warnings = attempt->warnings ? attempt->warnings : json_object();
    const json_t *known = json_object_get(attempt->warnings, key);
    if (known ? jx_int(known, "atMs", 0) <= jx_int(problem, "atMs", 0)
              : json_object_size(attempt->warnings) < MAX_PROBLEMS) {
        json_object_set(attempt->warnings, key, problem);
        attempt_changed(warnings->attempts, attempt);
    }
}

static void take_in(struct warnings *warnings, const json_t *event)
{
    const json_t *subject = jx_get(event, "involvedObject");
    if (!jx_is(subject, "namespace", object_namespace(event))) {
        return;
    }
    if (jx_is(subject, "kind", "Pod")) {
        members_warn(warnings->attempts, text_or(jx_str(subject, "uid"), ""),
                     text_or(jx_str(event, "reason"), "Warning"), jx_str(event, "message"));
    } else {
        tracer_find(warnings->tracer, object_namespace(event), subject, event);
    }
}

static void on_changed(void *arg)
{
    const struct warnings *warnings = arg;
    warnings->changed(warnings->arg);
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
    *warnings = (struct warnings){.api = api, .attempts = attempts, .changed = changed, .arg = arg};
    warnings->tracer = tracer_new(api, attempts, origin, note, on_changed, warnings);
    warnings->watch = kube_watch(api, &(struct kube_watch_spec){EVENTS, .field_selector = "type=Warning"},
                                 on_event, warnings);
    return warnings;
}

void warnings_free(struct warnings *warnings)
{
    if (warnings) {
        tracer_free(warnings->tracer);
        kube_watch_stop(warnings->watch);
        kube_watch_stop(warnings->group_watch);
        free(warnings->forbidden);
        free(warnings);
    }
}

const char *warnings_forbidden(const struct warnings *warnings)
{
    return warnings ? warnings->forbidden : NULL;
}
