#include "manager/workload/workload.h"

#include <stdio.h>
#include <string.h>

char *workload_name(const char *kind, const char *api_version, const char *job_name, const char *job_uid)
{
    int group_length = strchr(api_version, '/') ? (int)strcspn(api_version, "/") : 0;
    AUTO_FREE char *identity =
        xasprintf("%s\n%.*s\n%s\n%s", kind, group_length, api_version, job_name, job_uid);
    AUTO_FREE char *digest = text_digest(identity, 5);
    AUTO_FREE char *lower = text_lower(kind);
    AUTO_FREE char *stem = xasprintf("%s-%s", lower, job_name);
    return xasprintf("%.247s-%s", stem, digest);
}

json_t *workload_spec(const struct catalog *catalog, const json_t *owner, json_t *pod_sets,
                      const char *pod_priority_class, struct error *err)
{
    json_auto_t *spec = json_pack("{ss sO}", "queueName",
                                  text_or(object_label(owner, LABEL_QUEUE), "default"), "podSets", pod_sets);
    const char *limit = object_label(owner, LABEL_MAX_EXEC_TIME);
    int64_t seconds = 0;
    if (limit && (!text_to_int(limit, &seconds) || seconds <= 0 || seconds > INT32_MAX)) {
        error_set(err, ERROR_INVALID, "label %s is \"%s\"; make it a positive number of seconds",
                  LABEL_MAX_EXEC_TIME, limit);
        return NULL;
    }
    jx_set(spec, "maximumExecutionTimeSeconds", limit ? json_integer(seconds) : NULL);
    bool known = catalog_set_priority(catalog, spec, object_label(owner, LABEL_PRIORITY_CLASS),
                                      pod_priority_class, err);
    return known ? json_incref(spec) : NULL;
}

json_t *workload_owner_reference(const json_t *owner)
{
    return json_pack("{ss ss ss ss sb}", "apiVersion", jx_str(owner, "apiVersion"), "kind",
                     jx_str(owner, "kind"), "name", object_name(owner), "uid", object_uid(owner),
                     "controller", true);
}

json_t *workload_new(const struct catalog *catalog, const json_t *owner, const char *name, json_t *spec)
{
    json_t *workload =
        json_pack("{ss ss s{ss ss s[s] s[o]} so}", "apiVersion", KUEUE_API, "kind", "Workload", "metadata",
                  "name", name, "namespace", object_namespace(owner), "finalizers", FINALIZER_IN_USE,
                  "ownerReferences", workload_owner_reference(owner), "spec", json_copy(spec));
    jx_set(workload, "spec.active", json_true());
    JX_EACH (catalog ? catalog_settings(catalog)->copied_labels : NULL, key) {
        object_set_label(workload, json_string_value(key), object_label(owner, json_string_value(key)));
    }
    /* The controllers of admission checks read them here. */
    JX_EACH_KEY (jx_get(owner, "metadata.annotations"), key, value) {
        if (text_starts(key, PROVISIONING_PARAMETER_PREFIX)) {
            object_set_annotation(workload, key, json_string_value(value));
        }
    }
    object_set_label(workload, LABEL_FORMAT, FORMAT_VERSION);
    object_set_label(workload, LABEL_KUEUE_JOB_UID, object_uid(owner));
    object_set_annotation(workload, ANNOTATION_GATED_BY, object_annotation(owner, ANNOTATION_GATED_BY));
    object_set_annotation(workload, ANNOTATION_SUBMITTER, object_annotation(owner, ANNOTATION_SUBMITTER));
    return workload;
}

json_t *finalizers_without_ours(const json_t *finalizers)
{
    json_t *others = json_array();
    JX_EACH (finalizers, finalizer) {
        if (!jx_is(finalizer, "", FINALIZER_IN_USE)) {
            json_array_append(others, finalizer);
        }
    }
    return others;
}

bool workload_is(const json_t *workload, const char *condition)
{
    return condition_true(jx_get(workload, "status"), condition);
}

const char *workload_cluster_queue(const json_t *workload)
{
    return placement_queue_in(jx_get(workload, "status"));
}

bool workload_reserved(const json_t *workload)
{
    return workload_cluster_queue(workload) != NULL;
}

struct placement *workload_placement(const json_t *workload)
{
    return workload_reserved(workload) ? placement_from_status(jx_get(workload, "status")) : NULL;
}

bool workload_has_topology(const json_t *workload)
{
    JX_EACH (jx_get(workload, "status.admission.podSetAssignments"), assignment) {
        if (jx_get(assignment, "topologyAssignment")) {
            return true;
        }
    }
    return false;
}

bool workload_active(const json_t *workload)
{
    const json_t *active = jx_get(workload, "spec.active");
    return !json_is_false(active);
}

bool workload_may_run(const json_t *workload)
{
    return workload_reserved(workload) && workload_is(workload, "Admitted") &&
           !workload_is(workload, "Evicted") && !workload_is(workload, "Finished") &&
           !object_deleting(workload);
}

