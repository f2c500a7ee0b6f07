#include "manager/dispatch/volumes.h"

#include <string.h>

#define VERSION_1 "v1 "

static const char *writable_claim(const struct workload_view *view)
{
    JX_EACH_KEY (view->owner->claims, name, writable) {
        if (json_is_true(writable)) {
            return name;
        }
    }
    return NULL;
}

/* kube-scheduler binds a Pod only where its claims are, so a copy that merely waited ties the job to nothing.
 */
static bool has_had_a_node(const struct workload_view *view, const json_t *status)
{
    JX_EACH_KEY (view->report->pods.bound, set, count) {
        if (json_integer_value(count) > 0) {
            return true;
        }
    }
    return condition_true(status, "PodsReady");
}

void volumes_note_worker(const struct workload_view *view, json_t *status)
{
    const char *worker = workload_cluster(view->workload);
    if (worker && writable_claim(view) && has_had_a_node(view, status)) {
        AUTO_FREE char *stored = xasprintf(VERSION_1 "%s", worker);
        condition_set(status, CONDITION_WROTE_CLAIMS, true, "RanWithClaim", stored, view->wall_ms);
    }
}

bool volumes_are_shared(const struct workload_view *view)
{
    return text_is(object_annotation(view->owner->object, ANNOTATION_VOLUMES), "Shared") ||
           text_is(object_annotation(view->route.local_queue, ANNOTATION_VOLUMES), "Shared");
}

static bool follows_its_data(const struct workload_view *view)
{
    return writable_claim(view) && !volumes_are_shared(view);
}

const char *volumes_written_on(const json_t *workload)
{
    const char *stored =
        jx_str(condition_find(jx_get(workload, "status"), CONDITION_WROTE_CLAIMS), "message");
    return text_starts(stored, VERSION_1) ? stored + strlen(VERSION_1) : NULL;
}

const char *volumes_worker(const struct workload_view *view)
{
    return follows_its_data(view) ? volumes_written_on(view->workload) : NULL;
}

bool volumes_are_untraced(const struct workload_view *view)
{
    return follows_its_data(view) && !volumes_worker(view);
}

char *volumes_explain(const struct workload_view *view, const char *wait_message)
{
    const char *worker = volumes_worker(view);
    if (!worker) {
        return xstrdup(wait_message);
    }
    return xasprintf("%s" VOLUMES_TIE "%s, where it may have written to the claim %s. To let it go on "
                     "elsewhere, copy that data there and annotate the job with " ANNOTATION_VOLUMES
                     "=Shared",
                     wait_message, worker, writable_claim(view));
}

static json_t *obstacle_on(const struct workload_view *view, const struct worker *worker)
{
    /* Or it could be chosen between its report and the job's next reconcile. */
    if (!worker->fresh) {
        return json_string("has yet to report its claims");
    }
    const char *namespace = object_namespace(view->workload);
    JX_EACH_KEY (view->owner->claims, name, writable) {
        if (worker_lacks_claim(worker, namespace, name) && !json_object_get(view->owner->made_claims, name)) {
            return jx_textf("lacks the PersistentVolumeClaim %s/%.253s", namespace, name);
        }
    }
    return NULL;
}

void volumes_avoid(const struct workload_view *view, const struct map *workers, json_t *avoid)
{
    if (!view->owner->claims) {
        return;
    }
    MAP_EACH (workers, at) {
        json_t *obstacle = obstacle_on(view, at.value);
        if (obstacle) {
            json_object_set_new(avoid, at.key, obstacle);
        }
    }
}

json_t *volumes_node_terms(const struct workload_view *view, const struct map *workers, const char *pod_set)
{
    const json_t *claims = json_object_get(view->owner->mounts, pod_set);
    if (!claims) {
        return NULL;
    }
    json_auto_t *by_worker = json_object();
    MAP_EACH (workers, at) {
        json_auto_t *all = json_array();
        JX_EACH_KEY (claims, name, writable) {
            json_array_append(
                all, jx_get(worker_claim(at.value, object_namespace(view->workload), name), "nodes"));
        }
        if (json_array_size(all)) {
            json_object_set(by_worker, at.key, all);
        }
    }
    return json_object_size(by_worker) ? json_incref(by_worker) : NULL;
}
