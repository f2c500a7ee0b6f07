#include "manager/webhook/review.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/span.h"
#include "common/kinds/serving.h"
#include "manager/catalog/ownership.h"
#include "manager/webhook/admission/admission.h"
#include "manager/webhook/admission/pod.h"
#include "manager/webhook/json_patch.h"

const char *review_path(enum review_route route)
{
    static const char *const paths[REVIEW_ROUTES] = {
        "/admit/v1/queued-job", "/admit/v1/other-job", "/admit/v1/defaults", "/admit/v1/validation",
        "/admit/v1/advice",     "/admit/v1/scale",     "/admit/v1/pods",     "/admit/v1/pod-update"};
    return paths[route];
}

void review_clear(struct review *review)
{
    json_decref(review->answer);
    json_decref(review->checks);
    json_decref(review->questions);
    json_decref(review->advice);
    free(review->missing_path);
    *review = (struct review){0};
}

void review_deny(struct review *review, int status, const char *message)
{
    json_t *response = jx_get(review->answer, "response");
    jx_set(response, "allowed", json_false());
    jx_set(response, "patch", NULL);
    jx_set(response, "patchType", NULL);
    jx_set(response, "status", json_pack("{si so}", "code", status, "message", jx_text(message)));
    json_array_clear(review->checks);
    json_object_clear(review->questions);
    json_array_clear(review->advice);
}

/* Whether Davit would take a job that names no queue, going by its metadata alone. */
static bool takes_unlabelled(const struct catalog *catalog, const struct settings *settings,
                             struct span request)
{
    json_auto_t *stub = span_salvage(span_member(request, "object"));
    json_auto_t *given = span_parse_member(request, "namespace");
    const char *namespace = text_or(json_string_value(given), "");
    return !job_is_child(stub) && namespace_takes_unlabelled(catalog, settings, namespace);
}

/* Nothing can be changed any more, so a job that still lacks its defaults must not be stored. */
static bool check_defaulted(const struct job_kind *kind, const json_t *sent, const json_t *defaulted,
                            struct error *err)
{
    static const char *const trusted[] = {ANNOTATION_STARTED, ANNOTATION_DEPENDENCIES};
    bool same = !kind || (job_suspended(kind, sent) == job_suspended(kind, defaulted) &&
                          jx_same_at(sent, defaulted, kind->managed_by_path));
    for (size_t i = 0; i < COUNT_OF(trusted); i++) {
        same &= text_is(object_annotation(sent, trusted[i]), object_annotation(defaulted, trusted[i]));
    }
    /* A job may lack its submitter, but must not name another. */
    const char *submitter = object_annotation(sent, ANNOTATION_SUBMITTER);
    same &= !submitter || text_is(submitter, object_annotation(defaulted, ANNOTATION_SUBMITTER));
    return same ||
           error_set(err, ERROR_INVALID,
                     "metadata.labels[" LABEL_QUEUE "]: another webhook set this label, or changed "
                     "the job, too late for Davit to hold its pods back; put the label in the manifest");
}

static bool admit_pods(struct admission *admission, struct error *err)
{
    if (jx_is(admission->object, "kind", "ReplicaSet")) {
        admit_replica_set(admission);
        return true;
    }
    return serving_kind_of(admission->object) ? admit_serving(admission, err) : admit_new_pod(admission, err);
}

