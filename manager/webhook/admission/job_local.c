/* A job that runs on the manager. Its operator acts on an edit before Davit sees it, so no edit that would
 * give it pods without quota may be stored. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/requests.h"
#include "common/kinds/topology_request.h"
#include "manager/webhook/admission/job.h"

/* By value, since an operator's own update respells quantities. */
static bool same_requests(const json_t *before, const json_t *after)
{
    json_auto_t *asked = pod_requests(jx_get(before, "template.spec"), NULL);
    json_auto_t *asks = pod_requests(jx_get(after, "template.spec"), NULL);
    return (asked == asks || json_equal(asked, asks)) &&
           jx_same_at(before, after, "template.spec.resourceClaims");
}

static bool same_nodes(const json_t *before, const json_t *after)
{
    static const char *const paths[] = {"template.spec.nodeSelector", "template.spec.affinity.nodeAffinity",
                                        "template.spec.tolerations", "template.spec.runtimeClassName"};
    bool same = topology_requests_agree(jx_get(before, "topologyRequest"), jx_get(after, "topologyRequest"));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        same &= jx_same_at(before, after, paths[i]);
    }
    return same;
}

struct pod_changes admission_pod_changes(const struct admission *admission, const struct job_kind *kind)
{
    const struct kind_lookup *lookup = catalog_lookup(admission->catalog);
    json_auto_t *old_sets = job_pod_sets(kind, admission->old, lookup, NULL);
    json_auto_t *sets = job_pod_sets(kind, admission->object, lookup, NULL);
    struct pod_changes changes = {.fewer = json_array_size(sets) < json_array_size(old_sets)};
    JX_EACH (sets, after) {
        const json_t *before = jx_find(old_sets, "name", jx_str(after, "name"));
        int64_t growth = jx_int(after, "count", 0) - jx_int(before, "count", 0);
        changes.more |= growth > 0 || !before || !same_requests(before, after);
        changes.fewer |= growth < 0;
        changes.other_nodes |= before && !same_nodes(before, after);
    }
    return changes;
}

void admission_requeue(struct admission *admission, const struct job_kind *kind)
{
    job_set_suspended(kind, admission->object, true);
    object_set_annotation(admission->object, ANNOTATION_STARTED, NULL);
}

bool admit_local_edits(struct admission *admission, const struct job_kind *kind, struct error *err)
{
    struct pod_changes changes = admission_pod_changes(admission, kind);
    /* Its Workload would go on agreeing with the job in both cases. */
    if (changes.other_nodes) {
        return error_set(err, ERROR_INVALID,
                         "spec: the placement of a running job's pods cannot change; suspend it, edit it and "
                         "resume it");
    }
    if (changes.more && object_annotation(admission->old, ANNOTATION_MIN_PARALLELISM)) {
        return error_set(err, ERROR_INVALID,
                         "spec: a running job with " ANNOTATION_MIN_PARALLELISM
                         " keeps the pods that it was admitted with; suspend it, edit it and resume it");
    }
    if (changes.more) {
        admission_requeue(admission, kind);
    }
    if (changes.more || changes.fewer) {
        admission_warn(admission, "the job's pods have changed, so it will be stopped and queued again");
    }
    return true;
}

bool admit_scale(const struct catalog *catalog, const json_t *job, int64_t replicas, struct error *err)
{
    const struct job_kind *kind = kinds_find(jx_str(job, "apiVersion"), jx_str(job, "kind"));
    if (!kind || !object_annotation(job, ANNOTATION_STARTED) || job_is_delegated(kind, job) ||
        job_suspended(kind, job)) {
        return true;
    }
    json_auto_t *sets = job_pod_sets(kind, job, catalog_lookup(catalog), NULL);
    /* Kubeflow's kinds scale their workers. One that autoscales is counted at its most. */
    const json_t *workers = jx_find(sets, "name", "worker");
    JX_EACH (sets, set) {
        if ((!workers || set == workers) && replicas <= jx_int(set, "count", 0)) {
            return true;
        }
    }
    return error_set(err, ERROR_INVALID,
                     "spec.replicas: the job holds no quota for that many pods; edit the job itself, which "
                     "queues it again");
}
