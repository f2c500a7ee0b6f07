#include "manager/views/node_map.h"

#include <string.h>

static const char *const amounts[] = {"used", "free", "held", "setAside"};

void node_map_add(void *nodes, const char *rack, const char *node, struct node_gpus gpus)
{
    json_object_set_new(nodes, node,
                        json_pack("{ss ss si sI sI sI sI}", "rack", rack, "name", node, "count", 1, "used",
                                  (json_int_t)gpus.used, "free", (json_int_t)gpus.free, "held",
                                  (json_int_t)gpus.held, "setAside", (json_int_t)gpus.set_aside));
}

static void add_to(json_t *sum, const char *key, int64_t amount)
{
    jx_set(sum, key, json_integer(jx_int(sum, key, 0) + amount));
}

static void add_node(json_t *sum, const json_t *node)
{
    add_to(sum, "count", 1);
    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        add_to(sum, amounts[i], jx_int(node, amounts[i], 0));
    }
}

static bool is_like(const json_t *group, const json_t *node)
{
    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        if (jx_int(group, amounts[i], 0) != jx_int(node, amounts[i], 0) * jx_int(group, "count", 0)) {
            return false;
        }
    }
    return true;
}

static json_t *group_for(json_t *groups, const json_t *node)
{
    JX_EACH (groups, group) {
        if (is_like(group, node) || jx_true(group, "mixed")) {
            json_object_del(group, "name");
            return group;
        }
    }
    json_t *group = json_array_size(groups) + 1 < MAP_MAX_GROUPS
                        ? json_pack("{sO}", "name", jx_get(node, "name"))
                        : json_pack("{sb}", "mixed", true);
    json_array_append_new(groups, group);
    return group;
}

struct placed_node {
    const char *rack;
    const char *name;
    json_t *node;
};

static int by_rack(const void *a, const void *b)
{
    const struct placed_node *left = a;
    const struct placed_node *right = b;
    int order = strverscmp(left->rack, right->rack);
    return order ? order : strverscmp(left->name, right->name);
}

json_t *node_map_racks(const json_t *nodes)
{
    AUTO_FREE struct placed_node *sorted = xcalloc(json_object_size(nodes) + 1, sizeof(*sorted));
    size_t count = 0;
    JX_EACH_KEY (nodes, name, node) {
        sorted[count++] = (struct placed_node){jx_str(node, "rack"), name, node};
    }
    qsort(sorted, count, sizeof(*sorted), by_rack);
    json_t *racks = json_array();
    json_t *rack = NULL;
    for (size_t i = 0; i < count; i++) {
        bool begins = !i || !text_is(sorted[i].rack, sorted[i - 1].rack);
        if (begins && json_array_size(racks) < MAP_MAX_RACKS) {
            rack = json_pack("{ss s[]}", "name", sorted[i].rack, "nodes");
            json_array_append_new(racks, rack);
        } else if (begins) {
            add_to(rack, "furtherRacks", 1);
        }
        add_node(rack, sorted[i].node);
        if (count > MAP_MAX_NAMED_NODES) {
            add_node(group_for(jx_get(rack, "nodes"), sorted[i].node), sorted[i].node);
        } else {
            json_t *shown = json_copy(sorted[i].node);
            json_object_del(shown, "rack");
            json_array_append_new(jx_get(rack, "nodes"), shown);
        }
    }
    return racks;
}
