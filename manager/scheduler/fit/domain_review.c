/* Finds the domains of a placed job that cannot take their pods, and others to stand in their place. */
#include "manager/scheduler/fit/domain_room.h"

struct domain_review {
    struct scheduler *s;
    struct assignment *assignment;
    struct buffer *why;
    bool failed;
    struct rank_runs *runs; /* By set, in the tree of its topology assignment's own levels. */
};

static void note_failure(struct domain_review *review, uint32_t set, const json_t *values, const char *fault)
{
    const json_t *levels = review->assignment->sets[set].domains.levels;
    const char *lowest =
        text_or(json_string_value(json_array_get(levels, json_array_size(levels) - 1)), "domain");
    if (review->failed) {
        return;
    }
    review->failed = true;
    buffer_printf(review->why, "%s ", level_noun(lowest));
    JX_EACH (values, value) {
        buffer_printf(review->why, "%s%s", JX_INDEX(value) ? "/" : "", text_or(json_string_value(value), ""));
    }
    buffer_printf(review->why, " of pod set %s %s", review->assignment->shape->sets[set].name, fault);
}

/* Seats what each domain lacks, and makes vacant the ranks for which that fails. Once pods have finished, the
 * domains lack more than will come, and it is enough that those find room. */
static void examine_set(struct domain_review *review, uint32_t set)
{
    struct assignment *assignment = review->assignment;
    struct domain_need need = domain_need_pinned(review->s, assignment, set);
    struct rank_runs runs = rank_runs_of(review->s, &need, &assignment->sets[set].domains);
    AUTO_FREE int32_t *bound = domains_bound(review->s, &need);
    AUTO_FREE int32_t *unseated = xcalloc(runs.count, sizeof(*unseated));
    domains_count_strays(review->s, &need, &runs, bound);
    int32_t wanted = assignment_unbound(assignment, set);
    for (uint32_t i = 0; i < runs.count; i++) {
        const struct rank_run *run = &runs.at[i];
        if (run->leaf != NO_DOMAIN) {
            int32_t there = LESSER(bound[run->leaf], run->pods);
            int32_t counted = need.worker->own ? run->pods : run->pods - there;
            int32_t seated = domain_seat_in_leaf(review->s, &need, run->leaf, LESSER(counted, wanted));
            bound[run->leaf] -= there;
            unseated[i] = LESSER(counted - seated, run->pods - there);
            wanted -= counted - unseated[i];
        } else if (assignment_pods(assignment, set) >= assignment->sets[set].count) {
            wanted -= LESSER(run->pods, wanted);
        }
    }
    for (uint32_t i = 0; i < runs.count; i++) {
        struct rank_run run = runs.at[i];
        int32_t vacant = run.leaf == NO_DOMAIN ? run.pods : LESSER(unseated[i], GREATER(wanted, 0));
        wanted -= run.leaf == NO_DOMAIN ? 0 : vacant;
        run.pods -= vacant;
        if (run.pods) {
            ARRAY_ADD(review->runs[set], run);
        }
        if (vacant) {
            ARRAY_ADD(review->runs[set], (struct rank_run){NO_DOMAIN, vacant, true});
            note_failure(review, set, run.values,
                         run.leaf == NO_DOMAIN ? "is not ready" : "cannot take the pods that it lacks");
        }
    }
    free(runs.at);
}

static bool has_vacancy(const struct rank_runs *runs)
{
    ARRAY_EACH (*runs, run) {
        if (run->vacant) {
            return true;
        }
    }
    return false;
}

/* The flavor's, unless that is no longer the one that the set was placed by. */
static const struct topology *topology_in_force(const struct assignment *assignment, uint32_t set)
{
    const struct assigned_set *assigned = &assignment->sets[set];
    const struct topology *topology = assigned->topology;
    AUTO_BUFFER unsaid = {0};
    if (!topology || !topology_request_suits(&assignment->shape->sets[set].topology, topology, &unsaid)) {
        return NULL;
    }
    return topology_continues(topology, &assigned->domains) ? topology : NULL;
}

/* A set's runs as they stand, with their leaves in the need's tree. */
static struct rank_runs runs_in_tree(const struct domain_review *review, uint32_t set,
                                     const struct domain_need *need)
{
    const struct domain_tree *named = domain_need_pinned(review->s, review->assignment, set).tree;
    struct rank_runs runs = {0};
    ARRAY_EACH (review->runs[set], each) {
        struct rank_run run = *each;
        if (run.leaf != NO_DOMAIN) {
            run.leaf = need->tree->leaf_of[named->nodes[named->domains[run.leaf].first]->position];
        }
        ARRAY_ADD(runs, run);
    }
    return runs;
}

