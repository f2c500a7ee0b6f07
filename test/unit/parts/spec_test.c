#include "test/unit/parts/samples.h"

#include "manager/hyperjob/parts/naming.h"

#define W TASK("w", 4, 8)
#define TEMPLATE(fields) "replicatedJobs: [{name: r, templateSpec: {" fields ", tasks: [" W "]}}]"
#define TWO_JOBS(a, task_a, b, task_b)                                                                       \
    "replicatedJobs: [{name: " a ", replicas: 2, templateSpec: {tasks: [" task_a "]}}, {name: " b            \
    ", templateSpec: {tasks: [" task_b "]}}]"

static const struct refusal {
    const char *name;
    const char *spec;
    const char *message;
    const char *once_tasks;
} refusals[] = {
    {"no replicatedJobs", "replicatedJobs: []", "spec.replicatedJobs: must list 1 to 256"},
    {"negative replicas", ONE_JOB("replicas: -1", W), "replicatedJobs[0]: replicas: must be a whole number"},
    {"absurd replicas", ONE_JOB("replicas: 2000000000", W), "from 0 to 256, not 2000000000"},
    {"absurd pods in a task", ONE_JOB("replicas: 1", TASK("w", 2000000000, 1)), "tasks[0]: replicas:"},
    {"absurd pods in all", ONE_JOB("replicas: 200", TASK("w", 1000, 1)), "200000 pods in all"},
    {"absurd total", ONE_JOB("splitPolicy: {accelerators: 800000000}", W), "would take 100000000 pods"},
    {"overflowing total", ONE_JOB("splitPolicy: {accelerators: 9223372036854775807}", W),
     "accelerators: must"},
    {"overflowing request", ONE_JOB("splitPolicy: {}", TASK("w", 9, 9E)), "asks for more than"},
    {"no pods", ONE_JOB("replicas: 1", TASK("w", 0, 1)), "no task has pods"},
    {"no tasks", ONE_JOB("replicas: 1", ""), "tasks: must list 1 to 18"},
    {"no container", ONE_JOB("replicas: 1", "{replicas: 1}"), "template.spec: needs a container"},
    {"a repeated task", ONE_JOB("replicas: 1", W "," W), "tasks[1]: name: \"w\" must be unique"},
    {"a repeated replicatedJob", TWO_JOBS("a", W, "a", W), "\"a\" is used twice"},
    {"a bad replicatedJob name", TWO_JOBS("A_", W, "b", W), "must be lower-case"},
    {"names that collide", TWO_JOBS("a", TASK("0-x", 1, 1), "a-1", TASK("x", 1, 1)), "named h-a-1-0-x"},
    {"a pod name one too long",
     ONE_JOB("replicas: 1", TASK("a-task-name-that-is-just-long-enough-for-pod-index-nine", 11, 1)),
     "by 1 in all"},
    {"minAvailable above the parts", "minAvailable: 3, " ONE_JOB("replicas: 2", W), "counts parts, not pods"},
    {"minAvailable of 0", "minAvailable: 0, " ONE_JOB("replicas: 2", W), "spec: minAvailable: must"},
    {"maxDomains of 0", "maxDomains: 0, " ONE_JOB("replicas: 2", W), "spec: maxDomains: must"},
    {"a template minimum above its pods", TEMPLATE("minAvailable: 5"), "from 0 to 4, not 5"},
    {"a policy without a cause", TEMPLATE("policies: [{action: AbortJob}]"), "policies[0]"},
    {"an unknown Volcano plugin", TEMPLATE("plugins: {nope: []}"), "Volcano has env,"},
    {"a volume without a claim", TEMPLATE("volumes: [{mountPath: /a}]"), "volumes[0]"},
    {"an unknown dependency",
     ONE_JOB("replicas: 1", "{name: a, replicas: 1, dependsOn: {name: [b]}, " POD(1) "}"),
     "names a missing task"},
    {"an unknown placeholder",
     "plugins: {pytorch: ['--rdzv-endpoint={host}:1']}, " ONE_JOB("replicas: 1", TASK("w", 1, 1)),
     "are {pod} and {worker}"},
    {"a worker's name that may be unknown",
     "minAvailable: 1, plugins: {pytorch: ['--rdzv-endpoint={worker}:1']}, " ONE_JOB("replicas: 2",
                                                                                     TASK("w", 1, 1)),
     "remove spec.minAvailable"},
    {"a cycle", ONE_JOB("replicas: 1", "{name: a, replicas: 1, dependsOn: {name: [a]}, " POD(1) "}"),
     "cycle"},
    {"a total that cuts a pod", ONE_JOB("replicas: 2, splitPolicy: {accelerators: 100}", W),
     "nearest totals that work are 96 and 104"},
    {"a total too small for the parts", ONE_JOB("replicas: 3, splitPolicy: {accelerators: 16}", W),
     "nearest total that works is 24"},
    {"an automatic total that cuts a pod", ONE_JOB("splitPolicy: {mode: auto, accelerators: 7}", W),
     "nearest total that works is 8"},
    {"other tasks count toward the total",
     ONE_JOB("replicas: 2, splitPolicy: {accelerators: 64}", W "," TASK("m", 1, 1)), "are 58 and 66"},
    {"an accelerator no task asks", ONE_JOB("splitPolicy: {acceleratorType: amd.com/gpu}", W),
     "no task asks for amd.com/gpu"},
    {"no accelerator to infer", ONE_JOB("splitPolicy: {}", TASK("w", 1, 0)), "name the resource"},
    {"an unknown mode", ONE_JOB("splitPolicy: {mode: best}", W), "static or auto"},
    {"a once-task that is missing", ONE_JOB("replicas: 1", W), "has a task \"m\"", "m"},
    {"a once-task that stretches", ONE_JOB("splitPolicy: {}", W "," TASK("m", 1, 0)), "stretches over all",
     "w"},
    {"only once-tasks", ONE_JOB("replicas: 2", W), "no pods for part 1", "w"},
    {"an unknown plugin", "plugins: {mpi: []}, " ONE_JOB("replicas: 1", W),
     "known plugins are env and pytorch"},
    {"pytorch without an address", "plugins: {pytorch: []}, " ONE_JOB("replicas: 1", W),
     "needs --rdzv-endpoint"},
    {"pytorch without a port", "plugins: {pytorch: [--rdzv-endpoint=a]}, " ONE_JOB("replicas: 1", W),
     "HOST:PORT"},
    {"pytorch with an unknown option", "plugins: {pytorch: [--x=1]}, " ONE_JOB("replicas: 1", W),
     "\"--x=1\" is unknown"},
};

