#include "test/unit/parts/samples.h"

#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/hyperjob/parts/template.h"

#define W TASK("w", 4, 8)
#define AUTO_200 ONE_JOB("splitPolicy: {mode: auto, accelerators: 200}", W)

static const struct layout_case {
    const char *name;
    const char *spec;
    const char *want;
    const char *once_tasks;
    const char *splits;
} cases[] = {
    {"no policy repeats the template", ONE_JOB("replicas: 2", W), "{h-r-0: {w: 4}, h-r-1: {w: 4}}"},
    {"no replicas, no parts", ONE_JOB("replicas: 0, splitPolicy: {mode: auto, accelerators: 8}", W), "{}"},
    {"the total defaults to the template's times replicas", ONE_JOB("replicas: 2, splitPolicy: {}", W),
     "{h-r-0: {w: 4}, h-r-1: {w: 4}}"},
    {"early parts take the remainder", ONE_JOB("replicas: 3, splitPolicy: {accelerators: 200}", W),
     "{h-r-0: {w: 9}, h-r-1: {w: 8}, h-r-2: {w: 8}}"},
    {"other tasks stay in every part",
     ONE_JOB("replicas: 2, splitPolicy: {accelerators: 50}", TASK("m", 1, 1) "," W),
     "{h-r-0: {m: 1, w: 3}, h-r-1: {m: 1, w: 3}}"},
    {"a once-task counts toward part 0",
     ONE_JOB("replicas: 2, splitPolicy: {accelerators: 64}", TASK("m", 1, 8) "," W),
     "{h-r-0: {m: 1, w: 3}, h-r-1: {w: 4}}", "m"},
    {"once-tasks need no policy", ONE_JOB("replicas: 2", TASK("m", 1, 0) "," W),
     "{h-r-0: {m: 1, w: 4}, h-r-1: {w: 4}}", "m"},
    {"an automatic split starts uncut", AUTO_200, "{h-r: {w: 25}}"},
    {"a stored split gives the parts", AUTO_200, "{h-r-0: {w: 16}, h-r-1: {w: 9}}", NULL, "{r: [16, 9]}"},
    {"a split that does not add up is not believed", AUTO_200, "{h-r: {w: 25}}", NULL, "{r: [16, 16]}"},
};

static void check_case(void **state)
{
    const struct layout_case *c = *state;
    AUTO_HYPERJOB *hyperjob = sample_read(c->spec, c->once_tasks);
    json_auto_t *splits = c->splits ? from_yaml(c->splits) : NULL;
    AUTO_LAYOUT layout = layout_make(hyperjob, splits);
    json_auto_t *got = json_object();
    for (size_t i = 0; i < layout.count; i++) {
        json_auto_t *pod_sets = part_pod_sets(&layout.parts[i]);
        JX_EACH (pod_sets, set) {
            json_object_set(jx_object(got, layout.parts[i].name), jx_str(set, "name"), jx_get(set, "count"));
        }
    }
    assert_json(got, c->want);
}

static void fractions_reach_the_workload_as_text(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(
        "replicatedJobs: [{name: r, replicas: 1, templateSpec: {tasks: [{name: w, replicas: 1, template: "
        "{spec: "
        "{overhead: {cpu: 0.25}, containers: [{name: c, image: i, resources: {limits: {cpu: 0.5}}}]}}}]}}]",
        NULL);
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    json_auto_t *pod_sets = part_pod_sets(&layout.parts[0]);
    assert_json(jx_get(pod_sets, "0.template.spec.overhead"), "{cpu: '0.25'}");
    assert_json(jx_get(pod_sets, "0.template.spec.containers.0.resources.limits"), "{cpu: '0.5'}");
}

static void the_jobs_priority_class_reaches_the_pod_sets(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(
        "replicatedJobs: [{name: r, templateSpec: {priorityClassName: high, tasks: [" TASK("w", 1, 0) "]}}]",
        NULL);
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    json_auto_t *pod_sets = part_pod_sets(&layout.parts[0]);
    assert_json(jx_get(pod_sets, "0.template.spec.priorityClassName"), "high");
}

static void minimums_scale_with_the_stretched_task(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(
        "replicatedJobs: [{name: r, replicas: 2, splitPolicy: {accelerators: 31}, templateSpec: "
        "{minAvailable: "
        "5, ttlSecondsAfterFinished: 1, tasks: [" TASK("m", 1, 0) ", {name: w, replicas: 8, minAvailable: 4, "
                                                                  "dependsOn: {name: [m]}, " POD(1) "}]}}]",
        "m");
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    json_auto_t *first = part_template(&layout.parts[0]);
    assert_int_equal(jx_int(first, "tasks.1.replicas", 0), 16);
    assert_int_equal(jx_int(first, "tasks.1.minAvailable", 0), 8);
    assert_int_equal(jx_int(first, "minAvailable", 0), 9);
    assert_json(jx_get(first, "tasks.1.dependsOn"), "{name: [m]}");
    assert_null(jx_get(first, "ttlSecondsAfterFinished"));
    json_auto_t *second = part_template(&layout.parts[1]);
    assert_int_equal(jx_int(second, "tasks.0.replicas", 0), 15);
    assert_int_equal(jx_int(second, "tasks.0.minAvailable", 0), 8);
    assert_int_equal(jx_int(second, "minAvailable", 0), 8);
    assert_null(jx_get(second, "tasks.0.dependsOn"));
}

