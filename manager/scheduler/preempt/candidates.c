/* Which jobs may be evicted, and in what order, by Kueue's rules. */
#include "manager/scheduler/trial.h"

static bool policy_allows(enum preemption_policy policy, const struct job *job, const struct job *victim)
{
    if (policy == PREEMPT_LOWER_OR_NEWER && victim->priority == job->priority) {
        return victim->queued_ms > job->queued_ms;
    }
    return policy == PREEMPT_ANY || (policy != PREEMPT_NEVER && victim->priority < job->priority);
}

bool victim_search_may_evict(const struct job *job, const struct job *victim)
{
    const struct queue *queue = job->local_queue->queue;
    const struct queue *other = victim->local_queue->queue;
    return other->branch.root == queue->branch.root && victim != job &&
           !(victim->reservation && victim->reservation->unstoppable) &&
           (!job->group || victim->group != job->group) && (!job->family || victim->family != job->family) &&
           policy_allows(other == queue ? queue->rules.within : queue->rules.reclaim, job, victim);
}

int64_t victim_protected_until_ms(const struct scheduler *s, const struct job *victim)
{
    int64_t min_run_ms = victim->local_queue->queue->rules.min_run_ms;
    int64_t since_ms = victim->reservation->reserved_ms;
    /* A group began with its first member. One that joins later must not renew the protection. */
    for (uint32_t i = 0; min_run_ms && victim->group && i < victim->group->members.count; i++) {
        const struct reservation *member = victim->group->members.at[i]->reservation;
        since_ms = member ? LESSER(since_ms, member->reserved_ms) : since_ms;
    }
    return min_run_ms > 0 && since_ms + min_run_ms > s->wall_ms ? since_ms + min_run_ms : 0;
}

static void add_candidate(struct victim_search *search, struct reservation *reservation,
                          enum candidate_class class)
{
    struct scheduler *s = search->trial->s;
    int64_t until_ms = victim_protected_until_ms(s, reservation->job);
    if (until_ms && !search->trial->ignores_min_run_time) {
        s->protection_ends_ms = s->protection_ends_ms ? LESSER(s->protection_ends_ms, until_ms) : until_ms;
    } else {
        ARRAY_ADD(search->candidates, (struct candidate){reservation, class, until_ms});
    }
}

static bool uses_any(const struct assignment *assignment, const struct tally *pairs)
{
    ARRAY_EACH (assignment->charges, charge) {
        if (tally_get(pairs, charge->flavor, charge->resource)) {
            return true;
        }
    }
    return false;
}

static void gather_queue(struct victim_search *search, const struct queue *queue, enum candidate_class class)
{
    const struct job *job = search->trial->lane->head;
    const struct queue_rules *rules = &search->trial->queue->rules;
    /* For room, any job of the queue's own may be in the way, whatever quota it uses. */
    bool any_pair = class == CLASS_OWN && search->has_room;
    ORDERED_EACH (&queue->reservations, struct reservation, in_queue, reservation) {
        const struct job *victim = reservation->job;
        if (!policy_allows(class == CLASS_OWN ? rules->within : rules->reclaim, job, victim)) {
            break;
        }
        bool outranked = class == CLASS_RECLAIMED && rules->preempts_while_borrowing &&
                         victim->priority < job->priority && victim->priority <= rules->victim_priority_limit;
        if (victim_search_may_evict(job, victim) &&
            (any_pair || uses_any(reservation->assignment, &search->contested))) {
            add_candidate(search, reservation, outranked ? CLASS_OUTRANKED : class);
        }
        search->trial->s->work += 20;
    }
}

static void gather_borrowers(struct victim_search *search, const struct branch *branch,
                             enum candidate_class class)
{
    search->trial->s->work += 3;
    if (!branch_borrows(branch, &search->contested)) {
        return;
    }
    if (branch->queue) {
        gather_queue(search, branch->queue, class);
    }
    for (const struct branch *child = branch->child; child; child = child->sibling) {
        gather_borrowers(search, child, class);
    }
}

