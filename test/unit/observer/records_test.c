/* What reports say about nodes, Pods and copies. */
#include "common/observer/report.h"
#include "test/unit/observer/stage.h"

static struct stage *started(void **state)
{
    stage_run(*state, 0);
    return *state;
}

static void a_node_is_described_once_and_then_only_its_room(void **state)
{
    struct stage *stage = started(state);
    put_node(stage, "n", "4");
    assert_json(jx_get(stage_run(stage, 0), "nodes"),
                "n: {labels: {zone: a}, taints: [], schedulable: true, allocatable: {cpu: 4000, pods: 10},"
                "    free: {cpu: 4000, pods: 10}}");
    put_pod(stage, "other", "", "n", "phase: Running");
    assert_json(jx_get(stage_run(stage, 0), "nodes"), "n: {free: {cpu: 3000, pods: 9}}");
    put_pod(stage, "other", "", "n", "phase: Succeeded");
    assert_json(jx_get(stage_run(stage, 0), "nodes"), "n: {free: {cpu: 4000, pods: 10}}");
    scripted_event(&stage->api, NODES, KUBE_DELETE, "metadata: {name: n}");
    assert_json(jx_get(stage_run(stage, 0), "nodes"), "n: null");
}

static void events_that_change_nothing_send_nothing(void **state)
{
    struct stage *stage = started(state);
    put_node(stage, "n", "4");
    put_pod(stage, "p", MARKS, "n", "phase: Running, podIP: 10.0.0.1");
    stage_run(stage, 0);
    put_node(stage, "n", "4000m");
    put_pod(stage, "p", MARKS, "n", "phase: Running");
    assert_null(stage_run(stage, 0));
}

static void pods_count_against_a_node_that_comes_later_and_never_below_zero(void **state)
{
    struct stage *stage = started(state);
    put_pod(stage, "a", "", "n", "");
    put_pod(stage, "b", "", "n", "");
    assert_null(stage_run(stage, 0));
    put_node(stage, "n", "1500m");
    assert_json(jx_get(stage_run(stage, 0), "nodes.n.free"), "{cpu: 0, pods: 8}");
}

static void a_node_that_is_cordoned_or_not_ready_is_unschedulable(void **state)
{
    struct stage *stage = started(state);
    scripted_event(&stage->api, NODES, KUBE_PUT,
                   "{metadata: {name: cordoned}, status: {conditions: [{type: Ready, status: 'True'}]},"
                   " spec: {unschedulable: true, taints: [{key: k, effect: NoSchedule, timeAdded: now}]}}");
    scripted_event(&stage->api, NODES, KUBE_PUT, "metadata: {name: down}");
    const json_t *report = stage_run(stage, 0);
    assert_json(jx_get(report, "nodes.cordoned.schedulable"), "false");
    assert_json(jx_get(report, "nodes.cordoned.taints"), "[{key: k, effect: NoSchedule}]");
    assert_json(jx_get(report, "nodes.down.schedulable"), "false");
}

static void a_binding_changes_room_and_attempt_in_one_report(void **state)
{
    struct stage *stage = started(state);
    put_node(stage, "n", "4");
    put_pod(stage, "p", MARKS, "", "");
    assert_json(jx_get(stage_run(stage, 0), "attempts.try-0.pods"),
                "{live: 1, unbound: 1, bound: {}, nodes: {}, problems: [], sets: {main: 1}, blocked: 1}");
    put_pod(stage, "p", MARKS, "n", "");
    const json_t *report = stage_run(stage, 0);
    assert_json(jx_get(report, "nodes.n.free.cpu"), "3000");
    assert_json(jx_get(report, "attempts.try-0.pods"),
                "{live: 1, unbound: 0, bound: {main: 1}, nodes: {main: {n: 1}}, problems: [], sets: {main: "
                "1}, blocked: 1}");
    put_pod(stage, "p", MARKS, "n", "phase: Failed");
    assert_json(jx_get(stage_run(stage, 0), "attempts.try-0.pods"),
                "{live: 0, unbound: 0, bound: {main: 1}, nodes: {}, problems: [], sets: {}, ended: 1, "
                "failed: 1, failures: 1, failedPods: [{pod: p, node: n, reason: Error}]}");
}

static void a_pod_that_ends_as_it_is_deleted_has_no_outcome(void **state)
{
    struct stage *stage = started(state);
    put_pod(stage, "done", MARKS, "n", "phase: Succeeded");
    scripted_event(&stage->api, PODS, KUBE_PUT,
                   "{metadata: {namespace: ns, name: killed, labels: {" MARKS
                   "}, deletionTimestamp: '2026-01-01T00:00:00Z'},"
                   " status: {phase: Failed}}");
    const json_t *pods = jx_get(stage_run(stage, 0), "attempts.try-0.pods");
    assert_int_equal(jx_int(pods, "ended", 0), 2);
    assert_int_equal(jx_int(pods, "succeeded", 0), 1);
    assert_null(jx_get(pods, "failed"));
}

static void problems_are_grouped_by_reason(void **state)
{
    struct stage *stage = started(state);
    const char *pulling =
        "containerStatuses: [{state: {waiting: {reason: ErrImagePull, message: no image}}}]";
    put_pod(stage, "a", MARKS, "n", pulling);
    put_pod(stage, "b", MARKS, "n", pulling);
    put_pod(stage, "c", MARKS, "n", "containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]");
    put_pod(stage, "d", MARKS, "",
            "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]");
    assert_json(jx_get(stage_run(stage, 0), "attempts.try-0.pods.problems"),
                "[{reason: ErrImagePull, message: no image, pod: a, count: 2},"
                " {reason: Unschedulable, message: '', pod: d, count: 1}]");
}

