#include "manager/webhook/conversion/translate.h"

#include "common/base/names.h"

#define CHECKS "spec.admissionChecksStrategy"
#define SLICE_CONSTRAINTS "topologyRequest.podsetSliceRequiredTopologyConstraints"
#define ASSIGNMENTS "status.admission.podSetAssignments"

enum {
    MAX_LEVELS = 16
};

/* A NULL path: that version has no such field. */
static const struct {
    const char *kind;
    const char *v1beta1;
    const char *v1beta2;
} moves[] = {
    {"ClusterQueue", "spec.cohort", "spec.cohortName"},
    {"ClusterQueue", NULL, "spec.concurrentAdmissionPolicy"},
    {"ClusterQueue", "status.pendingWorkloadsStatus", NULL},
    {"ClusterQueue", "status.fairSharing.admissionFairSharingStatus", NULL},
    {"Cohort", "status.fairSharing.admissionFairSharingStatus", NULL},
    {"LocalQueue", "status.flavorUsage", "status.flavorsUsage"},
    {"LocalQueue", "status.flavors", NULL},
    {"MultiKueueCluster", "spec.kubeConfig", "spec.clusterSource.kubeConfig"},
    {"MultiKueueCluster", "spec.clusterProfileRef", "spec.clusterSource.clusterProfileRef"},
    {"MultiKueueConfig", NULL, "spec.quotaManagement"},
    {"AdmissionCheck", "spec.retryDelayMinutes", NULL},
    {"Workload", "status.accumulatedPastExexcutionTimeSeconds", "status.accumulatedPastExecutionTimeSeconds"},
    {"Workload", NULL, "spec.preemptionGates"},
    {"Workload", NULL, "status.preemptionGates"},
};

static const struct {
    const char *source;
    const char *group;
    const char *kind;
} priority_classes[] = {
    {KUEUE_GROUP "/workloadpriorityclass", KUEUE_GROUP, "WorkloadPriorityClass"},
    {"scheduling.k8s.io/priorityclass", "scheduling.k8s.io", "PriorityClass"},
};

static void cluster_queue_up(json_t *queue)
{
    JX_EACH (jx_get(queue, "spec.admissionChecks"), name) {
        json_t *checks = jx_array(queue, CHECKS ".admissionChecks");
        if (!jx_find(checks, "name", json_string_value(name))) {
            json_array_append_new(checks, json_pack("{sO}", "name", name));
        }
    }
    jx_set(queue, "spec.admissionChecks", NULL);
    if (json_array_size(jx_get(queue, CHECKS ".admissionChecks")) == 0) {
        jx_set(queue, CHECKS, NULL);
    }
    json_t *fungibility = jx_get(queue, "spec.flavorFungibility");
    if (jx_is(fungibility, "whenCanBorrow", "Borrow")) {
        jx_set(fungibility, "whenCanBorrow", json_string("MayStopSearch"));
    }
    if (jx_is(fungibility, "whenCanPreempt", "Preempt")) {
        jx_set(fungibility, "whenCanPreempt", json_string("MayStopSearch"));
    }
}

/* v1beta1 lists domains, each with its value at every level. v1beta2 has slices that list values by level. */
static void topology_up(json_t *topology)
{
    const json_t *domains = jx_get(topology, "domains");
    json_t *slices = jx_array(topology, "slices");
    if (json_array_size(domains)) {
        json_t *slice = json_pack("{sI}", "domainCount", (json_int_t)json_array_size(domains));
        JX_EACH (domains, domain) {
            json_array_append(jx_array(slice, "podCounts.individual"), jx_get(domain, "count"));
            json_t *levels = jx_array(slice, "valuesPerLevel");
            JX_EACH (jx_get(domain, "values"), value) {
                if (JX_INDEX(value) == json_array_size(levels)) {
                    json_array_append_new(levels, json_object());
                }
                json_array_append(jx_array(json_array_get(levels, JX_INDEX(value)), "individual.roots"),
                                  value);
            }
        }
        json_array_append_new(slices, slice);
    }
    jx_set(topology, "domains", NULL);
}

static json_t *domain_of(const json_t *slice, size_t index)
{
    json_t *values = json_array();
    JX_EACH (jx_get(slice, "valuesPerLevel"), level) {
        if (JX_INDEX(level) == MAX_LEVELS) {
            break;
        }
        const char *root = json_string_value(json_array_get(jx_get(level, "individual.roots"), index));
        json_array_append_new(values,
                              jx_textf("%.63s%.63s%.63s", text_or(jx_str(level, "individual.prefix"), ""),
                                       text_or(root, text_or(jx_str(level, "universal"), "")),
                                       text_or(jx_str(level, "individual.suffix"), "")));
    }
    int64_t count = jx_int(json_array_get(jx_get(slice, "podCounts.individual"), index), "",
                           jx_int(slice, "podCounts.universal", 0));
    return json_pack("{so sI}", "values", values, "count", (json_int_t)count);
}

