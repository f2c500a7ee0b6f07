/* Chooses flavors as Kueue does, one pod set and resource group after another. Unlike Kueue it goes back for
 * the next flavor when no worker has room for the choice. It never goes back over quota alone. */
#include "common/base/quantity.h"
#include "manager/scheduler/plan/topology_flavors.h"

/* Combinations of flavors looked at for room; only many pod sets with many flavors come near it. */
#define MAX_PROBES 512

enum mode {
    MODE_FIT,
    MODE_RECLAIM,
    MODE_PREEMPT,
    MODE_NO_CANDIDATES,
    MODE_NO_FIT,
};

struct option {
    const struct symbol *flavor;
    enum mode mode;
    int level;
    int64_t rank;
};

struct search {
    struct trial *trial;
    struct assignment *assignment;
    const int32_t *counts;
    enum reach reach;
    struct victims *victims;
    enum mode worst; /* Of the flavors chosen so far. */
    int probes;
    bool lacked_room;
};

static const struct requests *quota_of(const struct search *search, uint32_t set)
{
    return admitted_quota(search->trial->s, search->assignment->shape, set, search->trial->priced_as);
}

static int64_t set_amount(const struct request *request, int32_t count)
{
    return saturating_mul(request->amount, count);
}

static wide charged_so_far(const struct assignment *assignment, const struct symbol *flavor,
                           const struct symbol *resource)
{
    wide amount = 0;
    ARRAY_EACH (assignment->charges, charge) {
        amount += charge->flavor == flavor && charge->resource == resource ? charge->amount : 0;
    }
    return amount;
}

static void note_shortage(struct explanation *why, const struct cell *cell, wide amount, bool for_ever)
{
    const char *resource = cell->resource->text;
    struct quantity_text needs = {""};
    struct quantity_text has = {""};
    if (explanation_in_words(why)) {
        needs = resource_format(resource, wide_clamp(amount));
        has = resource_format(resource, wide_clamp(for_ever ? cell_most(cell) : cell_available(cell)));
        if (!why->shortage.cell || (why->shortage.for_ever && !for_ever)) {
            why->shortage =
                (struct shortage){cell, amount, for_ever ? cell_most(cell) : cell_available(cell), for_ever,
                                  !for_ever && cell->withheld && cell_headroom(cell) > 0};
        }
    }
    if (for_ever) {
        explanation_note(
            why, cell->flavor->hash + cell->resource->hash,
            "insufficient quota for %s in flavor %s: needs %s, and the queue can have at most %s", resource,
            cell->flavor->text, needs.text, has.text);
    } else {
        explanation_note(why, cell->flavor->hash,
                         "insufficient unused quota for %s in flavor %s: needs %s, %s available%s", resource,
                         cell->flavor->text, needs.text, has.text,
                         cell->withheld && cell_headroom(cell) > 0 ? ", with the rest held for a waiting job"
                                                                   : "");
    }
}

/* Whether there are victims for this much quota, and of whom. */
static void simulate(const struct search *search, const struct tally *demand, struct option *option)
{
    struct victim_search eviction = {.trial = search->trial, .demand = demand};
    victim_search_gather(&eviction);
    if (victim_search_run(&eviction)) {
        option->mode = MODE_RECLAIM;
        option->level = eviction.level;
        ARRAY_EACH (eviction.victims, victim) {
            option->mode =
                victim->reservation->assignment->queue == search->trial->queue ? MODE_PREEMPT : option->mode;
        }
    }
    victim_search_end(&eviction);
}

