#include "manager/scheduler/trial.h"

bool cycle_running(const struct scheduler *s)
{
    return s->cycle.contenders.count > 0;
}

bool cycle_start(struct scheduler *s)
{
    struct cycle *cycle = &s->cycle;
    ARRAY_EACH (cycle->next, queue) {
        (*queue)->ready = false;
        ARRAY_ADD(cycle->contenders, (struct contender){*queue});
    }
    cycle->next.count = 0;
    return cycle_running(s);
}

static void finish(struct scheduler *s)
{
    struct cycle *cycle = &s->cycle;
    ARRAY_EACH (cycle->contenders, contender) {
        tally_clear(&contender->demand);
        queue_unref(s, contender->queue);
    }
    cycle->contenders.count = cycle->nominated = cycle->turns = 0;
}

void cycle_refresh_forest(struct scheduler *s)
{
    if (!s->forest_stale) {
        return;
    }
    ARRAY_EACH (s->cycle.contenders, contender) {
        cycle_enlist(s, contender->queue);
    }
    finish(s);
    forest_rebuild(s);
}

void cycle_clear(struct scheduler *s)
{
    cycle_start(s);
    finish(s);
    free(s->cycle.next.at);
    free(s->cycle.contenders.at);
}

static void nominate(struct scheduler *s, struct contender *contender)
{
    struct lane *lane = queue_first_lane(contender->queue);
    if (lane) {
        contender->priority = lane->head->priority;
        contender->queued_ms = lane->head->queued_ms;
    }
    if (lane && !lane->parked && contender->queue->branch.parent) {
        contender->level = assign_estimate(s, lane, s->fair_sharing ? &contender->demand : NULL, NULL);
    }
    s->work += 10;
}

static int by_age(const struct contender *a, const struct contender *b)
{
    if (a->priority != b->priority) {
        return COMPARE(b->priority, a->priority);
    }
    return a->queued_ms != b->queued_ms ? COMPARE(a->queued_ms, b->queued_ms)
                                        : strcmp(a->queue->branch.name, b->queue->branch.name);
}

static int by_turn(const void *left, const void *right)
{
    const struct contender *a = left;
    const struct contender *b = right;
    return a->level != b->level ? COMPARE(a->level, b->level) : by_age(a, b);
}

/* Fair sharing: a tournament from the queues up, in which each branch stands as it would if its winner ran.
 */

static bool beats(const struct contender_rank *a, const struct contender_rank *b)
{
    if (a->borrows != b->borrows) {
        return b->borrows;
    }
    if (a->share != b->share) {
        return a->share < b->share;
    }
    if (a->priority != b->priority) {
        return a->priority > b->priority;
    }
    return a->queued_ms != b->queued_ms ? a->queued_ms < b->queued_ms : by_age(a->winner, b->winner) < 0;
}

static void pick_winner(struct scheduler *s, struct branch *branch)
{
    if (!branch->queue) {
        const struct contender_rank *best = NULL;
        ARRAY_EACH (branch->ranks, child) {
            best = child->winner && (!best || beats(child, best)) ? child : best;
        }
        branch->winner = best ? best->winner : NULL;
        s->work += branch->ranks.count;
    }
    if (!branch->parent) {
        return;
    }
    struct contender *winner = branch->winner;
    struct contender_rank *rank = &branch->parent->ranks.at[branch->place];
    rank->winner = winner;
    if (winner) {
        queue_charge_all(s, winner->queue, &winner->demand, 1);
        *rank = (struct contender_rank){winner, branch_share(branch), winner->queued_ms, winner->priority,
                                        branch_borrows(branch, &winner->demand)};
        queue_charge_all(s, winner->queue, &winner->demand, -1);
        s->work += 50;
    }
}

static void pick_winners(struct scheduler *s, struct branch *branch)
{
    branch->ranks.count = 0;
    for (struct branch *child = branch->child; child; child = child->sibling) {
        child->place = branch->ranks.count;
        ARRAY_ADD(branch->ranks, (struct contender_rank){0});
        pick_winners(s, child);
    }
    pick_winner(s, branch);
}

static void open_tournaments(struct scheduler *s)
{
    ARRAY_EACH (s->cycle.contenders, contender) {
        contender->queue->branch.winner = contender;
    }
    ARRAY_EACH (s->cycle.contenders, contender) {
        if (!contender->queue->branch.root->winner) {
            pick_winners(s, contender->queue->branch.root);
        }
    }
}

/* Takes in that the queue's first lane blocks the others. */
static void mark_behind(struct scheduler *s, struct queue *queue)
{
    const struct lane *first = queue_first_lane(queue);
    struct lane *next = ORDERED_FIRST(&queue->line, struct lane, in_line);
    for (struct lane *lane = next; lane; lane = next) {
        next = ORDERED_NEXT(lane, struct lane, in_line);
        if (lane == first) {
            continue;
        }
        struct explanation why = {0};
        struct trial trial = trial_of(s, lane, &why);
        if (!lane->parked && !decide_may_try(&trial)) {
            /* It has a reason of its own, for which this sets it aside. */
            (void)decide_lane(s, lane, 0);
            continue;
        }
        if (!lane->behind) {
            lane->behind = true;
            lane_tell_all(lane);
        }
        lane_list_for_telling(s, lane);
        s->work += 10;
    }
}

static struct decision *take_turn(struct scheduler *s, struct contender *contender)
{
    /* The order of contenders then says only which tree is next. */
    if (s->fair_sharing) {
        contender = contender->queue->branch.root->winner;
    }
    struct queue *queue = contender->queue;
    struct lane *lane = queue_first_lane(queue);
    struct decision *decision = NULL;
    if (lane && lane->parked) {
        mark_behind(s, queue);
    } else if (lane) {
        decision = decide_lane(s, lane, contender->level);
    }
    queue->branch.winner = NULL;
    for (struct branch *above = &queue->branch; s->fair_sharing && above; above = above->parent) {
        pick_winner(s, above);
    }
    return decision;
}

struct decision *cycle_step(struct scheduler *s)
{
    struct cycle *cycle = &s->cycle;
    if (cycle->nominated < cycle->contenders.count) {
        if (!prepare_lane(s, queue_first_lane(cycle->contenders.at[cycle->nominated].queue))) {
            return NULL;
        }
        nominate(s, &cycle->contenders.at[cycle->nominated++]);
        if (cycle->nominated == cycle->contenders.count) {
            ARRAY_SORT(cycle->contenders, by_turn);
            if (s->fair_sharing) {
                open_tournaments(s);
            }
        }
        return NULL;
    }
    struct decision *decision = take_turn(s, &cycle->contenders.at[cycle->turns++]);
    if (cycle->turns == cycle->contenders.count) {
        finish(s);
    }
    return decision;
}
