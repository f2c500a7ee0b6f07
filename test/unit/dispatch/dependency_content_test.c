#include "manager/dispatch/dependencies/content.h"

#include "test/unit/check.h"

struct binding_case {
    const char *name;
    const char *bindings;
    bool names_it;
};

#define IN(namespace, subject) "[{metadata: {namespace: " namespace "}, subjects: [{" subject "}]}]"

static const struct binding_case bindings[] = {
    {"a subject is in its binding's namespace", IN("team", "kind: ServiceAccount, name: bot"), true},
    {"so another namespace's is another", IN("other", "kind: ServiceAccount, name: bot"), false},
    {"another namespace may name it", IN("other", "kind: ServiceAccount, name: bot, namespace: team"), true},
    {"it is a user too", IN("''", "kind: User, name: 'system:serviceaccount:team:bot'"), true},
    {"a user of its short name is not", IN("team", "kind: User, name: bot"), false},
    {"its group gives nothing new", IN("team", "kind: Group, name: 'system:serviceaccounts:team'"), false},
};

static void check_binding(void **state)
{
    const struct binding_case *c = *state;
    json_auto_t *list = from_yaml(c->bindings);
    assert_int_equal(binding_that_names(list, "team", "bot") != NULL, c->names_it);
}

static void an_account_brings_no_identity_and_no_token(UNUSED void **state)
{
    json_auto_t *source = from_yaml("{metadata: {annotations: {eks.amazonaws.com/role-arn: admin}}, "
                                    "secrets: [{name: token}], imagePullSecrets: [{name: pull}]}");
    json_auto_t *copy = json_object();
    content_fill(DEPENDS_ON_ACCOUNT, copy, source, NULL);
    assert_json(copy, "{imagePullSecrets: [{name: pull}]}");
}

static void a_service_brings_no_address_and_keeps_the_workers_defaults(UNUSED void **state)
{
    json_auto_t *source = from_yaml(
        "{spec: {clusterIP: None, selector: {a: b}, externalIPs: [192.0.2.1], ipFamilies: [IPv4]}}");
    json_auto_t *current = from_yaml("{spec: {clusterIP: None, ports: [{port: 1}], ipFamilies: [IPv6]}}");
    json_auto_t *copy = json_object();
    assert_null(content_obstacle(DEPENDS_ON_SERVICE, source));
    content_fill(DEPENDS_ON_SERVICE, copy, source, current);
    assert_json(copy, "{spec: {clusterIP: None, selector: {a: b}, ipFamilies: [IPv6]}}");
    jx_set(source, "spec.clusterIP", json_string("192.0.2.2"));
    assert_non_null(content_obstacle(DEPENDS_ON_SERVICE, source));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_account_brings_no_identity_and_no_token),
        cmocka_unit_test(a_service_brings_no_address_and_keeps_the_workers_defaults)};
    return RUN_CASES(bindings, check_binding) + cmocka_run_group_tests(tests, NULL, NULL);
}
