#include "manager/scheduler/model/pool.h"
#include "test/unit/check.h"

static struct pools pools;
static struct documents documents;

static struct pool *intern(const struct pool *base, const char *yaml)
{
    json_auto_t *node = from_yaml(yaml);
    return pool_intern(&pools, &documents, base, jx_get(node, "labels"), jx_get(node, "taints"));
}

static void release(struct pool **all, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        pool_unref(&pools, &documents, all[i]);
    }
    assert_null(pools.all);
    assert_null(pools.labels);
    assert_int_equal(map_size(&documents.by_text), 0);
}

static void like_nodes_share_a_pool_and_others_their_labels(UNUSED void **state)
{
    struct pool *all[] = {intern(NULL, "labels: {a: x, b: y, kubernetes.io/hostname: one}"),
                          intern(NULL, "{labels: {kubernetes.io/hostname: two, b: y, a: x}, taints: []}"),
                          intern(NULL, "labels: {a: x, b: z}")};
    assert_ptr_equal(all[0], all[1]);
    assert_int_not_equal(all[0]->id, all[2]->id);
    assert_ptr_equal(pool_label(all[0], "a", &(uint32_t){0}), pool_label(all[2], "a", &(uint32_t){0}));
    assert_string_equal(pool_label(all[2], "b", &(uint32_t){0}), "z");
    assert_null(pool_label(all[2], "c", &(uint32_t){0}));
    assert_true(pool_compare(all[0], all[2]) < 0 && pool_compare(all[2], all[0]) > 0);
    release(all, COUNT_OF(all));
}

static void what_is_left_out_is_kept(UNUSED void **state)
{
    struct pool *base = intern(NULL, "{labels: {a: x}, taints: [{key: k}]}");
    struct pool *all[] = {base, intern(base, "taints: []"), intern(base, "labels: {}")};
    assert_string_equal(pool_label(all[1], "a", &(uint32_t){0}), "x");
    assert_json(all[1]->taints->json, "{}");
    assert_null(pool_label(all[2], "a", &(uint32_t){0}));
    assert_json(all[2]->taints->json, "taints: [{key: k}]");
    assert_int_not_equal(pool_compare(base, all[1]), 0);
    release(all, COUNT_OF(all));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(like_nodes_share_a_pool_and_others_their_labels),
        cmocka_unit_test(what_is_left_out_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
