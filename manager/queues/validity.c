#include "manager/queues/validity.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "manager/catalog/autoscaling.h"
#include "manager/catalog/topologies.h"
#include "manager/queues/quota_check.h"
#include "manager/queues/refuse.h"
#include "manager/workload/topology_assignment.h"

#define MAX_MIN_RUN_MS (INT64_C(366) * 24 * 3600 * 1000)

static bool check_name(const json_t *object, const char *path, struct error *err)
{
    const char *name = text_or(jx_str(object, path), NULL);
    return !name || text_is_dns_subdomain(name) ||
           REFUSE("%s: \"%s\" is not a valid object name", path, name);
}

static bool check_choice(const json_t *object, const char *annotation, const char *choices, struct error *err)
{
    const char *value = object_annotation(object, annotation);
    json_auto_t *allowed = jx_split(choices);
    return !value || jx_has(allowed, value) ||
           REFUSE("annotation %s: \"%s\" is not one of %s", annotation, value, choices);
}

static bool check_weight(const json_t *object, struct error *err)
{
    const json_t *weight = jx_get(object, "spec.fairSharing.weight");
    int64_t nano = 0;
    if (weight && (!quantity_from_json(weight, QUANTITY_NANO, &nano) || nano < 0 || nano == 1)) {
        return REFUSE("spec.fairSharing.weight: must be 0, or a quantity above 1e-9");
    }
    return true;
}

static bool check_taint(const json_t *taints, size_t index, struct error *err)
{
    const json_t *taint = json_array_get(taints, index);
    if (!text_is_qualified_name(jx_str(taint, "key"))) {
        return REFUSE("key is not a valid label key");
    }
    if (!text_is_label_value(text_or(jx_str(taint, "value"), ""))) {
        return REFUSE("value is not a valid label value");
    }
    for (size_t i = 0; i < index; i++) {
        const json_t *earlier = json_array_get(taints, i);
        if (jx_is(earlier, "key", jx_str(taint, "key")) &&
            jx_is(earlier, "effect", jx_str(taint, "effect"))) {
            return REFUSE("has the same key and effect as an earlier taint");
        }
    }
    return true;
}

bool toleration_check(const json_t *toleration, struct error *err)
{
    const char *key = text_or(jx_str(toleration, "key"), NULL);
    const char *value = text_or(jx_str(toleration, "value"), "");
    const char *effect = text_or(jx_str(toleration, "effect"), "NoSchedule");
    bool exists = jx_is(toleration, "operator", "Exists");
    if (!exists && !text_is(text_or(jx_str(toleration, "operator"), "Equal"), "Equal")) {
        return REFUSE("operator must be Equal or Exists");
    }
    if (key ? !text_is_qualified_name(key) : !exists) {
        return REFUSE("key must be a valid label key, or empty with the operator Exists");
    }
    if (exists ? *value != '\0' : !text_is_label_value(value)) {
        return REFUSE("value must be a valid label value, and empty with the operator Exists");
    }
    if (!text_is(effect, "NoSchedule") && !text_is(effect, "PreferNoSchedule") &&
        !text_is(effect, "NoExecute")) {
        return REFUSE("effect must be NoSchedule, PreferNoSchedule or NoExecute");
    }
    return !jx_get(toleration, "tolerationSeconds") || text_is(effect, "NoExecute") ||
           REFUSE("tolerationSeconds needs the effect NoExecute");
}

static bool check_topology(const json_t *topology, struct error *err)
{
    const json_t *levels = jx_get(topology, "spec.levels");
    if (!json_array_size(levels) || json_array_size(levels) > MAX_TOPOLOGY_LEVELS) {
        return REFUSE("spec.levels: must have 1 to %d entries", MAX_TOPOLOGY_LEVELS);
    }
    JX_EACH (levels, level) {
        const char *label = text_or(jx_str(level, "nodeLabel"), "");
        if (!text_is_qualified_name(label) || jx_find(levels, "nodeLabel", label) != level) {
            return REFUSE("spec.levels[%zu].nodeLabel: \"%.320s\" is repeated, or not a valid label key",
                          JX_INDEX(level), label);
        }
        if (text_is(label, HOSTNAME_LEVEL) && JX_INDEX(level) + 1 < json_array_size(levels)) {
            return REFUSE("spec.levels[%zu].nodeLabel: " HOSTNAME_LEVEL " can only be the last level",
                          JX_INDEX(level));
        }
    }
    return true;
}

