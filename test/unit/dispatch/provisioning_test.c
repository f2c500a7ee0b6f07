#include "test/unit/check.h"

#include "manager/dispatch/provisioning/setbacks.h"

#define WORKLOAD "{apiVersion: v, kind: Workload, metadata: {name: w, namespace: n, uid: u}"
#define HOLDS(type) "[{type: Provisioned, status: 'True'}, {type: " type ", status: 'True'}]"
#define STOCK_OUT "[{type: Provisioned, status: 'False', reason: CapacityIsNotFound}]"
#define IN_LINE "[{type: Provisioned, status: 'False', reason: QuotaExceeded}]"

static const struct answer_case {
    const char *name;
    const char *conditions;
    enum check_verdict want;
    struct check_question question;
    bool on_manager;
    int retries;
    int64_t want_wait_ms;
} cases[] = {
    {"a new request is waited for", "[]", CHECK_PENDING, {.has_alternative = true}},
    {"but not if nobody takes it up", "[]", CHECK_MOVE, {.has_alternative = true, .overdue = true}},
    {"a place in line is kept", IN_LINE, CHECK_PENDING, {.has_alternative = true, .overdue = true}},
    {"a stock-out moves the job", STOCK_OUT, CHECK_MOVE, {.has_alternative = true}},
    {"unless there is nothing else to try", STOCK_OUT, CHECK_PENDING},
    {"nodes let it start", HOLDS("Accepted"), CHECK_READY},
    {"the limit never holds a job that has a choice",
     HOLDS("Failed"),
     CHECK_MOVE,
     {.has_alternative = true},
     .retries = 9},
    {"without one it backs off", HOLDS("Failed"), CHECK_RETRY, .retries = 2, .want_wait_ms = 240000},
    {"up to the limit", HOLDS("Failed"), CHECK_REJECTED, .retries = 3},
    {"a booking may expire before the start", HOLDS("BookingExpired"), CHECK_RETRY, .want_wait_ms = 60000},
    {"or harmlessly after it", HOLDS("BookingExpired"), CHECK_UNCHANGED, {.started = true}},
    {"unless the nodes never came",
     HOLDS("BookingExpired"),
     CHECK_MOVE,
     {.has_alternative = true, .started = true, .pods_lack_nodes = true}},
    {"revoked nodes move a running job",
     HOLDS("CapacityRevoked"),
     CHECK_MOVE,
     {.has_alternative = true, .started = true}},
    {"and on the manager hold it", HOLDS("CapacityRevoked"), CHECK_REJECTED, {.started = true}, true},
};

static void check_case(void **state)
{
    const struct answer_case *c = *state;
    json_auto_t *workload = from_yaml(c->on_manager ? WORKLOAD "}" : WORKLOAD ", status: {clusterName: a}}");
    json_auto_t *request = json_pack("{s{so}}", "status", "conditions", from_yaml(c->conditions));
    json_auto_t *stored = json_pack("{si}", "retryCount", c->retries);
    struct check_question question = c->question;
    question.order = &(struct request_order){.workload = workload, .check = "nodes"};
    question.request = request;
    question.stored = stored;
    struct check_answer answer = check_answer(&question);
    json_decref(answer.updates);
    assert_int_equal(answer.verdict, c->want);
    if (c->want == CHECK_RETRY) {
        assert_int_equal(answer.retry_after_ms, c->want_wait_ms);
    }
}

#define POD_SET(name, image)                                                                                 \
    "{name: " name ", template: {spec: {containers: [{image: " image ", resources: {limits: {a/gpu: "        \
    "8}}}]}}}"

static json_t *entries_under(const char *policy, const char *infos_yaml)
{
    json_auto_t *workload = from_yaml(
        WORKLOAD ", spec: {podSets: [" POD_SET("a", "x") "," POD_SET("b", "x") "," POD_SET("c", "y") "]}}");
    json_auto_t *config = json_pack("{s{ss*}}", "spec", "podSetMergePolicy", policy);
    json_auto_t *counts = from_yaml("{a: 1, b: 2, c: 4}");
    json_auto_t *infos = from_yaml(infos_yaml);
    json_auto_t *objects = request_build(&(struct request_order){workload, NULL, "nodes", config, counts},
                                         &(struct request_pods){counts, NULL, infos, "origin"});
    json_t *entries = json_array();
    JX_EACH (jx_get(json_array_get(objects, json_array_size(objects) - 1), "spec.podSets"), entry) {
        assert_non_null(jx_find(objects, "metadata.name", jx_str(entry, "podTemplateRef.name")));
        json_array_append(entries, jx_get(entry, "count"));
    }
    return entries;
}

