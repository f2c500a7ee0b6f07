/* The Pods of a job's copies, read from its workers one page at a time. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/kinds/pod_view.h"
#include "manager/views/views.h"
#include "manager/workload/workload.h"

/* A Deployment has a part for each replica. With more on one worker, it is asked once for the whole
 * namespace. */
enum {
    MAX_LISTS_PER_WORKER = 8
};

static void list_next(struct view_request *request);

static json_t *current_part(const struct view_request *request)
{
    return json_array_get(jx_get(request->state, "parts"), (size_t)jx_int(request->state, "index", 0));
}

static bool runs_on_manager(const json_t *part)
{
    const json_t *workload = jx_get(part, "object");
    return !jx_str(part, "worker") && !jx_get(part, "attempt") && workload_reserved(workload) &&
           !jx_is(part, "state", "Pending") && !workload_is_slot(workload);
}

/* Says why a part has no Pods. */
static json_t *absence(const struct view_request *request, const json_t *part)
{
    const struct settings *settings = request->readapi->env.settings;
    bool succeeded = jx_is(part, "state", "Succeeded");
    if (jx_get(part, "attempt") && (jx_true(part, "earlier") || jx_str(part, "worker"))) {
        return jx_textf("no pods of attempt %lld are left; an evicted attempt's are deleted with its copy",
                        (long long)jx_int(part, "attempt", 0));
    }
    if (workload_is_slot(jx_get(part, "object")) && !jx_str(part, "worker")) {
        return jx_text("further indexes have yet to start");
    }
    if (jx_is(part, "state", "Pending") || jx_is(part, "state", "Held")) {
        const json_t *attempts = jx_get(part, "attempts");
        const json_t *last = json_array_get(attempts, json_array_size(attempts) - 1);
        return !jx_str(part, "lastEviction")
                   ? jx_text("it has not started")
                   : jx_textf(
                         "it waits to run again, and the pods of attempt %lld went with its copy%s%s: %s",
                         (long long)jx_int(part, "evictions", 0), jx_str(last, "worker") ? " on " : "",
                         text_or(jx_str(last, "worker"), ""), jx_str(part, "lastEviction"));
    }
    if (!jx_str(part, "worker")) {
        return jx_text(runs_on_manager(part) ? "it has no pods on the manager cluster now"
                                             : "it ended while it was not placed, and has no pods");
    }
    if (!succeeded && !jx_is(part, "state", "Failed")) {
        return jx_textf("it has no pods on worker %s now", jx_str(part, "worker"));
    }
    return jx_textf("its pods are gone from worker %s; the manager keeps them for %s (--keep-%s)",
                    jx_str(part, "worker"),
                    duration_format(succeeded ? settings->keep_succeeded_ms : settings->keep_failed_ms).text,
                    succeeded ? "succeeded" : "failed");
}

static void finish_part(struct view_request *request, const char *error)
{
    json_t *part = current_part(request);
    json_t *shown = json_pack("{ss* ss ss* sO}", "name", jx_str(part, "name"), "state", jx_str(part, "state"),
                              "worker", jx_str(part, "worker"), "pods", jx_array(part, "found"));
    jx_set(shown, "place", runs_on_manager(part) ? jx_text("Manager") : NULL);
    if (error) {
        jx_set(shown, "error", jx_text(error));
    } else if (!json_array_size(jx_get(part, "found"))) {
        jx_set(shown, "note", absence(request, part));
    }
    json_array_append_new(jx_array(request->state, "shown"), shown);
    jx_set(request->state, "index", json_integer(jx_int(request->state, "index", 0) + 1));
}

/* state.together has, by worker and attempt, the parts whose Pods are known by that label alone. */
static void group_by_worker(struct view_request *request)
{
    json_t *together = jx_object(request->state, "together");
    JX_EACH (jx_get(request->state, "parts"), part) {
        const json_t *workload = jx_get(part, "object");
        const char *worker = jx_str(part, "worker");
        if (!worker || jx_get(part, "attempt") || workload_is_slot(workload) || workload_adopted(workload)) {
            continue;
        }
        if (!json_object_get(together, worker)) {
            json_object_set_new(together, worker, json_object());
        }
        json_object_set(json_object_get(together, worker), workload_attempt(workload).text, part);
    }
}

/* The parts that share the current one's list, by attempt; NULL if it has its own. */
static const json_t *companions(const struct view_request *request)
{
    const json_t *part = current_part(request);
    const json_t *all = json_object_get(jx_get(request->state, "together"), jx_str(part, "worker"));
    return json_object_size(all) > MAX_LISTS_PER_WORKER &&
                   json_object_get(all, workload_attempt(jx_get(part, "object")).text) == part
               ? all
               : NULL;
}

static void on_page(void *arg, const struct kube_reply *reply)
{
    struct view_request *request = arg;
    request->call = NULL;
    json_t *part = current_part(request);
    const json_t *others = companions(request);
    struct error err = reply->err ? *reply->err : (struct error){0};
    json_auto_t *page = reply->err ? NULL : jx_parse(reply->body, reply->length, &err);
    JX_EACH (jx_get(page, "items"), pod) {
        json_t *owner =
            others ? json_object_get(others, text_or(object_label(pod, LABEL_ATTEMPT), "")) : part;
        if (owner && part_has_pod(request, owner, pod)) {
            json_array_append_new(jx_array(owner, "found"), pod_view(pod));
        }
    }
    jx_set(part, "continue", jx_text(text_or(jx_str(page, "metadata.continue"), NULL)));
    if (!page) {
        error_wrap(&err, "listing pods on worker %s", jx_str(part, "worker"));
    }
    if (!jx_get(part, "continue")) {
        JX_EACH_KEY (others, attempt, other) {
            jx_set(other, "listed", json_true());
            jx_set(other, "error", page ? NULL : jx_text(err.message));
        }
        finish_part(request, page ? NULL : err.message);
    }
    list_next(request);
}

static void list_next(struct view_request *request)
{
    for (const json_t *part; (part = current_part(request));) {
        struct error err = {0};
        const char *name = jx_str(part, "worker");
        const struct worker *worker = name ? worker_usable(request, name, &err) : NULL;
        if (jx_true(part, "listed")) {
            finish_part(request, jx_str(part, "error"));
            continue;
        }
        if (!worker) {
            finish_part(request, name ? err.message : NULL);
            continue;
        }
        AUTO_FREE char *query = companions(request) ? xasprintf("labelSelector=" LABEL_ORIGIN "%%3D%s",
                                                                request->readapi->env.settings->origin)
                                                    : part_pods_query(request, part);
        AUTO_FREE char *token = text_url_escape(text_or(jx_str(part, "continue"), ""));
        AUTO_FREE char *pods = kube_path("v1", "pods", request->namespace, NULL);
        AUTO_FREE char *path = xasprintf("%s?limit=100&%s&continue=%s", pods, query, token);
        request->call =
            kube_call(worker->api, &(struct kube_request){.method = "GET", .path = path}, on_page, request);
        return;
    }
    request_reply(request, json_pack("{ss ss sO}", "apiVersion", READ_API, "kind", "JobPods", "parts",
                                     jx_array(request->state, "shown")));
}

static void list_first(struct view_request *request)
{
    if (parts_choose_attempt(request)) {
        group_by_worker(request);
        list_next(request);
    }
}

void serve_pods(struct view_request *request)
{
    json_auto_t *workloads = job_workloads_or_fail(request);
    if (workloads) {
        job_access_check(request, workloads, list_first);
    }
}
