/* Carries events to the parked lanes that they could help. */
#include "manager/scheduler/state.h"

static void post_below(struct scheduler *s, const struct branch *branch, unsigned events)
{
    if (branch->queue && (events != EVENT_VICTIMS || queue_may_preempt(branch->queue))) {
        wakeups_post_quietly(s, branch->queue, events);
    }
    for (const struct branch *child = branch->child; child; child = child->sibling, s->work++) {
        post_below(s, child, events);
    }
}

static void address_to_queues(struct scheduler *s)
{
    struct wakeups *wakeups = &s->wakeups;
    wakeups->sweep = next_serial(s);
    ARRAY_EACH (wakeups->trees, queue) {
        struct branch *root = (*queue)->branch.root;
        unsigned posted = root->sweep == wakeups->sweep ? root->sweep_events : 0;
        if ((*queue)->tree_events & ~posted) {
            root->sweep = wakeups->sweep;
            root->sweep_events = posted | (*queue)->tree_events;
            post_below(s, root, (*queue)->tree_events);
        }
        (*queue)->tree_events = 0;
        queue_unref(s, *queue);
    }
    wakeups->trees.count = 0;
    if (wakeups->everywhere) {
        MAP_EACH (&s->queues, at) {
            wakeups_post_quietly(s, at.value, wakeups->everywhere);
            s->work++;
        }
    }
    wakeups->everywhere = 0;
}

/* New room is of no use to a job unless one of its pods fits in it. */
static bool fits_new_room(struct scheduler *s, struct shape *shape)
{
    if (shape->sweep == s->wakeups.sweep) {
        return shape->sweep_fits;
    }
    bool fits = false;
    ARRAY_EACH (s->wakeups.grown, worker) {
        fits = fits || (*worker)->elastic;
        for (uint32_t set = 0; set < shape->set_count && !fits; set++) {
            fits = seating_any_new(s, shape, set, *worker, s->wakeups.heard);
        }
    }
    shape->sweep = s->wakeups.sweep;
    shape->sweep_fits = fits;
    return fits;
}

static void note_priority(struct branch *branch, uint64_t sweep, int32_t priority)
{
    branch->lowest_priority =
        branch->lowest_sweep == sweep ? LESSER(branch->lowest_priority, priority) : priority;
    branch->lowest_sweep = sweep;
}

static void survey_grown(struct scheduler *s)
{
    struct wakeups *wakeups = &s->wakeups;
    wakeups->surveyed = wakeups->sweep;
    wakeups->any_leaving = false;
    ARRAY_EACH (wakeups->grown, worker) {
        for (const struct assignment *assignment = (*worker)->assignments; assignment;
             assignment = assignment->next, s->work += 5) {
            struct branch *branch = &assignment->queue->branch;
            if (!assignment->reservation) {
                continue;
            }
            wakeups->any_leaving |= assignment->reservation->evicted;
            note_priority(branch, wakeups->sweep, assignment->reservation->job->priority);
            if (branch_borrows(branch, NULL)) {
                note_priority(branch->root, wakeups->sweep, assignment->reservation->job->priority);
            }
        }
    }
}

static bool has_victims(const struct branch *branch, uint64_t sweep, enum preemption_policy policy,
                        int32_t priority)
{
    return policy != PREEMPT_NEVER && branch->lowest_sweep == sweep &&
           (policy == PREEMPT_ANY ||
            branch->lowest_priority < (int64_t)priority + (policy == PREEMPT_LOWER_OR_NEWER));
}

/* New room that is too little may be enough together with that of victims beside it. */
static bool may_add_to_new_room(struct scheduler *s, const struct lane *lane)
{
    const struct queue *queue = lane->local_queue->queue;
    const struct wakeups *wakeups = &s->wakeups;
    if (!queue_may_preempt(queue)) {
        return false;
    }
    if (wakeups->surveyed != wakeups->sweep) {
        survey_grown(s);
    }
    return wakeups->any_leaving ||
           has_victims(&queue->branch, wakeups->sweep, queue->rules.within, lane->head->priority) ||
           has_victims(queue->branch.root, wakeups->sweep, queue->rules.reclaim, lane->head->priority);
}

static bool concerns(struct scheduler *s, const struct lane *lane, unsigned events)
{
    events &= lane->awaits;
    if (events != EVENT_ROOM) {
        return events != 0;
    }
    /* What is held is not room, yet counts for a lane that the hold does not bind. */
    ARRAY_EACH (s->wakeups.grown, worker) {
        struct lane *holder = (*worker)->holder;
        if (holder && (!hold_outranks(holder, lane, false) || !hold_outranks(holder, lane, true) ||
                       hold_lets_backfill(s, holder, lane))) {
            return true;
        }
    }
    return lane->group || lane->hold.kind == HOLD_FREED || fits_new_room(s, lane->head->shape) ||
           may_add_to_new_room(s, lane);
}

static void forget_grown(struct scheduler *s)
{
    ARRAY_EACH (s->wakeups.grown, worker) {
        worker_unref(s, *worker);
    }
    s->wakeups.grown.count = 0;
    s->wakeups.heard = s->room_generation;
}

bool wakeups_deliver(struct scheduler *s, uint64_t work_limit)
{
    struct wakeups *wakeups = &s->wakeups;
    address_to_queues(s);
    while (wakeups->waking.count && s->work < work_limit) {
        struct queue *queue = wakeups->waking.at[--wakeups->waking.count];
        struct lane *lane = NULL;
        struct lane *next = NULL;
        DL_FOREACH_SAFE2(queue->parked, lane, next, next_parked)
        {
            s->work += 2;
            if (concerns(s, lane, queue->waking)) {
                lane_wake(s, lane);
            }
        }
        queue->waking = 0;
        queue_unref(s, queue);
    }
    if (wakeups->waking.count) {
        return false;
    }
    forget_grown(s);
    for (struct lane *lane;
         (lane = ORDERED_FIRST(&s->timers, struct lane, in_timers)) && lane->due_ms <= s->wall_ms;) {
        if (s->work >= work_limit) {
            return false;
        }
        lane_wake(s, lane);
    }
    return true;
}

void wakeups_clear(struct scheduler *s)
{
    ARRAY_EACH (s->wakeups.trees, queue) {
        queue_unref(s, *queue);
    }
    ARRAY_EACH (s->wakeups.waking, queue) {
        queue_unref(s, *queue);
    }
    forget_grown(s);
    free(s->wakeups.trees.at);
    free(s->wakeups.waking.at);
    free(s->wakeups.grown.at);
}
