/* What reports say of how Pods fare, of what keeps them from being made, and of results. */
#include "test/unit/observer/stage.h"

#define EVENTS "/api/v1/events"
#define READY "phase: Running, conditions: [{type: Ready, status: 'True'}]"
#define FAILED_AT(second)                                                                                    \
    "conditions: [{type: Failed, status: 'True', lastTransitionTime: '2030-01-01T00:00:" second "Z'}]"

static struct stage *started(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    put_job(stage, "j", 1, MARKS, "");
    stage_run(stage, 0);
    return stage;
}

static const json_t *shown(struct stage *stage, const char *path)
{
    return jx_get(jx_get(stage_run(stage, 200), "attempts.try-0"), path);
}

static void warn(struct stage *stage, const char *subject, const char *second, const char *words)
{
    scripted_event(&stage->api, EVENTS, KUBE_PUT,
                   "{metadata: {namespace: ns}, type: Warning, involvedObject: {namespace: ns, %s},"
                   " lastTimestamp: '2030-01-01T00:00:%sZ', %s}",
                   subject, second, words);
}

static void a_pod_is_blocked_only_while_it_cannot_run(void **state)
{
    static const struct {
        const char *status;
        int blocked;
        int ready;
    } pods[] = {
        {"containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]", 1},
        {"initContainerStatuses: [{state: {running: {}}}]"},
        {"conditions: [{type: Initialized, status: 'True'}], initContainerStatuses: [{state: {running: {}}}]",
         1},
        {"containerStatuses: [{state: {running: {}}}]"},
        {"containerStatuses: [{state: {running: {}}}, {state: {waiting: {reason: ErrImagePull}}}]", 1},
        {"containerStatuses: [{state: {running: {}}, ready: true}, {state: {terminated: {exitCode: 0}}}]", 0,
         1},
    };
    struct stage *stage = started(state);
    for (size_t i = 0; i < COUNT_OF(pods); i++) {
        put_pod(stage, "p", MARKS, "n", pods[i].status);
        const json_t *summary = shown(stage, "pods");
        assert_non_null(summary);
        assert_int_equal(jx_int(summary, "blocked", 0), pods[i].blocked);
        assert_int_equal(jx_int(summary, "ready", 0), pods[i].ready);
    }
}

static void progress_is_a_pod_first_becoming_ready_or_succeeding(void **state)
{
    struct stage *stage = started(state);
    put_pod(stage, "p", MARKS, "n", READY);
    assert_json(shown(stage, "pods.progress"), "1");
    put_pod(stage, "p", MARKS, "n", "phase: Running");
    put_pod(stage, "p", MARKS, "n", READY);
    assert_json(shown(stage, "pods.progress"), "1");
    put_pod(stage, "p", MARKS, "n", "phase: Succeeded");
    scripted_event(&stage->api, PODS, KUBE_DELETE, "metadata: {namespace: ns, name: p}");
    assert_json(shown(stage, "pods.progress"), "2");
}

static void a_refusal_stands_until_a_pod_is_made(void **state)
{
    struct stage *stage = started(state);
    warn(stage, "kind: Job, name: j, uid: uid-j", "05",
         "reason: FailedCreate, message: 'pods is forbidden: exceeded quota'");
    assert_json(
        shown(stage, "pods.problems"),
        "[{kind: Job, pod: j, reason: FailedCreate, message: 'pods is forbidden: exceeded quota', count: 1,"
        "  atMs: 1893456005000, refuses: true, waits: true}]");
    scripted_event(
        &stage->api, PODS, KUBE_PUT,
        "metadata: {namespace: ns, name: p, creationTimestamp: '2030-01-01T00:00:05Z', labels: {" MARKS "}}");
    assert_json(shown(stage, "pods.problems"), "[]");
    warn(stage, "kind: Job, name: j, uid: uid-j", "06", "reason: FailedCreate, message: again");
    assert_json(shown(stage, "pods.problems.0.message"), "again");
}

