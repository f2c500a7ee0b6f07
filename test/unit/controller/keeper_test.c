#include "test/unit/check.h"

#include "common/controller/keeper.h"
#include "test/unit/observer/scripted_api.h"

#define ROLES "/apis/rbac.authorization.k8s.io/v1/clusterroles"
#define THINGS "/apis/a/v1/things"
#define ROLE "{metadata: {name: " ANCHOR_ROLE ", uid: role, resourceVersion: '%d'}}"
#define THING "{metadata: {name: t, resourceVersion: '%d', %s}, spec: 1}"
#define OWNED "ownerReferences: [{uid: role}]"
#define ANNOTATED "annotations: {a: b, other: c}"

static struct scripted_api api;
static struct anchor *anchor;
static struct keeper *keeper;

/* The scripted server answers a write with an unrelated object, so only the watch says what is stored. */
static int set_up(UNUSED void **state)
{
    scripted_init(&api);
    anchor = anchor_new(&api.api, &api.clock.clock);
    keeper = keeper_new(&api.api, &api.clock.clock, anchor, "a/v1", "things", NULL, "t");
    manual_clock_advance(&api.clock, 0);
    scripted_event(&api, ROLES, KUBE_PUT, ROLE, 2);
    scripted_event(&api, THINGS, KUBE_PUT, THING, 2, OWNED ", " ANNOTATED);
    keeper_want(keeper, from_yaml("{metadata: {name: t, annotations: {a: b}}, spec: 1}"));
    manual_clock_advance(&api.clock, 0);
    assert_int_equal(json_array_size(api.requests), 0);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    keeper_free(keeper);
    anchor_free(anchor);
    scripted_clear(&api);
    return 0;
}

static const json_t *next_write(void)
{
    manual_clock_advance(&api.clock, 0);
    assert_int_equal(json_array_size(api.requests), 1);
    return jx_get(api.requests, "0.body");
}

static void a_missing_annotation_is_put_back(UNUSED void **state)
{
    scripted_event(&api, THINGS, KUBE_PUT, THING, 3, OWNED);
    assert_json(jx_get(next_write(), "metadata.annotations"), "{a: b}");
}

static void a_missing_owner_is_put_back(UNUSED void **state)
{
    scripted_event(&api, THINGS, KUBE_PUT, THING, 3, ANNOTATED);
    assert_string_equal(jx_str(next_write(), "metadata.ownerReferences.0.uid"), "role");
}

static void what_is_put_back_during_an_uninstall_is_still_collected(UNUSED void **state)
{
    scripted_event(&api, ROLES, KUBE_DELETE, ROLE, 3);
    scripted_event(&api, THINGS, KUBE_DELETE, THING, 3, OWNED);
    assert_string_equal(jx_str(next_write(), "metadata.ownerReferences.0.uid"), "role");
}

static void a_manager_that_outlives_the_role_does_without_it(UNUSED void **state)
{
    scripted_event(&api, ROLES, KUBE_DELETE, ROLE, 3);
    manual_clock_advance(&api.clock, 60000);
    scripted_event(&api, THINGS, KUBE_DELETE, THING, 3, OWNED);
    assert_null(jx_get(next_write(), "metadata.ownerReferences"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_missing_annotation_is_put_back, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_missing_owner_is_put_back, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_is_put_back_during_an_uninstall_is_still_collected, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_manager_that_outlives_the_role_does_without_it, set_up, tear_down)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
