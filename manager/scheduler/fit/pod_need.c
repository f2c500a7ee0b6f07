/* How many pods of one kind a node holds. */
#include "manager/scheduler/state.h"

bool appetite_of(struct scheduler *s, const struct shape *shape, uint32_t set, const struct worker *worker,
                 struct appetite *appetite)
{
    appetite->count = 0;
    appetite->pod = admitted_on(s, shape, set, worker);
    appetite->worker = worker;
    bool whole = true;
    ARRAY_EACH (appetite->pod->of_node, request) {
        int column = worker_column(worker, request->resource);
        if (column >= 0) {
            appetite->columns[appetite->count] = (uint8_t)column;
            appetite->amounts[appetite->count++] = request->amount;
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

int32_t appetite_pods(const struct appetite *appetite, const struct level *levels, size_t offset,
                      int32_t limit)
{
    for (uint32_t i = 0; i < appetite->count; i++) {
        if (amount_of(&levels[appetite->columns[i]], offset) < appetite->amounts[i]) {
            return 0;
        }
    }
    for (uint32_t i = 0; i < appetite->count && limit > 1; i++) {
        int64_t pods = amount_of(&levels[appetite->columns[i]], offset) / appetite->amounts[i];
        limit = (int32_t)LESSER(pods, limit);
    }
    return limit;
}

int64_t node_withheld(const struct worker *worker, const struct node *node, int column,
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

int32_t appetite_room(const struct appetite *appetite, const struct node *node, int32_t limit)
{
    limit = appetite_pods(appetite, node->levels, offsetof(struct level, room), limit);
    for (uint32_t i = 0; node->tiers && limit && i < appetite->count; i++) {
        int column = appetite->columns[i];
        int64_t room =
            node->levels[column].room - node_withheld(appetite->worker, node, column, appetite->pod);
        limit = (int32_t)LESSER(GREATER(room, 0) / appetite->amounts[i], limit);
    }
    return limit;
}