static void weigh_quota(const struct search *search, uint32_t set, const struct resource_group *group,
                        struct option *option)
{
    struct trial *trial = search->trial;
    struct tally demand = {0};
    struct tally_entry lacking = {0};
    bool for_ever = false;
    const struct requests *requests = quota_of(search, set);
    ARRAY_EACH (*requests, request) {
        if (!resource_group_covers(group, request->resource)) {
            continue;
        }
        const struct cell *cell = branch_cell(&trial->queue->branch, option->flavor, request->resource);
        wide amount = set_amount(request, search->assignment->sets[set].count) +
                      charged_so_far(search->assignment, option->flavor, request->resource);
        int level = cell_borrow_level(cell, amount);
        option->level = GREATER(option->level, level);
        if (search->reach != REACH_FREE) {
            tally_add(&demand, option->flavor, request->resource, amount);
        }
        if (amount > cell_available(cell) && !for_ever) {
            for_ever = amount > cell_most(cell);
            enum mode mode =
                for_ever || !cell_may_preempt_for(trial->s, cell, amount) ? MODE_NO_FIT : MODE_NO_CANDIDATES;
            option->mode = GREATER(option->mode, mode);
            if (for_ever || !lacking.resource) {
                lacking = (struct tally_entry){option->flavor, request->resource, amount};
            }
        }
        trial->s->work += 5;
    }
    if (option->mode == MODE_NO_CANDIDATES && search->reach != REACH_FREE) {
        simulate(search, &demand, option);
    }
    if (lacking.resource && trial->why && !trial->ignores_quota) {
        trial->why->lacks_quota |= !for_ever;
        trial->why->awaits |= !for_ever || trial->lane->group ? EVENT_QUOTA : 0;
        note_shortage(trial->why, branch_cell(&trial->queue->branch, option->flavor, lacking.resource),
                      lacking.amount, for_ever);
    }
    tally_clear(&demand);
}

static bool tied_to_another(const struct pod_set *set, const struct resource_group *group,
                            const struct symbol *flavor)
{
    JX_EACH_KEY (json_object_get(set->usual.filter->json, "flavors"), name, tied) {
        ARRAY_EACH (group->resources, resource) {
            if (text_is((*resource)->text, name) && !text_is(json_string_value(tied), flavor->text)) {
                return true;
            }
        }
    }
    return false;
}

static bool flavor_suits(const struct trial *trial, const struct pod_set *set,
                         const struct resource_group *group, const struct symbol *name)
{
    if (tied_to_another(set, group, name)) {
        explanation_note(trial->why, name->hash, "flavor %s is not the one that pod set %s runs in",
                         name->text, set->name);
        return false;
    }
    const struct flavor *flavor = name->flavor;
    if (!flavor) {
        explanation_note(trial->why, name->hash, "flavor %s does not exist", name->text);
        return false;
    }
    enum flavor_match match = match_flavor(trial->s, set, flavor, trial->queue->dispatches);
    if (match == FLAVOR_TAINTED) {
        explanation_note(trial->why, name->hash, "flavor %s has a taint that pod set %s does not tolerate",
                         name->text, set->name);
    } else if (match == FLAVOR_MISLABELLED) {
        explanation_note(trial->why, name->hash,
                         "flavor %s does not match the node selector or affinity of pod set %s", name->text,
                         set->name);
    }
    return match == FLAVOR_SUITS && topology_flavor_suits(trial, set, group, name);
}

static bool stops_search(const struct queue_rules *rules, const struct option *option)
{
    return option->mode <= MODE_PREEMPT && (option->mode == MODE_FIT || !rules->preempting_tries_next) &&
           (option->level == 0 || !rules->borrowing_tries_next);
}

/* Flavors at which Kueue's search would stop come first, as listed; then the rest, best first. */
static int64_t rank_of(const struct queue_rules *rules, const struct option *option, uint32_t listed)
{
    bool usable = option->mode <= MODE_PREEMPT;
    bool stops = stops_search(rules, option);
    int64_t mode = option->mode;
    int64_t level = LESSER(option->level, 0xffff);
    int64_t merit = rules->prefers_preempting && usable ? level << 16 | mode : mode << 16 | level;
    return (stops ? 0 : (int64_t)(usable ? 1 : 2) << 32 | merit) << 20 | listed;
}

