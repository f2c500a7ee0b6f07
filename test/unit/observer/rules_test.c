/* What reports say about a cluster's rules for new Pods, and about Pods that give way. */
#include "common/observer/report.h"
#include "test/unit/observer/stage.h"

#define LIMIT_RANGES "/api/v1/limitranges"
#define PRIORITY_CLASSES "/apis/scheduling.k8s.io/v1/priorityclasses"

static struct stage *started(void **state)
{
    struct stage *stage = *state;
    stage->api.serves_rules = true;
    stage_run(stage, 0);
    return stage;
}

static const json_t *rules_in(const json_t *report, const char *scope)
{
    return json_object_get(jx_get(report, "rules"), scope);
}

static void the_lowest_default_class_goes_by_the_empty_name(void **state)
{
    struct stage *stage = started(state);
    scripted_event(&stage->api, PRIORITY_CLASSES, KUBE_PUT,
                   "{metadata: {name: a}, value: 7, globalDefault: true}");
    scripted_event(&stage->api, PRIORITY_CLASSES, KUBE_PUT,
                   "{metadata: {name: b}, value: 5, globalDefault: true}");
    scripted_event(&stage->api, PRIORITY_CLASSES, KUBE_PUT,
                   "{metadata: {name: c}, value: 1, description: d}");
    assert_json(rules_in(stage_run(stage, 0), RULES_OF_CLUSTER),
                "{runtimeClasses: {}, priorityClasses: {a: {value: 7, globalDefault: true}, c: {value: 1},"
                " b: {value: 5, globalDefault: true}, '': {value: 5, globalDefault: true}}}");
}

static void a_namespace_is_reported_only_while_it_has_rules(void **state)
{
    struct stage *stage = started(state);
    const char *range = "{metadata: {namespace: ns, name: r}, spec: {limits: [{type: Pod}]}}";
    scripted_event(&stage->api, LIMIT_RANGES, KUBE_PUT, "%s", range);
    assert_json(rules_in(stage_run(stage, 0), "ns"), "limitRanges: {r: {spec: {limits: [{type: Pod}]}}}");
    scripted_event(&stage->api, LIMIT_RANGES, KUBE_PUT, "%s", range);
    assert_null(stage_run(stage, 0));
    scripted_event(&stage->api, LIMIT_RANGES, KUBE_DELETE, "%s", range);
    assert_json(rules_in(stage_run(stage, 0), "ns"), "null");
}

static void rules_that_may_not_be_read_are_withdrawn_and_named(void **state)
{
    struct stage *stage = started(state);
    scripted_fail(&stage->api, LIMIT_RANGES, ERROR_FORBIDDEN);
    const json_t *report = stage_run(stage, 0);
    assert_json(rules_in(report, RULES_OF_CLUSTER), "null");
    assert_non_null(json_object_get(jx_get(report, "blind"), BLIND_LIMIT_RANGES));
    assert_null(jx_get(report, "stale"));
}

static void a_failing_watch_keeps_the_rules_and_holds_up_no_report(void **state)
{
    struct stage *stage = started(state);
    scripted_fail(&stage->api, LIMIT_RANGES, ERROR_NO_ANSWER);
    const json_t *report = stage_run(stage, REPORT_HEARTBEAT_MS);
    assert_non_null(report);
    assert_null(jx_get(report, "rules"));
    assert_null(jx_get(report, "stale"));
}

static void put_pod_of(struct stage *stage, const char *name, int priority, const char *labels)
{
    scripted_event(&stage->api, PODS, KUBE_PUT,
                   "{metadata: {namespace: ns, name: %s, labels: {%s}},"
                   " spec: {nodeName: n, priority: %d, containers: [{resources: {requests: {cpu: '1'}}}]}}",
                   name, labels, priority);
}

static void only_other_tenants_pods_of_negative_priority_are_preemptible(void **state)
{
    struct stage *stage = started(state);
    put_node(stage, "n", "4");
    stage_run(stage, 0);
    put_pod_of(stage, "plain", 0, "");
    put_pod_of(stage, "ours", -20, MARKS);
    put_pod_of(stage, "low", -1, "");
    put_pod_of(stage, "lower", -10, "");
    assert_json(jx_get(stage_run(stage, 0), "nodes.n"),
                "{free: {cpu: 0, pods: 6}, preemptible: [{priority: -10, free: {cpu: 1000, pods: 7}},"
                " {priority: -1, free: {cpu: 2000, pods: 8}}]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(the_lowest_default_class_goes_by_the_empty_name),
        STAGED(a_namespace_is_reported_only_while_it_has_rules),
        STAGED(rules_that_may_not_be_read_are_withdrawn_and_named),
        STAGED(a_failing_watch_keeps_the_rules_and_holds_up_no_report),
        STAGED(only_other_tenants_pods_of_negative_priority_are_preemptible),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
