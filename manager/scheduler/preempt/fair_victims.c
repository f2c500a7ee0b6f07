/* Taking victims under fair sharing: from whoever has the highest share, while that evens shares out. */
#include "manager/scheduler/trial.h"

typedef ARRAY(struct candidate *) candidate_list;

/* Hands each queue its candidates, in order. */
static void deal(const candidate_list *list)
{
    for (uint32_t i = list->count; i-- > 0;) {
        struct branch *branch = &list->at[i]->reservation->assignment->queue->branch;
        list->at[i]->next = branch->candidate;
        branch->candidate = list->at[i];
        for (; branch; branch = branch->parent) {
            branch->candidates++;
        }
    }
}

static void collect(const candidate_list *list)
{
    ARRAY_EACH (*list, candidate) {
        for (struct branch *branch = &(*candidate)->reservation->assignment->queue->branch; branch;
             branch = branch->parent) {
            branch->candidates = 0;
            branch->candidate = NULL;
        }
    }
}

static struct candidate *draw(struct branch *queue)
{
    struct candidate *candidate = queue->candidate;
    if (candidate) {
        queue->candidate = candidate->next;
        for (struct branch *branch = queue; branch; branch = branch->parent) {
            branch->candidates--;
        }
    }
    return candidate;
}

/* On equal shares a cohort goes first, and of two queues the one with the earlier candidate. */
static bool wins_tie(const struct branch *a, const struct branch *b)
{
    if (a->queue && b->queue) {
        return a->candidate < b->candidate;
    }
    return a->queue || b->queue ? b->queue != NULL : strcmp(a->name, b->name) < 0;
}

/* The queue with candidates that is reached by always following the highest share. */
static struct branch *greediest(const struct victim_search *search, struct branch *branch)
{
    if (branch->queue) {
        return branch->candidates ? branch : NULL;
    }
    const struct branch *best = NULL;
    struct branch *best_queue = NULL;
    double best_share = 0;
    for (struct branch *child = branch->child; child; child = child->sibling, search->trial->s->work++) {
        if (!child->candidates ||
            !(branch_borrows(child, NULL) || branch_is_under(&search->trial->queue->branch, child))) {
            continue;
        }
        double share = branch_share(child);
        bool ahead = !best || share > best_share || (share == best_share && wins_tie(child, best));
        struct branch *queue = ahead ? greediest(search, child) : NULL;
        if (queue) {
            best = child;
            best_queue = queue;
            best_share = share;
        }
        search->trial->s->work += 20;
    }
    return best_queue;
}

static bool evens_out(const struct victim_search *search, const struct candidate *candidate,
                      enum fair_rule rule)
{
    const struct branch *ours = &search->trial->queue->branch;
    const struct branch *theirs = &candidate->reservation->assignment->queue->branch;
    double our_share = branch_share(branch_side(ours, theirs));
    if (rule == FAIR_INITIAL_SHARE) {
        return our_share < branch_share(branch_side(theirs, ours));
    }
    victim_lift(search->trial->s, candidate->reservation, false, true);
    double their_share = branch_share(branch_side(theirs, ours));
    victim_lift(search->trial->s, candidate->reservation, false, false);
    return our_share <= their_share;
}

/* Why the candidate may be evicted, or NULL. The demand counts as used. */
static const char *reason_to_evict(const struct victim_search *search, const struct candidate *candidate,
                                   enum fair_rule rule)
{
    if (candidate->class == CLASS_OWN) {
        return "InClusterQueue";
    }
    if (!branch_borrows(&search->trial->queue->branch, &search->contested)) {
        return "InCohortReclamation";
    }
    return evens_out(search, candidate, rule) ? "InCohortFairSharing" : NULL;
}

/* Returns whether there are enough victims. Those that the rule protects go to `passed`; without it, each
 * queue is asked once. */
static bool take_by_rule(struct victim_search *search, const candidate_list *list, enum fair_rule rule,
                         candidate_list *passed)
{
    bool enough = false;
    deal(list);
    for (bool more = true; more && !enough;) {
        victim_search_add_demand(search, 1);
        struct branch *queue = greediest(search, search->trial->queue->branch.root);
        struct candidate *candidate = NULL;
        const char *reason = NULL;
        while (queue && !reason && (candidate = draw(queue))) {
            if (candidate->reservation->quota_lifted) {
                continue;
            }
            reason = reason_to_evict(search, candidate, rule);
            if (!passed) {
                break;
            }
            if (!reason) {
                ARRAY_ADD(*passed, candidate);
            }
        }
        while (queue && !passed && draw(queue)) {
        }
        victim_search_add_demand(search, -1);
        more = queue != NULL;
        enough = reason && victim_search_take(search, candidate, reason, true);
    }
    collect(list);
    return enough;
}

void victim_search_take_fairly(struct victim_search *search)
{
    const enum fair_rule *rules = search->trial->s->fair_rules;
    candidate_list all = {0};
    candidate_list passed = {0};
    ARRAY_EACH (search->candidates, candidate) {
        if (victim_search_in_scope(search, candidate)) {
            ARRAY_ADD(all, candidate);
        }
    }
    if (!take_by_rule(search, &all, rules[0], &passed) && rules[1] != FAIR_NONE) {
        take_by_rule(search, &passed, rules[1], NULL);
    }
    free(all.at);
    free(passed.at);
}
