#include "common/observer/failed_pods.h"

#include "common/base/object.h"
#include "common/base/timestamp.h"

/* The container's last end, if that was a failure. */
static const json_t *failed_end(const json_t *container)
{
    const json_t *end = jx_get(container, "state.terminated");
    end = end ? end : jx_get(container, "lastState.terminated");
    return jx_int(end, "exitCode", 0) || jx_is(end, "reason", "OOMKilled") ? end : NULL;
}

static int64_t ended_ms(const json_t *container)
{
    int64_t ms = timestamp_parse(jx_str(failed_end(container), "finishedAt"));
    return ms > 0 ? ms : 0;
}

/* Sidecars are killed after the container that failed. */
static const json_t *first_to_fail(const json_t *pod)
{
    static const char *const lists[] = {"status.containerStatuses", "status.initContainerStatuses"};
    const json_t *first = NULL;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(pod, lists[i]), container) {
            if (failed_end(container) && (!first || ended_ms(container) < ended_ms(first))) {
                first = container;
            }
        }
    }
    return first;
}

static json_t *cut(const char *text, int max_bytes)
{
    return text_or(text, NULL) ? jx_textf("%.*s", max_bytes, text) : NULL;
}

/* A termination message is left out: it may quote the log, which fewer users may read. */
static json_t *failure_of(const json_t *pod)
{
    bool failed = jx_is(pod, "status.phase", "Failed");
    const json_t *container = first_to_fail(pod);
    if (jx_is(pod, "status.phase", "Succeeded") || (!failed && !container)) {
        return NULL;
    }
    const json_t *end = failed_end(container);
    const char *reason = text_or(failed ? jx_str(pod, "status.reason") : NULL, jx_str(end, "reason"));
    json_t *failure =
        json_pack("{so* ss so* so* so}", "pod", cut(object_name(pod), 253), "namespace",
                  object_namespace(pod), "node", cut(jx_str(pod, "spec.nodeName"), 253), "container",
                  cut(jx_str(container, "name"), 63), "reason", cut(text_or(reason, "Error"), 63));
    jx_set(failure, "exitCode", end ? json_integer((int32_t)jx_int(end, "exitCode", 0)) : NULL);
    jx_set(failure, "atMs", ended_ms(container) ? json_integer(ended_ms(container)) : NULL);
    return failure;
}

bool failed_pods_keep(json_t **failures, json_t *failure)
{
    *failures = *failures ? *failures : json_array();
    size_t at = 0;
    JX_EACH (*failures, known) {
        if (jx_same_at(known, failure, "pod") && jx_same_at(known, failure, "namespace")) {
            return !json_equal(known, failure) && !json_array_set(*failures, JX_INDEX(known), failure);
        }
        at += jx_int(known, "atMs", 0) <= jx_int(failure, "atMs", INT64_MAX);
    }
    /* In order of time, so that a list of the Pods gives what their watch gave. */
    json_array_insert(*failures, at, failure);
    if (json_array_size(*failures) <= MAX_FAILED_PODS) {
        return true;
    }
    json_array_remove(*failures, 1);
    return at != 1;
}

bool failed_pods_note(json_t **failures, const json_t *pod)
{
    /* How a Pod takes its own deletion is no failure. */
    json_auto_t *failure = object_deleting(pod) ? NULL : failure_of(pod);
    return failure && failed_pods_keep(failures, failure);
}

json_t *failed_pods_summary(const json_t *failures, const char *namespace)
{
    json_t *summary = NULL;
    JX_EACH (failures, failure) {
        if (jx_is(failure, "namespace", namespace)) {
            json_t *shown = json_copy(failure);
            json_object_del(shown, "namespace");
            summary = summary ? summary : json_array();
            json_array_append_new(summary, shown);
        }
    }
    return summary;
}
