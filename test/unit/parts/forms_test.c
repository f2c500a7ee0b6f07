#include "test/unit/parts/samples.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/abilities.h"
#include "manager/hyperjob/parts/forms.h"
#include "manager/hyperjob/parts/torch.h"

#define MASTER_AND_WORKERS                                                                                   \
    ONE_JOB("replicas: 2, splitPolicy: {accelerators: 40}", TASK("m", 1, 0) "," TASK("w", 4, 8))
#define PLAIN "[]"
#define VOLCANO "[" ABILITY_VOLCANO_JOBS "]"

static json_t *copy_of(const struct hyperjob *hyperjob, size_t index, const char *abilities_yaml,
                       const json_t *existing)
{
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    json_auto_t *abilities = from_yaml(abilities_yaml);
    json_auto_t *infos = from_yaml("{w: {nodeSelector: {pool: a}}}");
    struct copy_options options = {.name = "h",
                                   .origin = "o",
                                   .job_uid = "u1",
                                   .attempt = "w-0",
                                   .infos = infos,
                                   .abilities = abilities};
    struct error err = {0};
    AUTO_REPORT *shown = copy_report_read(json_pack("{so*}", "objects", jx_ref(existing)));
    json_t *objects =
        form_copy(&layout, &layout.parts[index], &(struct part_site){"east", "west"}, shown, &options, &err);
    assert_string_equal(err.message, "");
    return objects;
}

static json_t *variables_of(const json_t *pod_holder)
{
    json_t *variables = json_object();
    JX_EACH (jx_get(pod_holder, "template.spec.containers.0.env"), variable) {
        json_t *value =
            jx_get(variable, jx_get(variable, "value") ? "value" : "valueFrom.fieldRef.fieldPath");
        json_object_set(variables, jx_str(variable, "name"), value);
    }
    return variables;
}

static void a_part_is_one_volcano_job_where_volcano_is(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(MASTER_AND_WORKERS, "m");
    json_auto_t *objects = copy_of(hyperjob, 1, VOLCANO, NULL);
    assert_int_equal(json_array_size(objects), 1);
    const json_t *job = json_array_get(objects, 0);
    assert_string_equal(jx_str(job, "apiVersion"), VOLCANO_JOB_API);
    assert_string_equal(object_name(job), "h-r-1");
    assert_string_equal(object_label(job, LABEL_HYPERJOB), "h");
    assert_string_equal(object_label(job, LABEL_REPLICATED_JOB), "r");
    assert_non_null(object_label(job, LABEL_TEMPLATE_HASH));
    assert_int_equal(json_array_size(jx_get(job, "spec.tasks")), 1);
    assert_int_equal(jx_int(job, "spec.tasks.0.replicas", 0), 2);
    assert_json(jx_get(job, "spec.tasks.0.template.spec.nodeSelector"), "{pool: a}");
    assert_string_equal(object_label(jx_get(job, "spec.tasks.0.template"), LABEL_ATTEMPT), "w-0");
}

static void elsewhere_each_task_is_an_indexed_job(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(MASTER_AND_WORKERS, "m");
    jx_set(hyperjob->object, "spec.replicatedJobs.0.templateSpec.priorityClassName", jx_text("high"));
    json_auto_t *objects = copy_of(hyperjob, 0, PLAIN, NULL);
    assert_int_equal(json_array_size(objects), 2);
    assert_string_equal(jx_str(objects, "0.metadata.name"), "h-r-0-m");
    const json_t *job = json_array_get(objects, 1);
    assert_string_equal(object_name(job), "h-r-0-w");
    assert_string_equal(jx_str(job, "spec.completionMode"), "Indexed");
    assert_int_equal(jx_int(job, "spec.completions", 0), 3);
    assert_int_equal(jx_int(job, "spec.parallelism", 0), 3);
    assert_int_equal(jx_int(job, "spec.backoffLimitPerIndex", -1), 0);
    assert_string_equal(jx_str(job, "spec.template.spec.priorityClassName"), "high");
    assert_json(jx_get(job, "spec.template.spec.nodeSelector"), "{pool: a}");
    assert_string_equal(object_label(jx_get(job, "spec.template"), LABEL_POD_SET), "w");
}

static void a_copy_keeps_its_form_when_volcano_arrives(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(MASTER_AND_WORKERS, "m");
    json_auto_t *existing = from_yaml("[{apiVersion: batch/v1, kind: Job, name: h-r-0-m}]");
    json_auto_t *objects = copy_of(hyperjob, 0, VOLCANO, existing);
    assert_string_equal(jx_str(objects, "1.metadata.name"), "h-r-0-w");
}

static void the_tasks_of_a_part_share_one_gang(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(MASTER_AND_WORKERS, "m");
    object_set_annotation(hyperjob->object, ANNOTATION_GANG_SCHEDULER, "coscheduling");
    json_auto_t *objects = copy_of(hyperjob, 0, "['gang:coscheduling']", NULL);
    assert_int_equal(json_array_size(objects), 3);
    assert_string_equal(jx_str(objects, "0.kind"), "PodGroup");
    assert_true(text_starts(jx_str(objects, "0.metadata.name"), "h-r-0-"));
    assert_int_equal(jx_int(objects, "0.spec.minMember", 0), 4);
}

