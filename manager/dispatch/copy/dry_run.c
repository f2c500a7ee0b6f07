/* An API server drops a pod's field in silence while its feature gate is off, and even strict validation lets
 * that pass. So pods that have such a field are first tried on the worker, in a Job that is not stored.
 */
#include "common/kinds/trial_job.h"
#include "manager/dispatch/copy/calls.h"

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

bool dry_run_is_needed(const json_t *workload)
{
    json_auto_t *fields = gated_fields(workload);
    return fields != NULL;
}

static bool on_answered(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    json_auto_t *workload = cache_get(dispatch->workloads, key);
    json_auto_t *fields = gated_fields(workload);
    json_auto_t *job = kube_reply_object(reply);
    const char *dropped = NULL;
    JX_EACH_KEY (job ? fields : NULL, field, value) {
        if (!dropped && !jx_get(jx_get(job, "spec.template.spec"), field)) {
            dropped = field;
        }
    }
    AUTO_FREE char *cause =
        xasprintf("it would drop spec.%s from the pods; upgrade its Kubernetes or turn on that feature gate",
                  text_or(dropped, ""));
    struct copy_event event = {COPY_DRY_RUN_ANSWERED, .drops_field = dropped != NULL};
    return copy_take_answer(dispatch, key, event, reply, cause) != COPY_DO_BACK_OFF;
}

void dry_run_send(const struct reconcile *reconcile)
{
    json_auto_t *fields = gated_fields(reconcile->workload);
    json_auto_t *job = trial_job_new();
    json_object_update(jx_get(job, "spec.template.spec"), fields);
    AUTO_FREE char *jobs = kube_path("batch/v1", "jobs", object_namespace(reconcile->workload), NULL);
    AUTO_FREE char *path = xasprintf("%s?dryRun=All", jobs);
    reconcile_call(reconcile, reconcile->view.worker->api,
                   &(struct kube_request){.method = "POST", .path = path, .body = job}, on_answered);
}
