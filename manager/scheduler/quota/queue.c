/* A ClusterQueue's record, which lives while it is known or a job names it. */
#include "manager/scheduler/state.h"

struct queue *queue_ref_named(struct scheduler *s, const char *name)
{
    struct queue *queue = map_get(&s->queues, name);
    if (!queue) {
        queue = NEW(struct queue);
        queue->branch =
            (struct branch){.name = map_put(&s->queues, name, queue), .queue = queue, .root = &queue->branch};
        queue->revision = next_serial(s);
    }
    queue->refs++;
    return queue;
}

void queue_unref(struct scheduler *s, struct queue *queue)
{
    if (--queue->refs) {
        return;
    }
    map_remove(&s->queues, queue->branch.name);
    tally_clear(&queue->charged);
    tally_clear(&queue->ledger.reserved);
    tally_clear(&queue->ledger.in_use);
    free(queue->groups.at);
    free(queue->branch.cells.at);
    free(queue);
}

bool queue_may_preempt(const struct queue *queue)
{
    return queue->rules.within != PREEMPT_NEVER || queue->rules.reclaim != PREEMPT_NEVER;
}

bool resource_group_covers(const struct resource_group *group, const struct symbol *resource)
{
    ARRAY_EACH (group->resources, covered) {
        if (*covered == resource) {
            return true;
        }
    }
    return false;
}
