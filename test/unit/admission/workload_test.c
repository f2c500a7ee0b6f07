#include "test/unit/check.h"

#include "manager/webhook/admission/admission.h"

#define POD_SET(fields) "{template: {spec: {containers: [{name: c}]}}, " fields "}"
#define ASKING(requests)                                                                                     \
    "spec: {podSets: [{template: {spec: {containers: [{resources: {requests: " requests "}}]}}}]}"
#define CONDITION(type, status)                                                                              \
    "{type: " type ", status: '" status "', reason: R, lastTransitionTime: '2026-01-01T00:00:00Z'}"
#define CLASS(group, kind, name)                                                                             \
    "priority: 1, priorityClassRef: {group: " group ", kind: " kind ", name: " name "}"
#define OWNER(uid)                                                                                           \
    "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, uid: " uid ", controller: true}]}"
#define ADMITTED_CONDITIONS CONDITION("QuotaReserved", "True") "," CONDITION("Admitted", "True")
#define ADMITTED "status: {admission: {clusterQueue: q}, conditions: [" ADMITTED_CONDITIONS "]}"
#define EVICTED                                                                                              \
    "status: {admission: {clusterQueue: q}, conditions: [" CONDITION("Evicted",                              \
                                                                     "True") "," ADMITTED_CONDITIONS "]}"
#define RELEASE                                                                                              \
    "status: {admission: null, conditions: [" CONDITION("Evicted", "True") "," CONDITION("QuotaReserved",    \
                                                                                         "False") "]}"
#define APPLIED_RELEASE(admission)                                                                           \
    "status: {" admission                                                                                    \
    "conditions: [" CONDITION("Evicted", "True") "," CONDITION("QuotaReserved", "False") "]}"
#define OURS(pod_spec) "{metadata: {labels: {davit.dev/format: '1'}}, " HAVING(pod_spec) "}"
#define HAVING(pod_spec) "spec: {podSets: [{name: main, count: 1, template: {spec: {" pod_spec "}}}]}"
#define MEMORY(amount) "containers: [{resources: {requests: {memory: '" amount "'}}}]"
#define USING(amount) "status: {admission: {podSetAssignments: [{resourceUsage: {memory: '" amount "'}}]}}"
#define FINISH "status: {conditions: [" CONDITION("Finished", "True") "]}"
#define ATTEMPTS(text) "status: {conditions: [{type: davit.dev/Attempts, status: 'True', message: " text "}]}"
#define CHECK(fields) "status: {admissionChecks: [{name: budget, " fields "}]}"

static const char plain[] =
    "{kind: Workload, spec: {queueName: q, active: true, podSets: [" POD_SET("name: main, count: 3") "]}}";

