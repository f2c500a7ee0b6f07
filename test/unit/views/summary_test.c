#include "test/unit/check.h"

#include "manager/views/summary.h"

#define TRUE_(type, rest) "{type: " type ", status: 'True', " rest "}"
#define PLACED(conditions)                                                                                   \
    "{status: {clusterName: a, admission: {clusterQueue: q}, conditions: [" TRUE_("Admitted",                \
                                                                                  "") ", " conditions "]}}"
#define NOT_READY(reason) "{type: PodsReady, status: 'False', reason: " reason "}"

static const struct part_case {
    const char *name;
    const char *workload;
    const char *state;
    const char *message;
    const char *record;
} parts[] = {
    {"a new Workload", "{}", "Pending"},
    {"waiting for quota", "{status: {conditions: [{type: QuotaReserved, status: 'False', message: full}]}}",
     "Pending", "full"},
    {"waiting for a check",
     "{status: {admission: {clusterQueue: q}, conditions: [{type: Admitted, status: 'False', message: "
     "check}]}}",
     "Pending", "check"},
    {"deactivated", "{spec: {active: false}}", "Held"},
    {"suspended by its user",
     "{status: {conditions: [{type: QuotaReserved, status: 'False', reason: OnHold}]}}", "Held"},
    {"placed", PLACED(NOT_READY("WaitForStart")), "Starting"},
    {"stuck", PLACED(NOT_READY("WaitForStart")), "Starting", "Unschedulable: no disk",
     "{pods: {problems: [{reason: Unschedulable, message: no disk}]}}"},
    {"behind a worker's own Kueue", PLACED(NOT_READY("WaitForStart")), "Starting",
     "Its copy is suspended, waiting for the worker's own quota", "{objects: [{suspended: true}]}"},
    {"ready", PLACED(TRUE_("PodsReady", "reason: Started")), "Running"},
    {"ready once", PLACED(NOT_READY("WaitForRecovery")), "Running"},
    {"evicted", PLACED(TRUE_("Evicted", "message: preempted")), "Stopping", "preempted"},
    {"succeeded", PLACED(TRUE_("Finished", "reason: Succeeded")), "Succeeded"},
    {"a result outranks a pod's problem", PLACED(TRUE_("Finished", "reason: Failed, message: limit")),
     "Failed", "limit", "{pods: {problems: [{reason: OOMKilled}]}}"},
};

static void check_part(void **state)
{
    const struct part_case *c = *state;
    json_auto_t *workload = from_yaml(c->workload);
    AUTO_REPORT *report = copy_report_read(c->record ? from_yaml(c->record) : NULL);
    json_auto_t *part = summary_part(workload, report);
    assert_string_equal(jx_str(part, "state"), c->state);
    assert_string_equal(text_or(jx_str(part, "message"), ""), text_or(c->message, ""));
}

static const struct job_case {
    const char *name;
    const char *parts;
    const char *sum;
} jobs[] = {
    {"it runs while any part does",
     "[{state: Succeeded, worker: a, message: done, requests: {cpu: 500m}}, {state: Running, worker: a, "
     "requests: {cpu: '2'}},"
     " {state: Pending, position: 7, message: full}, {state: Pending, position: 4}]",
     "{state: Running, workers: [a], position: 4, message: full, requests: {cpu: 2500m}}"},
    {"a failure is what is told",
     "[{state: Succeeded, worker: a, message: done}, {state: Failed, worker: b, message: broke}]",
     "{state: Failed, workers: [a, b], message: broke, requests: {}}"},
};

static void check_job(void **state)
{
    const struct job_case *c = *state;
    json_auto_t *view = json_pack("{so}", "parts", from_yaml(c->parts));
    summary_add_up(view);
    json_object_del(view, "parts");
    assert_json(view, c->sum);
}

#define OWNED(name, kind, uid, more)                                                                         \
    "{metadata: {name: " name ", ownerReferences: [{controller: true, apiVersion: v, kind: " kind            \
    ", name: x, uid: " uid "}], " more "}}"

static void a_deployment_runs_while_replicas_come_and_go(UNUSED void **state)
{
    json_auto_t *view =
        from_yaml("{job: {apiVersion: apps/v1, kind: Deployment}, parts: [{state: Stopping, message: old},"
                  " {state: Failed}, {state: Running}, {state: Pending, message: full}]}");
    summary_add_up(view);
    assert_string_equal(jx_str(view, "state"), "Running");
    assert_string_equal(jx_str(view, "message"), "1 of 2 replicas run; full");
}

static void namesakes_are_told_apart(UNUSED void **state)
{
    static const char *const rows[] = {
        OWNED("going", "Job", "u1", "deletionTimestamp: '2026-01-03T00:00:00Z'"),
        OWNED("new", "Job", "u3", "creationTimestamp: '2026-01-02T00:00:00Z'"),
        OWNED("old", "Job", "u2", "creationTimestamp: '2026-01-01T00:00:00Z'"),
        OWNED("p0", "HyperJob", "u4", ""),
        OWNED("p1", "HyperJob", "u4", ""),
        "{metadata: {name: x}}",
    };
    json_auto_t *workloads = json_array();
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        json_array_append_new(workloads, from_yaml(rows[i]));
    }
    json_auto_t *grouped = summary_group(workloads);
    json_auto_t *names = json_object();
    JX_EACH_KEY (grouped, job, members) {
        json_object_set_new(names, job, json_array());
        JX_EACH (members, member) {
            json_array_append(json_object_get(names, job), jx_get(member, "metadata.name"));
        }
    }
    assert_json(names, "{job.x: [new], hyperjob.x: [p0, p1], workload.x: [x]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(namesakes_are_told_apart),
                                       cmocka_unit_test(a_deployment_runs_while_replicas_come_and_go)};
    return RUN_CASES(parts, check_part) + RUN_CASES(jobs, check_job) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