bool flavor_check_topology(const json_t *flavor, struct error *err)
{
    const char *name = jx_str(flavor, "spec.topologyName");
    if (name && !text_is_dns_subdomain(name)) {
        return REFUSE("spec.topologyName: \"%.260s\" is not a valid object name", name);
    }
    return !name || json_object_size(jx_get(flavor, "spec.nodeLabels")) ||
           REFUSE("spec.nodeLabels: needs at least one label along with spec.topologyName");
}

static bool check_flavor(const json_t *flavor, struct error *err)
{
    if (!labels_check(jx_get(flavor, "spec.nodeLabels"), err)) {
        return error_wrap(err, "spec.nodeLabels");
    }
    const json_t *taints = jx_get(flavor, "spec.nodeTaints");
    for (size_t i = 0; i < json_array_size(taints); i++) {
        if (!check_taint(taints, i, err)) {
            return error_wrap(err, "spec.nodeTaints[%zu]", i);
        }
    }
    JX_EACH (jx_get(flavor, "spec.tolerations"), toleration) {
        if (!toleration_check(toleration, err)) {
            return error_wrap(err, "spec.tolerations[%zu]", JX_INDEX(toleration));
        }
    }
    return true;
}

static bool check_policies(const json_t *spec, struct error *err)
{
    if (jx_is(spec, "preemption.borrowWithinCohort.policy", "LowerPriority") &&
        text_is(text_or(jx_str(spec, "preemption.reclaimWithinCohort"), "Never"), "Never")) {
        return REFUSE("spec.preemption.borrowWithinCohort: needs reclaimWithinCohort LowerPriority or Any");
    }
    const json_t *fungibility = jx_get(spec, "flavorFungibility");
    if (jx_get(fungibility, "preference") && (!jx_is(fungibility, "whenCanBorrow", "TryNextFlavor") ||
                                              jx_is(fungibility, "whenCanPreempt", "MayStopSearch"))) {
        return REFUSE(
            "spec.flavorFungibility.preference: needs whenCanBorrow and whenCanPreempt TryNextFlavor");
    }
    return true;
}

static bool check_admission_checks(const json_t *queue, struct error *err)
{
    static const char path[] = "spec.admissionChecksStrategy.admissionChecks";
    const json_t *checks = jx_get(queue, path);
    json_auto_t *flavors = quota_flavors(queue);
    JX_EACH (checks, check) {
        const char *name = text_or(jx_str(check, "name"), "");
        if (!text_is_dns_subdomain(name) || jx_find(checks, "name", name) != check) {
            return REFUSE("%s[%zu].name: \"%s\" is repeated, or not a valid object name", path,
                          JX_INDEX(check), name);
        }
        JX_EACH (jx_get(check, "onFlavors"), flavor) {
            if (!jx_has(flavors, json_string_value(flavor))) {
                return REFUSE("%s[%zu].onFlavors[%zu]: is not a flavor of this queue", path, JX_INDEX(check),
                              JX_INDEX(flavor));
            }
        }
    }
    return true;
}

static bool check_cluster_queue(const json_t *queue, struct error *err)
{
    /* Taken as it stands, it would run on the manager the jobs that are meant for workers. */
    if (jx_get(queue, "spec.cohort") || jx_get(queue, "spec.admissionChecks")) {
        return REFUSE("spec: was written as v1beta1, and is not converted yet");
    }
    const char *min_run_time = object_annotation(queue, ANNOTATION_MIN_RUN_TIME);
    int64_t min_run_ms = 0;
    if (min_run_time &&
        (!duration_parse(min_run_time, &min_run_ms) || min_run_ms < 0 || min_run_ms > MAX_MIN_RUN_MS)) {
        return REFUSE("annotation " ANNOTATION_MIN_RUN_TIME
                      ": \"%.80s\" is not a duration such as 30m, of a year at most",
                      min_run_time);
    }
    const json_t *selector = jx_get(queue, "spec.namespaceSelector");
    if (selector && !selector_check(selector, err)) {
        return error_wrap(err, "spec.namespaceSelector");
    }
    return check_name(queue, "spec.cohortName", err) && quota_check(queue, err) &&
           check_policies(jx_get(queue, "spec"), err) && check_admission_checks(queue, err) &&
           check_weight(queue, err);
}

