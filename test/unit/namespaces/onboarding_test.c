#include "manager/workers/namespaces/onboarding.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "test/unit/check.h"

#define ENFORCE POD_SECURITY_PREFIX "enforce"

static json_t *own_namespace(const char *level)
{
    json_t *own = from_yaml("{metadata: {name: team, labels: {team: a}, annotations: {note: b}}}");
    object_set_label(own, ENFORCE, level);
    return own;
}

static void queues_add_up_and_repeat_nothing(UNUSED void **state)
{
    json_auto_t *own = own_namespace(NULL);
    object_set_annotation(own, ANNOTATION_ONBOARDED, "unreadable");
    onboarding_add_queue(own, "a");
    onboarding_add_queue(own, "b");
    onboarding_add_queue(own, "a");
    assert_string_equal(object_annotation(own, ANNOTATION_ONBOARDED), "v1 a,b");
}

static void only_pod_security_labels_go_along(UNUSED void **state)
{
    json_auto_t *own = own_namespace("baseline");
    json_auto_t *made = onboarding_namespace(own, "here");
    assert_json(jx_get(made, "metadata.labels"), "{" ENFORCE ": baseline}");
    assert_null(object_annotation(made, "note"));
    assert_true(onboarding_made(made, "here"));
    assert_false(onboarding_made(made, "her"));
    assert_null(onboarding_patch(own, made, "here"));
}

static void labels_follow_until_the_worker_changes_them(UNUSED void **state)
{
    json_auto_t *own = own_namespace("baseline");
    json_auto_t *made = onboarding_namespace(own, "here");
    jx_set(made, "metadata.resourceVersion", json_string("7"));
    object_set_label(own, ENFORCE, NULL);
    assert_null(onboarding_patch(own, made, "elsewhere"));
    json_auto_t *patch = onboarding_patch(own, made, "here");
    assert_string_equal(jx_str(patch, "metadata.resourceVersion"), "7");
    jx_merge(made, patch);
    assert_null(object_label(made, ENFORCE));
    assert_null(onboarding_patch(own, made, "here"));

    object_set_label(made, ENFORCE, "restricted");
    assert_null(onboarding_patch(own, made, "here"));
}

static void a_workers_own_is_left_alone(UNUSED void **state)
{
    json_auto_t *own = own_namespace("privileged");
    json_auto_t *theirs = own_namespace(NULL);
    assert_null(onboarding_patch(own, theirs, "here"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(queues_add_up_and_repeat_nothing),
                                       cmocka_unit_test(only_pod_security_labels_go_along),
                                       cmocka_unit_test(labels_follow_until_the_worker_changes_them),
                                       cmocka_unit_test(a_workers_own_is_left_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
