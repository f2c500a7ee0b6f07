/* Asks each worker of a queue, by a dry run, whether it would take a Job in the queue's namespace. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/trial_job.h"
#include "manager/views/views.h"
#include "manager/workers/namespaces/onboarding.h"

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

/* Rights that a Job's start does not need. Each is tried on an object that does not exist, or cannot. */
static const struct {
    const char *verb;
    const char *method;
    const char *api_version;
    const char *resource;
    const char *ability; /* Without which it does not matter; NULL for a right that only copying needs. */
    const char *cost;
} rights[] = {
    {"patch", "PATCH", "batch/v1", "jobs/status", "batch/v1/jobs",
     "evicted Jobs start from the beginning there, and split Jobs cannot use it"},
    {"patch", "PATCH", "v1", "persistentvolumeclaims", "jobset.x-k8s.io/v1alpha2/jobsets",
     "an evicted JobSet loses the claims that it made"},
    {"create", "POST", "v1", "pods", "v1/pods",
     "Pods, Deployments, StatefulSets and LeaderWorkerSets cannot use it"},
    {"get", "GET", "v1", "serviceaccounts", "batch/v1/jobs",
     "submitters are not told of a missing ServiceAccount or Service"},
    {"delete", "DELETE", "v1", "serviceaccounts", NULL,
     "it copies no ServiceAccount or Service there; that needs the extra copy-dependencies"},
};

static void try_right(struct view_request *request);

static json_t *last_result(const struct view_request *request)
{
    const json_t *results = jx_get(request->state, "results");
    return json_array_get(results, json_array_size(results) - 1);
}

static void on_right(void *arg, const struct kube_reply *reply)
{
    struct view_request *request = arg;
    request->call = NULL;
    size_t tried = (size_t)jx_int(request->state, "right", 1) - 1;
    if (reply->err && reply->err->code == ERROR_FORBIDDEN) {
        json_array_append_new(jx_array(last_result(request), "lacks"),
                              jx_textf("Davit may not %s %s, so %s", rights[tried].verb,
                                       rights[tried].resource, rights[tried].cost));
    }
    try_right(request);
}

static bool right_matters(const struct view_request *request, const struct worker *worker, size_t right)
{
    return rights[right].ability ? jx_has(worker->abilities, rights[right].ability)
                                 : request->readapi->env.settings->copy_dependencies;
}

static void on_exec_review(void *arg, const struct kube_reply *reply)
{
    struct view_request *request = arg;
    request->call = NULL;
    json_auto_t *review = kube_reply_object(reply);
    jx_set(last_result(request), "exec", review ? json_boolean(jx_true(review, "status.allowed")) : NULL);
    try_next(request);
}

static void ask_about_exec(struct view_request *request, const struct worker *worker)
{
    if (!worker || jx_is(last_result(request), "result", "Unreachable")) {
        try_next(request);
        return;
    }
    json_auto_t *review =
        json_pack("{ss ss s{s{ss ss ss ss}}}", "apiVersion", "authorization.k8s.io/v1", "kind",
                  "SelfSubjectAccessReview", "spec", "resourceAttributes", "verb", "create", "resource",
                  "pods", "subresource", "exec", "namespace", request->namespace);
    request->call =
        kube_call(worker->api,
                  &(struct kube_request){"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                                         review, .priority = KUBE_LAZY},
                  on_exec_review, request);
}

static void try_right(struct view_request *request)
{
    const struct worker *worker = worker_usable(request, jx_str(last_result(request), "name"), NULL);
    size_t next = (size_t)jx_int(request->state, "right", 0);
    while (worker && next < COUNT_OF(rights) && !right_matters(request, worker, next)) {
        next++;
    }
    if (!worker || next == COUNT_OF(rights) || !jx_is(last_result(request), "result", "Accepted")) {
        jx_set(request->state, "right", NULL);
        ask_about_exec(request, worker);
        return;
    }
    jx_set(request->state, "right", json_integer((json_int_t)next + 1));
    bool creates = text_is(rights[next].method, "POST");
    AUTO_FREE char *object = kube_path(rights[next].api_version, rights[next].resource, request->namespace,
                                       creates ? NULL : "davit-trial");
    AUTO_FREE char *path = xasprintf("%s?dryRun=All", object);
    json_auto_t *nothing = creates ? json_pack("{ss ss}", "apiVersion", "v1", "kind", "Trial")
                           : text_is(rights[next].method, "PATCH") ? json_object()
                                                                   : NULL;
    request->call =
        kube_call(worker->api,
                  &(struct kube_request){
                      .method = rights[next].method, .path = path, .body = nothing, .priority = KUBE_LAZY},
                  on_right, request);
}

static void on_namespace(void *arg, const struct kube_reply *reply)
{
    struct view_request *request = arg;
    request->call = NULL;
    json_t *result = last_result(request);
    json_auto_t *answer = kube_reply_object(reply);
    const json_t *found = jx_get(answer, "items.0");
    if (found) {
        bool ours = onboarding_made(found, request->readapi->env.settings->origin);
        jx_set(result, "namespace", json_string(ours ? "Made" : "WorkersOwn"));
    } else if (jx_is(result, "result", "NoNamespace") && reply->err &&
               (reply->err->code == ERROR_FORBIDDEN || reply->err->code == ERROR_INVALID)) {
        jx_set(result, "namespace", json_string("Refused"));
        json_array_append_new(jx_array(result, "lacks"),
                              jx_textf("Davit may not create the namespace: %s", reply->err->message));
    }
    try_right(request);
}

/* Of an onboarded namespace: whose the worker's is, or why there can be none. */
static void try_namespace(struct view_request *request)
{
    const struct dispatch_env *env = &request->readapi->env;
    const json_t *own = catalog_get(env->catalog, CATALOG_NAMESPACE, NULL, request->namespace);
    const struct worker *worker = worker_usable(request, jx_str(last_result(request), "name"), NULL);
    if (!worker || !object_annotation(own, ANNOTATION_ONBOARDED)) {
        try_right(request);
        return;
    }
    AUTO_FREE char *list =
        xasprintf("/api/v1/namespaces?fieldSelector=metadata.name%%3D%s", object_name(own));
    json_auto_t *wanted = onboarding_namespace(own, env->settings->origin);
    struct kube_request call = {"GET", list};
    if (jx_is(last_result(request), "result", "NoNamespace")) {
        call = (struct kube_request){"POST", "/api/v1/namespaces?dryRun=All", wanted};
    }
    request->call = kube_call(worker->api, &call, on_namespace, request);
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
    try_namespace(request);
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
