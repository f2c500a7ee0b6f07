#include "test/unit/check.h"

#include "manager/queues/ignored.h"
#include "manager/queues/validity.h"

#define GROUP(covered, flavors) "{coveredResources: " covered ", flavors: [" flavors "]}"
#define FLAVOR(name, quota) "{name: " name ", resources: [{name: cpu, " quota "}]}"
#define CPU(quota) "resourceGroups: [" GROUP("[cpu]", FLAVOR("f", quota)) "]"
#define QUEUE(spec) "{kind: ClusterQueue, spec: {" spec "}}"
#define COHORT(spec) "{kind: Cohort, spec: {" spec "}}"
#define RESOURCE_FLAVOR(spec) "{kind: ResourceFlavor, spec: {" spec "}}"
#define TOPOLOGY(levels) "{kind: Topology, spec: {levels: [" levels "]}}"
#define CLUSTER(annotations)                                                                                 \
    "{kind: MultiKueueCluster, metadata: {annotations: {" annotations                                        \
    "}}, spec: {clusterSource: {kubeConfig: {location: s}}}}"
#define QUOTA_PATH "spec.resourceGroups[0].flavors[0].resources[0]."

static const struct validity_case {
    const char *name;
    const char *object;
    const char *error; /* NULL if it is valid. */
} cases[] = {
    {"an empty queue", QUEUE("")},
    {"racks of hosts", TOPOLOGY("{nodeLabel: a.io/rack}, {nodeLabel: kubernetes.io/hostname}")},
    {"no levels", TOPOLOGY(""), "spec.levels: must have 1 to 16"},
    {"a level twice", TOPOLOGY("{nodeLabel: rack}, {nodeLabel: rack}"), "spec.levels[1].nodeLabel"},
    {"a level that is no label", TOPOLOGY("{nodeLabel: 'a b'}"), "spec.levels[0].nodeLabel"},
    {"hosts above racks", TOPOLOGY("{nodeLabel: kubernetes.io/hostname}, {nodeLabel: rack}"),
     "spec.levels[0].nodeLabel: kubernetes.io/hostname can only be the last"},
    {"limits in a cohort",
     QUEUE("cohortName: c, " CPU("nominalQuota: 4, borrowingLimit: 500m, lendingLimit: 4"))},
    {"negative quota", QUEUE(CPU("nominalQuota: -1")), QUOTA_PATH "nominalQuota: -1 is not"},
    {"unparsable quota", QUEUE(CPU("nominalQuota: 4GB")), QUOTA_PATH "nominalQuota: \"4GB\" is not"},
    {"negative limit", QUEUE("cohortName: c, " CPU("nominalQuota: 1, borrowingLimit: -1")),
     QUOTA_PATH "borrowingLimit"},
    {"borrowing alone", QUEUE(CPU("nominalQuota: 1, borrowingLimit: 1")),
     "borrowingLimit: needs spec.cohortName"},
    {"lending alone", QUEUE(CPU("nominalQuota: 1, lendingLimit: 1")), "lendingLimit: needs spec.cohortName"},
    {"lending too much", QUEUE("cohortName: c, " CPU("nominalQuota: 1, lendingLimit: 2")),
     "must not exceed nominalQuota"},
    {"a cohort lends its children's", COHORT("parentName: p, " CPU("nominalQuota: 1, lendingLimit: 2"))},
    {"a root cohort with a limit", COHORT(CPU("nominalQuota: 1, borrowingLimit: 2")),
     "needs spec.parentName"},
    {"a flavor twice",
     QUEUE("resourceGroups: [" GROUP("[cpu]",
                                     FLAVOR("f", "nominalQuota: 1") "," FLAVOR("f", "nominalQuota: 1")) "]"),
     "spec.resourceGroups[0].flavors[1].name: flavor f is listed twice"},
    {"a resource twice",
     QUEUE("resourceGroups: [" GROUP("[cpu]", FLAVOR("f", "nominalQuota: 1")) "," GROUP(
         "[cpu]", FLAVOR("g", "nominalQuota: 1")) "]"),
     "spec.resourceGroups[1].coveredResources[0]: cpu is listed twice"},
    {"a resource missing",
     QUEUE("resourceGroups: [" GROUP("[cpu, memory]", FLAVOR("f", "nominalQuota: 1")) "]"),
     "flavors[0].resources: needs one entry"},
    {"another resource", QUEUE("resourceGroups: [" GROUP("[memory]", FLAVOR("f", "nominalQuota: 1")) "]"),
     QUOTA_PATH "name: must be memory"},
    {"checks that are not converted yet", QUEUE("admissionChecks: [a]"), "written as v1beta1"},
    {"a bad cohort name", QUEUE("cohortName: Team_A"), "spec.cohortName"},
    {"borrowing preemption alone", QUEUE("preemption: {borrowWithinCohort: {policy: LowerPriority}}"),
     "spec.preemption.borrowWithinCohort"},
    {"a preference with no choice", QUEUE("flavorFungibility: {preference: BorrowingOverPreemption}"),
     "spec.flavorFungibility.preference"},
    {"a preference",
     QUEUE("flavorFungibility: {preference: BorrowingOverPreemption, whenCanBorrow: TryNextFlavor}")},
    {"no weight", QUEUE("fairSharing: {weight: 0}")},
    {"a tiny weight", QUEUE("fairSharing: {weight: 1n}"), "spec.fairSharing.weight"},
    {"a negative weight", COHORT("fairSharing: {weight: -1}"), "spec.fairSharing.weight"},
    {"a selector without values", QUEUE("namespaceSelector: {matchExpressions: [{key: a, operator: In}]}"),
     "spec.namespaceSelector: matchExpressions[0]: operator In needs values"},
    {"a check on another's flavor",
     QUEUE(CPU(
         "nominalQuota: 1") ", admissionChecksStrategy: {admissionChecks: [{name: a, onFlavors: [f, g]}]}"),
     "admissionChecks[0].onFlavors[1]"},
    {"a check twice", QUEUE("admissionChecksStrategy: {admissionChecks: [{name: a}, {name: a}]}"),
     "admissionChecks[1].name"},
    {"a whole flavor", RESOURCE_FLAVOR("nodeLabels: {a.io/b: c}, nodeTaints: [{key: k, effect: NoSchedule}, "
                                       "{key: k, effect: NoExecute}], tolerations: [{operator: Exists}]")},
    {"a bad label", RESOURCE_FLAVOR("nodeLabels: {a b: c}"), "spec.nodeLabels"},
    {"a taint twice",
     RESOURCE_FLAVOR("nodeTaints: [{key: k, effect: NoSchedule}, {key: k, value: v, effect: NoSchedule}]"),
     "spec.nodeTaints[1]"},
    {"Exists with a value", RESOURCE_FLAVOR("tolerations: [{key: k, operator: Exists, value: v}]"),
     "spec.tolerations[0]: value"},
    {"Equal without a key", RESOURCE_FLAVOR("tolerations: [{value: v}]"), "spec.tolerations[0]: key"},
    {"seconds without NoExecute", RESOURCE_FLAVOR("tolerations: [{key: k, tolerationSeconds: 1}]"),
     "tolerationSeconds"},
    {"a bad loss policy", "{kind: LocalQueue, metadata: {annotations: {davit.dev/on-worker-lost: wait}}}",
     "Move, Wait, Fence"},
    {"a check of nobody", "{kind: AdmissionCheck, spec: {controllerName: ''}}", "spec.controllerName"},
    {"a worker twice", "{kind: MultiKueueConfig, spec: {clusters: [a, b, a]}}", "spec.clusters[2]"},
    {"a bad placement",
     "{kind: MultiKueueConfig, metadata: {annotations: {davit.dev/placement: pack}}, spec: {clusters: [a]}}",
     "Ordered, Pack, Spread"},
    {"an elastic worker",
     CLUSTER("davit.dev/elastic: 'nvidia.com/gpu=64, cpu=512', davit.dev/state: Cordoned")},
    {"a bad elastic amount", CLUSTER("davit.dev/elastic: cpu=many"), "davit.dev/elastic: \"cpu=many\""},
    {"a bad state", CLUSTER("davit.dev/state: Down"), "davit.dev/state"},
    {"two sources",
     "{kind: MultiKueueCluster, spec: {clusterSource: {kubeConfig: {location: s}, clusterProfileRef: {name: "
     "p}}}}",
     "exactly one"},
    {"no source", "{kind: MultiKueueCluster, spec: {clusterSource: {}}}", "exactly one"},
};

