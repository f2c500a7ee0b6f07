#include "test/unit/check.h"

#include "manager/views/node_map.h"

static void a_small_worker_names_each_node_in_order(UNUSED void **state)
{
    json_auto_t *nodes = json_object();
    node_map_add(nodes, "r10", "c", (struct node_gpus){.set_aside = 8});
    node_map_add(nodes, "r9", "b", (struct node_gpus){.used = 2, .held = 6});
    node_map_add(nodes, "r9", "a", (struct node_gpus){.free = 8});
    json_auto_t *racks = node_map_racks(nodes);
    assert_json(jx_get(racks, "0"), "{name: r9, count: 2, used: 2, free: 8, held: 6, setAside: 0, nodes: ["
                                    "{name: a, count: 1, used: 0, free: 8, held: 0, setAside: 0},"
                                    "{name: b, count: 1, used: 2, free: 0, held: 6, setAside: 0}]}");
    assert_int_equal(jx_int(racks, "1.setAside", 0), 8);
}

static void the_map_of_5000_nodes_is_bounded_and_loses_no_gpu(UNUSED void **state)
{
    json_auto_t *nodes = json_object();
    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *rack = xasprintf("r%d", i / 20);
        AUTO_FREE char *name = xasprintf("n%d", i);
        node_map_add(nodes, rack, name, (struct node_gpus){.used = i % 17, .free = 16 - i % 17});
    }
    json_auto_t *racks = node_map_racks(nodes);
    int64_t gpus = 0;
    JX_EACH (racks, rack) {
        assert_int_equal(json_array_size(jx_get(rack, "nodes")), MAP_MAX_GROUPS);
        JX_EACH (jx_get(rack, "nodes"), group) {
            gpus += jx_int(group, "used", 0) + jx_int(group, "free", 0);
        }
    }
    assert_int_equal(gpus, 5000 * 16);
    assert_int_equal(json_array_size(racks), MAP_MAX_RACKS);
    assert_int_equal(jx_int(json_array_get(racks, MAP_MAX_RACKS - 1), "furtherRacks", 0),
                     250 - MAP_MAX_RACKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_worker_names_each_node_in_order),
        cmocka_unit_test(the_map_of_5000_nodes_is_bounded_and_loses_no_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
