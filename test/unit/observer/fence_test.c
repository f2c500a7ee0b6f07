#include "common/observer/fence.h"

#include "test/unit/observer/stage.h"

#define FENCED MARKS ", davit.dev/fence: 'true'"
#define LEASE_MS 60000

/* The last lease was asked for at the present moment. */
static struct stage *cut_off(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    put_job(stage, "j", 5, FENCED, "active: 1");
    stage_run(stage, 0);
    json_object_clear(stage->reply);
    return stage;
}

static void only_unfinished_fenced_copies_are_stopped_and_on_time(void **state)
{
    struct stage *stage = cut_off(state);
    put_job(stage, "plain", 1, MARKS, "active: 1");
    put_job(stage, "done", 1, FENCED, "conditions: [{type: Complete, status: 'True'}]");
    stage_run(stage, LEASE_MS - 1);
    assert_json(stage->api.requests, "[]");
    stage_run(stage, 1);
    assert_int_equal(json_array_size(stage->api.requests), 1);
    assert_json(jx_get(stage->api.requests, "0.path"), "/apis/batch/v1/namespaces/ns/jobs/j");
    assert_json(jx_get(stage->api.requests, "0.body.preconditions"), "{uid: uid-j, resourceVersion: '5'}");
    assert_json(jx_get(stage->api.requests, "0.body.propagationPolicy"), "Background");
    stage_run(stage, LEASE_MS);
    assert_int_equal(json_array_size(stage->api.requests), 1);
}

static void a_renewed_lease_stops_nothing(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    put_job(stage, "j", 5, FENCED, "");
    stage_run(stage, (int64_t)10 * LEASE_MS);
    assert_json(stage->api.requests, "[]");
}

static void the_lease_runs_from_when_the_report_was_sent(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    stage->holding = true;
    put_job(stage, "j", 5, FENCED, "");
    stage_run(stage, 4000);
    observer_answer(stage->observer, stage->reply);
    stage_run(stage, LEASE_MS - 4000);
    assert_int_equal(json_array_size(stage->api.requests), 1);
}

static void a_restarted_agent_does_not_grant_itself_a_lease(void **state)
{
    struct stage *stage = *state;
    json_object_clear(stage->reply);
    stage_run(stage, 0);
    put_job(stage, "j", 5, FENCED, "");
    stage_run(stage, FENCE_START_GRACE_MS);
    assert_int_equal(json_array_size(stage->api.requests), 1);
}

static void a_copy_that_appears_after_the_lease_is_stopped_too(void **state)
{
    struct stage *stage = cut_off(state);
    scripted_event(&stage->api, JOBS, KUBE_DELETE, "metadata: {namespace: ns, name: j}");
    stage_run(stage, (int64_t)2 * LEASE_MS);
    put_job(stage, "late", 9, FENCED, "");
    stage_run(stage, 0);
    assert_json(jx_get(stage->api.requests, "0.path"), "/apis/batch/v1/namespaces/ns/jobs/late");
}

static void a_copy_that_finishes_at_the_last_moment_keeps_its_result(void **state)
{
    struct stage *stage = cut_off(state);
    stage->api.failure.code = ERROR_CONFLICT;
    stage_run(stage, LEASE_MS);
    put_job(stage, "j", 6, FENCED, "conditions: [{type: Complete, status: 'True'}]");
    stage_run(stage, LEASE_MS);
    assert_int_equal(json_array_size(stage->api.requests), 1);
}

static void a_copy_that_keeps_changing_is_stopped_anyway(void **state)
{
    struct stage *stage = cut_off(state);
    stage->api.failure.code = ERROR_CONFLICT;
    stage_run(stage, LEASE_MS + 500);
    assert_json(jx_get(stage->api.requests, "2.body.preconditions"), "uid: uid-j");
}

static void a_late_renewal_does_not_spare_a_copy_that_could_not_be_stopped(void **state)
{
    struct stage *stage = cut_off(state);
    stage->api.failure.code = ERROR_NOT_SENT;
    stage_run(stage, LEASE_MS);
    json_auto_t *renewal = from_yaml("{version: 1, session: second, leaseMs: 60000}");
    json_object_update(stage->reply, renewal);
    stage_run(stage, 5000);
    json_array_clear(stage->api.requests);
    stage->api.failure.code = ERROR_NONE;
    stage_run(stage, 5000);
    assert_int_equal(json_array_size(stage->api.requests), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(only_unfinished_fenced_copies_are_stopped_and_on_time),
        STAGED(a_renewed_lease_stops_nothing),
        STAGED(the_lease_runs_from_when_the_report_was_sent),
        STAGED(a_restarted_agent_does_not_grant_itself_a_lease),
        STAGED(a_copy_that_appears_after_the_lease_is_stopped_too),
        STAGED(a_copy_that_finishes_at_the_last_moment_keeps_its_result),
        STAGED(a_copy_that_keeps_changing_is_stopped_anyway),
        STAGED(a_late_renewal_does_not_spare_a_copy_that_could_not_be_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
