#include "manager/webhook/webhook_config.h"

#include "test/unit/check.h"

static void inside_a_cluster_it_names_the_service_and_only_managed_kinds(UNUSED void **state)
{
    struct settings settings;
    settings_init(&settings);
    settings.frameworks = jx_split("batch/v1/jobs");
    struct webhook_target target = {.ca_pem = "pem", .own_username = "a\" || true", .password = "p"};
    json_auto_t *configuration = webhook_config_mutating(&settings, &target, NULL);
    const json_t *webhook = jx_find(jx_get(configuration, "webhooks"), "name", "new-queued-jobs.davit.dev");
    assert_json(jx_get(webhook, "clientConfig"),
                "{caBundle: cGVt, service: {namespace: davit-system, name: davit-manager, port: 443, "
                "path: /admit/v1/queued-job/p}}");
    assert_int_equal(json_array_size(jx_get(webhook, "rules")), 2);
    assert_json(jx_get(webhook, "rules.0.resources"), "[jobs]");
    assert_json(jx_get(webhook, "rules.1.resources"), "[hyperjobs]");
    assert_null(jx_get(webhook, "matchConditions"));
    assert_contains(jx_str(configuration, "webhooks.0.matchConditions.0.expression"),
                    "username != \"a\\\" || true\" ||");
    settings_clear(&settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inside_a_cluster_it_names_the_service_and_only_managed_kinds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
