/* A LocalQueue exists while a job names it, or its usage is kept. */
#include "manager/scheduler/state.h"

struct local_queue *local_queue_ref_named(struct scheduler *s, const char *namespace, const char *name,
                                          const char *cluster_queue)
{
    AUTO_FREE char *key = local_queue_key(namespace, name, cluster_queue);
    struct local_queue *local_queue = map_get(&s->local_queues, key);
    if (!local_queue) {
        local_queue = NEW(struct local_queue);
        *local_queue = (struct local_queue){
            .key = map_put(&s->local_queues, key, local_queue),
            .id = next_serial(s),
            .namespace = xstrdup(text_or(namespace, "")),
            .name = xstrdup(text_or(name, "")),
            .queue = queue_ref_named(s, text_or(cluster_queue, "")),
            .usage = {.weight = 1},
        };
    }
    local_queue->refs++;
    return local_queue;
}

void local_queue_unref(struct scheduler *s, struct local_queue *local_queue)
{
    if (!local_queue || --local_queue->refs) {
        return;
    }
    map_remove(&s->local_queues, local_queue->key);
    queue_unref(s, local_queue->queue);
    tally_clear(&local_queue->ledger.reserved);
    tally_clear(&local_queue->ledger.in_use);
    tally_clear(&local_queue->usage.entering);
    free(local_queue->usage.consumed.at);
    free(local_queue->namespace);
    free(local_queue->name);
    free(local_queue);
}