/* The stored Workload is `plain` with `stored` merged in, and a create has none. `edit` is merged on top. */
static const struct workload_case {
    const char *name;
    const char *stored;
    const char *edit;
    const char *error; /* NULL if it is accepted. */
} cases[] = {
    {"a plain one", NULL, "{}"},
    {"no pod sets", NULL, "spec: {podSets: []}", "spec.podSets: must be a list of 1 to 18"},
    {"no spec", NULL, "spec: null", "spec.podSets: must be set"},
    {"a negative count", NULL, "spec: {podSets: [" POD_SET("count: -1") "]}", "spec.podSets[0].count"},
    {"a count in words", NULL, "spec: {podSets: [" POD_SET("count: two") "]}", "spec.podSets[0].count"},
    {"a name twice", NULL, "spec: {podSets: [" POD_SET("") "," POD_SET("") "]}", "spec.podSets[1].name"},
    {"minCount above count", NULL, "spec: {podSets: [" POD_SET("minCount: 2") "]}",
     "minCount must not exceed"},
    {"two minCounts", NULL,
     "spec: {podSets: [" POD_SET("minCount: 1") "," POD_SET("name: b, minCount: 1") "]}", "only one"},
    {"a negative request", NULL, ASKING("{cpu: -1}"), "spec.podSets[0]: template.spec"},
    {"a request for pods", NULL, ASKING("{pods: 1}"), "\"pods\" is not a resource"},
    {"a class without priority", NULL,
     "spec: {priorityClassRef: {group: scheduling.k8s.io, kind: PriorityClass, name: p}}", "spec.priority: "},
    {"a class in the wrong group", NULL, "spec: {" CLASS("kueue.x-k8s.io", "PriorityClass", "p") "}",
     "spec.priorityClassRef: "},
    {"no time at all", NULL, "spec: {maximumExecutionTimeSeconds: 0}", "spec.maximumExecutionTimeSeconds"},
    {"a forged label", NULL, "metadata: {labels: {davit.dev/attempt: a}}",
     "only Davit writes davit.dev/attempt"},
    {"a pin", NULL, "metadata: {annotations: {davit.dev/clusters: a}}"},
    {"removing a mark", "metadata: {annotations: {davit.dev/started: a}}", "metadata: {annotations: null}",
     "only Davit writes"},
    {"moving a waiting one", "{}", "spec: {queueName: other, podSets: [" POD_SET("count: 9") "]}"},
    {"fixing an invalid one", "spec: {podSets: []}", "spec: {active: false}"},
    {"resizing a reserved one", ADMITTED, "spec: {podSets: [" POD_SET("count: 9") "]}",
     "spec.podSets: cannot change"},
    {"moving a reserved one", ADMITTED, "spec: {queueName: other}", "spec.queueName: cannot change"},
    {"deactivating a reserved one", ADMITTED, "spec: {active: false, priority: 5}"},
    {"adding a class to a reserved one", ADMITTED,
     "spec: {" CLASS("kueue.x-k8s.io", "WorkloadPriorityClass", "p") "}", "spec.priorityClassRef.group"},
    {"changing its workload class",
     "{" ADMITTED ", spec: {" CLASS("kueue.x-k8s.io", "WorkloadPriorityClass", "p") "}}",
     "spec: {priorityClassRef: {name: other}}"},
    {"changing its pod class", "{" ADMITTED ", spec: {" CLASS("scheduling.k8s.io", "PriorityClass", "p") "}}",
     "spec: {priorityClassRef: {name: other}}", "spec.priorityClassRef.name"},
    {"changing its time limit", ADMITTED, "spec: {maximumExecutionTimeSeconds: 9}",
     "spec.maximumExecutionTimeSeconds: cannot"},
    {"handing it to another job", "{" ADMITTED "," OWNER("a") "}", OWNER("b"), "metadata.ownerReferences"},
    {"orphaning it", "{" ADMITTED "," OWNER("a") "}", "metadata: {ownerReferences: null}"},
    {"respelling a quantity", OURS(MEMORY("1000000000")), HAVING(MEMORY("1G"))},
    {"changing a large one", OURS(MEMORY("10G")), HAVING(MEMORY("20G")), "edit the job instead"},
    {"adding empty structs and dropping zeroes",
     OURS("hostNetwork: false, containers: [{name: c, args: []}]"),
     "spec: {podSets: [{name: main, count: 1, template: {metadata: {}, spec: {containers: [{name: c, "
     "resources: {}}]}}}]}"},
    {"a label is no quantity", OURS("nodeSelector: {size: '1000'}"), HAVING("nodeSelector: {size: 1k}"),
     "edit the job instead"},

    {"respelling its usage", USING("1000000000"), USING("1G")},
    {"lowering its usage", USING("20G"), USING("10G"), "status.admission: only Davit"},
    {"forging an admission", "{}", "status: {admission: {clusterQueue: q}}", "status.admission: only Davit"},
    {"forging Admitted", "{}", "status: {conditions: [" CONDITION("Admitted", "True") "]}",
     "Admitted: only Davit"},
    {"editing an admission", ADMITTED, "status: {admission: {clusterQueue: other}}",
     "status.admission: only Davit"},
    {"dropping an admission", ADMITTED, "status: {admission: null}", "status.admission: only Davit"},
    {"choosing a worker", ADMITTED, "status: {clusterName: a}", "status.clusterName: only Davit"},
    {"changing the attempt", ADMITTED, "status: {schedulingStats: {evictions: [{count: 1}]}}",
     "status.schedulingStats"},
    {"another controller releases", EVICTED, RELEASE},
    {"it releases by server-side apply", EVICTED, APPLIED_RELEASE("")},
    {"and counts the time that it ran", EVICTED, APPLIED_RELEASE("accumulatedPastExecutionTimeSeconds: 5, ")},
    {"forging under cover of that", EVICTED, APPLIED_RELEASE("admission: {clusterQueue: other}, "),
     "status.admission: only Davit"},
    {"it evicts its own", ADMITTED, EVICTED},
    {"evicting a job of ours", "{" ADMITTED "," OWNER("a") "}", EVICTED, "Evicted: only Davit"},
    {"rewriting the attempts' record", ATTEMPTS("v1 a"), ATTEMPTS("v1 b"), "davit.dev/Attempts: only Davit"},
    {"dropping the attempts' record", ATTEMPTS("v1 a"), FINISH, "davit.dev/Attempts: only Davit"},
    {"undoing an eviction", EVICTED, ADMITTED, "Evicted: only Davit"},
    {"it finishes and drops the other conditions", EVICTED, FINISH},
    {"forging as it finishes", "{}",
     "status: {conditions: [" CONDITION("Finished", "True") "," ADMITTED_CONDITIONS "]}",
     "QuotaReserved: only Davit"},
    {"changing what a Ready check asked for", CHECK("state: Ready"),
     CHECK("state: Ready, podSetUpdates: [{name: main}]"), "cannot change while"},
    {"releasing a job of ours", "{" EVICTED "," OWNER("a") "}", RELEASE, "status.admission: only Davit"},
    {"another controller finishes", "{}", FINISH},
    {"finishing a job of ours", OWNER("a"), FINISH, "Finished: only Davit"},
    {"reopening", FINISH, "status: {conditions: []}", "a result is final"},
    {"a condition of its own", OWNER("a"),
     "status: {conditions: [" CONDITION("example.com/Paid", "True") "]}"},
    {"nominating", ADMITTED, "status: {nominatedClusterNames: [a, b]}"},
    {"nominating too late", "status: {clusterName: a}", "status: {nominatedClusterNames: [b]}",
     "must be empty once"},
    {"answering a check", CHECK("state: Pending"), CHECK("state: Retry, requeueAfterSeconds: 5")},
    {"an unknown state", CHECK("state: Pending"), CHECK("state: Done"),
     "status.admissionChecks[0].state: must be one of"},
    {"removing a check", CHECK("state: Pending"), "status: {admissionChecks: []}",
     "budget cannot be removed"},
    {"updating an unknown pod set", "{}", CHECK("state: Pending, podSetUpdates: [{name: x}]"),
     "podSetUpdates[0]: name"},
    {"forging a pod label", "{}",
     CHECK("state: Pending, podSetUpdates: [{name: main, labels: {davit.dev/origin: o}}]"),
     "only Davit writes"},
    {"reclaiming", ADMITTED, "status: {reclaimablePods: [{name: main, count: 3}]}"},
    {"reclaiming too many", ADMITTED, "status: {reclaimablePods: [{name: main, count: 4}]}",
     "status.reclaimablePods[0]"},
    {"taking reclaimed pods back", "status: {admission: {}, reclaimablePods: [{name: main, count: 1}]}",
     "status: {reclaimablePods: []}", "cannot fall"},
    {"reclaiming from a job of ours", "{" ADMITTED "," OWNER("a") "}",
     "status: {reclaimablePods: [{name: main, count: 3}]}", "only Davit"},
};