const char *workload_cluster(const json_t *workload)
{
    return text_or(jx_str(workload, "status.clusterName"), NULL);
}

const char *workload_set_name(const json_t *pod_set)
{
    return text_or(jx_str(pod_set, "name"), "main");
}

int64_t workload_granted(const json_t *workload, const json_t *pod_set)
{
    return placement_count_in(jx_get(workload, "status"), workload_set_name(pod_set),
                              jx_int(pod_set, "count", 1));
}

int64_t workload_evictions(const json_t *workload)
{
    int64_t total = 0;
    JX_EACH (jx_get(workload, "status.schedulingStats.evictions"), entry) {
        total += (int32_t)jx_int(entry, "count", 0);
    }
    return total;
}

struct attempt attempt_of(const char *workload_uid, int64_t evictions)
{
    struct attempt attempt;
    (void)snprintf(attempt.text, sizeof(attempt.text), "%.40s-%lld", workload_uid, (long long)evictions);
    return attempt;
}

int64_t attempt_number(const char *attempt, const char *workload_uid)
{
    size_t length = strlen(workload_uid);
    int64_t number = 0;
    bool is_own = text_starts(attempt, workload_uid) && attempt[length] == '-' &&
                  text_to_int(attempt + length + 1, &number);
    return is_own ? number : -1;
}

const char *workload_reclaimed_attempt(const json_t *workload)
{
    const char *stored = jx_str(condition_find(jx_get(workload, "status"), CONDITION_RECLAIMED), "message");
    return text_starts(stored, "v1 ") ? stored + strlen("v1 ") : NULL;
}

struct attempt workload_attempt_at(const json_t *workload, int64_t evictions)
{
    struct attempt attempt = attempt_of(object_uid(workload), evictions);
    /* A Workload reclaims another's attempt only as its first. */
    const char *reclaimed = evictions == 0 ? workload_reclaimed_attempt(workload) : NULL;
    if (reclaimed && attempt_number(reclaimed, object_uid(workload)) < 0) {
        (void)snprintf(attempt.text, sizeof(attempt.text), "%s", reclaimed);
    }
    return attempt;
}

struct attempt workload_attempt(const json_t *workload)
{
    return workload_attempt_at(workload, workload_evictions(workload));
}

bool workload_adopted(const json_t *workload)
{
    return workload_cluster(workload) && workload_is(workload, CONDITION_ADOPTED);
}

static void add_to_info(json_t *info, const json_t *node_selector, const json_t *tolerations)
{
    json_object_update(jx_object(info, "nodeSelector"), (json_t *)node_selector);
    json_t *all = jx_array(info, "tolerations");
    JX_EACH (tolerations, toleration) {
        bool present = false;
        JX_EACH (all, other) {
            present |= json_equal(toleration, other);
        }
        if (!present) {
            json_array_append(all, toleration);
        }
    }
}

static void add_label(json_t *info, const char *key, const char *value)
{
    if (text_is_label_value(value)) {
        json_object_set_new(jx_object(info, "labels"), key, json_string(value));
    }
}

json_t *workload_infos(const json_t *workload, const struct catalog *catalog, bool with_queue_labels)
{
    json_auto_t *infos = json_object();
    AUTO_PLACEMENT *placement = workload_placement(workload);
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        const char *name = workload_set_name(pod_set);
        json_t *info = json_object();
        json_object_set_new(infos, name, info);
        const struct pod_set_placement *set = placement_set(placement, name);
        for (size_t i = 0; set && i < set->usage_count; i++) {
            const json_t *flavor = catalog_get(catalog, CATALOG_FLAVOR, NULL, set->usage[i].flavor);
            add_to_info(info, jx_get(flavor, "spec.nodeLabels"), jx_get(flavor, "spec.tolerations"));
        }
        JX_EACH (jx_get(workload, "status.admissionChecks"), check) {
            const json_t *update = jx_find(jx_get(check, "podSetUpdates"), "name", name);
            if (update) {
                add_to_info(info, jx_get(update, "nodeSelector"), jx_get(update, "tolerations"));
                json_object_update(jx_object(info, "labels"), jx_get(update, "labels"));
                json_object_update(jx_object(info, "annotations"), jx_get(update, "annotations"));
            }
        }
        if (with_queue_labels) {
            add_label(info, LABEL_KUEUE_POD_SET, name);
            add_label(info, KUEUE_GROUP "/local-queue-name", jx_str(workload, "spec.queueName"));
            add_label(info, KUEUE_GROUP "/cluster-queue-name", workload_cluster_queue(workload));
        }
        if (workload_granted(workload, pod_set) < jx_int(pod_set, "count", 1)) {
            jx_set(info, "count", json_integer(workload_granted(workload, pod_set)));
        }
    }
    /* Whoever applies them must not come to share a flavor's values. */
    return jx_clone(infos);
}

bool workload_is_slot(const json_t *workload)
{
    return object_annotation(workload, ANNOTATION_SLOT) != NULL;
}
