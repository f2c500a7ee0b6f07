/* Notes what has happened that could help a parked lane. That is cheap, and a burst is delivered once. */
#include "manager/scheduler/state.h"

void wakeups_post(struct scheduler *s, enum wake_event event)
{
    s->wakeups.everywhere |= event;
    announce(s);
}

void wakeups_post_quietly(struct scheduler *s, struct queue *queue, unsigned events)
{
    if (!queue->parked) {
        return;
    }
    if (!queue->waking) {
        queue->refs++;
        ARRAY_ADD(s->wakeups.waking, queue);
    }
    queue->waking |= events;
}

void wakeups_post_to(struct scheduler *s, struct queue *queue, unsigned events)
{
    wakeups_post_quietly(s, queue, events);
    announce(s);
}

static void post_to_tree(struct scheduler *s, struct queue *queue, enum wake_event event)
{
    if (!queue->tree_events) {
        queue->refs++;
        ARRAY_ADD(s->wakeups.trees, queue);
    }
    queue->tree_events |= event;
}

void wakeups_quota_freed(struct scheduler *s, struct queue *queue)
{
    post_to_tree(s, queue, EVENT_QUOTA);
}

void wakeups_victims_changed(struct scheduler *s, struct queue *queue)
{
    post_to_tree(s, queue, EVENT_VICTIMS);
}

void wakeups_room_grew(struct scheduler *s, struct worker_model *worker)
{
    s->wakeups.everywhere |= EVENT_ROOM;
    ARRAY_EACH (s->wakeups.grown, listed) {
        if (*listed == worker) {
            return;
        }
    }
    worker->refs++;
    ARRAY_ADD(s->wakeups.grown, worker);
}
