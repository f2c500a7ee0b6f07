#include "common/controller/discovery.h"

#include "test/unit/kube/script.h"

static void answer(const char *path, const char *group, const char *version)
{
    AUTO_FREE char *text =
        xasprintf("{kind: APIGroupDiscoveryList, items: [{metadata: {name: '%s'}, versions: "
                  "[{version: v1, %s}]}]}",
                  group, version);
    json_auto_t *list = from_yaml(text);
    struct http_exchange *exchange = script_expect(path);
    http_add_header(exchange, "ETag", "\"tag\"");
    http_reply_json(exchange, 200, list);
}

static void count(void *changes)
{
    ++*(int *)changes;
}

static void only_two_fresh_answers_withdraw_a_resource(UNUSED void **state)
{
    int changes = 0;
    struct discovery *discovery = discovery_new(script.api, loop_clock(script.rig.loop));
    discovery_listen(discovery, count, &changes);
    answer("/api", "", "resources: [{resource: pods}]");
    assert_false(discovery_synced(discovery));
    answer("/apis", "batch", "resources: [{resource: jobs}]");
    RUN_UNTIL(&script.rig, discovery_synced(discovery));
    assert_true(discovery_serves(discovery, "v1", "pods"));

    script_answer("/apis", 503, "");
    answer("/apis", "batch", "freshness: Stale");
    RUN_UNTIL(&script.rig, script.received > script.taken);
    assert_string_equal(http_header(script.requests[script.taken], "if-none-match"), "\"tag\"");
    assert_true(discovery_serves(discovery, "batch/v1", "jobs"));
    assert_int_equal(changes, 1);

    answer("/apis", "batch", "resources: [{resource: cronjobs}]");
    RUN_UNTIL(&script.rig, changes == 2);
    assert_true(discovery_serves(discovery, "batch/v1", "cronjobs"));
    assert_true(discovery_serves(discovery, "batch/v1", "jobs"));
    RUN_UNTIL(&script.rig, script.received > script.taken);
    assert_null(http_header(script.requests[script.taken], "if-none-match"));
    answer("/apis", "batch", "resources: [{resource: cronjobs}]");
    RUN_UNTIL(&script.rig, changes == 3);
    assert_false(discovery_serves(discovery, "batch/v1", "jobs"));
    discovery_free(discovery);
}

int main(void)
{
    const struct CMUnitTest tests[] = {SCRIPTED(only_two_fresh_answers_withdraw_a_resource)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
