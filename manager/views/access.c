/* The manager acts on a worker only for a user who could do as much in its own cluster. */
#include <string.h>

#include "common/kinds/serving.h"
#include "manager/hyperjob/parts/spec.h"
#include "manager/views/summary.h"
#include "manager/views/views.h"
#include "manager/workload/job_reference.h"
#include "manager/workload/workload.h"

static void on_review(void *arg, const struct kube_reply *reply)
{
    struct view_request *request = arg;
    request->call = NULL;
    json_auto_t *answer = kube_reply_object(reply);
    if (!answer) {
        request_fail(request, 503, "cannot ask what you may do: %s",
                     reply->err ? reply->err->message : "the answer is unreadable");
    } else if (!jx_true(answer, "status.allowed")) {
        request_fail(request, 403, "user \"%s\" cannot %s", text_or(jx_str(request->user, "username"), ""),
                     jx_str(request->state, "refusal"));
    } else {
        request->allowed(request);
    }
}

/* Steals the attributes, and the words that follow "cannot" in a refusal. */
static void review(struct view_request *request, json_t *attributes, json_t *refusal,
                   void (*allowed)(struct view_request *))
{
    jx_set(attributes, "namespace", jx_text(request->namespace));
    jx_set(request->state, "refusal", refusal);
    json_auto_t *body = json_pack(
        "{ss ss s{sO* sO* sO* so}}", "apiVersion", "authorization.k8s.io/v1", "kind", "SubjectAccessReview",
        "spec", "user", jx_get(request->user, "username"), "groups", jx_get(request->user, "groups"), "extra",
        jx_get(request->user, "extra"), "resourceAttributes", attributes);
    request->allowed = allowed;
    request->call = kube_call(
        request->readapi->env.api,
        &(struct kube_request){
            .method = "POST", .path = "/apis/authorization.k8s.io/v1/subjectaccessreviews", .body = body},
        on_review, request);
}

void job_access_check(struct view_request *request, const json_t *workloads,
                      void (*allowed)(struct view_request *))
{
    json_t *job = summary_job_of(json_array_get(workloads, 0));
    jx_set(request->state, "job", job);
    /* A plain group has no object of its own, so it takes the right to get any Pod. */
    bool is_group = jx_is(job, "kind", POD_GROUP_KIND) && jx_is(job, "apiVersion", KUEUE_API);
    const struct serving_kind *serving = serving_kind_of(job);
    const char *api_version = is_group ? "v1" : jx_str(job, "apiVersion");
    const char *resource = is_group  ? "pods"
                           : serving ? serving->resource
                           : text_is(api_version, HYPERJOB_API)
                               ? HYPERJOB_RESOURCE
                               : kinds_resource_of(api_version, jx_str(job, "kind"));
    if (!resource) {
        request_fail(request, 400, "Davit does not run a %s on a worker, so it has no logs of one",
                     jx_str(job, "kind"));
        return;
    }
    json_auto_t *view = json_object();
    JX_EACH (workloads, workload) {
        json_auto_t *part = summary_part(workload, NULL);
        jx_set(part, "object", jx_ref(workload));
        json_array_append(jx_array(view, "parts"), part);
    }
    json_decref(split_show_parts(request->readapi, workloads, view));
    jx_set(request->state, "parts", jx_ref(jx_get(view, "parts")));
    json_t *attributes = json_pack("{ss ss% ss ss*}", "verb", "get", "group", api_version,
                                   strchr(api_version, '/') ? strcspn(api_version, "/") : 0, "resource",
                                   resource, "name", is_group ? NULL : jx_str(job, "name"));
    AUTO_FREE char *object =
        is_group ? xstrdup("pods") : xasprintf("%s \"%s\"", jx_str(job, "kind"), jx_str(job, "name"));
    review(request, attributes,
           jx_textf("get %s in namespace %s, and so not the job's pods or logs", object, request->namespace),
           allowed);
}

/* A WebSocket is opened with GET, and is no less a write. */
void pod_access_check(struct view_request *request, void (*allowed)(struct view_request *))
{
    review(request,
           json_pack("{ss ss ss ss}", "verb", "create", "resource", "pods", "subresource", request->verb,
                     "name", request->pod),
           jx_textf("create pods/%s in namespace %s", request->verb, request->namespace), allowed);
}
