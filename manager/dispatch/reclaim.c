#include "manager/dispatch/reclaim.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/quantity.h"
#include "common/kinds/requests.h"
#include "manager/dispatch/transitions.h"

/* An attempt's number comes from a worker. */
enum {
    MAX_LOST_EVICTIONS = 1000
};

/* The worker's API server may have added defaults to what it was sent. */
static bool covers(const json_t *wanted, const json_t *found, const char *job_uid)
{
    bool same = json_is_array(wanted) || json_is_object(wanted) || !wanted
                    ? json_array_size(wanted) == json_array_size(found) && (wanted || !json_is_string(found))
                    : json_equal(wanted, found) || (*job_uid && jx_is(wanted, "", job_uid));
    JX_EACH (wanted, item) {
        same &= covers(item, json_array_get(found, JX_INDEX(item)), job_uid);
    }
    JX_EACH_KEY (wanted, key, value) {
        same &= covers(value, json_object_get(found, key), job_uid);
    }
    return same;
}

/* A worker may pull from a mirror. */
static const char *without_registry(const char *image)
{
    return image && strchr(image, '/') ? strrchr(image, '/') + 1 : image;
}

static bool same_work(const json_t *wanted, const json_t *found, const char *job_uid)
{
    static const char *const telling[] = {"command",    "args",      "env",         "envFrom",
                                          "entrypoint", "resources", "completions", "replicas"};
    bool same = text_is(without_registry(jx_str(wanted, "image")), without_registry(jx_str(found, "image")));
    for (size_t i = 0; i < COUNT_OF(telling); i++) {
        same &= covers(json_object_get(wanted, telling[i]), json_object_get(found, telling[i]), job_uid);
    }
    JX_EACH (wanted, item) {
        const json_t *namesake = jx_str(item, "name") ? jx_find(found, "name", jx_str(item, "name")) : NULL;
        same &= same_work(item, namesake ? namesake : json_array_get(found, JX_INDEX(item)), job_uid);
    }
    JX_EACH_KEY (wanted, key, value) {
        same &= same_work(value, json_object_get(found, key), job_uid);
    }
    return same;
}

enum likeness_of_work reclaim_compare(const json_t *plan, const json_t *found, const char *job_uid)
{
    enum likeness_of_work likeness = WORK_UNRELATED;
    JX_EACH (plan, wanted) {
        const json_t *copy = jx_find(found, "metadata.name", object_name(wanted));
        if (copy && jx_same_at(wanted, copy, "kind") && jx_same_at(wanted, copy, "apiVersion")) {
            if (!same_work(jx_get(wanted, "spec"), jx_get(copy, "spec"), job_uid)) {
                return WORK_DIFFERS;
            }
            likeness = WORK_SAME;
        }
    }
    return likeness;
}

static const json_t *find_template(const json_t *value, const char *pod_set)
{
    const json_t *template = text_is(object_label(value, LABEL_POD_SET), pod_set) ? value : NULL;
    JX_EACH (value, item) {
        template = template ? template : find_template(item, pod_set);
    }
    JX_EACH_KEY (value, key, member) {
        template = template ? template : find_template(member, pod_set);
    }
    return template;
}

/* Of the queue's flavors for a resource, the one that says most of the selector; else the first. */
static const char *flavor_of(const struct reclaim *reclaim, const char *resource, const json_t *selector)
{
    const char *best = NULL;
    int64_t most = -2;
    JX_EACH (jx_get(reclaim->route->cluster_queue, "spec.resourceGroups"), group) {
        JX_EACH (jx_has(jx_get(group, "coveredResources"), resource) ? jx_get(group, "flavors") : NULL,
                 entry) {
            const json_t *flavor = catalog_get(reclaim->catalog, CATALOG_FLAVOR, NULL, jx_str(entry, "name"));
            const json_t *labels = jx_get(flavor, "spec.nodeLabels");
            int64_t matched = covers(labels, selector, "") ? (int64_t)json_object_size(labels) : -1;
            if (matched > most) {
                best = jx_str(entry, "name");
                most = matched;
            }
        }
    }
    return best;
}

static json_t *assignment_of(const struct reclaim *reclaim, const struct sched_pod_set *set)
{
    const json_t *selector = jx_get(find_template(reclaim->found, set->name), "spec.nodeSelector");
    /* Only a batch Job can have been admitted in part. */
    int64_t count =
        set->min_count
            ? MAX(set->min_count, MIN(set->count, jx_int(reclaim->found, "0.spec.parallelism", set->count)))
            : set->count;
    json_auto_t *requests = json_copy((json_t *)set->quota_requests);
    json_object_set_new(requests, "pods", json_integer(1));
    json_t *flavors = json_object();
    json_auto_t *covered = json_object();
    JX_EACH_KEY (requests, resource, amount) {
        const char *flavor = flavor_of(reclaim, resource, selector);
        if (flavor) {
            json_object_set_new(flavors, resource, json_string(flavor));
            json_object_set(covered, resource, amount);
        }
    }
    json_auto_t *usage = json_object();
    amounts_add(usage, covered, count);
    return json_pack("{ss so so sI}", "name", set->name, "flavors", flavors, "resourceUsage",
                     amounts_format(usage), "count", (json_int_t)count);
}

json_t *reclaim_status(const struct reclaim *reclaim)
{
    json_auto_t *admission = json_pack("{ss}", "clusterQueue", object_name(reclaim->route->cluster_queue));
    for (size_t i = 0; i < reclaim->pod_set_count; i++) {
        json_array_append_new(jx_array(admission, "podSetAssignments"),
                              assignment_of(reclaim, &reclaim->pod_sets[i]));
    }
    const json_t *stored = jx_get(reclaim->workload, "status");
    json_t *status = json_is_object(stored) ? jx_clone(stored) : json_object();
    int64_t number = attempt_number(reclaim->attempt, object_uid(reclaim->workload));
    status_reserve(status, admission, reclaim->route, reclaim->wall_ms);
    status_reclaim(status, reclaim->attempt,
                   MIN(MAX(number, 0), MAX_LOST_EVICTIONS) - workload_evictions(reclaim->workload),
                   reclaim->wall_ms);
    status_admit(status, reclaim->worker, reclaim->route, reclaim->wall_ms);
    return status;
}
