#include "test/unit/check.h"

#include "manager/catalog/autoscaling.h"

#define POOL(more) "[{allocatable: {cpu: 1}, maxNodes: 1" more "}]"

static const struct refusal_case {
    const char *name;
    const char *text;
    const char *want;
} refusals[] = {
    {"amounts, as the other annotation has them", "cpu=4", "must be a list"},
    {"a misspelt field", POOL(", maxnodes: 2"), "pool 0: maxnodes: is not one of"},
    {"no limit", "[{allocatable: {cpu: 1}}]", "pool 0: maxNodes"},
    {"no shape", "[{maxNodes: 1}]", "pool 0: allocatable"},
    {"a wrong amount", "[{maxNodes: 1, allocatable: {cpu: many}}]", "cpu"},
    {"a label that YAML takes for a boolean", POOL(", labels: {spot: true}"), "labels[spot]: must be text"},
    {"a taint without an effect", POOL(", taints: [{key: k}]"), "taints[0].effect"},
    {"a taint's misspelt field", POOL(", taints: [{key: k, values: v, effect: NoSchedule}]"),
     "taints[0].values"},
    {"an invalid resource", "[{maxNodes: 1, allocatable: {nvidia gpu: 8}}]", "is not a resource"},
    {"an invalid flavor", POOL(", flavor: Spot Nodes"), "flavor"},
};

static void check_refusal(void **state)
{
    const struct refusal_case *c = *state;
    struct error err = {0};
    assert_null(node_pools_read(c->text, &err));
    assert_contains(err.message, "davit.dev/node-pools");
    assert_contains(err.message, c->want);
}

static void pools_are_read_with_their_amounts(UNUSED void **state)
{
    json_auto_t *pools = node_pools_read(
        "- flavor: spot\r\n  allocatable: {cpu: 1.5, memory: 1Ki}\r\n  maxNodes: 0\r\n", NULL);
    assert_json(pools, "[{flavor: spot, allocatable: {cpu: 1500, memory: 1024}, maxNodes: 0}]");
}

static void a_wait_needs_a_unit(UNUSED void **state)
{
    struct error err = {0};
    int64_t ms = 0;
    assert_true(overflow_after_read("1h30m", &ms, &err));
    assert_int_equal(ms, 5400000);
    assert_false(overflow_after_read("30", &ms, &err));
    assert_contains(err.message, "davit.dev/overflow-after: \"30\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(pools_are_read_with_their_amounts),
                                       cmocka_unit_test(a_wait_needs_a_unit)};
    return RUN_CASES(refusals, check_refusal) + cmocka_run_group_tests(tests, NULL, NULL);
}