static int by_rank(const void *a, const void *b)
{
    return COMPARE(((const struct option *)a)->rank, ((const struct option *)b)->rank);
}

static bool group_is_asked(const struct resource_group *group, const struct requests *requests)
{
    ARRAY_EACH (*requests, request) {
        if (resource_group_covers(group, request->resource)) {
            return true;
        }
    }
    return false;
}

static bool conceivable_somewhere(const struct trial *trial, struct assignment *assignment)
{
    ARRAY_EACH (trial->queue->workers, worker) {
        if (place_allowed(trial, assignment->shape, *worker) &&
            seating_conceivable(trial->s, assignment, *worker)) {
            return true;
        }
    }
    return false;
}

/* Whether the choices so far can run; for all the sets, this also settles worker and victims. */
static bool probe(struct search *search, bool whole)
{
    struct trial *trial = search->trial;
    struct assignment *assignment = search->assignment;
    assignment_identify_filters(assignment);
    if ((assignment->has_topology || assignment->shape->asks_topology) &&
        !topology_flavors_agree(trial, assignment)) {
        search->probes++;
        search->lacked_room = true;
        return false;
    }
    topology_flavors_await_nodes(trial, assignment);
    for (uint32_t set = 0; !trial->queue->dispatches && set < assignment->shape->set_count; set++) {
        assignment->sets[set].needs_no_room = !assignment->sets[set].topology;
    }
    bool needs_room = trial_needs_room(trial, assignment);
    bool needs_victims = search->worst != MODE_FIT && !trial->ignores_quota;
    /* An earlier choice of flavors may have had one. */
    assignment->worker = NULL;
    bool may_evict = needs_victims || search->reach == REACH_ANY;
    if (!needs_room && !(needs_victims && whole)) {
        return true;
    }
    search->probes++;
    if (!needs_victims) {
        /* A search for victims has lifted the jobs that are leaving. */
        bool lifted = search->reach != REACH_FREE && trial->s->leaving.root;
        holds_yield_room(trial->s, trial->queue, lifted ? NULL : assignment);
    }
    if ((!needs_victims && place_choose(trial, assignment)) ||
        (may_evict && (whole ? preempt_for(trial, assignment, search->victims)
                             : conceivable_somewhere(trial, assignment)))) {
        return true;
    }
    search->lacked_room = true;
    if (needs_room && trial->why) {
        place_explain(trial, assignment);
    }
    return false;
}

static bool choose_for_set(struct search *search, uint32_t set);
static bool choose_for_group(struct search *search, uint32_t set, uint32_t group_index);

static bool try_option(struct search *search, uint32_t set, uint32_t group_index, const struct option *option)
{
    struct assignment *assignment = search->assignment;
    uint32_t kept = assignment->charges.count;
    enum mode worst = search->worst;
    const struct requests *requests = quota_of(search, set);
    ARRAY_EACH (*requests, request) {
        if (resource_group_covers(&search->trial->queue->groups.at[group_index], request->resource)) {
            ARRAY_ADD(assignment->charges,
                      (struct charge){option->flavor, request->resource,
                                      set_amount(request, assignment->sets[set].count), (int32_t)set});
        }
    }
    search->worst = GREATER(worst, option->mode);
    if (choose_for_group(search, set, group_index + 1)) {
        return true;
    }
    assignment->charges.count = kept;
    search->worst = worst;
    return false;
}

/* Only a lack of room is a reason to go on to a second flavor. */
static bool may_try(const struct search *search, bool *tried)
{
    bool may = search->probes < MAX_PROBES &&
               (!*tried || (search->lacked_room && !step_has_packed_enough(search->trial->s)));
    *tried = true;
    return may;
}

