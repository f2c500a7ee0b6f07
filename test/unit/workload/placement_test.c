#include "test/unit/check.h"

#include "manager/workload/placement.h"

#define MAIN "{name: main, count: 2, flavors: {cpu: f, memory: g}, resourceUsage: {cpu: 1500m, memory: 2Gi}}"
#define ADMISSION "{clusterQueue: q, podSetAssignments: [" MAIN "]}"

static void an_admission_reads_back_as_it_was(UNUSED void **state)
{
    json_auto_t *status = from_yaml("{clusterName: w, admission: " ADMISSION "}");
    AUTO_PLACEMENT *placement = placement_from_status(status);
    assert_string_equal(placement->worker, "w");
    assert_int_equal(placement_usage(placement_set(placement, "main"), "cpu")->amount, 1500);
    AUTO_PLACEMENT *copy = placement_copy(placement);
    json_auto_t *written = placement_to_admission(copy);
    assert_json(written, ADMISSION);
}

static void what_kueue_may_leave_out_has_its_default(UNUSED void **state)
{
    json_auto_t *status = from_yaml("admission: {clusterQueue: q, podSetAssignments: [{flavors: {cpu: f}}]}");
    AUTO_PLACEMENT *placement = placement_from_status(status);
    assert_null(placement->worker);
    assert_int_equal(placement_set(placement, "main")->count, COUNT_AS_ASKED);
    assert_int_equal(placement_count_in(status, "main", 7), 7);
    assert_null(placement_from_status(jx_get(status, "admission")));
}

static void storing_a_set_keeps_what_davit_does_not_know(UNUSED void **state)
{
    json_auto_t *status = from_yaml("admission: " ADMISSION);
    jx_set(jx_get(status, "admission.podSetAssignments.0"), "future", json_true());
    AUTO_PLACEMENT *placement = placement_from_status(status);
    placement->sets[0].count = 3;
    placement_store_set(status, &placement->sets[0]);
    assert_int_equal(placement_count_in(status, "main", 0), 3);
    assert_true(jx_true(status, "admission.podSetAssignments.0.future"));
}

static void what_the_names_of_domains_share_is_written_once(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"[gpu-1.east, gpu-12.east]", "{prefix: gpu-1, suffix: .east, roots: ['', '2']}"},
        {"[aa, aaa]", "{suffix: aa, roots: ['', a]}"},
        {"[a, b]", "{roots: [a, b]}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *names = from_yaml(cases[i][0]);
        struct topology_assignment given = {.levels = from_yaml("[host]")};
        JX_EACH (names, name) {
            topology_assignment_add(&given, json_pack("[O]", name), 1);
        }
        json_auto_t *stored = topology_assignment_write(&given);
        assert_json(jx_get(stored, "slices.0.valuesPerLevel.0.individual"), cases[i][1]);
        struct topology_assignment read = topology_assignment_read(stored);
        assert_true(topology_assignment_equals(&given, &read));
        topology_assignment_clear(&given);
        topology_assignment_clear(&read);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_admission_reads_back_as_it_was),
        cmocka_unit_test(what_kueue_may_leave_out_has_its_default),
        cmocka_unit_test(storing_a_set_keeps_what_davit_does_not_know),
        cmocka_unit_test(what_the_names_of_domains_share_is_written_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
