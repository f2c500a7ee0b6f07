/* Quota and room that are kept for a waiting job, and whom they are kept from. */
#include "manager/scheduler/state.h"

void lanes_remove_from(struct lane **lanes, uint32_t *count, const struct lane *lane)
{
    for (uint32_t i = 0; i < *count; i++) {
        if (lanes[i] == lane) {
            lanes[i] = lanes[--*count];
            return;
        }
    }
}

void hold_drop(struct scheduler *s, struct lane *lane, bool wake)
{
    if (lane->hold.kind == HOLD_NONE) {
        return;
    }
    ARRAY_EACH (lane->hold.assignments, assignment) {
        struct worker_model *worker = (*assignment)->placed ? (*assignment)->worker : NULL;
        if (worker && worker->holder == lane) {
            worker->holder = NULL;
        }
        if (wake && worker) {
            worker_unsettle(s, worker, true);
        }
        if (wake && (*assignment)->charged) {
            wakeups_quota_freed(s, (*assignment)->queue);
        }
        assignment_free(s, *assignment);
    }
    free(lane->hold.assignments.at);
    lane->hold = (struct hold){0};
    lanes_remove_from(s->holders.at, &s->holders.count, lane);
}

void hold_add(struct scheduler *s, struct lane *lane, enum hold_kind kind, struct assignment *assignment)
{
    if (lane->hold.kind == HOLD_NONE) {
        ARRAY_ADD(s->holders, lane);
    }
    lane->hold.kind = kind;
    ARRAY_ADD(lane->hold.assignments, assignment);
    seating_weigh(s, assignment, -1);
    assignment->held = true;
    seating_weigh(s, assignment, 1);
}

static void weigh_hold(struct scheduler *s, const struct lane *holder, bool quota, bool room, int sign)
{
    ARRAY_EACH (holder->hold.assignments, assignment) {
        if (quota && holder->hold.kind == HOLD_FREED && !holder->placing) {
            assignment_set_charged(s, *assignment, sign > 0);
        }
        if (room) {
            seating_weigh(s, *assignment, sign);
        }
    }
}

static bool reserve_binds(const struct lane *other, const struct lane *lane, int level)
{
    const struct queue *queue = lane->local_queue->queue;
    if (other->local_queue->queue == queue || other->local_queue->queue->branch.root != queue->branch.root) {
        return false;
    }
    return other->quota_hold_level != level ? other->quota_hold_level < level
                                            : job_goes_before(other->head, lane->head);
}

static void weigh_reserve(struct scheduler *s, const struct lane *lane, int sign)
{
    struct queue *queue = lane->local_queue->queue;
    ARRAY_EACH (lane->quota_hold, entry) {
        /* The queue may have changed since the lane's last turn. */
        if (branch_cell(&queue->branch, entry->flavor, entry->resource)) {
            queue_charge(s, queue, entry->flavor, entry->resource, entry->amount * sign);
        }
    }
}

void quota_holds_outdate(struct scheduler *s, struct queue *queue)
{
    ARRAY_EACH (s->quota_holders, lane) {
        if ((*lane)->local_queue->queue->branch.root == queue->branch.root) {
            wakeups_quota_freed(s, queue);
        }
    }
}

/* A hold that awaits its victims' minimum run time may last long. It binds only those who would be its next
 * victims. */
static bool may_be_protected_from(const struct lane *holder, const struct lane *lane, int level)
{
    const struct queue *theirs = holder->local_queue->queue;
    const struct queue *own = lane->local_queue->queue;
    return own == theirs ||
           (level > 0 && own->branch.root == theirs->branch.root && theirs->rules.reclaim != PREEMPT_NEVER);
}

void holds_weigh_for(struct scheduler *s, struct lane *lane, int level, int sign)
{
    bool preempted = lane->hold.kind == HOLD_FREED;
    ARRAY_EACH (s->holders, each) {
        const struct lane *other = *each;
        bool later = other == lane || job_goes_before(lane->head, other->head);
        /* Until its victims have gone, a hold's quota counts twice. Preemptors take it in turn as it comes.
         */
        bool quota = preempted && later;
        bool room = other == lane || (other->hold.kind == HOLD_STARVED && later);
        bool yields = other->victims_due_ms && (later || !may_be_protected_from(other, lane, level));
        weigh_hold(s, other, quota || yields, room || yields, sign);
        s->work++;
    }
    ARRAY_EACH (s->quota_holders, other) {
        if (!preempted && reserve_binds(*other, lane, level)) {
            weigh_reserve(s, *other, -sign);
        }
        s->work++;
    }
}