static bool admit(struct admission *admission, enum review_route route, const json_t *sent, struct error *err)
{
    const char *api_version = text_or(jx_str(admission->object, "apiVersion"), "");
    const char *name = text_or(jx_str(admission->object, "kind"), "");
    if (route == REVIEW_PODS || route == REVIEW_POD_UPDATE) {
        return route == REVIEW_PODS ? admit_pods(admission, err) : admit_pod_update(admission, err);
    }
    if (route == REVIEW_ADVICE) {
        admit_unqueued(admission);
        return true;
    }
    if (text_is(api_version, KUEUE_API)) {
        if (route == REVIEW_DEFAULTS) {
            default_queue_object(admission);
        }
        return route != REVIEW_VALIDATION || admit_queue_object(admission, err);
    }
    if (text_is(api_version, "batch/v1") && text_is(name, "CronJob")) {
        admit_cron_job(admission);
        return true;
    }
    const struct job_kind *kind = kinds_find(api_version, name);
    if (kind ? !kind->managed_by_path : !text_is(api_version, HYPERJOB_API) || !text_is(name, "HyperJob")) {
        return true;
    }
    if (route == REVIEW_DEFAULTS) {
        if (kind) {
            admit_job_manifest(admission, kind);
        }
        return true;
    }
    return (kind ? admit_job(admission, kind, err) : admit_hyperjob(admission, err)) &&
           (route != REVIEW_VALIDATION || json_object_size(admission->questions) ||
            check_defaulted(kind, sent, admission->object, err));
}

static void add_patch(struct review *review, const json_t *before, const json_t *after)
{
    json_auto_t *patch = json_patch_between(before, after);
    if (json_array_size(patch)) {
        AUTO_FREE char *text = jx_dump(patch);
        AUTO_FREE char *encoded = base64_encode(text, strlen(text));
        jx_set(review->answer, "response.patchType", json_string("JSONPatch"));
        jx_set(review->answer, "response.patch", json_string(encoded));
    }
}

static json_t *access_review(json_t *attributes, const json_t *user)
{
    return json_pack("{ss ss s{sO sO* sO* sO* sO*}}", "apiVersion", "authorization.k8s.io/v1", "kind",
                     "SubjectAccessReview", "spec", "resourceAttributes", attributes, "user",
                     jx_get(user, "username"), "uid", jx_get(user, "uid"), "groups", jx_get(user, "groups"),
                     "extra", jx_get(user, "extra"));
}

static void add_checks(struct review *review, const json_t *must_access, const json_t *user)
{
    JX_EACH (must_access, attributes) {
        json_array_append_new(review->checks, access_review(attributes, user));
    }
    JX_EACH_KEY (review->questions, key, question) {
        if (jx_get(question, "attributes")) {
            jx_set(question, "check", access_review(jx_get(question, "attributes"), user));
        }
    }
}

/* A job may follow its queue, the default one too, faster than our watches. */
static void find_missing_link(const struct catalog *catalog, const json_t *job, struct review *review)
{
    const char *queue = object_label(job, LABEL_QUEUE);
    review->missing_optional = !queue;
    if (!queue && !job_is_child(job) && !object_label(job, LABEL_ATTEMPT) &&
        catalog_manages_namespace(catalog, object_namespace(job))) {
        queue = "default";
    }
    review->missing_path = catalog_missing_link(catalog, object_namespace(job), queue, &review->missing_kind);
}

/* A Scale shows nothing of its job. */
static void find_scaled_job(struct span request, const json_t *scale, struct review *review)
{
    json_auto_t *resource = span_parse_member(request, "resource");
    AUTO_FREE char *api_version =
        xasprintf("%s/%s", text_or(jx_str(resource, "group"), ""), text_or(jx_str(resource, "version"), ""));
    review->replicas = jx_int(scale, "spec.replicas", 0);
    review->missing_optional = true;
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        if (text_is(kind->api_version, api_version) && jx_is(resource, "resource", kind->resource) &&
            text_is_dns_label(object_namespace(scale)) && text_is_dns_subdomain(object_name(scale))) {
            review->missing_path =
                kube_path(api_version, kind->resource, object_namespace(scale), object_name(scale));
            return;
        }
    }
}

void review_scaled_job(const struct catalog *catalog, const json_t *job, struct review *review)
{
    struct error err = {0};
    if (!admit_scale(catalog, job, review->replicas, &err)) {
        review_deny(review, 403, err.message);
    }
}

