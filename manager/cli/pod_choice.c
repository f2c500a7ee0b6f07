/* Which of a job's Pods a command means. */
#include <string.h>

#include "manager/cli/job_pods.h"

static int by_part_and_name(const void *a, const void *b)
{
    const json_t *left = *(json_t *const *)a;
    const json_t *right = *(json_t *const *)b;
    int order = strverscmp(text_or(jx_str(left, "part"), ""), text_or(jx_str(right, "part"), ""));
    return order ? order : strverscmp(text_or(jx_str(left, "name"), ""), text_or(jx_str(right, "name"), ""));
}

static json_t *in_order(const json_t *pods)
{
    size_t count = json_array_size(pods);
    AUTO_FREE json_t **items = xcalloc(count + 1, sizeof(json_t *));
    JX_EACH (pods, pod) {
        items[JX_INDEX(pod)] = pod;
    }
    qsort(items, count, sizeof(json_t *), by_part_and_name);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append(sorted, items[i]);
    }
    return sorted;
}

static bool is_chosen(const json_t *part, const struct pod_choice *choice)
{
    return !choice->part || jx_is(part, "name", choice->part);
}

json_t *job_pods_choose(const json_t *listed, const struct pod_choice *choice, struct error *err)
{
    const json_t *parts = jx_get(listed, "parts");
    if (choice->part && !jx_find(parts, "name", choice->part)) {
        error_set(err, ERROR_NOT_FOUND, "it has no part \"%s\"; kubectl davit status lists them",
                  choice->part);
        return NULL;
    }
    json_auto_t *pods = json_array();
    JX_EACH (parts, part) {
        JX_EACH (is_chosen(part, choice) ? jx_get(part, "pods") : NULL, pod) {
            if ((!choice->pod || jx_is(pod, "name", choice->pod)) &&
                (!choice->container || jx_find(jx_get(pod, "containers"), "name", choice->container))) {
                json_t *copy = json_copy(pod);
                jx_set(copy, "part", jx_ref(jx_get(part, "name")));
                jx_set(copy, "worker", jx_ref(jx_get(part, "worker")));
                json_array_append_new(pods, copy);
            }
        }
    }
    return in_order(pods);
}

const char *job_pod_status(const json_t *pod)
{
    if (jx_true(pod, "terminating")) {
        return "Terminating";
    }
    JX_EACH (jx_get(pod, "containers"), container) {
        if (jx_str(container, "waiting")) {
            return jx_str(container, "waiting");
        }
    }
    return text_or(jx_str(pod, "phase"), "Pending");
}

/* An init container takes a session only when it is named, and so does a Pod that is being deleted. */
static bool takes_session(const json_t *pod, const struct pod_choice *choice)
{
    bool runs = false;
    JX_EACH (jx_get(pod, "containers"), container) {
        runs |=
            jx_true(container, "running") && (choice->container ? jx_is(container, "name", choice->container)
                                                                : jx_is(pod, "phase", "Running"));
    }
    return runs && (choice->pod || !jx_true(pod, "terminating"));
}

static bool has_ended(const json_t *pod)
{
    return jx_is(pod, "phase", "Succeeded") || jx_is(pod, "phase", "Failed");
}

static void explain_no_pod(const json_t *listed, const struct pod_choice *choice, struct error *err)
{
    bool starting = false;
    bool has_pods = false;
    const char *note = NULL;
    JX_EACH (jx_get(listed, "parts"), part) {
        if (!is_chosen(part, choice)) {
            continue;
        }
        if (jx_str(part, "error")) {
            error_set(err, ERROR_INVALID, "%s", jx_str(part, "error"));
            return;
        }
        starting |= jx_is(part, "state", "Starting") || jx_is(part, "state", "Running");
        has_pods |= jx_get(part, "pods.0") != NULL;
        note = text_or(note, jx_str(part, "note"));
    }
    if (!has_pods) {
        error_set(err, starting ? ERROR_NOT_SENT : ERROR_NOT_FOUND, "%s", text_or(note, "it has no pods"));
        return;
    }
    AUTO_BUFFER wanted = {0};
    if (choice->pod) {
        buffer_printf(&wanted, " \"%s\"", choice->pod);
    }
    if (choice->container) {
        buffer_printf(&wanted, " with a container \"%s\"", choice->container);
    }
    error_set(err, ERROR_NOT_FOUND, "it has no pod%s; kubectl davit pods -o wide lists them",
              buffer_text(&wanted));
}

const json_t *job_pods_pick(const json_t *listed, const json_t *pods, const struct pod_choice *choice,
                            struct error *err)
{
    const json_t *nearest = NULL;
    JX_EACH (pods, pod) {
        if (takes_session(pod, choice)) {
            return pod;
        }
        nearest = !nearest || (has_ended(nearest) && !has_ended(pod)) ? pod : nearest;
    }
    if (!nearest) {
        explain_no_pod(listed, choice, err);
    } else if (choice->container && !has_ended(nearest)) {
        error_set(err, ERROR_NOT_SENT, "container %s does not run in pod %s, which is %s", choice->container,
                  jx_str(nearest, "name"), job_pod_status(nearest));
    } else {
        error_set(err, has_ended(nearest) ? ERROR_INVALID : ERROR_NOT_SENT, "pod %s %s %s",
                  jx_str(nearest, "name"), has_ended(nearest) ? "has" : "is", job_pod_status(nearest));
    }
    return NULL;
}