static bool choose_for_group(struct search *search, uint32_t set, uint32_t group_index)
{
    const struct queue *queue = search->trial->queue;
    const struct shape *shape = search->assignment->shape;
    while (group_index < queue->groups.count &&
           !group_is_asked(&queue->groups.at[group_index], quota_of(search, set))) {
        group_index++;
    }
    if (group_index == queue->groups.count) {
        /* Once room has been short, it pays to look for it after each set. */
        bool hopeless = search->lacked_room && set + 1 < shape->set_count && !probe(search, false);
        return !hopeless && choose_for_set(search, set + 1);
    }
    const struct resource_group *group = &queue->groups.at[group_index];
    ARRAY(struct option) options = {0};
    bool found = false;
    bool tried = false;
    for (uint32_t i = 0; i < group->flavors.count && !found; i++) {
        struct option option = {group->flavors.at[i]};
        if (!flavor_suits(search->trial, &shape->sets[set], group, option.flavor)) {
            continue;
        }
        weigh_quota(search, set, group, &option);
        option.rank = rank_of(&queue->rules, &option, i);
        if (!search->trial->why && stops_search(&queue->rules, &option)) {
            /* No later flavor outranks it, and nobody asks what they lack. */
            found = may_try(search, &tried) && try_option(search, set, group_index, &option);
        } else if (option.mode <= MODE_PREEMPT || search->trial->ignores_quota) {
            ARRAY_ADD(options, option);
        }
    }
    ARRAY_SORT(options, by_rank);
    for (uint32_t i = 0; i < options.count && !found && may_try(search, &tried); i++) {
        found = try_option(search, set, group_index, &options.at[i]);
    }
    free(options.at);
    return found;
}

static int32_t count_of(const struct search *search, uint32_t set)
{
    return search->counts ? search->counts[set] : search->assignment->shape->sets[set].count;
}

static bool choose_for_set(struct search *search, uint32_t set)
{
    struct assignment *assignment = search->assignment;
    while (set < assignment->shape->set_count && count_of(search, set) < 0) {
        set++;
    }
    if (set == assignment->shape->set_count) {
        return probe(search, true);
    }
    assignment->sets[set].count = count_of(search, set);
    if (choose_for_group(search, set, 0)) {
        return true;
    }
    assignment->sets[set].count = -1;
    return false;
}

static bool all_covered(const struct search *search)
{
    const struct trial *trial = search->trial;
    const struct shape *shape = search->assignment->shape;
    for (uint32_t set = 0; set < shape->set_count; set++) {
        ARRAY_EACH (shape->sets[set].of_quota, request) {
            bool covered = trial->s->ignores_undeclared || !request->amount ||
                           request->resource == trial->s->pods || count_of(search, set) <= 0;
            ARRAY_EACH (trial->queue->groups, group) {
                covered = covered || resource_group_covers(group, request->resource);
            }
            if (!covered) {
                explanation_note(trial->why, request->resource->hash,
                                 "ClusterQueue %s has no quota for %s, which pod set %s requests",
                                 trial->queue->branch.name, request->resource->text, shape->sets[set].name);
                return false;
            }
        }
    }
    return true;
}

static bool quota_is_available(const struct trial *trial, const struct assignment *assignment)
{
    ARRAY_EACH (assignment->charges, charge) {
        const struct cell *cell = branch_cell(&trial->queue->branch, charge->flavor, charge->resource);
        if (!cell || charged_so_far(assignment, charge->flavor, charge->resource) > cell_available(cell)) {
            return false;
        }
    }
    return true;
}

static bool keep_flavors(struct search *search, const struct assignment *given)
{
    struct assignment *assignment = search->assignment;
    ARRAY_EACH (given->charges, charge) {
        ARRAY_ADD(assignment->charges, *charge);
    }
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        assignment->sets[set].count = given->sets[set].count;
    }
    return (given->reservation || quota_is_available(search->trial, assignment)) && probe(search, true);
}

