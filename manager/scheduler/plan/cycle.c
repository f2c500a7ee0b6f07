#include "manager/scheduler/trial.h"

bool round_running(const struct scheduler *s)
{
    return s->round.contenders.count > 0;
}

bool round_start(struct scheduler *s)
{
    struct round *round = &s->round;
    ARRAY_EACH (round->next, queue) {
        (*queue)->ready = false;
        ARRAY_ADD(round->contenders, (struct contender){*queue});
    }
    round->next.count = 0;
    return round_running(s);
}

static void finish(struct scheduler *s)
{
    struct round *round = &s->round;
    ARRAY_EACH (round->contenders, contender) {
        tally_clear(&contender->demand);
        queue_unref(s, contender->queue);
    }
    round->contenders.count = round->nominated = round->turns = 0;
}

void round_refresh_forest(struct scheduler *s)
{
    if (!s->forest_stale) {
        return;
    }
    ARRAY_EACH (s->round.contenders, contender) {
        round_enlist(s, contender->queue);
    }
    finish(s);
    forest_rebuild(s);
}

void round_clear(struct scheduler *s)
{
    round_start(s);
    finish(s);
    free(s->round.next.at);
    free(s->round.contenders.at);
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

/* Fair sharing: a tournament from the queues up, in which each branch stands as it would if its champion ran.
 */

static bool beats(const struct standing *a, const struct standing *b)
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
    return a->queued_ms != b->queued_ms ? a->queued_ms < b->queued_ms : by_age(a->champion, b->champion) < 0;
}

static void crown(struct scheduler *s, struct branch *branch)
{
    if (!branch->queue) {
        const struct standing *best = NULL;
        ARRAY_EACH (branch->standings, child) {
            best = child->champion && (!best || beats(child, best)) ? child : best;
        }
        branch->champion = best ? best->champion : NULL;
        s->work += branch->standings.count;
    }
    if (!branch->parent) {
        return;
    }
    struct contender *champion = branch->champion;
    struct standing *standing = &branch->parent->standings.at[branch->place];
    standing->champion = champion;
    if (champion) {
        queue_charge_all(s, champion->queue, &champion->demand, 1);
        *standing = (struct standing){champion, branch_share(branch), champion->queued_ms, champion->priority,
                                      branch_borrows(branch, &champion->demand)};
        queue_charge_all(s, champion->queue, &champion->demand, -1);
        s->work += 50;
    }
}

static void crown_all(struct scheduler *s, struct branch *branch)
{
    branch->standings.count = 0;
    for (struct branch *child = branch->child; child; child = child->sibling) {
        child->place = branch->standings.count;
        ARRAY_ADD(branch->standings, (struct standing){0});
        crown_all(s, child);
    }
    crown(s, branch);
}

static void open_tournaments(struct scheduler *s)
{
    ARRAY_EACH (s->round.contenders, contender) {
        contender->queue->branch.champion = contender;
    }
    ARRAY_EACH (s->round.contenders, contender) {
        if (!contender->queue->branch.root->champion) {
            crown_all(s, contender->queue->branch.root);
        }
    }
}

/* Takes in that the queue's first lane blocks the others. */
static void mark_behind(struct scheduler *s, struct queue *queue)
{
    const struct lane *first = queue_first_lane(queue);
    struct lane *next = ORDERED_NEXT(first, struct lane, in_line);
    for (struct lane *lane = next; lane; lane = next) {
        next = ORDERED_NEXT(lane, struct lane, in_line);
        struct account why = {0};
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
        contender = contender->queue->branch.root->champion;
    }
    struct queue *queue = contender->queue;
    struct lane *lane = queue_first_lane(queue);
    struct decision *decision = NULL;
    if (lane && lane->parked) {
        mark_behind(s, queue);
    } else if (lane) {
        decision = decide_lane(s, lane, contender->level);
    }
    queue->branch.champion = NULL;
    for (struct branch *above = &queue->branch; s->fair_sharing && above; above = above->parent) {
        crown(s, above);
    }
    return decision;
}

struct decision *round_step(struct scheduler *s)
{
    struct round *round = &s->round;
    if (round->nominated < round->contenders.count) {
        if (!prepare_lane(s, queue_first_lane(round->contenders.at[round->nominated].queue))) {
            return NULL;
        }
        nominate(s, &round->contenders.at[round->nominated++]);
        if (round->nominated == round->contenders.count) {
            ARRAY_SORT(round->contenders, by_turn);
            if (s->fair_sharing) {
                open_tournaments(s);
            }
        }
        return NULL;
    }
    struct decision *decision = take_turn(s, &round->contenders.at[round->turns++]);
    if (round->turns == round->contenders.count) {
        finish(s);
    }
    return decision;
}