static void only_some_fields_need_volcano(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(MASTER_AND_WORKERS, NULL);
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    AUTO_NEEDS needs = {0};
    assert_true(form_needs(&layout, &layout.parts[0], &needs, NULL));
    assert_int_equal(needs.count, 0);
    json_t *template = jx_get(hyperjob->object, "spec.replicatedJobs.0.templateSpec");
    jx_set(template, "plugins", from_yaml("{svc: []}"));
    jx_set(template, "tasks.0.policies", from_yaml("[{event: TaskCompleted, action: CompleteJob}]"));
    jx_set(template, "tasks.1.dependsOn", from_yaml("{name: [m]}"));
    assert_true(form_needs(&layout, &layout.parts[0], &needs, NULL));
    AUTO_BUFFER text = {0};
    needs_describe(&needs, &text);
    assert_string_equal(
        text.data, "Volcano, which it needs for policies, dependsOn, plugins: " ABILITY_VOLCANO_JOBS "\n");
}

static void env_tells_each_pod_its_place(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read("plugins: {env: []}, " MASTER_AND_WORKERS, "m");
    json_auto_t *first = copy_of(hyperjob, 0, PLAIN, NULL);
    json_auto_t *master = variables_of(jx_get(first, "0.spec"));
    assert_json(master,
                "{DAVIT_PART_INDEX: '0', DAVIT_PART_COUNT: '2', DAVIT_CLUSTER: east, DAVIT_POD_INDEX: '3', "
                "DAVIT_POD_INDEX_BASE: '0', DAVIT_RANK_OFFSET: '0', DAVIT_WORLD_SIZE: '6'}");
    json_auto_t *indexed = variables_of(jx_get(first, "1.spec"));
    assert_string_equal(jx_str(indexed, "DAVIT_POD_INDEX"),
                        "metadata.annotations['batch.kubernetes.io/job-completion-index']");
    json_auto_t *second = copy_of(hyperjob, 1, VOLCANO, NULL);
    json_auto_t *worker = variables_of(jx_get(second, "0.spec.tasks.0"));
    assert_json(worker, "{DAVIT_PART_INDEX: '1', DAVIT_PART_COUNT: '2', DAVIT_CLUSTER: east, "
                        "DAVIT_POD_INDEX: \"metadata.annotations['volcano.sh/task-index']\", "
                        "DAVIT_POD_INDEX_BASE: '0', DAVIT_RANK_OFFSET: '4', DAVIT_WORLD_SIZE: '6'}");
}

static void a_second_task_of_several_pods_gets_a_base(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob =
        sample_read("plugins: {env: []}, " ONE_JOB("replicas: 1", TASK("a", 2, 0) "," TASK("b", 3, 1)), NULL);
    json_auto_t *objects = copy_of(hyperjob, 0, PLAIN, NULL);
    json_auto_t *variables = variables_of(jx_get(objects, "1.spec"));
    assert_string_equal(jx_str(variables, "DAVIT_POD_INDEX_BASE"), "2");
}

#define TORCH "plugins: {pytorch: ['--rdzv-endpoint=meet:29400', --tasks=w]}, "

static void pytorch_forms_one_group_over_all_parts(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(TORCH MASTER_AND_WORKERS, "m");
    json_auto_t *objects = copy_of(hyperjob, 0, PLAIN, NULL);
    assert_null(jx_get(objects, "0.spec.template.spec.containers.0.env"));
    json_auto_t *variables = variables_of(jx_get(objects, "1.spec"));
    assert_json(variables, "{PET_NNODES: '5', PET_NPROC_PER_NODE: '8', PET_RDZV_BACKEND: c10d, "
                           "PET_RDZV_ENDPOINT: 'meet:29400', PET_RDZV_ID: u1, PET_LOCAL_ADDR: status.podIP}");
}

static void pytorch_is_elastic_with_min_available_and_yields_to_the_container(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read("minAvailable: 1, " TORCH MASTER_AND_WORKERS, "m");
    jx_set(hyperjob->object, "spec.replicatedJobs.0.templateSpec.tasks.1.template.spec.containers.0.env",
           from_yaml("[{name: PET_NPROC_PER_NODE, value: gpu}]"));
    json_auto_t *objects = copy_of(hyperjob, 1, PLAIN, NULL);
    assert_int_equal(json_array_size(jx_get(objects, "0.spec.template.spec.containers.0.env")), 6);
    json_auto_t *variables = variables_of(jx_get(objects, "0.spec"));
    assert_string_equal(jx_str(variables, "PET_NNODES"), "2:5");
    assert_string_equal(jx_str(variables, "PET_NPROC_PER_NODE"), "gpu");
}

#define STATIC "plugins: {pytorch: ['--rdzv-endpoint=meet:29400', --rdzv-backend=static]}, "
#define TASK_INDEX "metadata.annotations['volcano.sh/task-index']"

