#include "manager/own_cluster/pods.h"

#include "common/kinds/requests.h"
#include "common/observer/attempts.h"
#include "manager/workload/ungating.h"
#include "manager/workload/workload.h"

struct own_job {
    const char *key;
    struct map pods;
    json_t *sets; /* The names of those that have an assignment; NULL if none has. */
};

struct own_pod {
    struct pod_usage *claim;
    /* The rest is only for a Pod that names a Workload. */
    struct own_job *job;
    json_t *slim;
    json_t *requests;
    int64_t priority;
    bool outdated; /* It was already stopping when its job was admitted anew. */
};

static struct own_job *job_ensure(struct own_pods *pods, const char *key)
{
    struct own_job *job = map_get(&pods->jobs, key);
    if (!job) {
        job = NEW(struct own_job);
        job->key = map_put(&pods->jobs, key, job);
    }
    return job;
}

static void job_release(struct own_pods *pods, struct own_job *job)
{
    if (!job->sets && !map_size(&job->pods)) {
        free(map_remove(&pods->jobs, job->key));
    }
}

static bool is_assigned(const struct own_pod *pod)
{
    return pod->job && !pod->outdated && jx_has(pod->job->sets, object_label(pod->slim, LABEL_KUEUE_POD_SET));
}

static void set_claim(struct own_pods *pods, struct own_pod *pod, const char *node, const json_t *requests)
{
    bool takes_room = text_or(node, NULL) && !is_assigned(pod);
    if (!takes_room || !claim_is(pod->claim, node, requests, pod->priority)) {
        room_release(&pods->room, pod->claim);
        pod->claim = takes_room ? room_claim(&pods->room, node, requests, pod->priority) : NULL;
    }
}

static void leave_job(struct own_pods *pods, struct own_pod *pod)
{
    if (pod->job) {
        map_remove(&pod->job->pods, object_name(pod->slim));
        if (pod->job->sets) {
            pods->changed(pods->arg, pod->job->key);
        }
        job_release(pods, pod->job);
        pod->job = NULL;
        json_decrefp(&pod->slim);
        json_decrefp(&pod->requests);
    }
}

static void join_job(struct own_pods *pods, struct own_pod *pod, const json_t *object, json_t *requests)
{
    const char *workload = object_annotation(object, ANNOTATION_KUEUE_WORKLOAD);
    if (workload && object_label(object, LABEL_KUEUE_POD_SET)) {
        AUTO_FREE char *key = xasprintf("%s/%s", object_namespace(object), workload);
        pod->job = job_ensure(pods, key);
        pod->slim = ungating_slim_pod(object);
        pod->requests = json_incref(requests);
        map_put(&pod->job->pods, object_name(object), pod);
        if (pod->job->sets) {
            pods->changed(pods->arg, key);
        }
    }
}

static void drop_pod(void *arg, void *record)
{
    struct own_pods *pods = arg;
    struct own_pod *pod = record;
    if (pod) {
        room_release(&pods->room, pod->claim);
        leave_job(pods, pod);
        free(pod);
    }
}

static void *put_pod(void *arg, void *old, const json_t *object, const struct error *unreadable)
{
    struct own_pods *pods = arg;
    const char *version = jx_str(object, "metadata.resourceVersion");
    if (kube_version_compare(version, pods->last_version) > 0) {
        text_replace(&pods->last_version, version);
    }
    if (unreadable) {
        return old;
    }
    if (!pod_is_live(object)) {
        drop_pod(pods, old);
        return NULL;
    }
    struct own_pod *pod = old ? old : NEW(struct own_pod);
    json_auto_t *requests = pod_requests_held(object);
    requests = requests ? requests : json_object();
    pod->outdated &= object_deleting(object);
    leave_job(pods, pod);
    join_job(pods, pod, object, requests);
    /* Davit's own jobs are preempted by its own rules only. */
    pod->priority = object_label(object, LABEL_KUEUE_POD_SET) ? 0 : jx_int(object, "spec.priority", 0);
    set_claim(pods, pod, jx_str(object, "spec.nodeName"), requests);
    return pod;
}

const struct source_hooks own_pod_hooks = {put_pod, drop_pod};

static json_t *assigned_sets(const json_t *workload)
{
    json_t *sets = NULL;
    JX_EACH (jx_get(workload, "status.admission.podSetAssignments"), assignment) {
        if (jx_get(assignment, "topologyAssignment") && !workload_cluster(workload) &&
            !workload_is(workload, "Finished")) {
            sets = sets ? sets : json_array();
            json_array_append_new(sets, jx_text(workload_set_name(assignment)));
        }
    }
    return sets;
}

void own_pods_set_workload(struct own_pods *pods, const char *key, const json_t *workload)
{
    json_auto_t *sets = assigned_sets(workload);
    struct own_job *job = sets ? job_ensure(pods, key) : map_get(&pods->jobs, key);
    if (!job || job->sets == sets || json_equal(job->sets, sets)) {
        return;
    }
    pods->assigned += sets != NULL;
    pods->assigned -= job->sets != NULL;
    json_decref(job->sets);
    job->sets = json_incref(sets);
    MAP_EACH (&job->pods, at) {
        struct own_pod *pod = at.value;
        pod->outdated = object_deleting(pod->slim);
        set_claim(pods, pod, jx_str(pod->slim, "spec.nodeName"), pod->requests);
    }
    job_release(pods, job);
}

bool own_pods_has(const struct own_pods *pods, const char *key)
{
    const struct own_job *job = map_get(&pods->jobs, key);
    return job && job->sets;
}

json_t *own_pods_by_set(const struct own_pods *pods, const char *key)
{
    json_t *by_set = json_object();
    const struct own_job *job = map_get(&pods->jobs, key);
    if (!job) {
        return by_set;
    }
    MAP_EACH (&job->pods, at) {
        const struct own_pod *pod = at.value;
        /* The name of a pod set has no dots. */
        if (is_assigned(pod)) {
            json_array_append(jx_array(by_set, object_label(pod->slim, LABEL_KUEUE_POD_SET)), pod->slim);
        }
    }
    return by_set;
}

void own_pods_announce(const struct own_pods *pods)
{
    MAP_EACH (&pods->jobs, at) {
        if (((const struct own_job *)at.value)->sets) {
            pods->changed(pods->arg, at.key);
        }
    }
}

static void job_free(void *pointer)
{
    struct own_job *job = pointer;
    json_decref(job->sets);
    free(job);
}

void own_pods_clear(struct own_pods *pods)
{
    map_clear(&pods->jobs, job_free);
    changes_clear(&pods->room.changes);
    failing_nodes_clear(&pods->room.failing);
    free(pods->last_version);
}