static void check_case(void **state)
{
    const struct validity_case *c = *state;
    json_auto_t *object = from_yaml(c->object);
    struct error err = {0};
    bool valid = queue_object_check(object, &err);
    if (c->error) {
        assert_contains(err.message, c->error);
    } else {
        assert_string_equal(err.message, "");
    }
    assert_int_equal(valid, !c->error);
}

static const struct unimplemented_case {
    const char *name;
    const char *object;
    const char *fields;
} unimplemented_cases[] = {
    {"a topology is implemented", RESOURCE_FLAVOR("topologyName: t"), "[]"},
    {"usage-based sharing",
     QUEUE("admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}, concurrentAdmissionPolicy: {}"),
     "[spec.concurrentAdmissionPolicy]"},
    {"no usage-based sharing", QUEUE("admissionScope: {admissionMode: NoAdmissionFairSharing}"), "[]"},
    {"a local weight", "{kind: LocalQueue, spec: {fairSharing: {weight: 2}}}", "[]"},
    {"the default local weight", "{kind: LocalQueue, spec: {fairSharing: {weight: '1'}}}", "[]"},
    {"automated quota", "{kind: MultiKueueConfig, spec: {quotaManagement: Automated}}",
     "[spec.quotaManagement]"},
};

static void check_unimplemented(void **state)
{
    const struct unimplemented_case *c = *state;
    json_auto_t *object = from_yaml(c->object);
    json_auto_t *fields = queue_object_unimplemented(object);
    assert_json(fields, c->fields);
}

int main(void)
{
    return RUN_CASES(cases, check_case) + RUN_CASES(unimplemented_cases, check_unimplemented);
}
