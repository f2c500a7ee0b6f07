/* Whether a job's Workload still describes it, and what would fix that. */
#include "common/kinds/hooks.h"
#include "common/kinds/requests.h"
#include "common/kinds/topology_request.h"
#include "manager/catalog/topologies.h"
#include "manager/dispatch/owner.h"
#include "manager/jobs/step.h"

void job_fit_clear(struct job_fit *fit)
{
    json_decref(fit->change);
}

enum likeness {
    UNLIKE,
    SAME_PODS,   /* The same sets, whose pods ask the same. */
    SAME_COUNTS, /* And as many of them. */
    SAME_NODES,  /* And they may go to the same nodes. */
};

#define CLAIMS "template.spec.resourceClaims"

/* An earlier release left claims out of Workloads, so this does not by itself mean that a job was edited. */
static bool lacks_claims(const json_t *wanted, const json_t *workload)
{
    JX_EACH (wanted, pod_set) {
        const json_t *stored = json_array_get(jx_get(workload, "spec.podSets"), JX_INDEX(pod_set));
        if (json_array_size(jx_get(pod_set, CLAIMS)) && !json_array_size(jx_get(stored, CLAIMS))) {
            return true;
        }
    }
    return false;
}

/* Whole templates are not compared: a CRD may default or prune parts that make no difference to admission. */
static enum likeness compare_set(const json_t *wanted, const json_t *stored, const json_t *workload)
{
    static const char *const placing[] = {"minCount",
                                          CLAIMS,
                                          "template.spec.nodeSelector",
                                          "template.spec.affinity.nodeAffinity",
                                          "template.spec.tolerations",
                                          "template.spec.runtimeClassName",
                                          "template.spec.nodeName",
                                          "template.spec.priorityClassName",
                                          "template.spec.priority",
                                          "template.spec.preemptionPolicy"};
    json_auto_t *asks = pod_requests(jx_get(wanted, "template.spec"), NULL);
    json_auto_t *asked = pod_requests(jx_get(stored, "template.spec"), NULL);
    if (!text_is(workload_set_name(wanted), workload_set_name(stored)) ||
        (asks != asked && !json_equal(asks, asked)) ||
        (json_array_size(jx_get(stored, CLAIMS)) && !jx_same_at(wanted, stored, CLAIMS))) {
        return UNLIKE;
    }
    int64_t count = jx_int(wanted, "count", 1);
    /* A job that was admitted in part and runs on the manager shows the count it was granted. */
    if (count != jx_int(stored, "count", 1) &&
        !(jx_get(stored, "minCount") && count == workload_granted(workload, stored))) {
        return SAME_PODS;
    }
    for (size_t i = 0; i < COUNT_OF(placing); i++) {
        if (!jx_same_at(wanted, stored, placing[i])) {
            return SAME_COUNTS;
        }
    }
    return topology_requests_agree(jx_get(wanted, "topologyRequest"), jx_get(stored, "topologyRequest"))
               ? SAME_NODES
               : SAME_COUNTS;
}

static enum likeness compare_sets(const json_t *wanted, const json_t *workload)
{
    const json_t *stored = jx_get(workload, "spec.podSets");
    enum likeness least = json_array_size(wanted) == json_array_size(stored) ? SAME_NODES : UNLIKE;
    JX_EACH (wanted, pod_set) {
        enum likeness likeness =
            least ? compare_set(pod_set, json_array_get(stored, JX_INDEX(pod_set)), workload) : UNLIKE;
        least = likeness < least ? likeness : least;
    }
    return least;
}

static void take_field(json_t *workload, const json_t *spec, const char *field)
{
    jx_set(jx_object(workload, "spec"), field, jx_clone(jx_get(spec, field)));
}

static void update_priority(json_t *workload, const json_t *spec)
{
    /* As in Kueue, only a WorkloadPriorityClass passes a new value on to Workloads that exist. */
    bool by_workload_class = jx_is(spec, "priorityClassRef.group", KUEUE_GROUP);
    bool same_source = jx_same_at(spec, jx_get(workload, "spec"), "priorityClassRef.group");
    bool renamed = !jx_same_at(spec, jx_get(workload, "spec"), "priorityClassRef");
    if (workload_reserved(workload) ? by_workload_class && same_source : by_workload_class || renamed) {
        take_field(workload, spec, "priority");
        take_field(workload, spec, "priorityClassRef");
    }
}