static bool check_cohort(const json_t *cohort, struct error *err)
{
    return check_name(cohort, "spec.parentName", err) && quota_check(cohort, err) &&
           check_weight(cohort, err);
}

static bool check_local_queue(const json_t *queue, struct error *err)
{
    return check_name(queue, "spec.clusterQueue", err) && check_weight(queue, err) &&
           check_choice(queue, ANNOTATION_ON_WORKER_LOST, "Move, Wait, Fence", err) &&
           check_choice(queue, ANNOTATION_VOLUMES, "Shared", err);
}

static bool check_check(const json_t *check, struct error *err)
{
    if (!text_or(jx_str(check, "spec.controllerName"), NULL)) {
        return REFUSE("spec.controllerName: must be set, such as to " MANAGED_BY);
    }
    return check_name(check, "spec.parameters.apiGroup", err) &&
           check_name(check, "spec.parameters.name", err);
}

static bool check_fleet(const json_t *fleet, struct error *err)
{
    json_auto_t *seen = json_object();
    JX_EACH (jx_get(fleet, "spec.clusters"), cluster) {
        const char *name = text_or(json_string_value(cluster), "");
        if (!text_is_dns_subdomain(name) || json_object_get(seen, name)) {
            return REFUSE("spec.clusters[%zu]: \"%s\" is repeated, or not a valid object name",
                          JX_INDEX(cluster), name);
        }
        json_object_set_new(seen, name, json_true());
    }
    if (json_object_size(seen) == 0) {
        return REFUSE("spec.clusters: must name a MultiKueueCluster");
    }
    return check_choice(fleet, ANNOTATION_PLACEMENT, "Auto, Ordered, Pack, Spread", err);
}

static bool check_elastic(const json_t *cluster, struct error *err)
{
    json_auto_t *amounts = amounts_from_pairs(object_annotation(cluster, ANNOTATION_ELASTIC), err);
    if (!amounts) {
        return error_wrap(err, "annotation " ANNOTATION_ELASTIC);
    }
    json_auto_t *pools = node_pools_read(object_annotation(cluster, ANNOTATION_NODE_POOLS), err);
    int64_t after_ms = 0;
    return pools &&
           overflow_after_read(object_annotation(cluster, ANNOTATION_OVERFLOW_AFTER), &after_ms, err);
}

static bool check_cluster(const json_t *cluster, struct error *err)
{
    const json_t *source = jx_get(cluster, "spec.clusterSource");
    if (!jx_get(source, "kubeConfig") == !jx_get(source, "clusterProfileRef")) {
        return REFUSE("spec.clusterSource: needs exactly one of kubeConfig and clusterProfileRef");
    }
    if (jx_get(source, "kubeConfig") && !text_or(jx_str(source, "kubeConfig.location"), NULL)) {
        return REFUSE("spec.clusterSource.kubeConfig.location: must name a Secret or a file");
    }
    const char *namespace = object_annotation(cluster, ANNOTATION_AGENT_NAMESPACE);
    if (namespace && !text_is_dns_label(namespace)) {
        return REFUSE("annotation " ANNOTATION_AGENT_NAMESPACE ": \"%s\" is not a valid namespace",
                      namespace);
    }
    return check_name(cluster, "spec.clusterSource.clusterProfileRef.name", err) &&
           check_choice(cluster, ANNOTATION_STATE, "Cordoned, Draining, Dead", err) &&
           check_elastic(cluster, err);
}

bool queue_object_check(const json_t *object, struct error *err)
{
    static const struct {
        const char *kind;
        bool (*check)(const json_t *object, struct error *err);
    } checks[] = {
        {"ClusterQueue", check_cluster_queue}, {"ResourceFlavor", check_flavor},
        {"Topology", check_topology},          {"Cohort", check_cohort},
        {"LocalQueue", check_local_queue},     {"AdmissionCheck", check_check},
        {"MultiKueueConfig", check_fleet},     {"MultiKueueCluster", check_cluster},
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        if (jx_is(object, "kind", checks[i].kind)) {
            return checks[i].check(object, err);
        }
    }
    return true;
}
