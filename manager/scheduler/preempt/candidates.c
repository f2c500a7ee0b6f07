/* Which jobs may be evicted, and in what order, by Kueue's rules. */
#include "manager/scheduler/trial.h"

static bool policy_allows(enum preemption_policy policy, const struct job *job, const struct job *victim)
{
    if (policy == PREEMPT_LOWER_OR_NEWER && victim->priority == job->priority) {
        return victim->queued_ms > job->queued_ms;
    }
    return policy == PREEMPT_ANY || (policy != PREEMPT_NEVER && victim->priority < job->priority);
}

bool hunt_may_evict(const struct job *job, const struct job *victim)
{
    const struct queue *queue = job->source->queue;
    const struct queue *other = victim->source->queue;
    return other->branch.root == queue->branch.root && victim != job &&
           !(victim->holding && victim->holding->unstoppable) &&
           (!job->group || victim->group != job->group) &&
           policy_allows(other == queue ? queue->rules.within : queue->rules.reclaim, job, victim);
}

static bool uses_any(const struct grant *grant, const struct tally *pairs)
{
    ARRAY_EACH (grant->charges, charge) {
        if (tally_get(pairs, charge->flavor, charge->resource)) {
            return true;
        }
    }
    return false;
}

static void gather_queue(struct hunt *hunt, const struct queue *queue, enum candidate_class class)
{
    const struct job *job = hunt->trial->lane->head;
    const struct queue_rules *rules = &hunt->trial->queue->rules;
    /* For room, any job of the queue's own may be in the way, whatever quota it uses. */
    bool any_pair = class == CLASS_OWN && hunt->has_room;
    ORDERED_EACH (&queue->holdings, struct holding, in_queue, holding) {
        const struct job *victim = holding->job;
        if (!policy_allows(class == CLASS_OWN ? rules->within : rules->reclaim, job, victim)) {
            break;
        }
        bool outranked = class == CLASS_RECLAIMED && rules->preempts_while_borrowing &&
                         victim->priority < job->priority && victim->priority <= rules->victim_priority_limit;
        if (hunt_may_evict(job, victim) && (any_pair || uses_any(holding->grant, &hunt->contested))) {
            ARRAY_ADD(hunt->candidates, (struct candidate){holding, outranked ? CLASS_OUTRANKED : class});
        }
        hunt->trial->s->work += 20;
    }
}

static void gather_borrowers(struct hunt *hunt, const struct branch *branch, enum candidate_class class)
{
    hunt->trial->s->work += 3;
    if (!branch_borrows(branch, &hunt->contested)) {
        return;
    }
    if (branch->queue) {
        gather_queue(hunt, branch->queue, class);
    }
    for (const struct branch *child = branch->child; child; child = child->sibling) {
        gather_borrowers(hunt, child, class);
    }
}

static void gather_others(struct hunt *hunt)
{
    /* Under fair sharing there are no classes. */
    bool entitled = hunt->trial->s->fair_sharing;
    for (const struct branch *side = &hunt->trial->queue->branch; side->parent; side = side->parent) {
        hunt_add_demand(hunt, 1);
        entitled = entitled || !branch_borrows(side, hunt->demand);
        hunt_add_demand(hunt, -1);
        for (const struct branch *other = side->parent->child; other; other = other->sibling) {
            if (other != side) {
                gather_borrowers(hunt, other, entitled ? CLASS_ENTITLED : CLASS_RECLAIMED);
            }
        }
    }
}

static int by_victim_order(const void *left, const void *right)
{
    static const int tiers[] = {
        [CLASS_ENTITLED] = 0, [CLASS_OUTRANKED] = 1, [CLASS_RECLAIMED] = 1, [CLASS_OWN] = 2};
    const struct candidate *a = left;
    const struct candidate *b = right;
    const struct job *first = a->holding->job;
    const struct job *second = b->holding->job;
    int order = COMPARE(tiers[a->class], tiers[b->class]);
    order = order ? order : COMPARE(first->priority, second->priority);
    order = order ? order : COMPARE(b->holding->reserved_ms, a->holding->reserved_ms);
    order = order ? order : strcmp(first->uid, second->uid);
    return order ? order : job_compare_ids(first, second);
}

void hunt_gather(struct hunt *hunt)
{
    const struct queue *queue = hunt->trial->queue;
    ARRAY_EACH (*hunt->demand, entry) {
        const struct cell *cell = branch_cell(&queue->branch, entry->flavor, entry->resource);
        if (cell && hunt_still_needed(hunt, entry) > cell_available(cell)) {
            tally_add(&hunt->contested, entry->flavor, entry->resource, 1);
        }
    }
    /* When only room is short, whoever borrows what the job asks for is in its way. */
    bool only_room = !hunt->contested.count;
    for (uint32_t i = 0; only_room && i < hunt->demand->count; i++) {
        tally_add(&hunt->contested, hunt->demand->at[i].flavor, hunt->demand->at[i].resource, 1);
    }
    gather_queue(hunt, queue, CLASS_OWN);
    if (queue->rules.reclaim != PREEMPT_NEVER) {
        gather_others(hunt);
    }
    ARRAY_SORT(hunt->candidates, by_victim_order);
}