static json_t *merged(const json_t *base, const char *patch_yaml)
{
    json_t *object = json_deep_copy(base);
    json_auto_t *patch = from_yaml(patch_yaml);
    jx_merge(object, patch);
    return object;
}

static void check_case(void **state)
{
    const struct workload_case *c = *state;
    json_auto_t *base = from_yaml(plain);
    json_auto_t *old = c->stored ? merged(base, c->stored) : NULL;
    json_auto_t *object = merged(old ? old : base, c->edit);
    json_auto_t *warnings = json_array();
    struct admission admission = {.settings = &(struct settings){0},
                                  .object = object,
                                  .old = old,
                                  .is_status = text_starts(c->edit, "status"),
                                  .warnings = warnings};
    struct error err = {0};
    bool accepted = admit_queue_object(&admission, &err);
    if (c->error) {
        assert_contains(err.message, c->error);
    } else {
        assert_string_equal(err.message, "");
        assert_json(warnings, "[]");
    }
    assert_int_equal(accepted, !c->error);
}

static void defaults_and_warns(UNUSED void **state)
{
    json_auto_t *object = from_yaml(
        "{kind: Workload, spec: {queue: q, preemptionGates: [{name: g}], podSets: [" POD_SET("") "]}}");
    json_auto_t *warnings = json_array();
    struct admission admission = {.object = object, .warnings = warnings};
    assert_true(admit_queue_object(&admission, NULL));
    assert_true(jx_true(object, "spec.active"));
    assert_json(jx_get(object, "spec.podSets.0"), POD_SET("name: main, count: 1"));
    assert_json(warnings, "['spec.queue: unknown field', 'spec.preemptionGates: Davit does not implement "
                          "this, so it has no effect']");
}

static void a_zero_that_a_client_drops_is_put_back(UNUSED void **state)
{
    json_auto_t *base = from_yaml(plain);
    json_auto_t *old = merged(base, OURS("priority: 0"));
    json_auto_t *object = merged(old, HAVING(""));
    default_queue_object(&(struct admission){.object = object, .old = old});
    assert_true(json_equal(object, old));
}

static void a_new_queue_has_its_finalizer_from_the_start(UNUSED void **state)
{
    json_auto_t *queue = from_yaml("{kind: ClusterQueue, metadata: {finalizers: [example.com/audit]}}");
    default_queue_object(&(struct admission){.object = queue});
    default_queue_object(&(struct admission){.object = queue});
    assert_json(jx_get(queue, "metadata.finalizers"), "[example.com/audit, kueue.x-k8s.io/resource-in-use]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(defaults_and_warns),
                                       cmocka_unit_test(a_zero_that_a_client_drops_is_put_back),
                                       cmocka_unit_test(a_new_queue_has_its_finalizer_from_the_start)};
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