static struct search run_search(struct trial *trial, const struct job *job, const int32_t *counts,
                                enum reach reach, struct victims *victims)
{
    struct search search = {trial, assignment_new(job->shape, trial->queue), counts, reach, victims};
    const struct assignment *given = job->reservation ? job->reservation->assignment : trial->flavors_of;
    trial->s->work += 30;
    if (explanation_in_words(trial->why)) {
        holds_yield_room(trial->s, trial->queue, NULL);
    }
    if (!(given ? keep_flavors(&search, given) : all_covered(&search) && choose_for_set(&search, 0))) {
        assignment_free(trial->s, search.assignment);
        search.assignment = NULL;
    }
    return search;
}

static struct assignment *search_priced_as(struct trial *trial, const struct worker_model *worker,
                                           const struct job *job, const int32_t *counts, enum reach reach,
                                           struct victims *victims)
{
    if (victims) {
        victims->count = 0;
    }
    trial->priced_as = worker;
    struct assignment *assignment = run_search(trial, job, counts, reach, victims).assignment;
    trial->priced_as = NULL;
    return assignment;
}

/* The chosen worker's admission makes the pods ask for more, and they are charged for that. If it is too
 * much, workers of each other price get their turn. */
static struct assignment *search_each_price(struct trial *trial, const struct worker_model *chosen,
                                            const struct job *job, const int32_t *counts, enum reach reach,
                                            struct victims *victims)
{
    struct assignment *assignment = search_priced_as(trial, chosen, job, counts, reach, victims);
    ARRAY(uint64_t) tried = {0};
    ARRAY_ADD(tried, admitted_price(trial->s, job->shape, chosen));
    for (uint32_t i = 0; !assignment && i < trial->queue->workers.count; i++) {
        const struct worker_model *worker = trial->queue->workers.at[i];
        uint64_t price = admitted_price(trial->s, job->shape, worker);
        bool untried = place_allowed(trial, job->shape, worker);
        ARRAY_EACH (tried, each) {
            untried = untried && *each != price;
        }
        if (untried) {
            ARRAY_ADD(tried, price);
            assignment = search_priced_as(trial, worker, job, counts, reach, victims);
        }
    }
    free(tried.at);
    if (!assignment && trial->why) {
        trial->why->awaits |= EVENT_FLEET;
    }
    return assignment;
}

struct assignment *assign_flavors(struct trial *trial, const struct job *job, const int32_t *counts,
                                  enum reach reach, struct victims *victims)
{
    struct assignment *assignment = run_search(trial, job, counts, reach, victims).assignment;
    const struct worker_model *chosen = assignment ? assignment->worker : NULL;
    bool charges_settled = job->reservation || trial->flavors_of || trial->ignores_quota;
    if (!chosen || charges_settled || !admitted_price(trial->s, job->shape, chosen)) {
        return assignment;
    }
    assignment_free(trial->s, assignment);
    return search_each_price(trial, chosen, job, counts, reach, victims);
}

int assign_estimate(struct scheduler *s, struct lane *lane, struct tally *demand, bool *contested)
{
    struct trial trial = trial_of(s, lane, NULL);
    struct tally own = {0};
    struct tally *sum = demand ? demand : &own;
    enum mode worst = MODE_FIT;
    trial.ignores_quota = trial.ignores_room = true;
    int64_t wanted = lane->group ? members_lacking(lane, 0) : 1;
    for (const struct job *job = lane->head; job && (job == lane->head || wanted > 0);
         job = lane->group ? ORDERED_NEXT(job, struct job, in_lane) : NULL, wanted--) {
        struct search search = run_search(&trial, job, NULL, REACH_FREE, NULL);
        worst = GREATER(worst, search.assignment ? search.worst : MODE_NO_FIT);
        if (search.assignment) {
            assignment_tally(search.assignment, sum, 1);
            assignment_free(s, search.assignment);
        }
    }
    if (contested) {
        *contested = worst == MODE_NO_CANDIDATES;
    }
    int level = demand_level(trial.queue, sum);
    tally_clear(&own);
    return level;
}
