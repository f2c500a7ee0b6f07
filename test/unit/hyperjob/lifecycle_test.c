#include "test/unit/parts/samples.h"

#include "common/base/object.h"
#include "manager/hyperjob/lifecycle.h"

#define THREE ONE_JOB("replicas: 3", TASK("w", 1, 1))
#define TWO_OF_THREE "minAvailable: 2, " THREE
#define ALL_PLACED                                                                                           \
    "{placements: {h-r-0: {attempt: a-0, worker: x}, h-r-1: {attempt: b-0, worker: y}, "                     \
    "h-r-2: {attempt: c-0, worker: z}}}"

struct scene {
    struct hyperjob *hyperjob;
    struct layout layout;
    struct settings settings;
    json_t *workloads;
    json_t *observed;
    json_t *created;
    json_t *silent;
    json_t *record;
    bool failures_wait;
    int64_t wall_ms;
};

static void scene_begin(struct scene *scene, const char *spec)
{
    *scene = (struct scene){
        .hyperjob = sample_read(spec, NULL),
        .settings.pods_ready = {.backoff_base_ms = 60000, .backoff_max_ms = 3600000},
        .workloads = from_yaml("{h-r-0: {metadata: {uid: a}, status: {clusterName: x}}, "
                               "h-r-1: {metadata: {uid: b}}, h-r-2: {metadata: {uid: c}}}"),
        .observed = json_object(),
        .created = json_object(),
        .silent = json_object(),
        .record = from_yaml(ALL_PLACED),
    };
    scene->layout = layout_make(scene->hyperjob, NULL);
}

static void scene_end(struct scene *scene)
{
    layout_clear(&scene->layout);
    hyperjob_free(scene->hyperjob);
    json_decref(scene->workloads);
    json_decref(scene->observed);
    json_decref(scene->created);
    json_decref(scene->silent);
    json_decref(scene->record);
}
#define AUTO_SCENE __attribute__((cleanup(scene_end))) struct scene

/* Stores the next record, checks that nothing more follows from it, and returns the gate. */
static struct gate advance(struct scene *scene)
{
    struct lifecycle_view view = {.layout = &scene->layout,
                                  .settings = &scene->settings,
                                  .record = scene->record,
                                  .workloads = scene->workloads,
                                  .observed = scene->observed,
                                  .created = scene->created,
                                  .silent = scene->silent,
                                  .failures_wait = scene->failures_wait,
                                  .wall_ms = scene->wall_ms};
    json_t *next = lifecycle_advance(&view);
    json_decref(scene->record);
    view.record = scene->record = next;
    json_auto_t *again = lifecycle_advance(&view);
    assert_true(json_equal(again, next));
    return lifecycle_gate(&view, again);
}

static void evict(struct scene *scene, const char *part, const char *reason)
{
    json_t *status = jx_object(json_object_get(scene->workloads, part), "status");
    jx_set(status, "admission.clusterQueue", jx_text("q"));
    condition_set(status, "Evicted", true, reason, "why", 0);
}

static void release(struct scene *scene, const char *part)
{
    json_t *status = jx_get(json_object_get(scene->workloads, part), "status");
    jx_set(status, "admission", NULL);
    jx_set(status, "schedulingStats", from_yaml("{evictions: [{count: 1}]}"));
}

static const struct setback_case {
    const char *name;
    const char *spec;
    const char *reason;
    const char *withdrawal;
    int backoffs;
    bool joined_late;
} setbacks[] = {
    {"a part on a lost worker moves alone", THREE, "WorkerLost"},
    {"a part on a drained worker moves alone", THREE, "WorkerDraining"},
    {"so does one whose copy was fenced or removed", THREE, "CopyLost"},
    {"a part that cannot start takes the others out", THREE, "StartDeadline", "BelowMinAvailable", 1},
    {"unless they are enough", TWO_OF_THREE, "CopyRefused"},
    {"a preempted part takes the others out, even if they are enough", TWO_OF_THREE, "Preempted",
     "Preempted"},
    {"so does a deactivated one", TWO_OF_THREE, "DeactivatedDueToAdmissionCheck", "PartEvicted"},
    {"a part whose copy was never sent moves alone", THREE, "WorkerUnreachable"},
    {"a late part that cannot start stops no other", THREE, "CopyRefused", NULL, 0, true},
    {"nor does it when it is given up", THREE, "DeactivatedDueToRequeuingLimitExceeded", NULL, 0, true},
    {"its user can still stop all through it", THREE, "Deactivated", "PartEvicted", 0, true},
    {"a group restarts together after a drain", TORCH_GROUP THREE, "WorkerDraining", "PartEvicted"},
    {"and after a loss", TORCH_GROUP THREE, "WorkerLost", "PartEvicted"},
    {"a group that cannot start backs off", TORCH_GROUP THREE, "CopyRefused", "BelowMinAvailable", 1, true},
    {"an elastic group runs on", TORCH_GROUP TWO_OF_THREE, "WorkerLost"},
    {"a static one is not elastic",
     "plugins: {pytorch: ['--rdzv-endpoint=a:1', --rdzv-backend=static]}, " TWO_OF_THREE, "WorkerLost",
     "PartEvicted"},
};

