#include "test/unit/check.h"

#include "common/controller/cache.h"

/* A watch whose events the test writes. */
struct rig {
    struct kube_api api;
    struct kube_watch watch;
    kube_event_fn *on_event;
    void *arg;
    bool (*has_version)(void *arg, const char *version);
    struct cache *cache;
};

static void stop_watch(UNUSED struct kube_watch *watch)
{
}

static struct kube_watch *start_watch(struct kube_api *api, const struct kube_watch_spec *spec,
                                      kube_event_fn *on_event, void *arg)
{
    struct rig *rig = CONTAINER_OF(api, struct rig, api);
    rig->on_event = on_event;
    rig->arg = arg;
    rig->has_version = spec->has_version;
    return &rig->watch;
}

static int set_up(void **state)
{
    struct rig *rig = NEW(struct rig);
    *rig = (struct rig){.api.watch = start_watch, .watch.stop = stop_watch};
    rig->cache = cache_new(&rig->api, &(struct cache_spec){0});
    *state = rig;
    return 0;
}

static int tear_down(void **state)
{
    cache_free(((struct rig *)*state)->cache);
    free(*state);
    return 0;
}

static json_t *object(const char *name, const char *version)
{
    return json_pack("{s{ss ss}}", "metadata", "name", name, "resourceVersion", version);
}

static void tell(struct rig *rig, enum kube_event_type type, const char *name, const char *version)
{
    json_auto_t *subject = name ? object(name, version) : NULL;
    rig->on_event(rig->arg, &(struct kube_event){.type = type, .object = subject, .version = version});
}

static void absorb(struct rig *rig, const char *name, const char *version)
{
    json_auto_t *written = object(name, version);
    cache_absorb(rig->cache, written);
}

static void assert_holds(struct rig *rig, const char *name, const char *version)
{
    json_auto_t *held = cache_get(rig->cache, name);
    assert_string_equal(text_or(jx_str(held, "metadata.resourceVersion"), "absent"), version);
}

static void a_lagging_watch_does_not_undo_our_write(void **state)
{
    absorb(*state, "a", "10");
    tell(*state, KUBE_PUT, "a", "9");
    assert_holds(*state, "a", "10");
    tell(*state, KUBE_DELETE, "a", "9");
    assert_holds(*state, "a", "10");
}

static void a_late_reply_does_not_undo_a_deletion(void **state)
{
    tell(*state, KUBE_PUT, "a", "5");
    tell(*state, KUBE_DELETE, "a", "6");
    absorb(*state, "a", "5");
    assert_holds(*state, "a", "absent");
}

static void the_watch_may_skip_only_what_was_absorbed(void **state)
{
    struct rig *rig = *state;
    tell(rig, KUBE_PUT, "a", "5");
    absorb(rig, "b", "4");
    absorb(rig, "a", "7");
    assert_true(rig->has_version(rig->arg, "7"));
    assert_false(rig->has_version(rig->arg, "4"));
    assert_false(rig->has_version(rig->arg, "6"));
}

static void a_list_drops_only_what_is_older_than_it(void **state)
{
    struct rig *rig = *state;
    tell(rig, KUBE_PUT, "old", "1");
    tell(rig, KUBE_PUT, "unreadable", "2");
    tell(rig, KUBE_LIST_BEGIN, NULL, NULL);
    absorb(rig, "new", "30");
    absorb(rig, "short-lived", "10");
    tell(rig, KUBE_UNREADABLE, "unreadable", "3");
    assert_false(cache_synced(rig->cache));
    tell(rig, KUBE_LIST_END, NULL, "20");
    assert_true(cache_synced(rig->cache));
    assert_holds(rig, "old", "absent");
    assert_holds(rig, "unreadable", "2");
    assert_holds(rig, "new", "30");
    assert_holds(rig, "short-lived", "absent");
}

static void count_restore(void *count)
{
    ++*(int *)count;
}

static void a_list_from_a_restored_store_replaces_everything(void **state)
{
    struct rig *rig = *state;
    int restores = 0;
    rig->api.restored = count_restore;
    rig->api.restored_arg = &restores;
    tell(rig, KUBE_PUT, "same-version", "8");
    tell(rig, KUBE_PUT, "changed", "50");
    absorb(rig, "written", "60");
    tell(rig, KUBE_LIST_BEGIN, NULL, NULL);
    json_auto_t *other = object("same-version", "8");
    jx_set(other, "spec", json_true());
    rig->on_event(rig->arg, &(struct kube_event){.type = KUBE_PUT, .object = other});
    assert_int_equal(restores, 0);
    tell(rig, KUBE_PUT, "changed", "5");
    assert_int_equal(restores, 1);
    tell(rig, KUBE_LIST_END, NULL, "10");
    assert_holds(rig, "changed", "5");
    assert_holds(rig, "written", "absent");
    json_auto_t *held = cache_get(rig->cache, "same-version");
    assert_true(jx_true(held, "spec"));
    assert_false(rig->has_version(rig->arg, "60"));
    absorb(rig, "changed", "11");
    assert_holds(rig, "changed", "11");
}

static void objects_outlast_their_trees(void **state)
{
    for (int round = 0; round < 2; round++) {
        for (int i = 100; i < 200; i++) {
            AUTO_FREE char *name = xasprintf("%d", i);
            if (round == 0) {
                tell(*state, KUBE_PUT, name, name);
            }
            assert_holds(*state, name, name);
        }
    }
}

static void only_the_objects_own_managed_fields_are_cut(UNUSED void **state)
{
    static const char text[] =
        "{\"metadata\":{\"name\":\"\\\"]\",\"managedFields\":[{\"a\":\"]\\\\\"}],\"uid\":\"u\"},"
        "\"spec\":{\"x\":{\"y\":1,\"managedFields\":[1]}}}";
    json_auto_t *parsed = kube_parse(text, sizeof(text) - 1, NULL);
    assert_json(parsed, "{metadata: {name: '\"]', uid: u}, spec: {x: {y: 1, managedFields: [1]}}}");
}

static void names_stay_text_in_paths(UNUSED void **state)
{
    AUTO_FREE char *path = kube_path("batch/v1", "jobs/status", "a/b", "c?d");
    assert_string_equal(path, "/apis/batch/v1/namespaces/a%2Fb/jobs/c%3Fd/status");
}

#define WITH_CACHE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_CACHE(a_lagging_watch_does_not_undo_our_write),
        WITH_CACHE(a_late_reply_does_not_undo_a_deletion),
        WITH_CACHE(a_list_drops_only_what_is_older_than_it),
        WITH_CACHE(a_list_from_a_restored_store_replaces_everything),
        WITH_CACHE(objects_outlast_their_trees),
        cmocka_unit_test(only_the_objects_own_managed_fields_are_cut),
        cmocka_unit_test(names_stay_text_in_paths),
        cmocka_unit_test_setup_teardown(the_watch_may_skip_only_what_was_absorbed, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