static uint32_t anchor_of(const struct domain_review *review, const struct topology_assignment *replaced,
                          const struct domain_need *need, const struct rank_runs *runs)
{
    int32_t partner = review->assignment->shape->sets[need->set].partner;
    uint32_t anchor = rank_runs_anchor(runs);
    if (anchor == NO_DOMAIN && partner >= 0 && review->runs[partner].count) {
        struct rank_runs theirs = replaced[partner].count ? rank_runs_of(review->s, need, &replaced[partner])
                                                          : runs_in_tree(review, (uint32_t)partner, need);
        anchor = rank_runs_anchor(&theirs);
        free(theirs.at);
    }
    return anchor;
}

static struct topology_assignment stored_form(const struct domain_tree *tree, const json_t *levels,
                                              const struct rank_runs *runs)
{
    struct topology_assignment domains = {.levels = jx_ref(levels)};
    ARRAY_EACH (*runs, run) {
        json_auto_t *values = run->values ? jx_ref(run->values) : domain_values(tree, run->leaf, levels);
        if (domains.count && json_equal(domains.domains[domains.count - 1].values, values)) {
            domains.domains[domains.count - 1].pods += run->pods;
        } else {
            topology_assignment_add(&domains, jx_ref(values), run->pods);
        }
    }
    return domains;
}

static bool replace_in_set(const struct domain_review *review, uint32_t set,
                           struct topology_assignment *replaced)
{
    struct assignment *assignment = review->assignment;
    const struct topology_request *request = &assignment->shape->sets[set].topology;
    const struct topology *topology = topology_in_force(assignment, set);
    struct topology stored = topology_of(assignment->sets[set].domains.levels);
    if (!topology && (request->mode == TOPOLOGY_REQUIRED || request->slices.count)) {
        return false;
    }
    struct domain_need need =
        domain_need_of(review->s, assignment, set, assignment->worker, topology ? topology : &stored);
    struct rank_runs runs = runs_in_tree(review, set, &need);
    bool filled = rank_runs_fill(review->s, &need, anchor_of(review, replaced, &need, &runs), &runs);
    if (filled) {
        replaced[set] = stored_form(need.tree, stored.levels, &runs);
    }
    free(runs.at);
    return filled;
}

/* Those with more pods go first, so that a leader follows its workers. */
static bool replace_in_sets(const struct domain_review *review, struct topology_assignment *replaced)
{
    const struct assignment *assignment = review->assignment;
    for (int singles = 0; singles <= 1; singles++) {
        for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
            if ((assignment->sets[set].count == 1) == singles && has_vacancy(&review->runs[set]) &&
                !replace_in_set(review, set, replaced)) {
                return false;
            }
        }
    }
    return true;
}

/* Changes the job's domains if all that failed can be replaced, and leaves it without seats. */
static enum domains_verdict review_once(struct scheduler *s, struct assignment *assignment,
                                        struct buffer *why)
{
    uint32_t count = assignment->shape->set_count;
    AUTO_FREE struct rank_runs *runs = xcalloc(count, sizeof(*runs));
    AUTO_FREE struct topology_assignment *replaced = xcalloc(count, sizeof(*replaced));
    struct domain_review review = {s, assignment, why, false, runs};
    for (uint32_t set = 0; set < count; set++) {
        if (set_is_pinned(assignment, set)) {
            examine_set(&review, set);
        }
    }
    bool mended = replace_in_sets(&review, replaced);
    for (uint32_t set = 0; set < count; set++) {
        if (mended && replaced[set].count) {
            topology_assignment_clear(&assignment->sets[set].domains);
            assignment->sets[set].domains = topology_assignment_copy(&replaced[set]);
        }
        topology_assignment_clear(&replaced[set]);
        free(runs[set].at);
    }
    seating_vacate(s, assignment);
    return !review.failed ? DOMAINS_HOLD : mended ? DOMAINS_REPLACED : DOMAINS_LOST;
}

static bool nodes_are_known(const struct worker_model *worker)
{
    return worker->known && !worker->nodes_unknown && (!worker->unavailable || map_size(&worker->nodes));
}

enum domains_verdict scheduler_review_domains(struct scheduler *s, const char *key,
                                              struct placement **replaced, struct buffer *why)
{
    const struct job *job = map_get(&s->jobs, key);
    struct assignment *assignment = job && job->reservation ? job->reservation->assignment : NULL;
    if (!assignment || !assignment->placed || !assignment_has_domains(assignment) ||
        !nodes_are_known(assignment->worker)) {
        return DOMAINS_HOLD;
    }
    step_begin(s);
    promises_settle(s, UINT64_MAX);
    struct worker_model *worker = assignment->worker;
    seating_vacate(s, assignment);
    /* Room that is held for a waiting job gives way to one that has started. */
    promises_weigh_held(s, worker, -1);
    enum domains_verdict verdict = review_once(s, assignment, why);
    promises_weigh_held(s, worker, 1);
    worker->crowded = true;
    worker->located = false;
    worker_unsettle(s, worker, verdict == DOMAINS_REPLACED);
    if (verdict == DOMAINS_REPLACED) {
        *replaced = assignment_placement(assignment);
    }
    return verdict;
}