static void check_setback(void **state)
{
    const struct setback_case *c = *state;
    /* The manager may first see the eviction when it is over. */
    for (int late = 0; late <= 1; late++) {
        AUTO_SCENE scene = {0};
        scene_begin(&scene, c->spec);
        jx_set(scene.record, "placements.h-r-1.late", c->joined_late ? json_true() : NULL);
        evict(&scene, "h-r-1", c->reason);
        if (late) {
            release(&scene, "h-r-1");
        }
        assert_int_equal(advance(&scene).closed, c->withdrawal != NULL);
        assert_true(text_is(jx_str(scene.record, "withdrawal.reason"), c->withdrawal));
        assert_int_equal(jx_true(scene.record, "placements.h-r-0.withdraw"), c->withdrawal != NULL);
        release(&scene, "h-r-1");
        advance(&scene);
        assert_null(jx_get(scene.record, "placements.h-r-1"));
        assert_int_equal(jx_int(scene.record, "backoff.count", 0), c->backoffs);
    }
}

static void the_gate_opens_when_all_have_left_and_the_backoff_is_over(UNUSED void **state)
{
    AUTO_SCENE scene = {0};
    scene_begin(&scene, THREE);
    evict(&scene, "h-r-0", "CopyRefused");
    struct gate gate = advance(&scene);
    assert_contains(gate.message, "Backing off until 1970-01-01T00:01:00Z. Part h-r-0 could not run");
    scene.wall_ms = gate.opens_wall_ms;
    for (size_t i = 0; i < scene.layout.count; i++) {
        assert_true(advance(&scene).closed);
        evict(&scene, scene.layout.parts[i].name, "BelowMinAvailable");
        release(&scene, scene.layout.parts[i].name);
    }
    assert_false(advance(&scene).closed);
    assert_false(lifecycle_under_way(scene.record));
    assert_int_equal(jx_int(scene.record, "backoff.count", 0), 1);
}

static void a_result_is_final_and_counts_toward_the_minimum(UNUSED void **state)
{
    AUTO_SCENE scene = {0};
    scene_begin(&scene, TWO_OF_THREE);
    jx_set(scene.observed, "h-r-0", from_yaml("{state: {phase: Completed}, succeeded: 1, terminating: 1}"));
    advance(&scene);
    jx_set(scene.observed, "h-r-0.state.phase", jx_text("Failed"));
    json_object_del(scene.workloads, "h-r-0");
    evict(&scene, "h-r-1", "StartDeadline");
    assert_false(advance(&scene).closed);
    assert_json(
        jx_get(scene.record, "results"),
        "{h-r-0: {state: {phase: Completed, lastTransitionTime: '1970-01-01T00:00:00Z'}, succeeded: 1}}");
    assert_json(jx_get(scene.record, "placements.h-r-0"), "{worker: x}");
}

static void a_placement_is_not_spent_on_a_new_workload(UNUSED void **state)
{
    AUTO_SCENE scene = {0};
    scene_begin(&scene, TWO_OF_THREE);
    jx_set(scene.workloads, "h-r-1.metadata.uid", jx_text("new"));
    assert_null(lifecycle_placement(scene.record, "h-r-1", jx_get(scene.workloads, "h-r-1")));
    advance(&scene);
    assert_null(jx_get(scene.record, "placements.h-r-1"));
}

static void the_last_attempts_eviction_is_no_setback(UNUSED void **state)
{
    AUTO_SCENE scene = {0};
    scene_begin(&scene, THREE);
    evict(&scene, "h-r-1", "StartDeadline");
    release(&scene, "h-r-1");
    jx_set(scene.record, "placements.h-r-1.attempt", jx_text("b-1"));
    assert_false(advance(&scene).closed);
    assert_json(jx_get(scene.record, "placements.h-r-1"), "{attempt: b-1, worker: y}");
}

static void a_removed_part_is_no_setback(UNUSED void **state)
{
    AUTO_SCENE scene = {0};
    scene_begin(&scene, ONE_JOB("replicas: 2", TASK("w", 1, 1)));
    json_object_del(scene.workloads, "h-r-2");
    assert_false(advance(&scene).closed);
    assert_json(scene.record,
                "{placements: {h-r-0: {attempt: a-0, worker: x}, h-r-1: {attempt: b-0, worker: y}}}");
}

