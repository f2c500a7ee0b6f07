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

void claim_drop(struct scheduler *s, struct lane *lane, bool wake)
{
    if (lane->claim.kind == CLAIM_NONE) {
        return;
    }
    ARRAY_EACH (lane->claim.grants, grant) {
        struct worker *worker = (*grant)->placed ? (*grant)->worker : NULL;
        if (worker && worker->holder == lane) {
            worker->holder = NULL;
        }
        if (wake && worker) {
            worker_unsettle(s, worker, true);
        }
        if (wake && (*grant)->charged) {
            wakeups_quota_freed(s, (*grant)->queue);
        }
        grant_free(s, *grant);
    }
    free(lane->claim.grants.at);
    lane->claim = (struct claim){0};
    lanes_remove_from(s->claimants.at, &s->claimants.count, lane);
}

void claim_add(struct scheduler *s, struct lane *lane, enum claim_kind kind, struct grant *grant)
{
    if (lane->claim.kind == CLAIM_NONE) {
        ARRAY_ADD(s->claimants, lane);
    }
    lane->claim.kind = kind;
    ARRAY_ADD(lane->claim.grants, grant);
    seating_weigh(s, grant, -1);
    grant->held = true;
    seating_weigh(s, grant, 1);
}

static void weigh_claim(struct scheduler *s, const struct lane *claimant, bool quota, bool room, int sign)
{
    ARRAY_EACH (claimant->claim.grants, grant) {
        if (quota && claimant->claim.kind == CLAIM_FREED && !claimant->placing) {
            grant_set_charged(s, *grant, sign > 0);
        }
        if (room) {
            seating_weigh(s, *grant, sign);
        }
    }
}

static bool reserve_binds(const struct lane *other, const struct lane *lane, int level)
{
    const struct queue *queue = lane->source->queue;
    if (other->source->queue == queue || other->source->queue->branch.root != queue->branch.root) {
        return false;
    }
    return other->reserve_level != level ? other->reserve_level < level
                                         : job_goes_before(other->head, lane->head);
}

static void weigh_reserve(struct scheduler *s, const struct lane *lane, int sign)
{
    struct queue *queue = lane->source->queue;
    ARRAY_EACH (lane->reserve, entry) {
        /* The queue may have changed since the lane's last turn. */
        if (branch_cell(&queue->branch, entry->flavor, entry->resource)) {
            queue_charge(s, queue, entry->flavor, entry->resource, entry->amount * sign);
        }
    }
}

void reserves_outdate(struct scheduler *s, struct queue *queue)
{
    ARRAY_EACH (s->reserving, lane) {
        if ((*lane)->source->queue->branch.root == queue->branch.root) {
            wakeups_quota_freed(s, queue);
        }
    }
}

void claims_weigh_for(struct scheduler *s, struct lane *lane, int level, int sign)
{
    bool preempted = lane->claim.kind == CLAIM_FREED;
    ARRAY_EACH (s->claimants, each) {
        const struct lane *other = *each;
        bool later = other == lane || job_goes_before(lane->head, other->head);
        /* Until its victims have gone, a claim's quota counts twice. Preemptors take it in turn as it comes.
         */
        bool quota = preempted && later;
        bool room = other == lane || (other->claim.kind == CLAIM_STARVED && later);
        weigh_claim(s, other, quota, room, sign);
        s->work++;
    }
    ARRAY_EACH (s->reserving, other) {
        if (!preempted && reserve_binds(*other, lane, level)) {
            weigh_reserve(s, *other, -sign);
        }
        s->work++;
    }
}
