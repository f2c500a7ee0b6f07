#include "manager/dispatch/reclaim.h"

#include "manager/dispatch/transitions.h"
#include "test/unit/check.h"

#define JOB(name, spec, containers)                                                                          \
    "[{apiVersion: batch/v1, kind: Job, metadata: {name: " name "}, spec: {" spec                            \
    " template: {spec: {containers: [" containers "]}}}}]"
#define MAIN(fields)                                                                                         \
    "{name: main, image: team/train:1, args: [--fast], env: [{name: RATE, value: a}]" fields "}"

static const struct likeness_case {
    const char *name;
    const char *found;
    enum likeness_of_work want;
} likeness_cases[] = {
    {"the same job", JOB("a", "completions: 2,", MAIN("")), WORK_SAME},
    {"with a worker's defaults and sidecar",
     JOB("a", "completions: 2, parallelism: 1,", "{name: mesh, image: m}, " MAIN(", resources: {}")),
     WORK_SAME},
    {"from a mirror",
     JOB("a", "completions: 2,",
         "{name: main, image: mirror/team/train:1, args: [--fast], env: [{name: RATE, value: a}]}"),
     WORK_SAME},
    {"another tag",
     JOB("a", "completions: 2,",
         "{name: main, image: team/train:2, args: [--fast], env: [{name: RATE, value: a}]}"),
     WORK_DIFFERS},
    {"another variable",
     JOB("a", "completions: 2,",
         "{name: main, image: team/train:1, args: [--fast], env: [{name: RATE, value: b}]}"),
     WORK_DIFFERS},
    {"a command that has since been dropped", JOB("a", "completions: 2,", MAIN(", command: [sh]")),
     WORK_DIFFERS},
    {"another size", JOB("a", "completions: 3,", MAIN("")), WORK_DIFFERS},
    {"another name", JOB("b", "completions: 2,", MAIN("")), WORK_UNRELATED},
};

static void check_likeness(void **state)
{
    const struct likeness_case *c = *state;
    json_auto_t *plan = from_yaml(JOB("a", "completions: 2,", MAIN("")));
    json_auto_t *found = from_yaml(c->found);
    assert_int_equal(reclaim_compare(plan, found, "uid"), c->want);
}

static json_t *reclaimed(const char *attempt)
{
    json_t *workload = from_yaml(
        "{metadata: {uid: w}, status: {schedulingStats: {evictions: [{reason: Preempted, count: 1}]}}}");
    json_auto_t *queue = from_yaml(
        "{metadata: {name: q}, spec: {resourceGroups: [{coveredResources: [cpu], flavors: [{name: f}]}],"
        " admissionChecksStrategy: {admissionChecks: [{name: fleet}, {name: budget}]}}}");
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
    json_auto_t *workload = reclaimed("w-1");
    assert_true(workload_may_run(workload));
    assert_string_equal(workload_cluster(workload), "east");
    assert_null(status_check_in(jx_get(workload, "status"), "Pending"));
    assert_json(jx_get(workload, "status.admission"),
                "{clusterQueue: q, podSetAssignments: [{name: main, flavors: {cpu: f}, resourceUsage: {cpu: "
                "'2'}, count: 4}]}");
}

static void check_attempts(const char *found, const char *next)
{
    json_auto_t *workload = reclaimed(found);
    assert_string_equal(workload_attempt(workload).text, found);
    status_evict(jx_get(workload, "status"), "Preempted", "", 0);
    status_release(jx_get(workload, "status"), 0);
    assert_string_equal(workload_attempt(workload).text, next);
    assert_string_equal(workload_reclaimed_attempt(workload), found);
}

static void the_next_attempt_has_a_name_that_was_never_used(UNUSED void **state)
{
    check_attempts("w-3", "w-4");
    check_attempts("lost-7", "w-2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reclaimed_copy_is_charged_and_may_run),
        cmocka_unit_test(the_next_attempt_has_a_name_that_was_never_used),
    };
    return RUN_CASES(likeness_cases, check_likeness) + cmocka_run_group_tests(tests, NULL, NULL);
}
