#include "manager/cli/migrate/handback.h"

#include "common/controller/kube_api.h"
#include "common/kinds/pod.h"
#include "common/kinds/requests.h"
#include "common/kinds/review.h"
#include "manager/cli/migrate/containers.h"
#include "manager/cli/migrate/marks.h"
#include "manager/dispatch/provisioning/request.h"
#include "manager/jobs/step.h"
#include "manager/workload/job_reference.h"
#include "manager/workload/transitions.h"

/* These keep the worker's scheduler from admitting a new twin itself, or preempting for it. Only a gate can
 * be there from the start, but Kueue revokes a gated Workload's admission, so a backoff takes its place. */
#define GATE "davit.dev/migrate"
#define BACKOFF_END "2200-01-01T00:00:00Z"
/* Kueue drops a check that the queue lacks, and so shows that it has seen the twin admitted. Had it not, it
 * would suspend a copy that names the twin. */
#define RECEIPT "davit-migrate"

static struct handback_step say(enum handback_action action, const char *why)
{
    return (struct handback_step){.action = action, .why = why};
}

/* Steals the body. */
static struct handback_step act(enum handback_action action, json_t *body)
{
    return (struct handback_step){.action = action, .body = body};
}

bool handback_concerns(const json_t *workload)
{
    return !workload_is(workload, "Finished") &&
           (workload_cluster(workload) || workload_is_slot(workload) ||
            jx_is(object_controller(workload), "apiVersion", HYPERJOB_API));
}

/* Kueue fills in requests from limits and defaults, so they are compared apart. */
static json_t *bare_containers(const json_t *containers)
{
    json_t *bare = containers_plain(containers);
    JX_EACH (bare, container) {
        json_object_del(container, "resources");
    }
    return bare;
}

/* What Kueue compares to tell whether a Workload still stands for its job. */
static json_t *essence(const json_t *workload)
{
    json_t *all = json_pack("[I]", (json_int_t)jx_int(workload, "spec.maximumExecutionTimeSeconds", 0));
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        const json_t *pod = jx_get(pod_set, "template.spec");
        json_array_append_new(
            all,
            json_pack("[s I I o o o?]", workload_set_name(pod_set), (json_int_t)jx_int(pod_set, "count", 1),
                      (json_int_t)jx_int(pod_set, "minCount", 0), bare_containers(jx_get(pod, "containers")),
                      bare_containers(jx_get(pod, "initContainers")), pod_requests(pod, NULL)));
    }
    return all;
}

static bool alike(const json_t *a, const json_t *b)
{
    json_auto_t *first = essence(a);
    json_auto_t *second = essence(b);
    return json_equal(first, second);
}

static json_t *new_twin(const struct handback_view *view)
{
    json_t *twin = json_pack("{ss ss s{ss ss} sO}", "apiVersion", KUEUE_API, "kind", "Workload", "metadata",
                             "name", object_name(view->workload), "namespace",
                             object_namespace(view->workload), "spec", jx_get(view->workload, "spec"));
    object_set_label(twin, LABEL_MULTIKUEUE_ORIGIN, view->origin);
    object_set_annotation(twin, ANNOTATION_GATED_BY, GATE);
    return twin;
}

static json_t *admitted_status(const struct handback_view *view)
{
    json_t *status = jx_clone(jx_get(view->own, "status"));
    jx_set(status, "reclaimablePods", NULL);
    if (!workload_is(view->own, "Finished")) {
        json_array_append_new(jx_array(status, "admissionChecks"),
                              json_pack("{ss ss ss sO}", "name", RECEIPT, "state", "Ready", "message", "",
                                        "lastTransitionTime",
                                        jx_get(view->twin, "metadata.creationTimestamp")));
    }
    return status;
}

/* Steals the status. */
static json_t *twin_with(const struct handback_view *view, json_t *status)
{
    return json_pack("{ss ss s{ss ss sO} so}", "apiVersion", KUEUE_API, "kind", "Workload", "metadata",
                     "name", object_name(view->twin), "namespace", object_namespace(view->twin),
                     "resourceVersion", jx_get(view->twin, "metadata.resourceVersion"), "status", status);
}

/* Only as it was read, so that a copy that has just started stays. */
static json_t *delete_options(const json_t *object)
{
    json_t *options = kube_delete_options(object_uid(object));
    jx_set(options, "preconditions.resourceVersion", jx_ref(jx_get(object, "metadata.resourceVersion")));
    return options;
}

