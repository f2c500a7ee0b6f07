#include "manager/server/keyring.h"

#include "test/unit/check.h"

static const int64_t life_ms = 100000;
static const int64_t start_ms = 1700000000000;

static void a_signer_is_known_a_lifetime_before_and_after_it_signs(UNUSED void **state)
{
    enum {
        STEPS_PER_LIFE = 4,
        STEPS = 25 * STEPS_PER_LIFE
    };
    json_auto_t *keyring = NULL;
    json_auto_t *bundles = json_array();
    json_auto_t *signers = json_array();
    json_auto_t *distinct = json_object();
    for (int step = 0; step < STEPS; step++) {
        int64_t wall_ms = start_ms + step * life_ms / STEPS_PER_LIFE;
        json_auto_t *before = keyring;
        keyring = keyring_advance(before, life_ms, wall_ms, NULL);
        assert_in_range(json_array_size(jx_get(keyring, "generations")), 1, 2);
        AUTO_FREE char *bundle = keyring_bundle(keyring, KEYRING_AGENTS);
        const char *signer = keyring_signer(keyring, KEYRING_AGENTS, life_ms, wall_ms).cert_pem;
        json_array_append_new(bundles, json_string(bundle));
        json_array_append_new(signers, json_string(signer));
        json_object_set_new(distinct, signer, json_true());
        assert_null(strstr(bundle, keyring_signer(keyring, KEYRING_REPLICAS, life_ms, wall_ms).cert_pem));
    }
    assert_int_equal(json_object_size(distinct), 4);
    for (size_t step = STEPS_PER_LIFE; step < STEPS - STEPS_PER_LIFE; step++) {
        const char *signer = json_string_value(json_array_get(signers, step));
        assert_contains(json_string_value(json_array_get(bundles, step - STEPS_PER_LIFE)), signer);
        assert_contains(json_string_value(json_array_get(bundles, step + STEPS_PER_LIFE)), signer);
    }
}

static void nothing_changes_until_due_and_a_long_outage_starts_afresh(UNUSED void **state)
{
    json_auto_t *first = keyring_advance(NULL, life_ms, start_ms, NULL);
    json_auto_t *same = keyring_advance(first, life_ms, start_ms + 6 * life_ms, NULL);
    json_auto_t *late = keyring_advance(first, life_ms, start_ms + 50 * life_ms, NULL);
    assert_true(json_equal(first, same));
    assert_int_equal(json_array_size(jx_get(late, "generations")), 1);
    assert_false(json_equal(first, late));
}

static void damage_and_later_versions_are_refused(UNUSED void **state)
{
    json_auto_t *keyring = keyring_advance(NULL, life_ms, start_ms, NULL);
    AUTO_FREE char *whole = jx_dump(keyring);
    json_auto_t *parsed = keyring_parse(whole, NULL);
    assert_true(json_equal(parsed, keyring));
    jx_set(jx_get(keyring, "generations.0"), "agents.key",
           jx_ref(jx_get(keyring, "generations.0.replicas.key")));
    AUTO_FREE char *damaged = jx_dump(keyring);
    struct error err = {0};
    assert_null(keyring_parse(damaged, &err));
    assert_contains(err.message, "does not belong");
    assert_null(keyring_parse("{\"version\": 2, \"generations\": [{}]}", &err));
    assert_contains(err.message, "later version");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signer_is_known_a_lifetime_before_and_after_it_signs),
        cmocka_unit_test(nothing_changes_until_due_and_a_long_outage_starts_afresh),
        cmocka_unit_test(damage_and_later_versions_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