static void static_ranks_follow_parts_and_tasks(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob =
        sample_read(STATIC ONE_JOB("replicas: 2", TASK("w", 3, 1) "," TASK("m", 1, 1)), NULL);
    static const char *const ranks[] = {TASK_INDEX, "3", NULL, "7"};
    static const char *const offsets[] = {"0", "3", "4", "7"};
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        json_auto_t *objects = copy_of(hyperjob, i / 2, VOLCANO, NULL);
        json_auto_t *variables = variables_of(json_array_get(jx_get(objects, "0.spec.tasks"), i % 2));
        assert_true(text_is(jx_str(variables, "PET_NODE_RANK"), ranks[i]));
        assert_string_equal(jx_str(variables, "DAVIT_NODE_OFFSET"), offsets[i]);
        assert_string_equal(jx_str(variables, "DAVIT_NODE_INDEX"), TASK_INDEX);
    }
}

static void a_shell_adds_up_the_rank_only_where_that_is_safe_and_needed(UNUSED void **state)
{
    static const struct {
        const char *container;
        bool wrapped;
        bool unranked;
    } cases[] = {
        {"{command: [torchrun, train.py]}", true},
        {"{command: [python], args: [-m, torch.distributed.run]}", true},
        {"{command: [/bin/bash, -c, ./train]}", true},
        {"{command: [sh, -c, 'torchrun --node-rank=$R train.py']}"},
        {"{command: [torchrun], env: [{name: PET_NODE_RANK, value: '1'}]}"},
        {"{command: [/exporter]}", false, true},
        {"{args: [torchrun]}", false, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_HYPERJOB *hyperjob = sample_read(STATIC ONE_JOB("replicas: 2", TASK("w", 2, 1)), NULL);
        json_auto_t *given = from_yaml(cases[i].container);
        jx_merge(
            jx_get(hyperjob->object, "spec.replicatedJobs.0.templateSpec.tasks.0.template.spec.containers.0"),
            given);
        json_auto_t *objects = copy_of(hyperjob, 1, PLAIN, NULL);
        const json_t *container = jx_get(objects, "0.spec.template.spec.containers.0");
        assert_int_equal(!jx_same_at(container, given, "command"), cases[i].wrapped);
        AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
        assert_int_equal(torch_unranked_task(&layout) != NULL, cases[i].unranked);
    }
}

static void the_endpoint_can_name_the_first_pod_and_its_worker(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(
        "plugins: {pytorch: ['--rdzv-endpoint={pod}.ranks.{worker}:1', --tasks=w]}, " MASTER_AND_WORKERS,
        "m");
    json_auto_t *second = copy_of(hyperjob, 1, PLAIN, NULL);
    json_auto_t *variables = variables_of(jx_get(second, "0.spec"));
    assert_string_equal(jx_str(variables, "PET_RDZV_ENDPOINT"), "h-r-0-w-0.ranks.west:1");
    json_auto_t *first = copy_of(hyperjob, 0, VOLCANO, NULL);
    assert_json(jx_get(first, "0.spec.plugins"),
                "{svc: [--disable-network-policy=true, --inject-hosts-env=false]}");
}

static void dependencies_are_found_in_more_tasks_than_one_job_may_have(UNUSED void **state)
{
    enum {
        JOBS = HYPERJOB_MAX_TASKS + 1
    };
    AUTO_BUFFER jobs = {0};
    for (int i = 0; i < JOBS; i++) {
        buffer_join(&jobs, ", ",
                    "{name: r%d, templateSpec: {tasks: [{name: t, replicas: 1, template: {spec: {containers: "
                    "[{name: c, image: i, envFrom: [{configMapRef: {name: all}}, {secretRef: {name: s%d}}]}]"
                    "}}}]}}",
                    i, i);
    }
    AUTO_FREE char *spec = xasprintf("replicatedJobs: [%s]", buffer_text(&jobs));
    AUTO_HYPERJOB *hyperjob = sample_read(spec, NULL);
    json_auto_t *dependencies = form_dependencies(hyperjob);
    assert_int_equal(json_array_size(dependencies), 1 + JOBS);
    assert_json(json_array_get(dependencies, JOBS),
                "{kind: Secret, resource: secrets, name: s18, optional: false}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_part_is_one_volcano_job_where_volcano_is),
        cmocka_unit_test(elsewhere_each_task_is_an_indexed_job),
        cmocka_unit_test(a_copy_keeps_its_form_when_volcano_arrives),
        cmocka_unit_test(the_tasks_of_a_part_share_one_gang),
        cmocka_unit_test(dependencies_are_found_in_more_tasks_than_one_job_may_have),
        cmocka_unit_test(only_some_fields_need_volcano),
        cmocka_unit_test(env_tells_each_pod_its_place),
        cmocka_unit_test(a_second_task_of_several_pods_gets_a_base),
        cmocka_unit_test(pytorch_forms_one_group_over_all_parts),
        cmocka_unit_test(pytorch_is_elastic_with_min_available_and_yields_to_the_container),
        cmocka_unit_test(static_ranks_follow_parts_and_tasks),
        cmocka_unit_test(a_shell_adds_up_the_rank_only_where_that_is_safe_and_needed),
        cmocka_unit_test(the_endpoint_can_name_the_first_pod_and_its_worker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