static struct handback_step next_of_move(const struct handback_view *view)
{
    if (!view->twin) {
        return act(HANDBACK_CREATE_TWIN, new_twin(view));
    }
    bool gated = object_annotation(view->twin, ANNOTATION_GATED_BY);
    if (gated && !jx_is(view->twin, "status.requeueState.requeueAt", BACKOFF_END)) {
        return act(HANDBACK_APPLY_TO_TWIN,
                   twin_with(view, json_pack("{s{ss}}", "requeueState", "requeueAt", BACKOFF_END)));
    }
    if (gated) {
        json_auto_t *open = jx_clone(view->twin);
        object_set_annotation(open, ANNOTATION_GATED_BY, NULL);
        return act(HANDBACK_PATCH_TWIN, object_guarded_patch(view->twin, open));
    }
    if (!workload_is(view->twin, "Admitted")) {
        return act(HANDBACK_APPLY_TO_TWIN, twin_with(view, admitted_status(view)));
    }
    if (jx_find(jx_get(view->twin, "status.admissionChecks"), "name", RECEIPT)) {
        return say(HANDBACK_WAIT, "the worker's Kueue has not seen the new Workload");
    }
    json_auto_t *named = jx_clone(view->copy);
    object_set_annotation(named, KEY_PREBUILT_WORKLOAD, object_name(view->twin));
    object_set_label(named, LABEL_MULTIKUEUE_ORIGIN, view->origin);
    return act(HANDBACK_PATCH_COPY, object_guarded_patch(view->copy, named));
}

/* The manager's Kueue compares the original with its Workload, which may not have followed an edit. Returns
 * the reason to refuse, or NULL. */
static const char *fatal_edit(const struct handback_view *view)
{
    if (containers_differ(view->kind, view->job, view->copy)) {
        return "its containers were edited after its copy was made, so Kueue would replace it";
    }
    if (pod_counts_differ(view->kind, view->job, view->workload)) {
        return "it asks for another number of pods than its Workload was admitted with, so Kueue would "
               "restart it";
    }
    return NULL;
}

/* The worker's Kueue finds the pods to ungate by the Workload that their template names, and a running job's
 * template cannot be made to name the twin. */
static bool pods_are_gated(const struct handback_view *view)
{
    json_auto_t *templates = job_templates(view->kind, view->copy, NULL);
    bool gated = false;
    JX_EACH (templates, template) {
        gated |= jx_find(jx_get(template, "spec.schedulingGates"), "name", GATE_TOPOLOGY) != NULL;
    }
    return gated || workload_has_topology(view->own);
}

static struct handback_step move_to_twin(const struct handback_view *view)
{
    if (!view->own) {
        return say(HANDBACK_REFUSE, "no Kueue on its worker has admitted it, and MultiKueue needs that");
    }
    if (!workload_is(view->own, "Admitted")) {
        bool waits = job_suspended(view->kind, view->copy) && !workload_is(view->own, "Finished");
        return waits ? act(HANDBACK_DELETE_COPY, delete_options(view->copy))
                     : say(HANDBACK_REFUSE, "it is no longer admitted on its worker");
    }
    if (workload_is(view->own, "Evicted")) {
        return say(HANDBACK_REFUSE, "its worker is evicting it");
    }
    if (pods_are_gated(view)) {
        return say(
            HANDBACK_REFUSE,
            "it is placed by topology, and Kueue would never ungate a pod that replaces one of its own");
    }
    const char *edit = fatal_edit(view);
    if (edit) {
        return say(HANDBACK_REFUSE, edit);
    }
    json_auto_t *whole = containers_are_partial(view->workload)
                             ? containers_from_workload(view->workload, view->own)
                             : jx_ref(view->workload);
    if (jx_get(whole, "spec.podSets.0.minCount") && !jx_get(view->own, "spec.podSets.0.minCount")) {
        return say(HANDBACK_REFUSE,
                   "it allows a partial admission and its copy does not, so Kueue would replace it");
    }
    if (!alike(view->own, whole)) {
        return say(HANDBACK_REFUSE,
                   "its copy has other pods than its Workload describes, so Kueue would replace it");
    }
    json_t *patch = object_guarded_patch(view->workload, whole);
    struct handback_step step = patch ? act(HANDBACK_PATCH_WORKLOAD, patch) : next_of_move(view);
    step.moves = true;
    return step;
}

