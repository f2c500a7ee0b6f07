/* Asks each worker of a queue, by a dry run, whether it would take a Job in the queue's namespace. */
#include "common/kinds/trial_job.h"
#include "manager/views/views.h"

static void try_next(struct view_request *request);

static json_t *current_worker(const struct view_request *request)
{
    return json_array_get(jx_get(request->state, "workers"),
                          json_array_size(jx_get(request->state, "results")));
}

static void note(struct view_request *request, const char *result, const char *message)
{
    json_t *results = jx_array(request->state, "results");
    json_t *name = current_worker(request);
    json_array_append_new(
        results, json_pack("{sO ss so*}", "name", name, "result", result, "message", jx_text(message)));
}

const char *trial_result(const struct kube_reply *reply)
{
    if (!reply->err) {
        return "Accepted";
    }
    if (!reply->status) {
        return "Unreachable";
    }
    return reply->err->code == ERROR_NOT_FOUND ? "NoNamespace" : "Refused";
}

static void on_answer(void *arg, const struct kube_reply *reply)
{
    struct view_request *request = arg;
    request->call = NULL;
    struct error err = reply->err ? *reply->err : (struct error){0};
    if (reply->err && !reply->status) { /* Like worker_usable(), it says which worker is out of reach. */
        error_wrap(&err, "worker %s", json_string_value(current_worker(request)));
    }
    note(request, trial_result(reply), reply->err ? err.message : NULL);
    try_next(request);
}

static void try_next(struct view_request *request)
{
    const json_t *workers = jx_get(request->state, "workers");
    json_t *results = jx_array(request->state, "results");
    while (json_array_size(results) < json_array_size(workers)) {
        struct error err = {0};
        const char *name = text_or(json_string_value(current_worker(request)), "");
        const struct worker *worker = worker_usable(request, name, &err);
        if (!worker) {
            note(request, "Unreachable", err.message);
            continue;
        }
        json_auto_t *job = trial_job_new();
        jx_set(job, "spec.suspend", json_true());
        AUTO_FREE char *jobs = kube_path("batch/v1", "jobs", request->namespace, NULL);
        AUTO_FREE char *path = xasprintf("%s?dryRun=All", jobs);
        request->call = kube_call(
            worker->api,
            &(struct kube_request){.method = "POST", .path = path, .body = job, .priority = KUBE_LAZY},
            on_answer, request);
        return;
    }
    request_reply(request,
                  json_pack("{ss ss sO}", "apiVersion", READ_API, "kind", "QueueTrial", "workers", results));
}

void serve_trial(struct view_request *request)
{
    struct route route = catalog_route(request->readapi->env.catalog, request->namespace, request->name);
    if (!route.local_queue) {
        request_fail(request, 404, "LocalQueue \"%s\" not found", request->name);
        return;
    }
    jx_set(request->state, "workers", jx_ref(route.workers));
    try_next(request);
}