static void check_refusal(void **state)
{
    const struct refusal *c = *state;
    json_auto_t *object = sample_object(c->spec, c->once_tasks);
    struct error err = {0};
    assert_null(hyperjob_read(object, &err));
    assert_contains(err.message, c->message);
}

static void the_longest_name_is_accepted(UNUSED void **state)
{
    hyperjob_free(sample_read(
        ONE_JOB("replicas: 1", TASK("a-task-name-that-is-just-long-enough-for-pod-index-nine", 10, 1)),
        NULL));
}

static void omissions_are_defaulted(UNUSED void **state)
{
    json_auto_t *object = sample_object(ONE_JOB("replicas: 1", "{replicas: 1, " POD(2) "}"), NULL);
    hyperjob_default(object);
    assert_json(
        jx_get(object, "spec.replicatedJobs.0.templateSpec.tasks.0"),
        "{name: default0, replicas: 1, template: {spec: {restartPolicy: Never, containers: [{name: c, "
        "image: i, resources: {requests: {" GPU ": 2}, limits: {" GPU ": 2}}}]}}}");
}

static void names_collide_across_hyperjobs(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(TWO_JOBS("b-c", W, "d", W), NULL);
    json_auto_t *other = sample_object(TWO_JOBS("c", TASK("x", 1, 1), "e", W), NULL);
    naming_trim(other);
    struct error err = {0};
    jx_set(other, "metadata.name", jx_text("h-x"));
    assert_true(naming_check_against(hyperjob, other, &err));
    jx_set(other, "metadata.name", jx_text("h-b"));
    assert_false(naming_check_against(hyperjob, other, &err));
    assert_contains(err.message, "named h-b-c-0, and so would \"c\" of HyperJob h-b");
}

/* Whatever stands in place of one value, reading gives a HyperJob or a message. */
static void mangle(const json_t *root, json_t *parent)
{
    json_auto_t *strays = from_yaml("[null, -1, 0, 1.5, '', x, [], [1], {}, {name: 1}, 9223372036854775807]");
    JX_EACH (parent, item) {
        mangle(root, item);
    }
    JX_EACH_KEY (parent, key, value) {
        json_auto_t *kept = json_incref(value);
        JX_EACH (strays, stray) {
            json_object_set(parent, key, stray);
            struct error err = {0};
            AUTO_HYPERJOB *hyperjob = hyperjob_read(root, &err);
            assert_true(hyperjob || err.message[0]);
            AUTO_LAYOUT layout = hyperjob ? layout_make(hyperjob, NULL) : (struct layout){0};
            for (size_t i = 0; i < layout.count; i++) {
                json_decref(part_template(&layout.parts[i]));
            }
        }
        json_object_set(parent, key, kept);
        mangle(root, kept);
    }
}

static void values_of_the_wrong_type_crash_nothing(UNUSED void **state)
{
    json_auto_t *object = sample_object(
        "minAvailable: 1, plugins: {env: [], pytorch: ['--rdzv-endpoint=a:1']}, " ONE_JOB(
            "replicas: 2, clusterNames: [a], splitPolicy: {mode: static, accelerators: 64}",
            "{name: w, replicas: 4, minAvailable: 2, dependsOn: {name: [m]}, " POD(8) "}," TASK("m", 1, 0)),
        "m");
    mangle(object, object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_longest_name_is_accepted),
        cmocka_unit_test(omissions_are_defaulted),
        cmocka_unit_test(names_collide_across_hyperjobs),
        cmocka_unit_test(values_of_the_wrong_type_crash_nothing),
    };
    return RUN_CASES(refusals, check_refusal) + cmocka_run_group_tests(tests, NULL, NULL);
}