static void both_restrictions_on_clusters_apply(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(ONE_JOB("clusterNames: [a, b]", W), NULL);
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    json_auto_t *named = part_clusters(&layout, &layout.parts[0]);
    assert_json(named, "[a, b]");
    object_set_annotation(hyperjob->object, ANNOTATION_CLUSTERS, "b,c");
    json_auto_t *both = part_clusters(&layout, &layout.parts[0]);
    assert_json(both, "[b]");
}

static int between(unsigned *seed, int least, int most)
{
    return least + rand_r(seed) % (most - least + 1);
}

static bool works(struct split_shape shape, int64_t total, int fewest, int most)
{
    shape.total = total;
    return split_most_pods(&shape, fewest, most) > 0;
}

static void nearest_totals_work_and_none_is_nearer(UNUSED void **state)
{
    for (unsigned run = 0, seed = 1; run < 20000; run++) {
        struct split_shape shape = {between(&seed, 1, 300), between(&seed, 1, 16), between(&seed, 0, 5),
                                    between(&seed, 0, 20)};
        int fewest = between(&seed, 1, 4);
        int most = fewest + between(&seed, 0, 3);
        if (works(shape, shape.total, fewest, most)) {
            continue;
        }
        struct split_totals nearest = split_nearest(&shape, fewest, most);
        assert_true(nearest.below < shape.total && shape.total < nearest.above);
        for (int64_t total = MAX(1, nearest.below); total <= nearest.above; total++) {
            assert_int_equal(works(shape, total, fewest, most),
                             total == nearest.below || total == nearest.above);
        }
    }
}

static int64_t template_gpus(const json_t *template)
{
    int64_t gpus = 0;
    JX_EACH (jx_get(template, "tasks"), task) {
        const json_t *requests = jx_get(task, "template.spec.containers.0.resources.requests");
        gpus += jx_int(task, "replicas", 0) * json_integer_value(json_object_get(requests, GPU));
        assert_in_range(template_task_minimum(task), 0, jx_int(task, "replicas", 0));
    }
    assert_in_range(template_minimum(template), 0, template_pods(template));
    return gpus;
}

static json_t *random_hyperjob(unsigned *seed, int total)
{
    json_t *object = sample_object(ONE_JOB("splitPolicy: {acceleratorType: " GPU "}",
                                           TASK("a", 1, 1) "," TASK("b", 1, 1) "," TASK("c", 1, 1)),
                                   between(seed, 0, 1) ? "a" : NULL);
    json_t *job = jx_get(object, "spec.replicatedJobs.0");
    jx_set(job, "replicas", json_integer(between(seed, 1, 6)));
    jx_set(job, "splitPolicy.accelerators", json_integer(total));
    JX_EACH (jx_get(job, "templateSpec.tasks"), task) {
        int replicas = between(seed, 1, 6);
        jx_set(task, "replicas", json_integer(replicas));
        jx_set(task, "minAvailable", between(seed, 0, 1) ? json_integer(between(seed, 0, replicas)) : NULL);
        json_object_set_new(jx_get(task, "template.spec.containers.0.resources.requests"), GPU,
                            json_integer(between(seed, 0, 4)));
    }
    jx_set(job, "templateSpec.minAvailable",
           json_integer(between(seed, 0, (int)template_pods(jx_get(job, "templateSpec")))));
    return object;
}

static void static_parts_add_up_and_are_as_equal_as_can_be(UNUSED void **state)
{
    int accepted = 0;
    for (unsigned run = 0, seed = 7; run < 2000; run++) {
        int total = between(&seed, 1, 200);
        json_auto_t *object = random_hyperjob(&seed, total);
        AUTO_HYPERJOB *hyperjob = hyperjob_read(object, NULL);
        if (!hyperjob) {
            continue;
        }
        accepted++;
        AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
        assert_int_equal(layout.count, hyperjob->jobs[0].replicas);
        int64_t sum = 0;
        int64_t smallest = INT64_MAX;
        int64_t largest_that_can_give = 0;
        for (size_t i = 0; i < layout.count; i++) {
            json_auto_t *template = part_template(&layout.parts[i]);
            int64_t gpus = template_gpus(template);
            assert_true(layout.parts[i].stretched_pods >= 1);
            sum += gpus;
            smallest = MIN(smallest, gpus);
            largest_that_can_give = MAX(largest_that_can_give, layout.parts[i].stretched_pods > 1 ? gpus : 0);
        }
        assert_int_equal(sum, total);
        /* Otherwise moving one pod would bring two parts closer. */
        assert_true(largest_that_can_give - smallest <= hyperjob->jobs[0].shape.per_pod);
    }
    assert_true(accepted > 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fractions_reach_the_workload_as_text),
        cmocka_unit_test(the_jobs_priority_class_reaches_the_pod_sets),
        cmocka_unit_test(minimums_scale_with_the_stretched_task),
        cmocka_unit_test(both_restrictions_on_clusters_apply),
        cmocka_unit_test(nearest_totals_work_and_none_is_nearer),
        cmocka_unit_test(static_parts_add_up_and_are_as_equal_as_can_be),
    };
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