static json_t *as_multikueues(const json_t *object, const char *origin)
{
    json_auto_t *wanted = jx_clone(object);
    marks_remove(wanted);
    object_set_label(wanted, LABEL_MULTIKUEUE_ORIGIN, origin);
    return object_guarded_patch(object, wanted);
}

/* Davit's marks go last: until then a manager that is started again still knows its copy. */
static struct handback_step finish(const struct handback_view *view)
{
    if (!view->twin) {
        return say(HANDBACK_REFUSE, "its Workload on the worker is gone");
    }
    const char *edit = fatal_edit(view);
    if (edit) {
        return say(HANDBACK_REFUSE, edit);
    }
    if (view->own && !text_is(object_uid(view->own), object_uid(view->twin))) {
        if (!jx_is(object_controller(view->twin), "uid", object_uid(view->copy))) {
            return say(HANDBACK_WAIT, "the worker's Kueue has not moved it to the new Workload");
        }
        return json_array_size(jx_get(view->own, "metadata.finalizers"))
                   ? act(HANDBACK_PATCH_OWN, json_pack("{s{sn}}", "metadata", "finalizers"))
                   : act(HANDBACK_DELETE_OWN, kube_delete_options(object_uid(view->own)));
    }
    json_t *patch = as_multikueues(view->twin, view->origin);
    if (patch) {
        return act(HANDBACK_PATCH_TWIN, patch);
    }
    patch = as_multikueues(view->copy, view->origin);
    return act(patch ? HANDBACK_PATCH_COPY : HANDBACK_DONE, patch);
}

/* For a job with no copy. A MultiKueue that has just started takes the worker for lost, and with no twin to
 * tell it better would wait out its timeout. */
static struct handback_step requeue(const struct handback_view *view)
{
    json_auto_t *wanted = jx_clone(view->workload);
    JX_EACH (view->twin ? NULL : jx_get(wanted, "status.admissionChecks"), check) {
        jx_set(check, "state", json_string("Retry"));
        jx_set(check, "message", json_string("It had not started when Davit handed it back"));
    }
    json_t *patch = object_guarded_patch(view->workload, wanted);
    return act(patch ? HANDBACK_REQUEUE : HANDBACK_DONE, patch);
}

static bool has_asked_for_nodes(const json_t *workload)
{
    bool asked = status_provisions(jx_get(workload, "status"));
    JX_EACH (jx_get(workload, "status.admissionChecks"), check) {
        asked |= request_consumed(check) && !workload_adopted(workload);
    }
    return asked && !workload_is(workload, "Finished");
}

struct handback_step handback_decide(const struct handback_view *view)
{
    const char *job_uid = jx_str(object_controller(view->workload), "uid");
    if (view->kind == &pod_kind || workload_is_group(view->workload)) {
        return say(HANDBACK_REFUSE, "the copy of a Pod cannot be handed back");
    }
    if (!view->kind) {
        return say(HANDBACK_REFUSE, "Kueue does not manage this kind");
    }
    if (has_asked_for_nodes(view->workload)) {
        return say(HANDBACK_REFUSE, "it has a ProvisioningRequest on its worker, which nobody would delete");
    }
    if (workload_is_slot(view->workload)) {
        return say(
            HANDBACK_REFUSE,
            "it is split over workers, and Kueue would run all its indexes again; let it end, or delete it");
    }
    if (!workload_may_run(view->workload)) {
        return say(HANDBACK_REFUSE, "it is being stopped; let Davit finish that");
    }
    if (text_is(object_uid(view->copy), job_uid)) {
        return say(HANDBACK_REFUSE, "its worker is the manager cluster, which MultiKueue cannot use");
    }
    bool names_twin = text_is(job_prebuilt(view->copy), object_name(view->workload));
    if (!names_twin && !text_is(object_label(view->copy, LABEL_JOB_UID), job_uid)) {
        return requeue(view);
    }
    const char *origin = object_label(view->twin, LABEL_MULTIKUEUE_ORIGIN);
    if (origin && !text_is(origin, view->origin)) {
        return say(HANDBACK_REFUSE, "its Workload on the worker has another origin; give --kueue-config");
    }
    if (view->twin && !alike(view->twin, view->workload)) {
        return say(HANDBACK_REFUSE, "its Workload on the worker differs from the manager's, so MultiKueue "
                                    "would replace it");
    }
    return names_twin ? finish(view) : move_to_twin(view);
}
