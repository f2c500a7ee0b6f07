/* An API server drops a pod's field in silence while its feature gate is off, and even strict validation lets
 * that pass. So pods that have such a field are first tried on the worker, in a Job that is not stored. */
#include "common/kinds/trial_job.h"
#include "manager/dispatch/internal.h"

/* A broken webhook fails for ever, and then the copy is refused too. */
enum {
    MAX_TRIES = 8
};

static const char *const gated[] = {"resources", "resourceClaims", "hostUsers", "hostnameOverride"};

static bool is_set(const json_t *value)
{
    return json_object_size(value) || json_array_size(value) || json_string_length(value) ||
           json_is_false(value);
}

/* A new pod spec with one of each gated field that the Workload's pods have; NULL if they have none. */
static json_t *gated_fields(const json_t *workload)
{
    json_auto_t *fields = json_object();
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        for (size_t i = 0; i < COUNT_OF(gated); i++) {
            json_t *value = jx_get(jx_get(pod_set, "template.spec"), gated[i]);
            if (is_set(value)) {
                json_object_set(fields, gated[i], value);
            }
        }
    }
    return json_object_size(fields) ? json_incref(fields) : NULL;
}

static bool on_rehearsed(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    if (!tracked || !tracked->cluster || !tracked->run || !reply->status) {
        return false;
    }
    if ((reply->status == 429 || reply->status >= 500) && ++tracked->run->rehearsals < MAX_TRIES) {
        return false;
    }
    json_auto_t *workload = cache_get(dispatch->workloads, key);
    json_auto_t *fields = gated_fields(workload);
    /* A refusal may be of the trial alone. The copy gets its own answer. */
    json_auto_t *job = kube_reply_object(reply);
    JX_EACH_KEY (job ? fields : NULL, field, value) {
        if (!jx_get(jx_get(job, "spec.template.spec"), field)) {
            AUTO_FREE char *cause = xasprintf(
                "it would drop spec.%s from the pods; upgrade its Kubernetes or turn on that feature gate",
                field);
            launch_refuse(dispatch, tracked, cause);
            return true;
        }
    }
    tracked->run->rehearsed = true;
    return true;
}

bool rehearse(const struct pass *pass)
{
    json_auto_t *fields = pass->tracked->run->rehearsed ? NULL : gated_fields(pass->workload);
    if (fields && pass->view.worker->reachable) {
        json_auto_t *job = trial_job_new();
        json_object_update(jx_get(job, "spec.template.spec"), fields);
        AUTO_FREE char *jobs = kube_path("batch/v1", "jobs", object_namespace(pass->workload), NULL);
        AUTO_FREE char *path = xasprintf("%s?dryRun=All", jobs);
        pass_call(pass, pass->view.worker->api,
                  &(struct kube_request){.method = "POST", .path = path, .body = job}, on_rehearsed);
    }
    return !fields;
}