static void a_late_part_is_like_any_other_once_it_has_run(UNUSED void **state)
{
    AUTO_SCENE scene = {0};
    scene_begin(&scene, THREE);
    jx_set(scene.record, "placements.h-r-0.late", json_true());
    jx_set(scene.created, "h-r-0", json_true());
    advance(&scene);
    assert_true(jx_true(scene.record, "placements.h-r-0.late"));
    condition_set(jx_get(scene.workloads, "h-r-0.status"), "PodsReady", true, "Started", "", 0);
    advance(&scene);
    assert_null(jx_get(scene.record, "placements.h-r-0.late"));
}

static void an_elastic_group_restarts_once_too_few_remain(UNUSED void **state)
{
    AUTO_SCENE scene = {0};
    scene_begin(&scene, TORCH_GROUP TWO_OF_THREE);
    evict(&scene, "h-r-1", "WorkerDraining");
    assert_false(advance(&scene).closed);
    evict(&scene, "h-r-2", "WorkerDraining");
    advance(&scene);
    assert_true(jx_true(scene.record, "placements.h-r-0.withdraw"));
}

static void a_part_outside_the_group_runs_on(UNUSED void **state)
{
    AUTO_SCENE scene = {0};
    scene_begin(&scene, "plugins: {pytorch: ['--rdzv-endpoint=a:1', --tasks=w]}, replicatedJobs: ["
                        "{name: r, replicas: 3, templateSpec: {tasks: [" TASK(
                            "w", 1, 1) "]}}, "
                                       "{name: store, templateSpec: {tasks: [" TASK("s", 1, 0) "]}}]");
    jx_set(scene.workloads, "h-store-0.metadata.uid", jx_text("d"));
    jx_set(scene.record, "placements.h-store-0.attempt", jx_text("d-0"));
    evict(&scene, "h-r-1", "WorkerDraining");
    advance(&scene);
    assert_json(jx_get(scene.record, "placements.h-store-0"), "{attempt: d-0}");
    assert_true(jx_true(scene.record, "placements.h-r-2.withdraw"));
}

static void fail_first_member(struct scene *scene)
{
    scene_begin(scene, TORCH_GROUP THREE);
    jx_set(scene->observed, "h-r-0", from_yaml("{state: {phase: Failed}}"));
}

static void a_failure_in_a_whole_group_is_a_result(UNUSED void **state)
{
    AUTO_SCENE scene = {0};
    fail_first_member(&scene);
    scene.failures_wait = true;
    advance(&scene);
    assert_null(jx_get(scene.record, "results"));
    scene.failures_wait = false;
    assert_true(advance(&scene).closed);
    assert_string_equal(jx_str(scene.record, "results.h-r-0.state.phase"), "Failed");
}

static void a_failure_beside_an_evicted_or_silent_member_is_none(UNUSED void **state)
{
    for (int silent = 0; silent <= 1; silent++) {
        AUTO_SCENE scene = {0};
        fail_first_member(&scene);
        if (silent) {
            jx_set(scene.silent, "h-r-1", jx_text("y"));
        } else {
            evict(&scene, "h-r-1", "CopyLost");
        }
        advance(&scene);
        assert_null(jx_get(scene.record, "results"));
        assert_true(jx_true(scene.record, "placements.h-r-2.withdraw"));
        assert_false(
            lifecycle_takes_failure(scene.record, &scene.layout.parts[0], jx_get(scene.workloads, "h-r-0")));
    }
}

static void a_member_cannot_start_anew_once_another_has_completed(UNUSED void **state)
{
    AUTO_SCENE scene = {0};
    scene_begin(&scene, TORCH_GROUP THREE);
    jx_set(scene.observed, "h-r-0", from_yaml("{state: {phase: Completed}}"));
    evict(&scene, "h-r-1", "WorkerDraining");
    advance(&scene);
    assert_null(jx_get(scene.record, "results.h-r-1"));
    release(&scene, "h-r-1");
    assert_true(advance(&scene).closed);
    assert_string_equal(jx_str(scene.record, "results.h-r-1.state.reason"), "GroupEnded");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gate_opens_when_all_have_left_and_the_backoff_is_over),
        cmocka_unit_test(a_result_is_final_and_counts_toward_the_minimum),
        cmocka_unit_test(a_placement_is_not_spent_on_a_new_workload),
        cmocka_unit_test(the_last_attempts_eviction_is_no_setback),
        cmocka_unit_test(a_removed_part_is_no_setback),
        cmocka_unit_test(a_late_part_is_like_any_other_once_it_has_run),
        cmocka_unit_test(an_elastic_group_restarts_once_too_few_remain),
        cmocka_unit_test(a_part_outside_the_group_runs_on),
        cmocka_unit_test(a_failure_in_a_whole_group_is_a_result),
        cmocka_unit_test(a_failure_beside_an_evicted_or_silent_member_is_none),
        cmocka_unit_test(a_member_cannot_start_anew_once_another_has_completed),
    };
    return RUN_CASES(setbacks, check_setback) + cmocka_run_group_tests(tests, NULL, NULL);
}
