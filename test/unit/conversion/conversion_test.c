#include "test/unit/check.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/webhook/conversion/conversion.h"

#define OLD KUEUE_GROUP "/v1beta1"
#define CHECKS(list) "admissionChecksStrategy: {admissionChecks: " list "}"
#define TOPOLOGY(body)                                                                                       \
    "status: {admission: {podSetAssignments: [{topologyAssignment: {levels: [rack, host], " body "}}]}}"

static const struct conversion_case {
    const char *name;
    const char *kind;
    const char *from;
    const char *given;
    const char *want;
    bool annotated;
} cases[] = {
    {"cohort", "ClusterQueue", OLD, "spec: {cohort: c, namespaceSelector: {}}",
     "spec: {cohortName: c, namespaceSelector: {}}"},
    {"cohortName", "ClusterQueue", KUEUE_API, "spec: {cohortName: c, " CHECKS("[{name: a}]") "}",
     "spec: {cohort: c, " CHECKS("[{name: a}]") "}"},
    {"a list of checks", "ClusterQueue", OLD, "spec: {admissionChecks: [a, b]}",
     "spec: {" CHECKS("[{name: a}, {name: b}]") "}", true},
    {"both kinds of check list", "ClusterQueue", OLD,
     "spec: {admissionChecks: [a, b], " CHECKS("[{name: b, onFlavors: [f]}]") "}",
     "spec: {" CHECKS("[{name: b, onFlavors: [f]}, {name: a}]") "}", true},
    {"no checks", "ClusterQueue", OLD, "spec: {admissionChecks: [], admissionChecksStrategy: {}}", "spec: {}",
     true},
    {"old fungibility", "ClusterQueue", OLD,
     "spec: {flavorFungibility: {whenCanBorrow: Borrow, whenCanPreempt: Preempt}}",
     "spec: {flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: MayStopSearch}}", true},
    {"concurrent admission", "ClusterQueue", KUEUE_API,
     "spec: {concurrentAdmissionPolicy: {migration: {mode: m}}}", "spec: {}", true},
    {"old queue status", "ClusterQueue", OLD,
     "status: {pendingWorkloadsStatus: {lastChangeTime: t}, fairSharing: {weightedShare: 1, "
     "admissionFairSharingStatus: {lastUpdate: t}}}",
     "status: {fairSharing: {weightedShare: 1}}", true},
    {"a cohort", "Cohort", OLD, "spec: {parentName: p}", "spec: {parentName: p}"},
    {"flavorUsage", "LocalQueue", OLD, "status: {flavorUsage: [{name: f}], flavors: [{name: f}]}",
     "status: {flavorsUsage: [{name: f}]}", true},
    {"kubeConfig", "MultiKueueCluster", OLD, "spec: {kubeConfig: {location: s}}",
     "spec: {clusterSource: {kubeConfig: {location: s}}}"},
    {"a profile", "MultiKueueCluster", KUEUE_API, "spec: {clusterSource: {clusterProfileRef: {name: p}}}",
     "spec: {clusterProfileRef: {name: p}}"},
    {"quotaManagement", "MultiKueueConfig", KUEUE_API, "spec: {clusters: [a], quotaManagement: Manual}",
     "spec: {clusters: [a]}", true},
    {"retryDelayMinutes", "AdmissionCheck", OLD, "spec: {controllerName: c, retryDelayMinutes: 5}",
     "spec: {controllerName: c}", true},
    {"a flavor", "ResourceFlavor", OLD, "spec: {nodeLabels: {a: b}}", "spec: {nodeLabels: {a: b}}"},
    {"a workload class", "Workload", OLD,
     "spec: {priorityClassName: p, priorityClassSource: kueue.x-k8s.io/workloadpriorityclass}",
     "spec: {priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: p}}"},
    {"a pod class", "Workload", KUEUE_API,
     "spec: {priorityClassRef: {group: scheduling.k8s.io, kind: PriorityClass, name: p}}",
     "spec: {priorityClassName: p, priorityClassSource: scheduling.k8s.io/priorityclass}"},
    {"a class of no source", "Workload", OLD, "spec: {priorityClassName: p, priorityClassSource: ''}",
     "spec: {}", true},
    {"the misspelt field", "Workload", OLD, "status: {accumulatedPastExexcutionTimeSeconds: 3}",
     "status: {accumulatedPastExecutionTimeSeconds: 3}"},
    {"new workload fields", "Workload", KUEUE_API,
     "{spec: {preemptionGates: [{name: g}], podSets: [{}, {topologyRequest: {required: r, "
     "podsetSliceRequiredTopologyConstraints: [{size: 1}]}}]}, status: {preemptionGates: [{name: g}]}}",
     "{spec: {podSets: [{}, {topologyRequest: {required: r}}]}, status: {}}", true},
    {"topology domains", "Workload", OLD,
     TOPOLOGY("domains: [{values: [r1, a], count: 1}, {values: [r2, b], count: 2}]"),
     TOPOLOGY("slices: [{domainCount: 2, podCounts: {individual: [1, 2]}, valuesPerLevel: [{individual: "
              "{roots: [r1, r2]}}, {individual: {roots: [a, b]}}]}]")},
    {"topology slices", "Workload", KUEUE_API,
     TOPOLOGY("slices: [{domainCount: 2, podCounts: {universal: 4}, valuesPerLevel: [{universal: r}, "
              "{individual: {prefix: n-, roots: [a, b], suffix: .x}}]}]"),
     TOPOLOGY("domains: [{values: [r, n-a.x], count: 4}, {values: [r, n-b.x], count: 4}]"), true},
};