static void the_age_of_the_oldest_pod_is_told_until_there_is_progress(void **state)
{
    struct stage *stage = started(state);
    scripted_event(
        &stage->api, PODS, KUBE_PUT,
        "metadata: {namespace: ns, name: p, creationTimestamp: '2030-01-01T00:00:09Z', labels: {" MARKS "}}");
    scripted_event(
        &stage->api, PODS, KUBE_PUT,
        "metadata: {namespace: ns, name: q, creationTimestamp: '2030-01-01T00:00:05Z', labels: {" MARKS "}}");
    assert_json(shown(stage, "pods.oldestCreatedMs"), "1893456005000");
    put_pod(stage, "p", MARKS, "n", READY);
    assert_null(jx_get(shown(stage, "pods"), "oldestCreatedMs"));
}

static void an_event_explains_a_pod_that_does_not_start(void **state)
{
    struct stage *stage = started(state);
    scripted_event(&stage->api, PODS, KUBE_PUT,
                   "{metadata: {namespace: ns, name: p, uid: uid-p, labels: {" MARKS
                   "}}, spec: {nodeName: n}}");
    warn(stage, "kind: Pod, name: q, uid: uid-q", "05", "reason: Failed, message: not ours");
    warn(stage, "kind: Pod, name: p, uid: uid-p", "05", "reason: FailedMount, message: no such secret");
    assert_json(shown(stage, "pods.problems"),
                "[{pod: p, reason: FailedMount, message: no such secret, count: 1}]");
    put_pod(stage, "p", MARKS, "n", READY);
    assert_json(shown(stage, "pods.problems"), "[]");
}

static void a_deleted_copy_keeps_its_result_until_it_is_released(void **state)
{
    struct stage *stage = started(state);
    put_job(stage, "j", 2, MARKS, FAILED_AT("05"));
    scripted_event(
        &stage->api, JOBS, KUBE_PUT,
        "{metadata: {namespace: ns, name: j, uid: uid-j, resourceVersion: '3', deletionTimestamp: now,"
        " labels: {" MARKS "}}, status: {" FAILED_AT("05") "}}");
    scripted_event(&stage->api, JOBS, KUBE_DELETE, "metadata: {namespace: ns, name: j}");
    const json_t *objects = shown(stage, "objects");
    assert_int_equal(json_array_size(objects), 1);
    assert_true(jx_true(objects, "0.gone") && !jx_true(objects, "0.deleting") &&
                jx_get(objects, "0.status.conditions"));
    jx_set(stage->reply, "released", from_yaml("[try-0]"));
    assert_json(jx_get(stage_run(stage, 1000), "attempts"), "try-0: null");
}

static void a_manager_that_releases_nothing_is_kept_no_results(void **state)
{
    struct stage *stage = started(state);
    put_job(stage, "j", 2, MARKS, FAILED_AT("05"));
    scripted_event(&stage->api, JOBS, KUBE_DELETE, "metadata: {namespace: ns, name: j}");
    jx_set(stage->reply, "interests", from_yaml("{name: older, apis: []}"));
    assert_json(jx_get(stage_run(stage, 200), "attempts"), "try-0: null");
}

static void only_a_copy_that_outlived_the_start_of_its_namespaces_deletion_goes_with_it(void **state)
{
    struct stage *stage = started(state);
    put_job(stage, "j", 2, MARKS, FAILED_AT("05"));
    put_job(stage, "k", 3, MARKS, FAILED_AT("15"));
    scripted_event(&stage->api, "/api/v1/namespaces?status.phase=Terminating", KUBE_PUT,
                   "metadata: {name: ns, deletionTimestamp: '2030-01-01T00:00:10Z'}");
    const json_t *objects = shown(stage, "objects");
    assert_false(jx_true(jx_find(objects, "name", "j"), "deleting"));
    assert_true(jx_true(jx_find(objects, "name", "k"), "deleting"));
    scripted_event(&stage->api, JOBS, KUBE_DELETE, "metadata: {namespace: ns, name: k}");
    assert_null(jx_find(shown(stage, "objects"), "name", "k"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(a_pod_is_blocked_only_while_it_cannot_run),
        STAGED(progress_is_a_pod_first_becoming_ready_or_succeeding),
        STAGED(a_refusal_stands_until_a_pod_is_made),
        STAGED(the_age_of_the_oldest_pod_is_told_until_there_is_progress),
        STAGED(an_event_explains_a_pod_that_does_not_start),
        STAGED(a_deleted_copy_keeps_its_result_until_it_is_released),
        STAGED(a_manager_that_releases_nothing_is_kept_no_results),
        STAGED(only_a_copy_that_outlived_the_start_of_its_namespaces_deletion_goes_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
