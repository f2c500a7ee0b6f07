/* What the scheduler shows of single nodes. */
#include "common/base/quantity.h"
#include "manager/scheduler/state.h"

/* New lists of labels that may name a rack, the best first: each Topology's levels, then the usual ones. */
static json_t *rack_namings(const struct scheduler *s)
{
    json_t *namings = json_array();
    MAP_EACH (&s->topologies, at) {
        const struct topology *topology = at.value;
        json_t *levels = json_copy(topology->levels);
        if (topology_ends_in_host(topology)) {
            json_array_remove(levels, json_array_size(levels) - 1);
        }
        size_t place = 0;
        while (json_array_size(json_array_get(namings, place)) > json_array_size(levels)) {
            place++;
        }
        json_array_insert_new(namings, place, levels);
    }
    MAP_EACH (&s->pools.keys, at) {
        if (text_is(level_noun(at.key), "rack")) {
            json_array_append_new(namings, json_pack("[s]", at.key));
        }
    }
    json_array_append_new(namings, json_pack("[s]", "topology.kubernetes.io/zone"));
    return namings;
}

static char *rack_of(const struct node *node, const json_t *namings)
{
    JX_EACH (node->pool ? namings : NULL, labels) {
        AUTO_BUFFER name = {0};
        size_t found = 0;
        JX_EACH (labels, key) {
            uint32_t place = 0;
            const char *value = pool_label(node->pool, text_or(json_string_value(key), ""), &place);
            found += value != NULL;
            buffer_join(&name, "/", "%s", text_or(value, ""));
        }
        if (found && found == json_array_size(labels)) {
            return buffer_take(&name);
        }
    }
    return xstrdup("");
}

static void add_level(struct node_gpus *gpus, const struct node *node, const struct level *level)
{
    int64_t total = LESSER(level->allocatable, INT32_MAX);
    int64_t unused = LESSER(GREATER(level->free - level->promised, 0), total);
    int64_t room = LESSER(GREATER(level->room, 0), unused);
    gpus->used += total - unused;
    if (node->schedulable) {
        gpus->free += room;
        gpus->held += unused - room;
    } else {
        gpus->set_aside += unused;
    }
}

void scheduler_visit_gpu_nodes(struct scheduler *s, const char *worker_name,
                               void (*visit)(void *arg, const char *rack, const char *node,
                                             struct node_gpus gpus),
                               void *arg)
{
    step_begin(s);
    promises_settle(s, UINT64_MAX);
    const struct worker_model *worker = map_get(&s->workers, worker_name);
    if (!worker) {
        return;
    }
    const json_t *repeated = jx_get(scheduler_worker_devices(s, worker_name), "repeated");
    uint32_t columns[MAX_COLUMNS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < worker->columns.count; i++) {
        const char *resource = worker->columns.at[i].resource->text;
        if (resource_is_gpu(resource) && !jx_has(repeated, resource)) {
            columns[count++] = i;
        }
    }
    json_auto_t *namings = rack_namings(s);
    MAP_EACH (&worker->nodes, at) {
        const struct node *node = at.value;
        struct node_gpus gpus = {0};
        for (uint32_t i = 0; i < count; i++) {
            add_level(&gpus, node, &node->levels[columns[i]]);
        }
        if (gpus.used || gpus.free || gpus.held || gpus.set_aside) {
            AUTO_FREE char *rack = rack_of(node, namings);
            visit(arg, rack, node->name, gpus);
        }
    }
}