static enum fit_verdict update_reserved(const struct job_kind *kind, const json_t *job, const json_t *spec,
                                        json_t *workload, struct error *fault)
{
    enum likeness likeness = compare_sets(jx_get(spec, "podSets"), workload);
    bool begun = !job_suspended(kind, job) || job_start_mark(job).present;
    likeness = !begun && lacks_claims(jx_get(spec, "podSets"), workload) ? UNLIKE : likeness;
    bool delegated = job_is_delegated(kind, job);
    /* Another release, or Kueue, may have counted the same job differently, and that must not restart it. */
    bool counted_by_us = text_is(object_label(workload, LABEL_FORMAT), FORMAT_VERSION);
    const struct copy_traits *copy = copy_traits(workload);
    if (copy->comes_with_placement && !counted_by_us && likeness == UNLIKE) {
        return FIT_UPDATE;
    }
    if (delegated && copy->follows_edits && likeness == SAME_PODS && workload_may_run(workload) &&
        job_is_elastic(kind, job)) {
        take_field(workload, spec, "podSets");
        return FIT_UPDATE;
    }
    if (likeness < SAME_COUNTS && delegated && (copy->comes_with_placement || job_start_mark(job).present)) {
        /* The copy follows no edit meanwhile, so its quota stays right. */
        error_set(fault, ERROR_INVALID,
                  "It asks for other pods than it was admitted with, so its copy runs unchanged; "
                  "suspend and resume the job to apply the edit");
        return FIT_FAULT;
    }
    bool runs_nothing = !delegated && job_suspended(kind, job);
    return likeness < SAME_COUNTS && (counted_by_us || runs_nothing) ? FIT_REPLACE : FIT_UPDATE;
}

static void update_pending(const json_t *job, const json_t *spec, json_t *workload)
{
    if (compare_sets(jx_get(spec, "podSets"), workload) != SAME_NODES) {
        take_field(workload, spec, "podSets");
    }
    take_field(workload, spec, "queueName");
    take_field(workload, spec, "maximumExecutionTimeSeconds");
    object_set_annotation(workload, ANNOTATION_GATED_BY, object_annotation(job, ANNOTATION_GATED_BY));
}

static enum fit_verdict take_prebuilt(const json_t *job, const json_t *pod_sets, json_t *workload,
                                      struct error *fault)
{
    if (!workload || compare_sets(pod_sets, workload) < SAME_COUNTS ||
        (!object_controller(workload) && lacks_claims(pod_sets, workload))) {
        error_set(fault, ERROR_INVALID, "Its prebuilt Workload %s %s", job_prebuilt(job),
                  workload ? "has other pod sets than the job; make them agree"
                           : "does not exist; create it");
        return FIT_FAULT;
    }
    if (!object_controller(workload)) {
        json_array_append_new(jx_array(workload, "metadata.ownerReferences"), workload_owner_reference(job));
        object_set_label(workload, LABEL_KUEUE_JOB_UID, object_uid(job));
        object_set_annotation(workload, ANNOTATION_SUBMITTER, object_annotation(job, ANNOTATION_SUBMITTER));
        if (!jx_has(jx_get(workload, "metadata.finalizers"), FINALIZER_IN_USE) &&
            !object_deleting(workload)) {
            json_array_append_new(jx_array(workload, "metadata.finalizers"), json_string(FINALIZER_IN_USE));
        }
    }
    return FIT_UPDATE;
}

/* Its Workload only says why it waits, and must not be as large as the job. */
static struct job_fit set_aside(const struct job_kind *kind, const json_t *job, const json_t *workload,
                                const struct catalog *catalog, struct job_fit fit)
{
    json_auto_t *spec = json_pack("{ss s[{ss si s{s{s[{ss}]}}}]}", "queueName",
                                  text_or(object_label(job, LABEL_QUEUE), "default"), "podSets", "name",
                                  "set-aside", "count", 0, "template", "spec", "containers", "name", "none");
    fit.set_aside = true;
    if (job_prebuilt(job)) {
        return fit;
    }
    if (!workload) {
        AUTO_FREE char *name =
            workload_name(kind->name, kind->api_version, object_name(job), object_uid(job));
        fit.verdict = FIT_CREATE;
        fit.change = workload_new(catalog, job, name, spec);
        object_set_annotation(fit.change, ANNOTATION_GATED_BY, NULL);
    } else if (compare_sets(jx_get(spec, "podSets"), workload) != SAME_NODES) {
        fit.verdict = FIT_UPDATE;
        fit.change = json_pack("{sO}", "spec", spec);
    }
    return fit;
}

