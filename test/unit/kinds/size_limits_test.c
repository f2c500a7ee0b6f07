#include "test/unit/check.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/kind.h"
#include "common/kinds/size_limits.h"

/* Each case repeats an item, with its number for each "#", at each of two places in a spec. */
static const struct limit_case {
    const char *name;
    const char *field; /* The place, with "@" for the items. */
    const char *item;
    int most; /* At each place. */
    const char *error;
} cases[] = {
    {"containers of a pod", "containers: [@]", "{}", 64,
     "spec.a.containers: has 65 containers; the limit is 64"},
    {"init containers", "initContainers: [@]", "{}", 64, "spec.a.initContainers: has 65 containers"},
    {"containers in all", "tasks: [@]", "{containers: [{}, {}]}", 256,
     "has 1028 containers in all; the limit is 1024"},
    {"tolerations", "tolerations: [@]", "{}", 64, "has 65 tolerations; the limit is 64"},
    {"components", "components: [@]", "{}", 64, "has 65 components; the limit is 64"},
    {"workers' names", "clusterNames: [@]", "w#", 128, "has 129 names; the limit is 128"},
    {"any other list of objects", "containers: [{ports: [@]}]", "{}", 1000,
     "spec.a.containers[0].ports: has 1001 items; the limit is 1000"},
    {"terms", "nodeSelectorTerms: [@]", "{}", 500,
     "spec.b.nodeSelectorTerms: has 1002 node affinity terms in all; the limit is 1000"},
    {"expressions and fields", "nodeSelectorTerms: [{matchFields: [@]}, {matchExpressions: [@]}]", "{}", 500,
     "has 2004 matchExpressions and matchFields"},
    {"values of expressions", "nodeSelectorTerms: [{matchExpressions: [{values: [@]}]}]", "v#", 2500,
     "has 5002 values of node affinity in all; the limit is 5000"},
    {"labels in a selector", "nodeSelector: {@}", "k#: v", 32, "has 33 different labels"},
    {"labels in affinity", "nodeSelectorTerms: [{matchExpressions: [@]}]", "{key: k#}", 32,
     "has 33 different labels"},
    {"resources", "resources: {requests: {@}, limits: {@}}", "r#: 1", 32,
     "has 33 different resources; the limit is 32"},
    {"amounts", "tasks: [@]", "{requests: {a: 1, b: 1, c: 1, d: 1}, limits: {a: 1, b: 1, c: 1, d: 1}}", 512,
     "has 8208 resource requests and limits in all; the limit is 8192"},
    {"patches", "runtimePatches: [@]", "{}", 16,
     "has 34 patches of a runtime's jobs in all; the limit is 32"},
    {"values of any sort", "args: [@]", "x", 5990, "the object: has 12001 JSON values"},
};

static void fill(struct buffer *text, const char *pattern, char mark, const char *filling)
{
    for (const char *at = pattern; *at; at++) {
        buffer_add(text, *at == mark ? filling : at, *at == mark ? strlen(filling) : 1);
    }
}

static json_t *object_with(const struct limit_case *c, int count)
{
    AUTO_BUFFER items = {0};
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *number = xasprintf("%d", i);
        fill(&items, c->item, '#', number);
        buffer_add(&items, ", ", 2);
    }
    AUTO_BUFFER place = {0};
    fill(&place, c->field, '@', items.data);
    AUTO_FREE char *text =
        xasprintf("{spec: {a: {%s}, b: {%s}, c: [1, 2, 3, 4, 5, 6, 7, 8, 9]}}", place.data, place.data);
    return from_yaml(text);
}

static void check_limit(void **state)
{
    const struct limit_case *c = *state;
    json_auto_t *within = object_with(c, c->most);
    json_auto_t *past = object_with(c, c->most + 1);
    json_auto_t *further = object_with(c, c->most + 40);
    struct error err = {0};
    assert_true(size_limits_check(within, NULL, &err));
    assert_false(size_limits_check(past, within, NULL));
    assert_false(size_limits_check(past, NULL, &err));
    assert_contains(err.message, c->error);

    json_auto_t *annotated = jx_clone(past);
    object_set_annotation(annotated, "note", "harmless");
    assert_true(size_limits_check(annotated, past, NULL));
    assert_true(size_limits_check(past, further, NULL));
    assert_false(size_limits_check(further, past, NULL));
}

static void a_list_in_an_annotation_is_limited(UNUSED void **state)
{
    json_auto_t *job = json_object();
    AUTO_BUFFER names = {0};
    struct error err = {0};
    for (int i = 1; i <= 129; i++) {
        buffer_join(&names, ",", "w%d", i);
        object_set_annotation(job, ANNOTATION_CLUSTERS, names.data);
        assert_int_equal(size_limits_check(job, NULL, &err), i <= 128);
    }
    assert_contains(err.message, ANNOTATION_CLUSTERS ": has 129 names");
}

static const json_t *find_runtime(void *runtime, UNUSED const char *kind, UNUSED const char *namespace,
                                  UNUSED const char *name)
{
    return runtime;
}

static void a_train_job_answers_for_its_runtime(UNUSED void **state)
{
    const struct job_kind *kind = kinds_find("trainer.kubeflow.org/v1alpha1", "TrainJob");
    json_auto_t *job = from_yaml("{spec: {runtimeRef: {kind: TrainingRuntime, name: big}}}");
    json_auto_t *runtime = object_with(&cases[0], 65);
    jx_set(runtime, "metadata.name", jx_text("big"));
    struct kind_lookup lookup = {find_runtime, runtime};
    struct error err = {0};
    assert_false(job_check_size(kind, job, NULL, &lookup, &err));
    assert_contains(err.message, "its runtime big: spec.a.containers: has 65 containers");
    assert_true(job_check_size(kind, job, job, &lookup, NULL));
}

static void bytes_are_those_of_the_compact_text(UNUSED void **state)
{
    static const char text[] =
        "{\"a\\n\":[1,-2.5,true,null,{},[],\"\",\"\\u0000\\u001f\\t\\\"\\\\/é\"],\"b\":{\"c\":\"d\"}}";
    json_auto_t *value = jx_parse(text, strlen(text), NULL);
    assert_int_equal(size_in_bytes(value), strlen(text));
    assert_int_equal(size_in_bytes(NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_list_in_an_annotation_is_limited),
                                       cmocka_unit_test(bytes_are_those_of_the_compact_text),
                                       cmocka_unit_test(a_train_job_answers_for_its_runtime)};
    return RUN_CASES(cases, check_limit) + cmocka_run_group_tests(tests, NULL, NULL);
}
