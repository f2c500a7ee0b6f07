#include "common/kube/turns.h"

#include "test/unit/check.h"

static struct turns turns;
static struct turn noisy[100];
static struct turn quiet;
static struct turn lazy;

static int add_noisy_tenant(UNUSED void **state)
{
    for (size_t i = 0; i < COUNT_OF(noisy); i++) {
        turns_add(&turns, &noisy[i], "/apis/batch/v1/namespaces/noisy/jobs", false, 0);
    }
    return 0;
}

static int remove_all(UNUSED void **state)
{
    for (size_t i = 0; i < COUNT_OF(noisy); i++) {
        turns_remove(&turns, &noisy[i]);
    }
    turns_remove(&turns, &quiet);
    turns_remove(&turns, &lazy);
    assert_memory_equal(&turns, &(struct turns){0}, sizeof(turns));
    return 0;
}

static void namespaces_alternate(UNUSED void **state)
{
    turns_add(&turns, &quiet, "/api/v1/namespaces/quiet/events", false, 0);
    assert_ptr_equal(turns_next(&turns, 0), &noisy[0]);
    assert_ptr_equal(turns_next(&turns, 0), &quiet);
    assert_ptr_equal(turns_next(&turns, 0), &noisy[1]);
    turns_put_back(&turns, &noisy[0], 0);
    assert_ptr_equal(turns_next(&turns, 0), &noisy[0]);
}

static void slow_requests_of_one_namespace_leave_room(UNUSED void **state)
{
    while (turns_next(&turns, 0)) {
    }
    assert_int_equal(turns.running, TURNS_AT_ONCE_PER_SHARE);
    turns_add(&turns, &quiet, "/apis", false, 0);
    assert_ptr_equal(turns_next(&turns, 0), &quiet);
}

static void slow_requests_for_one_resource_leave_room(UNUSED void **state)
{
    struct turn elsewhere;
    turns_add(&turns, &elsewhere, "/apis/batch/v1/namespaces/other/jobs/a/status?x=y", false, 0);
    while (turns_next(&turns, 0)) {
    }
    assert_int_equal(turns.running, TURNS_AT_ONCE_PER_SHARE);
    turns_add(&turns, &quiet, "/apis/batch/v1/namespaces/other/cronjobs", false, 0);
    assert_ptr_equal(turns_next(&turns, 0), &quiet);
    turns_remove(&turns, &elsewhere);
}

static void a_held_resource_keeps_no_lazy_request_waiting(UNUSED void **state)
{
    turns_put_back(&turns, turns_next(&turns, 0), 1000);
    turns_add(&turns, &lazy, "/api/v1/namespaces/noisy/events", true, 0);
    assert_ptr_equal(turns_next(&turns, 0), &lazy);
    assert_null(turns_next(&turns, 999));
    assert_ptr_equal(turns_next(&turns, 1000), &noisy[0]);
}

static void a_lazy_request_waits_but_not_for_ever(UNUSED void **state)
{
    turns_add(&turns, &lazy, "/api/v1/namespaces/quiet/events", true, 0);
    assert_int_equal(turns.normal, COUNT_OF(noisy));
    assert_ptr_equal(turns_next(&turns, TURNS_LAZY_WAIT_MS - 1), &noisy[0]);
    assert_ptr_equal(turns_next(&turns, TURNS_LAZY_WAIT_MS), &lazy);
}

static void under_load_lazy_requests_go_singly_until_overdue(UNUSED void **state)
{
    struct turn second;
    turns_add(&turns, &lazy, "/api/v1/namespaces/quiet/events", true, 0);
    turns_add(&turns, &second, "/api/v1/namespaces/quiet/events", true, 0);
    assert_ptr_equal(turns_next(&turns, TURNS_LAZY_WAIT_MS), &lazy);
    assert_ptr_equal(turns_next(&turns, TURNS_LAZY_OVERDUE_MS - 1), &noisy[0]);
    assert_ptr_equal(turns_next(&turns, TURNS_LAZY_OVERDUE_MS), &second);
    turns_remove(&turns, &second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(namespaces_alternate, add_noisy_tenant, remove_all),
        cmocka_unit_test_setup_teardown(slow_requests_of_one_namespace_leave_room, add_noisy_tenant,
                                        remove_all),
        cmocka_unit_test_setup_teardown(slow_requests_for_one_resource_leave_room, add_noisy_tenant,
                                        remove_all),
        cmocka_unit_test_setup_teardown(a_held_resource_keeps_no_lazy_request_waiting, add_noisy_tenant,
                                        remove_all),
        cmocka_unit_test_setup_teardown(a_lazy_request_waits_but_not_for_ever, add_noisy_tenant, remove_all),
        cmocka_unit_test_setup_teardown(under_load_lazy_requests_go_singly_until_overdue, add_noisy_tenant,
                                        remove_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