static const json_t *queue_of(const json_t *job, const struct catalog *catalog)
{
    return catalog_route(catalog, object_namespace(job), text_or(object_label(job, LABEL_QUEUE), ""))
        .cluster_queue;
}

/* Earlier releases ignored the topology annotations, and wrote no request for them. Such a Workload gets none
 * while it holds quota, nor while its queue has no topology, where a request would keep it out for ever. */
static void keep_ignoring_topology(json_t *pod_sets, const json_t *job, const json_t *workload,
                                   const struct catalog *catalog)
{
    JX_EACH (pod_sets, set) {
        const json_t *stored = jx_find(jx_get(workload, "spec.podSets"), "name", workload_set_name(set));
        const json_t *request = jx_get(set, "topologyRequest");
        if (!request || topology_request_asks(jx_get(stored, "topologyRequest"))) {
            continue;
        }
        json_auto_t *ignored = topology_request_of(jx_get(stored, "template"), NULL);
        if (topology_requests_agree(request, ignored) &&
            (workload_reserved(workload) ||
             queue_topology_use(catalog, queue_of(job, catalog)) != TOPOLOGY_USED)) {
            json_object_del(set, "topologyRequest");
        }
    }
}

/* For a job that the webhook did not judge, as it was stored earlier or before its runtime. Invalid
 * annotations give no request, so its pods would be placed without regard to them. */
static bool check_topology(const struct job_kind *kind, const json_t *job, const json_t *pod_sets,
                           const struct catalog *catalog, struct error *err)
{
    bool invalid = false;
    JX_EACH (pod_sets, set) {
        invalid |= topology_annotation_in(jx_get(set, "template")) && !jx_get(set, "topologyRequest");
    }
    AUTO_ROLES roles = {0};
    return !invalid || queue_topology_use(catalog, queue_of(job, catalog)) != TOPOLOGY_USED ||
           (job_roles(kind, job, catalog_lookup(catalog), &roles, err) && roles_check_topology(&roles, err));
}

struct job_fit job_fit(const struct job_kind *kind, const json_t *job, const json_t *workload,
                       const struct catalog *catalog)
{
    struct job_fit fit = {.verdict = FIT_FAULT};
    /* One that holds quota may be running, and runs on. */
    if (!workload_reserved(workload) &&
        !job_check_size(kind, job, NULL, catalog_lookup(catalog), &fit.fault)) {
        error_wrap(&fit.fault, SET_ASIDE);
        return set_aside(kind, job, workload, catalog, fit);
    }
    json_auto_t *pod_sets = job_pod_sets(kind, job, catalog_lookup(catalog), &fit.fault);
    if (!workload_reserved(workload) && !check_topology(kind, job, pod_sets, catalog, &fit.fault)) {
        return fit;
    }
    keep_ignoring_topology(pod_sets, job, workload, catalog);
    json_auto_t *spec =
        pod_sets ? workload_spec(catalog, job, pod_sets, job_priority_class(kind, job, pod_sets), &fit.fault)
                 : NULL;
    if (!spec && pod_sets && workload_reserved(workload)) {
        /* Its priority stays as admitted, but its pods must still be those that hold the quota. */
        spec = json_pack("{sO}", "podSets", pod_sets);
    }
    if (!spec) {
        bool runs_on =
            workload_reserved(workload) && job_start_mark(job).present && fit.fault.code == ERROR_NOT_FOUND;
        fit.verdict = runs_on ? FIT_AGREES : FIT_FAULT;
        return fit;
    }
    if (!workload && !job_prebuilt(job)) {
        AUTO_FREE char *name =
            workload_name(kind->name, kind->api_version, object_name(job), object_uid(job));
        return (struct job_fit){.verdict = FIT_CREATE, .change = workload_new(catalog, job, name, spec)};
    }
    json_auto_t *wanted = jx_clone(workload);
    if (job_prebuilt(job)) {
        fit.verdict = take_prebuilt(job, pod_sets, wanted, &fit.fault);
    } else if (workload_reserved(workload)) {
        update_priority(wanted, spec);
        fit.verdict = update_reserved(kind, job, spec, wanted, &fit.fault);
    } else {
        update_priority(wanted, spec);
        update_pending(job, spec, wanted);
        fit.verdict = FIT_UPDATE;
    }
    if (fit.verdict == FIT_UPDATE && json_equal(wanted, workload)) {
        fit.verdict = FIT_AGREES;
    } else if (fit.verdict == FIT_UPDATE) {
        fit.change = jx_merge_diff(workload, wanted);
    }
    return fit;
}
