/* How many pods of one kind a node holds. */
#include "manager/scheduler/state.h"

bool pod_need_of(struct scheduler *s, const struct shape *shape, uint32_t set,
                 const struct worker_model *worker, struct pod_need *pod_need)
{
    pod_need->count = 0;
    pod_need->pod = admitted_on(s, shape, set, worker);
    pod_need->worker = worker;
    pod_need->most_per_node = shape->sets[set].one_per_node ? 1 : INT32_MAX;
    bool whole = true;
    ARRAY_EACH (pod_need->pod->of_node, request) {
        int column = worker_column(worker, request->resource);
        if (column >= 0) {
            pod_need->columns[pod_need->count] = (uint8_t)column;
            pod_need->amounts[pod_need->count++] = request->amount;
        } else if (!request->optional || json_object_get(worker->elastic, request->resource->text)) {
            whole = false;
        }
    }
    return whole;
}

static int64_t amount_of(const struct level *level, size_t offset)
{
    return *(const int64_t *)((const char *)level + offset);
}

int32_t pod_need_pods(const struct pod_need *pod_need, const struct level *levels, size_t offset,
                      int32_t limit)
{
    for (uint32_t i = 0; i < pod_need->count; i++) {
        if (amount_of(&levels[pod_need->columns[i]], offset) < pod_need->amounts[i]) {
            return 0;
        }
    }
    limit = LESSER(limit, pod_need->most_per_node);
    for (uint32_t i = 0; i < pod_need->count && limit > 1; i++) {
        int64_t pods = amount_of(&levels[pod_need->columns[i]], offset) / pod_need->amounts[i];
        limit = (int32_t)LESSER(pods, limit);
    }
    return limit;
}

int64_t node_withheld(const struct worker_model *worker, const struct node *node, int column,
                      const struct admitted_pod *pod)
{
    if (!node->tiers) {
        return 0;
    }
    const json_t *reached = NULL;
    JX_EACH (node->tiers, tier) {
        reached = !reached || jx_int(tier, "priority", 0) < pod->preempts_below ? tier : reached;
    }
    const char *resource = worker->columns.at[column].resource->text;
    int64_t available = json_integer_value(json_object_get(jx_get(reached, "free"), resource));
    return GREATER(node->levels[column].free - GREATER(available, 0), 0);
}

int32_t pod_need_room(const struct pod_need *pod_need, const struct node *node, int32_t limit)
{
    limit = pod_need_pods(pod_need, node->levels, offsetof(struct level, room), limit);
    for (uint32_t i = 0; node->tiers && limit && i < pod_need->count; i++) {
        int column = pod_need->columns[i];
        int64_t room =
            node->levels[column].room - node_withheld(pod_need->worker, node, column, pod_need->pod);
        limit = (int32_t)LESSER(GREATER(room, 0) / pod_need->amounts[i], limit);
    }
    return limit;
}