static void pod_sets_merge_by_policy_but_never_across_flavors(UNUSED void **state)
{
    static const char *const rows[][3] = {
        {NULL, "{}", "[1, 2, 4]"},
        {"IdenticalPodTemplates", "{}", "[3, 4]"},
        {"IdenticalWorkloadSchedulingRequirements", "{}", "[7]"},
        {"IdenticalWorkloadSchedulingRequirements", "{b: {nodeSelector: {pool: spot}}}", "[5, 2]"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        json_auto_t *entries = entries_under(rows[i][0], rows[i][1]);
        assert_json(entries, rows[i][2]);
    }
}

static void a_request_names_the_volumes_that_exist(UNUSED void **state)
{
    json_auto_t *workload = from_yaml(WORKLOAD ", spec: {podSets: [" POD_SET("a", "x") "]}}");
    json_auto_t *counts = from_yaml("{a: 1}");
    json_auto_t *made = from_yaml("{later: true}");
    json_auto_t *templates =
        from_yaml("{a: {spec: {volumes: [{name: d, persistentVolumeClaim: {claimName: data}},"
                  "{name: l, persistentVolumeClaim: {claimName: later}}, {name: e, ephemeral: {}}]}}}");
    json_auto_t *objects = request_build(&(struct request_order){workload, NULL, "nodes", NULL, counts},
                                         &(struct request_pods){counts, templates, NULL, "origin", made});
    assert_json(jx_get(json_array_get(objects, 0), "template.spec.volumes"),
                "[{name: d, persistentVolumeClaim: {claimName: data}}]");
}

static void pods_with_device_claims_are_not_asked_for(UNUSED void **state)
{
    json_auto_t *pod_set = from_yaml(POD_SET("a", "x"));
    assert_true(request_covers(NULL, pod_set));
    jx_set(pod_set, "template.spec.resourceClaims", from_yaml("[{name: gpus}]"));
    assert_false(request_covers(NULL, pod_set));
}

static void fail_flavor(json_t *setbacks, const char *flavor, int64_t now_ms)
{
    AUTO_PLACEMENT *placement = placement_new("queue", "a");
    placement_add_usage(placement_add_set(placement, "main", 1), "cpu", flavor, 1);
    flavor_setbacks_add(setbacks, &(struct flavor_setback){"job", placement, NULL, "x", {0, 10, 1000}},
                        now_ms);
}

static void assert_set_back(const json_t *setbacks, int64_t now_ms, const char *want, int64_t want_in_ms)
{
    int64_t changes_in_ms = 0;
    json_auto_t *got = flavor_setbacks_of(setbacks, "job", now_ms, &changes_in_ms);
    assert_json(got, want);
    assert_int_equal(changes_in_ms, want_in_ms);
}

static void slow_refusals_do_not_starve_a_third_flavor(UNUSED void **state)
{
    json_auto_t *setbacks = json_object();
    fail_flavor(setbacks, "one", 100);
    fail_flavor(setbacks, "one", 101);
    assert_set_back(setbacks, 101, "{a: {one: x}}", 9);
    fail_flavor(setbacks, "two", 200);
    assert_set_back(setbacks, 200, "{a: {one: x, two: x}}", 10);
    /* The next round begins with all but the one that has just failed again. */
    fail_flavor(setbacks, "one", 300);
    assert_set_back(setbacks, 300, "{a: {one: x}}", 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pod_sets_merge_by_policy_but_never_across_flavors),
        cmocka_unit_test(a_request_names_the_volumes_that_exist),
        cmocka_unit_test(pods_with_device_claims_are_not_asked_for),
        cmocka_unit_test(slow_refusals_do_not_starve_a_third_flavor),
    };
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