static json_t *object_of(const char *api_version, const char *kind, const char *body)
{
    json_t *object = from_yaml(body);
    json_object_update_new(
        object, json_pack("{ss ss s{ss}}", "apiVersion", api_version, "kind", kind, "metadata", "name", "x"));
    return object;
}

static void converts_and_returns(void **state)
{
    const struct conversion_case *c = *state;
    const char *to = text_is(c->from, OLD) ? KUEUE_API : OLD;
    json_auto_t *given = object_of(c->from, c->kind, c->given);
    json_auto_t *there = conversion_convert(given, to, NULL);
    json_auto_t *back = conversion_convert(there, c->from, NULL);
    AUTO_FREE char *given_text = jx_dump(given);
    assert_json(back, given_text);

    assert_int_equal(object_annotation(there, ANNOTATION_CONVERSION) != NULL, c->annotated);
    jx_set(there, "metadata.annotations", NULL);
    json_auto_t *want = object_of(to, c->kind, c->want);
    AUTO_FREE char *want_text = jx_dump(want);
    assert_json(there, want_text);
}

static void an_edit_wins_over_what_was_kept(UNUSED void **state)
{
    json_auto_t *given = object_of(
        OLD, "ClusterQueue", "spec: {admissionChecks: [a], flavorFungibility: {whenCanBorrow: Borrow}}");
    json_auto_t *stored = conversion_convert(given, KUEUE_API, NULL);
    jx_set(stored, "spec.admissionChecksStrategy.admissionChecks.0.name", json_string("b"));
    json_auto_t *back = conversion_convert(stored, OLD, NULL);
    assert_json(jx_get(back, "spec"),
                "{" CHECKS("[{name: b}]") ", flavorFungibility: {whenCanBorrow: Borrow}}");
}

static void the_annotation_cannot_set_other_fields(UNUSED void **state)
{
    json_auto_t *given = object_of(KUEUE_API, "Workload", "spec: {preemptionGates: [{name: g}]}");
    json_auto_t *old = conversion_convert(given, OLD, NULL);
    json_auto_t *note = from_yaml(object_annotation(old, ANNOTATION_CONVERSION));
    json_t *kept = json_object_get(jx_get(note, "kept"), "spec.preemptionGates");
    json_object_set_new(jx_get(kept, "values"), "status.clusterName", json_string("a"));
    json_object_set(jx_get(note, "kept"), "status.clusterName", kept);
    AUTO_FREE char *edited = jx_dump(note);
    object_set_annotation(old, ANNOTATION_CONVERSION, edited);
    json_auto_t *back = conversion_convert(old, KUEUE_API, NULL);
    assert_true(json_equal(back, given));

    object_set_annotation(old, ANNOTATION_CONVERSION, "{not JSON");
    json_auto_t *plain = conversion_convert(old, KUEUE_API, NULL);
    assert_json(jx_get(plain, "spec"), "{}");
}

static void reviews_are_answered(UNUSED void **state)
{
    json_auto_t *review =
        from_yaml("{kind: ConversionReview, request: {uid: u, desiredAPIVersion: " KUEUE_API
                  ", objects: [{apiVersion: " OLD ", kind: ClusterQueue, spec: {cohort: c}}]}}");
    json_auto_t *answer = conversion_review(review);
    assert_json(jx_get(answer, "response"),
                "{uid: u, result: {status: Success}, convertedObjects: [{apiVersion: " KUEUE_API
                ", kind: ClusterQueue, spec: {cohortName: c}}]}");
    jx_set(review, "request.desiredAPIVersion", json_string(KUEUE_GROUP "/v9"));
    json_auto_t *refusal = conversion_review(review);
    assert_true(jx_is(refusal, "response.result.status", "Failure"));
    assert_contains(jx_str(refusal, "response.result.message"), "/v9");
    assert_null(conversion_review(jx_get(review, "request")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_edit_wins_over_what_was_kept),
                                       cmocka_unit_test(the_annotation_cannot_set_other_fields),
                                       cmocka_unit_test(reviews_are_answered)};
    return RUN_CASES(cases, converts_and_returns) + cmocka_run_group_tests(tests, NULL, NULL);
}
