#include "manager/dispatch/restore/reclaim.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/quantity.h"
#include "common/kinds/additions.h"
#include "common/kinds/pod.h"
#include "common/kinds/requests.h"
#include "manager/workload/transitions.h"

static bool is_one_of(const char *key, const char *const *keys)
{
    while (*keys && !text_is(key, *keys)) {
        keys++;
    }
    return *keys != NULL;
}

/* What an API server leaves out when it stores an object. */
static bool is_empty(const json_t *value)
{
    return !json_is_true(value) && !json_object_size(value) && !json_array_size(value) &&
           !json_string_length(value) && json_number_value(value) == 0;
}

struct work_match {
    const char *job_uid;
    bool of_amounts; /* The worker's API server may spell them otherwise. */
};

static bool same_value(struct work_match how, const json_t *wanted, const json_t *found)
{
    int64_t asked = 0;
    int64_t given = 0;
    return json_equal(wanted, found) || (is_empty(wanted) && is_empty(found)) ||
           jx_is(wanted, "", how.job_uid) ||
           (how.of_amounts && quantity_from_json(wanted, QUANTITY_MILLI, &asked) &&
            quantity_from_json(found, QUANTITY_MILLI, &given) && asked == given);
}

/* Of a JobSet that has resumed. */
static bool is_finished_stage(const json_t *found)
{
    return jx_int(found, "completions", -1) == 0 && jx_int(found, "parallelism", -1) == 0;
}

/* Everything that is asked for must be there. What else is there may be a default, unless it never is one. */
static bool same_work(struct work_match how, const json_t *wanted, const json_t *found)
{
    static const char *const placing[] = {"labels",  "tolerations", "affinity",
                                          "suspend", "parallelism", NULL};
    static const char *const never_defaults[] = {"command", "args",           "env",        "envFrom",
                                                 "value",   "workingDir",     "volumes",    "volumeMounts",
                                                 "subPath", "initContainers", "entrypoint", "runtimeEnvYAML",
                                                 "trainer", "initializer",    "numNodes",   NULL};
    if (!json_is_array(wanted) && !json_is_object(wanted)) {
        return same_value(how, wanted, found);
    }
    bool same = json_array_size(wanted) == json_array_size(found);
    JX_EACH (wanted, item) {
        same = same && same_work(how, item, json_array_get(found, JX_INDEX(item)));
    }
    JX_EACH_KEY (wanted, key, value) {
        struct work_match inner = {how.job_uid,
                                   how.of_amounts || text_is(key, "resources") || text_is(key, "emptyDir")};
        same = same && (is_one_of(key, placing) || text_starts(key, "yunikorn.apache.org/") ||
                        is_finished_stage(found) || same_work(inner, value, json_object_get(found, key)));
    }
    JX_EACH_KEY (found, key, value) {
        same = same && (json_object_get(wanted, key) || is_empty(value) || !is_one_of(key, never_defaults));
    }
    return same;
}

enum likeness_of_work reclaim_compare(const json_t *plan, const json_t *found, const char *job_uid)
{
    enum likeness_of_work likeness = WORK_UNRELATED;
    JX_EACH (plan, wanted) {
        const json_t *copy = jx_find(found, "metadata.name", object_name(wanted));
        if (copy && jx_same_at(wanted, copy, "kind") && jx_same_at(wanted, copy, "apiVersion")) {
            json_auto_t *given = jx_is(copy, "kind", "Pod") ? pod_as_submitted(copy) : jx_ref(copy);
            json_auto_t *specs =
                json_pack("[o? o?]", jx_clone(jx_get(wanted, "spec")), jx_clone(jx_get(given, "spec")));
            additions_forget_attempt(specs);
            additions_forget_topology(specs);
            if (!same_work((struct work_match){job_uid}, json_array_get(specs, 0),
                           json_array_get(specs, 1))) {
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
            int64_t matched = (!labels || same_work((struct work_match){""}, labels, selector))
                                  ? (int64_t)json_object_size(labels)
                                  : -1;
            if (matched > most) {
                best = jx_str(entry, "name");
                most = matched;
            }
        }
    }
    return best;
}

static void add_set(struct placement *placement, const struct reclaim *reclaim,
                    const struct sched_pod_set *set)
{
    const json_t *selector = jx_get(find_template(reclaim->found, set->name), "spec.nodeSelector");
    /* Only a batch Job can have been admitted in part. */
    int64_t count =
        set->min_count
            ? MAX(set->min_count, MIN(set->count, jx_int(reclaim->found, "0.spec.parallelism", set->count)))
            : set->count;
    json_auto_t *requests = json_copy((json_t *)set->quota_requests);
    json_object_set_new(requests, "pods", json_integer(1));
    struct pod_set_placement *placed = placement_add_set(placement, set->name, (int32_t)count);
    JX_EACH_KEY (requests, resource, amount) {
        const char *flavor = flavor_of(reclaim, resource, selector);
        if (flavor) {
            placement_add_usage(placed, resource, flavor, saturating_mul(json_integer_value(amount), count));
        }
    }
}

json_t *reclaim_status(const struct reclaim *reclaim)
{
    AUTO_PLACEMENT *placement = placement_new(object_name(reclaim->route->cluster_queue), reclaim->worker);
    for (size_t i = 0; i < reclaim->pod_set_count; i++) {
        add_set(placement, reclaim, &reclaim->pod_sets[i]);
    }
    const json_t *stored = jx_get(reclaim->workload, "status");
    json_t *status = json_is_object(stored) ? jx_clone(stored) : json_object();
    int64_t number = attempt_number(reclaim->attempt, object_uid(reclaim->workload));
    status_reserve(status, placement, reclaim->route, reclaim->wall_ms);
    status_reclaim(status, reclaim->attempt, MAX(number, 0) - workload_evictions(reclaim->workload),
                   reclaim->wall_ms);
    status_admit(status, reclaim->worker, reclaim->route, reclaim->wall_ms);
    return status;
}