static void running_out_of_memory_is_a_problem_until_the_container_runs_again(void **state)
{
    struct stage *stage = started(state);
    put_pod(stage, "a", MARKS, "n",
            "phase: Failed, containerStatuses: [{name: c, state: {terminated: {reason: OOMKilled}}}]");
    put_pod(stage, "b", MARKS, "n",
            "containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff}},"
            " lastState: {terminated: {reason: OOMKilled}}}]");
    put_pod(stage, "c", MARKS, "n",
            "containerStatuses: [{state: {running: {}}, lastState: {terminated: {reason: OOMKilled}}}]");
    assert_json(jx_get(stage_run(stage, 0), "attempts.try-0.pods.problems"),
                "[{reason: OOMKilled, message: container c ran out of memory, pod: a, count: 2}]");
}

static void an_attempt_lasts_until_its_copy_and_pods_are_gone(void **state)
{
    struct stage *stage = started(state);
    assert_string_equal(scripted_selector(&stage->api, JOBS), "davit.dev/origin=here");
    put_job(stage, "j", 7, MARKS, "active: 1");
    put_pod(stage, "p", MARKS, "n", "");
    const json_t *attempt = jx_get(stage_run(stage, 0), "attempts.try-0");
    assert_string_equal(jx_str(attempt, "jobUID"), "job");
    assert_string_equal(jx_str(attempt, "namespace"), "ns");
    assert_json(jx_get(attempt, "objects"),
                "[{apiVersion: batch/v1, kind: Job, name: j, uid: uid-j, resourceVersion: '7',"
                "  created: '2030-01-01T00:00:00Z', status: {active: 1}}]");
    scripted_event(&stage->api, JOBS, KUBE_DELETE, "metadata: {namespace: ns, name: j}");
    attempt = jx_get(stage_run(stage, 0), "attempts.try-0");
    assert_json(jx_get(attempt, "objects"), "[]");
    assert_json(jx_get(attempt, "pods.live"), "1");
    scripted_event(&stage->api, PODS, KUBE_DELETE, "metadata: {namespace: ns, name: p}");
    assert_json(jx_get(stage_run(stage, 0), "attempts"), "try-0: null");
}

static void what_only_borrows_the_labels_is_no_part_of_an_attempt(void **state)
{
    struct stage *stage = started(state);
    put_job(stage, "j", 1, MARKS, "");
    put_pod(stage, "foreign", "davit.dev/origin: there, davit.dev/attempt: try-0", "", "");
    scripted_event(&stage->api, PODS, KUBE_PUT, "metadata: {namespace: other, name: p, labels: {" MARKS "}}");
    scripted_event(&stage->api, JOBS, KUBE_PUT,
                   "metadata: {namespace: ns, name: child, uid: c, labels: {" MARKS "},"
                   " ownerReferences: [{controller: true}]}");
    const json_t *attempt = jx_get(stage_run(stage, 0), "attempts.try-0");
    assert_int_equal(json_array_size(jx_get(attempt, "objects")), 1);
    assert_json(jx_get(attempt, "pods.live"), "0");
}

static void an_unreadable_copy_still_exists(void **state)
{
    struct stage *stage = started(state);
    scripted_event(&stage->api, JOBS, KUBE_UNREADABLE,
                   "metadata: {namespace: ns, name: j, uid: u, resourceVersion: '3', labels: {" MARKS "}}");
    assert_json(jx_get(stage_run(stage, 0), "attempts.try-0.objects.0.unreadable"), "a key holds a NUL");
    scripted_event(&stage->api, JOBS, KUBE_UNREADABLE, "metadata: {namespace: ns, name: j}");
    assert_null(stage_run(stage, 0));
}

static void a_status_too_deep_to_carry_spoils_no_report(void **state)
{
    struct stage *stage = started(state);
    AUTO_BUFFER status = {0};
    for (int i = 0; i < 2 * REPORT_MAX_DEPTH; i++) {
        buffer_printf(&status, i < REPORT_MAX_DEPTH ? "a: {b: 1, " : "}");
    }
    put_job(stage, "j", 1, MARKS, status.data);
    assert_contains(jx_str(stage_run(stage, 0), "attempts.try-0.objects.0.unreadable"), "nests deeper");
}

static void a_new_list_drops_what_it_lacks(void **state)
{
    struct stage *stage = started(state);
    put_node(stage, "kept", "4");
    put_node(stage, "lost", "4");
    stage_run(stage, 0);
    scripted_event(&stage->api, NODES, KUBE_LIST_BEGIN, "{}");
    put_node(stage, "kept", "4");
    assert_json(jx_get(stage_run(stage, 0), "stale"), "Nodes are being listed");
    scripted_event(&stage->api, NODES, KUBE_LIST_END, "{}");
    assert_json(jx_get(stage_run(stage, 0), "nodes"), "lost: null");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(a_node_is_described_once_and_then_only_its_room),
        STAGED(events_that_change_nothing_send_nothing),
        STAGED(pods_count_against_a_node_that_comes_later_and_never_below_zero),
        STAGED(a_node_that_is_cordoned_or_not_ready_is_unschedulable),
        STAGED(a_binding_changes_room_and_attempt_in_one_report),
        STAGED(a_pod_that_ends_as_it_is_deleted_has_no_outcome),
        STAGED(problems_are_grouped_by_reason),
        STAGED(running_out_of_memory_is_a_problem_until_the_container_runs_again),
        STAGED(an_attempt_lasts_until_its_copy_and_pods_are_gone),
        STAGED(what_only_borrows_the_labels_is_no_part_of_an_attempt),
        STAGED(an_unreadable_copy_still_exists),
        STAGED(a_status_too_deep_to_carry_spoils_no_report),
        STAGED(a_new_list_drops_what_it_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