/* Leaves *object NULL if the request has none. */
static bool read_object(struct span request, const char *name, json_t **object, struct error *err)
{
    struct span text = span_member(request, name);
    if (!memchr(text.text, '{', text.length)) {
        return true;
    }
    *object = kube_parse(text.text, text.length, err);
    return *object != NULL;
}

/* kube_parse() leaves them out, and the usual submission does not need them. */
static void add_managed_fields(struct span request, enum review_route route, json_t *object, json_t *old)
{
    const struct job_kind *kind = kinds_find(jx_str(object, "apiVersion"), jx_str(object, "kind"));
    if (!kind || !kind->managed_by_path ||
        (old ? route != REVIEW_DEFAULTS : !job_is_delegated(kind, object))) {
        return;
    }
    static const char *const names[] = {"object", "oldObject"};
    json_t *objects[] = {object, old};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct span metadata = span_member(span_member(request, names[i]), "metadata");
        jx_set(objects[i], "metadata.managedFields", span_parse_member(metadata, "managedFields"));
    }
}

bool review_decide(const struct catalog *catalog, const struct settings *settings, enum review_route route,
                   const char *text, size_t length, struct review *review)
{
    /* Taken apart as text, so that an object that jansson refuses can still be answered. */
    struct span request = span_member((struct span){text, length}, "request");
    json_auto_t *uid = span_parse_member(request, "uid");
    if (!json_is_string(uid)) {
        return false;
    }
    review->checks = json_array();
    review->questions = json_object();
    review->advice = route == REVIEW_VALIDATION ? NULL : json_array();
    review->answer = json_pack("{ss ss s{sO sb}}", "apiVersion", "admission.k8s.io/v1", "kind",
                               "AdmissionReview", "response", "uid", uid, "allowed", true);
    struct error err = {0};
    json_auto_t *object = NULL;
    json_auto_t *old = NULL;
    if (!read_object(request, "object", &object, &err) || !read_object(request, "oldObject", &old, &err)) {
        if (route == REVIEW_OTHER_JOB ? takes_unlabelled(catalog, settings, request)
                                      : route != REVIEW_ADVICE) {
            error_wrap(&err,
                       "Davit cannot read this object; submit it without NUL characters in keys, integers "
                       "beyond 64 bits and nesting beyond 2,000 levels");
            review_deny(review, 403, err.message);
        }
        return true;
    }
    if (!json_is_object(object)) {
        return true;
    }
    if (route == REVIEW_SCALE) {
        find_scaled_job(request, object, review);
        return true;
    }
    add_managed_fields(request, route, object, old);
    json_auto_t *subresource = span_parse_member(request, "subResource");
    json_auto_t *options = old ? span_parse_member(request, "options") : NULL;
    json_auto_t *user = span_parse_member(request, "userInfo");
    json_auto_t *edited = jx_clone(object);
    json_auto_t *warnings = json_array();
    json_auto_t *must_access = json_array();
    struct admission admission = {.catalog = catalog,
                                  .settings = settings,
                                  .object = edited,
                                  .old = old,
                                  .is_status = text_is(json_string_value(subresource), "status"),
                                  .is_resize = text_is(json_string_value(subresource), "resize"),
                                  .field_manager = jx_str(options, "fieldManager"),
                                  .user = user,
                                  .warnings = warnings,
                                  .must_access = must_access,
                                  .questions = review->questions,
                                  .answers = review->answers,
                                  .advice = review->advice};
    if (!admit(&admission, route, object, &err)) {
        review_deny(review, 403, err.message);
        return true;
    }
    jx_set(review->answer, "response.warnings", json_array_size(warnings) ? json_incref(warnings) : NULL);
    if (route != REVIEW_VALIDATION) {
        add_patch(review, object, edited);
    }
    add_checks(review, must_access, user);
    if (!old && (route == REVIEW_QUEUED_JOB || route == REVIEW_OTHER_JOB ||
                 (route == REVIEW_PODS && object_label(edited, LABEL_QUEUE)))) {
        find_missing_link(catalog, edited, review);
    }
    return true;
}