/* Not its domainCount, with which a few bytes could ask for any amount of memory: domains that are spelled
 * out at no level are one and the same. */
static size_t domains_in(const json_t *slice)
{
    size_t count = 1;
    JX_EACH (jx_get(slice, "valuesPerLevel"), level) {
        size_t roots = json_array_size(jx_get(level, "individual.roots"));
        count = roots > count ? roots : count;
    }
    return count;
}

static void topology_down(json_t *topology)
{
    json_t *domains = jx_array(topology, "domains");
    JX_EACH (jx_get(topology, "slices"), slice) {
        size_t count = domains_in(slice);
        for (size_t i = 0; i < count; i++) {
            json_array_append_new(domains, domain_of(slice, i));
        }
    }
    jx_set(topology, "slices", NULL);
}

static void priority_up(json_t *spec)
{
    for (size_t i = 0; i < COUNT_OF(priority_classes); i++) {
        const char *name = text_or(jx_str(spec, "priorityClassName"), NULL);
        if (name && jx_is(spec, "priorityClassSource", priority_classes[i].source)) {
            jx_set(spec, "priorityClassRef",
                   json_pack("{ss ss ss}", "group", priority_classes[i].group, "kind",
                             priority_classes[i].kind, "name", name));
        }
    }
    jx_set(spec, "priorityClassName", NULL);
    jx_set(spec, "priorityClassSource", NULL);
}

static void priority_down(json_t *spec)
{
    for (size_t i = 0; i < COUNT_OF(priority_classes); i++) {
        if (jx_is(spec, "priorityClassRef.kind", priority_classes[i].kind)) {
            jx_set(spec, "priorityClassName", jx_ref(jx_get(spec, "priorityClassRef.name")));
            jx_set(spec, "priorityClassSource", json_string(priority_classes[i].source));
        }
    }
    jx_set(spec, "priorityClassRef", NULL);
}

static void translate_workload(json_t *workload, bool to_v1beta2)
{
    if (to_v1beta2) {
        priority_up(jx_get(workload, "spec"));
    } else {
        priority_down(jx_get(workload, "spec"));
    }
    JX_EACH (jx_get(workload, ASSIGNMENTS), assignment) {
        json_t *topology = jx_get(assignment, "topologyAssignment");
        if (json_is_object(topology) && to_v1beta2) {
            topology_up(topology);
        } else if (json_is_object(topology)) {
            topology_down(topology);
        }
    }
    JX_EACH (to_v1beta2 ? NULL : jx_get(workload, "spec.podSets"), pod_set) {
        jx_set(pod_set, SLICE_CONSTRAINTS, NULL);
    }
}

void translate(json_t *object, bool to_v1beta2)
{
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        const char *from = to_v1beta2 ? moves[i].v1beta1 : moves[i].v1beta2;
        const char *to = to_v1beta2 ? moves[i].v1beta2 : moves[i].v1beta1;
        if (from && jx_is(object, "kind", moves[i].kind) && jx_get(object, from)) {
            if (to) {
                jx_set(object, to, jx_ref(jx_get(object, from)));
            }
            jx_set(object, from, NULL);
        }
    }
    if (jx_is(object, "kind", "ClusterQueue") && to_v1beta2) {
        cluster_queue_up(object);
    } else if (jx_is(object, "kind", "MultiKueueCluster") && !to_v1beta2) {
        jx_set(object, "spec.clusterSource", NULL);
    } else if (jx_is(object, "kind", "Workload")) {
        translate_workload(object, to_v1beta2);
    }
}

json_t *translate_lossy_paths(const json_t *object)
{
    static const struct {
        const char *kind;
        const char *paths;
    } respelled[] = {
        {"ClusterQueue", "spec.admissionChecks, " CHECKS},
        {"ClusterQueue", "spec.flavorFungibility.whenCanBorrow"},
        {"ClusterQueue", "spec.flavorFungibility.whenCanPreempt"},
        {"Workload", "spec.priorityClassName, spec.priorityClassSource, spec.priorityClassRef"},
    };
    json_t *groups = json_array();
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        if (jx_is(object, "kind", moves[i].kind) && (!moves[i].v1beta1 || !moves[i].v1beta2)) {
            json_array_append_new(groups, jx_split(text_or(moves[i].v1beta1, moves[i].v1beta2)));
        }
    }
    for (size_t i = 0; i < COUNT_OF(respelled); i++) {
        if (jx_is(object, "kind", respelled[i].kind)) {
            json_array_append_new(groups, jx_split(respelled[i].paths));
        }
    }
    JX_EACH (jx_get(object, "spec.podSets"), pod_set) {
        json_array_append_new(
            groups, json_pack("[o]", jx_textf("spec.podSets.%zu.topologyRequest", JX_INDEX(pod_set))));
    }
    JX_EACH (jx_get(object, ASSIGNMENTS), assignment) {
        json_array_append_new(
            groups, json_pack("[o]", jx_textf(ASSIGNMENTS ".%zu.topologyAssignment", JX_INDEX(assignment))));
    }
    return groups;
}