static void gather_others(struct victim_search *search)
{
    /* Under fair sharing there are no classes. */
    bool entitled = search->trial->s->fair_sharing;
    for (const struct branch *side = &search->trial->queue->branch; side->parent; side = side->parent) {
        victim_search_add_demand(search, 1);
        entitled = entitled || !branch_borrows(side, search->demand);
        victim_search_add_demand(search, -1);
        for (const struct branch *other = side->parent->child; other; other = other->sibling) {
            if (other != side) {
                gather_borrowers(search, other, entitled ? CLASS_ENTITLED : CLASS_RECLAIMED);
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
    const struct job *first = a->reservation->job;
    const struct job *second = b->reservation->job;
    int order = COMPARE(a->protected_until_ms, b->protected_until_ms);
    order = order ? order : COMPARE(tiers[a->class], tiers[b->class]);
    order = order ? order : COMPARE(first->priority, second->priority);
    order = order ? order
                  : COMPARE(reservation_at_risk_since_ms(b->reservation),
                            reservation_at_risk_since_ms(a->reservation));
    order = order ? order : strcmp(first->uid, second->uid);
    return order ? order : job_compare_ids(first, second);
}

struct seated_candidate {
    struct candidate candidate;
    uint32_t place;
};

static const struct local_queue *local_queue_of(const struct seated_candidate *seated)
{
    return seated->candidate.reservation->job->local_queue;
}

static int by_queue_and_place(const void *left, const void *right)
{
    const struct seated_candidate *a = left;
    const struct seated_candidate *b = right;
    int order = strcmp(local_queue_of(a)->queue->branch.name, local_queue_of(b)->queue->branch.name);
    return order ? order : COMPARE(a->place, b->place);
}

static int by_queue_and_usage(const void *left, const void *right)
{
    const struct seated_candidate *a = left;
    const struct seated_candidate *b = right;
    int order = 0;
    if (local_queue_of(a)->queue == local_queue_of(b)->queue) {
        order = COMPARE(a->candidate.protected_until_ms, b->candidate.protected_until_ms);
        order = order ? order : COMPARE(local_queue_of(b)->usage.weighted, local_queue_of(a)->usage.weighted);
    }
    return order ? order : by_queue_and_place(a, b);
}

/* Usage compares only within a queue, which no one order of all candidates can express. So the candidates of
 * each queue that goes by usage trade places among themselves, the heaviest user's first. */
static void reorder_by_usage(struct victim_search *search)
{
    ARRAY(struct seated_candidate) places = {0};
    ARRAY(struct seated_candidate) wanted = {0};
    for (uint32_t i = 0; i < search->candidates.count; i++) {
        struct seated_candidate seated = {search->candidates.at[i], i};
        if (local_queue_of(&seated)->queue->rules.by_usage) {
            ARRAY_ADD(places, seated);
            ARRAY_ADD(wanted, seated);
        }
    }
    ARRAY_SORT(places, by_queue_and_place);
    ARRAY_SORT(wanted, by_queue_and_usage);
    for (uint32_t i = 0; i < places.count; i++) {
        search->candidates.at[places.at[i].place] = wanted.at[i].candidate;
    }
    free(places.at);
    free(wanted.at);
}

void victim_search_gather(struct victim_search *search)
{
    const struct queue *queue = search->trial->queue;
    ARRAY_EACH (*search->demand, entry) {
        const struct cell *cell = branch_cell(&queue->branch, entry->flavor, entry->resource);
        if (cell && victim_search_still_needed(search, entry) > cell_available(cell)) {
            tally_add(&search->contested, entry->flavor, entry->resource, 1);
        }
    }
    /* When only room is short, whoever borrows what the job asks for is in its way. */
    bool only_room = !search->contested.count;
    for (uint32_t i = 0; only_room && i < search->demand->count; i++) {
        tally_add(&search->contested, search->demand->at[i].flavor, search->demand->at[i].resource, 1);
    }
    gather_queue(search, queue, CLASS_OWN);
    if (queue->rules.reclaim != PREEMPT_NEVER) {
        gather_others(search);
    }
    ARRAY_SORT(search->candidates, by_victim_order);
    if (search->trial->s->usage.sampling_ms) {
        reorder_by_usage(search);
    }
}
