#include "manager/dispatch/restore/reclaim.h"

#include "manager/workload/transitions.h"
#include "test/unit/check.h"

#define JOB(name, spec, container)                                                                           \
    "[{apiVersion: batch/v1, kind: Job, metadata: {name: " name "}, spec: {" spec                            \
    " template: {spec: {containers: [{name: main, " container "}]}}}}]"
#define WORK(image, id, cpu)                                                                                 \
    "image: " image ", env: [{name: RUN, value: " id "}], resources: {requests: {cpu: " cpu "}}"
#define PLAN                                                                                                 \
    JOB("a", "completions: 2, data: {uri: first},", WORK("ours/train", "uid", "1000m") ", tty: false")
#define FOUND(spec, container) JOB("a", "completions: 2, data: {uri: first}," spec, container)

static const struct likeness_case {
    const char *name;
    const char *found;
    enum likeness_of_work want;
} likeness_cases[] = {
    {"the same job", PLAN, WORK_SAME},
    {"as an API server stores it, under its old UID",
     FOUND("backoffLimit: 6,", WORK("ours/train", "old-uid", "'1'")), WORK_SAME},
    {"another team's image", FOUND("", WORK("theirs/train", "uid", "1000m")), WORK_DIFFERS},
    {"other resources", FOUND("", WORK("ours/train", "uid", "2")), WORK_DIFFERS},
    {"a command that has since been dropped", FOUND("", WORK("ours/train", "uid", "1") ", command: [sh]"),
     WORK_DIFFERS},
    {"a field that only its operator knows",
     JOB("a", "completions: 2, data: {uri: second},", WORK("ours/train", "uid", "1")), WORK_DIFFERS},
    {"another name", JOB("b", "", ""), WORK_UNRELATED},
};

static void check_likeness(void **state)
{
    const struct likeness_case *c = *state;
    json_auto_t *plan = from_yaml(PLAN);
    json_auto_t *found = from_yaml(c->found);
    assert_int_equal(reclaim_compare(plan, found, "uid"), c->want);
}

static json_t *reclaimed(const char *attempt, json_int_t evictions)
{
    json_t *workload = from_yaml(
        "{metadata: {uid: w}, status: {schedulingStats: {evictions: [{reason: Preempted, count: 1}]}}}");
    json_auto_t *queue = from_yaml(
        "{metadata: {name: q}, spec: {resourceGroups: [{coveredResources: [cpu], flavors: [{name: f}]}],"
        " admissionChecksStrategy: {admissionChecks: [{name: fleet}, {name: budget}]}}}");
    jx_set(jx_get(workload, "status.schedulingStats.evictions.0"), "count", json_integer(evictions));
    json_auto_t *requests = from_yaml("{cpu: 500}");
    jx_set(workload, "status",
           reclaim_status(&(struct reclaim){
               .workload = workload,
               .pod_sets = &(struct sched_pod_set){.name = "main", .count = 4, .quota_requests = requests},
               .pod_set_count = 1,
               .route = &(struct route){.cluster_queue = queue, .dispatch_check = "fleet"},
               .worker = "east",
               .attempt = attempt}));
    return workload;
}

static void a_reclaimed_copy_is_charged_and_may_run(UNUSED void **state)
{
    json_auto_t *workload = reclaimed("w-1", 1);
    assert_true(workload_may_run(workload));
    assert_string_equal(workload_cluster(workload), "east");
    assert_null(status_check_in(jx_get(workload, "status"), "Pending"));
    assert_json(jx_get(workload, "status.admission"),
                "{clusterQueue: q, podSetAssignments: [{name: main, flavors: {cpu: f}, resourceUsage: {cpu: "
                "'2'}, count: 4}]}");
}

static void check_attempts(const char *found, int evictions, const char *next)
{
    json_auto_t *workload = reclaimed(found, evictions);
    assert_string_equal(workload_attempt(workload).text, found);
    status_evict(jx_get(workload, "status"), "Preempted", "", 0);
    status_release(jx_get(workload, "status"), 0);
    assert_string_equal(workload_attempt(workload).text, next);
    assert_string_equal(workload_attempt_at(workload, workload_evictions(workload) - 1).text, found);
}

static void the_next_attempt_has_a_name_that_was_never_used(UNUSED void **state)
{
    check_attempts("w-3", 1, "w-4");
    check_attempts("lost-7", 0, "w-1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reclaimed_copy_is_charged_and_may_run),
        cmocka_unit_test(the_next_attempt_has_a_name_that_was_never_used),
    };
    return RUN_CASES(likeness_cases, check_likeness) + cmocka_run_group_tests(tests, NULL, NULL);
}
