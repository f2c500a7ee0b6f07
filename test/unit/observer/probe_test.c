#include "common/observer/probe.h"

#include "test/unit/check.h"
#include "test/unit/observer/scripted_api.h"

struct probed {
    struct scripted_api api;
    struct probe *probe;
    int changes;
};

static void on_change(void *arg)
{
    ((struct probed *)arg)->changes++;
}

static void start(struct probed *it, const char *forbidden)
{
    scripted_init(&it->api);
    it->api.forbidden_get = forbidden;
    it->probe = probe_new(&it->api.api, &it->api.clock.clock, on_change, it);
    manual_clock_advance(&it->api.clock, 0);
}

static void finish(struct probed *it)
{
    probe_free(it->probe);
    scripted_clear(&it->api);
}

static void one_failure_is_no_outage_and_two_are(void **state UNUSED)
{
    struct probed it = {0};
    start(&it, NULL);
    assert_string_equal(probe_identity(it.probe), "cluster-uid");
    error_set(&it.api.failure, ERROR_NOT_SENT, "no connection after 1 ms");
    manual_clock_advance(&it.api.clock, PROBE_INTERVAL_MS);
    assert_null(probe_outage(it.probe));
    manual_clock_advance(&it.api.clock, 500);
    assert_non_null(probe_outage(it.probe));
    error_set(&it.api.failure, ERROR_NOT_SENT, "no connection after 25 ms");
    manual_clock_advance(&it.api.clock, 10000);
    assert_int_equal(it.changes, 2);
    it.api.failure.code = ERROR_NONE;
    manual_clock_advance(&it.api.clock, 1000);
    assert_null(probe_outage(it.probe));
    assert_int_equal(it.changes, 3);
    finish(&it);
}

static void narrow_permissions_are_no_outage(void **state UNUSED)
{
    struct probed it = {0};
    start(&it, "/api/v1/namespaces/kube-system");
    manual_clock_advance(&it.api.clock, PROBE_INTERVAL_MS);
    assert_int_equal(it.changes, 1);
    assert_null(probe_outage(it.probe));
    assert_null(probe_identity(it.probe));
    assert_json(jx_get(it.api.requests, "2.path"), "/api");
    finish(&it);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_failure_is_no_outage_and_two_are),
        cmocka_unit_test(narrow_permissions_are_no_outage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
