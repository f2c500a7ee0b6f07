/* Cuts a job into pieces, one per worker: the fewest that hold the total, as even as their room allows. */
#include "common/base/quantity.h"
#include "manager/scheduler/trial.h"

/* How many pods of the stretching set one worker holds, beside the other sets. */
struct piece_offer {
    struct worker_model *worker;
    int32_t most;
    int32_t most_as_first; /* With the sets that exist once, too. */
    bool disfavoured;
    bool in_span;
    int64_t preference; /* Lower is better. */
    uint32_t listed;
    int32_t pods; /* Within the size being tried. */
};

struct cut {
    struct trial *trial;
    struct job *job;
    uint32_t stretch; /* The set. */
    wide per_pod;     /* Of the split resource: one stretching pod, */
    wide per_piece;   /* the sets in every piece, */
    wide once;        /* and those in the first alone. */
    bool has_once;
    int32_t *counts;
    ARRAY(struct piece_offer) offers;
    ARRAY(struct piece_offer) chosen; /* The first piece first. */
};

static bool measure(struct cut *cut)
{
    const struct shape *shape = cut->job->shape;
    for (uint32_t i = 0; i < shape->set_count; i++) {
        const struct pod_set *set = &shape->sets[i];
        wide amount = requests_of(&set->usual.of_node, shape->split_resource);
        if (set->stretches && !cut->per_pod && amount) {
            cut->stretch = i;
            cut->per_pod = amount;
        } else if (set->once) {
            cut->once += amount * set->count;
            cut->has_once = true;
        } else {
            cut->per_piece += amount * set->count;
        }
    }
    return cut->per_pod > 0;
}

static int32_t most_pods_in(const struct cut *cut, uint32_t pieces)
{
    wide pods = (cut->job->shape->split_total - cut->once - cut->per_piece * pieces) / cut->per_pod;
    return (int32_t)LESSER(GREATER(pods, 0), cut->job->shape->sets[cut->stretch].count);
}

/* The stretching pods that make the total exactly in this many pieces, at least one in each; or 0. */
static int32_t pods_in(const struct cut *cut, uint32_t pieces)
{
    int32_t pods = most_pods_in(cut, pieces);
    wide total = cut->once + cut->per_piece * pieces + cut->per_pod * pods;
    return total == cut->job->shape->split_total && (uint32_t)pods >= pieces ? pods : 0;
}

static struct assignment *propose(const struct cut *cut, struct trial trial, struct worker_model *worker,
                                  int32_t pods, bool first)
{
    const struct shape *shape = cut->job->shape;
    for (uint32_t i = 0; i < shape->set_count; i++) {
        cut->counts[i] = shape->sets[i].once && !first ? -1 : shape->sets[i].count;
    }
    cut->counts[cut->stretch] = pods;
    trial.only = worker;
    return assign_flavors(&trial, cut->job, cut->counts, REACH_FREE, NULL);
}

static int32_t most_pods_on(const struct cut *cut, struct worker_model *worker, bool first, bool within_quota)
{
    struct trial trial = *cut->trial;
    trial.why = NULL;
    trial.ignores_quota = !within_quota;
    int32_t fits = 0;
    int32_t limit = most_pods_in(cut, 1);
    /* Most workers hold all or nothing, so the two ends go first. */
    for (int step = 0; fits < limit; step++) {
        int32_t pods = step == 0 ? 1 : step == 1 ? limit : limit - (limit - fits) / 2;
        struct assignment *assignment = propose(cut, trial, worker, pods, first);
        fits = assignment ? pods : fits;
        limit = assignment ? limit : pods - 1;
        assignment_free(trial.s, assignment);
    }
    return fits;
}

static void size_offer(const struct cut *cut, struct piece_offer *offer, bool within_quota)
{
    offer->most = most_pods_on(cut, offer->worker, false, within_quota);
    offer->most_as_first =
        cut->has_once && offer->most ? most_pods_on(cut, offer->worker, true, within_quota) : offer->most;
}

static void collect_offers(struct cut *cut)
{
    const struct trial *trial = cut->trial;
    const struct shape *shape = cut->job->shape;
    enum placement_policy policy = trial->queue->policy;
    for (uint32_t i = 0; i < trial->queue->workers.count; i++) {
        struct worker_model *worker = trial->queue->workers.at[i];
        if (!place_allowed(trial, shape, worker)) {
            continue;
        }
        int column = worker_column(worker, shape->split_resource);
        int64_t room = column < 0 ? 0 : wide_clamp(worker->columns.at[column].room);
        struct piece_offer offer = {
            .worker = worker,
            .disfavoured = match_worker(trial->s, shape, worker) == WORKER_DISFAVOURED,
            .in_span = trial_spans(trial, worker),
            .preference = policy == PLACEMENT_PACK     ? room
                          : policy == PLACEMENT_SPREAD ? -room
                                                       : 0,
            .listed = i,
        };
        size_offer(cut, &offer, false);
        ARRAY_ADD(cut->offers, offer);
    }
}

static int by_pods_then_policy(const void *left, const void *right)
{
    const struct piece_offer *a = left;
    const struct piece_offer *b = right;
    int order = COMPARE(b->pods, a->pods);
    order = order ? order : COMPARE(b->in_span, a->in_span);
    order = order ? order : COMPARE(a->preference, b->preference);
    return order ? order : COMPARE(a->listed, b->listed);
}

static void sort_offers(struct cut *cut, int32_t size, bool any_worker)
{
    ARRAY_EACH (cut->offers, offer) {
        offer->pods = offer->disfavoured && !any_worker ? 0 : LESSER(offer->most, size);
    }
    ARRAY_SORT(cut->offers, by_pods_then_policy);
    cut->trial->s->work += 10 * (uint64_t)cut->offers.count;
}

/* Chooses `first`, unless it is NULL, and then the largest others. Returns the pods they hold. */
static int64_t choose_with(struct cut *cut, const struct piece_offer *first, uint32_t pieces)
{
    int64_t allowance = cut->trial->span ? cut->trial->span->allowance : INT64_MAX;
    int64_t sum = 0;
    cut->chosen.count = 0;
    if (first) {
        struct piece_offer host = *first;
        host.pods = LESSER(host.pods, host.most_as_first);
        sum = host.pods;
        allowance -= !host.in_span;
        ARRAY_ADD(cut->chosen, host);
    }
    for (uint32_t i = 0; i < cut->offers.count && cut->chosen.count < pieces; i++) {
        const struct piece_offer *offer = &cut->offers.at[i];
        if (offer != first && offer->pods && (offer->in_span || allowance > 0)) {
            allowance -= !offer->in_span;
            sum += offer->pods;
            ARRAY_ADD(cut->chosen, *offer);
        }
    }
    return cut->chosen.count == pieces ? sum : 0;
}

/* Chooses workers for pieces of at most `size` pods. Returns by how many pods they exceed `pods`. */
static int64_t choose(struct cut *cut, uint32_t pieces, int32_t pods, int32_t size, bool any_worker)
{
    sort_offers(cut, size, any_worker);
    int64_t surplus = choose_with(cut, NULL, pieces) - pods;
    if (surplus < 0 || !cut->has_once) {
        return surplus;
    }
    ARRAY_EACH (cut->offers, first) {
        if (first->pods && first->most_as_first && (surplus = choose_with(cut, first, pieces) - pods) >= 0) {
            return surplus;
        }
    }
    return -1;
}

/* Makes the largest piece as small as it can be. */
static bool divide(struct cut *cut, uint32_t pieces, bool any_worker)
{
    int32_t pods = pods_in(cut, pieces);
    if (!pods || choose(cut, pieces, pods, pods, any_worker) < 0) {
        return false;
    }
    int32_t too_small = (int32_t)((uint32_t)(pods - 1) / pieces);
    int32_t size = pods;
    while (size - too_small > 1) {
        int32_t middle = too_small + (size - too_small) / 2;
        if (choose(cut, pieces, pods, middle, any_worker) < 0) {
            too_small = middle;
        } else {
            size = middle;
        }
    }
    int64_t surplus = choose(cut, pieces, pods, size, any_worker);
    for (uint32_t i = pieces; i-- > 0 && surplus;) {
        if (cut->chosen.at[i].pods == size) {
            cut->chosen.at[i].pods--;
            surplus--;
        }
    }
    return true;
}

static bool divide_over_fewest(struct cut *cut)
{
    for (int any_worker = 0; any_worker <= 1; any_worker++) {
        uint32_t usable = 0;
        int64_t sum = 0;
        bool any_disfavoured = false;
        sort_offers(cut, INT32_MAX, any_worker);
        AUTO_FREE int32_t *sizes = xcalloc(cut->offers.count, sizeof(*sizes));
        ARRAY_EACH (cut->offers, offer) {
            sizes[usable] = offer->pods;
            usable += offer->pods > 0;
            any_disfavoured |= offer->disfavoured;
        }
        for (uint32_t pieces = 1; pieces <= usable; pieces++) {
            sum += sizes[pieces - 1];
            if (sum >= pods_in(cut, pieces) && divide(cut, pieces, any_worker)) {
                return true;
            }
        }
        if (!any_disfavoured) {
            break;
        }
    }
    return false;
}

static bool add_chosen(const struct cut *cut, struct plan *plan)
{
    uint32_t kept = plan->parts.count;
    for (uint32_t i = 0; i < cut->chosen.count; i++) {
        struct assignment *assignment =
            propose(cut, *cut->trial, cut->chosen.at[i].worker, cut->chosen.at[i].pods, i == 0);
        if (!assignment) {
            plan_truncate(cut->trial, plan, kept);
            return false;
        }
        plan_add(cut->trial, plan, (struct plan_part){cut->job, assignment, (int)i});
    }
    return true;
}

/* Workers of one flavor share its quota, so each offers only what the roomier ones leave. */
static void shrink_offers_to_quota(struct cut *cut)
{
    struct trial quiet = *cut->trial;
    struct plan taken = {0};
    quiet.why = NULL;
    quiet.span = NULL;
    sort_offers(cut, INT32_MAX, true);
    ARRAY_EACH (cut->offers, offer) {
        size_offer(cut, offer, true);
        struct assignment *assignment =
            offer->most ? propose(cut, quiet, offer->worker, offer->most, false) : NULL;
        if (assignment) {
            plan_add(&quiet, &taken, (struct plan_part){cut->job, assignment});
        }
    }
    plan_discard(&quiet, &taken);
}

static void explain_lack_of_room(struct cut *cut)
{
    const struct trial *trial = cut->trial;
    const struct shape *shape = cut->job->shape;
    const char *resource = shape->split_resource->text;
    struct explanation *why = trial->why;
    AUTO_BUFFER bound = {0};
    wide room = 0;
    place_explain_barred(trial, shape);
    ARRAY_EACH (cut->offers, offer) {
        wide amount = offer->most ? cut->per_piece + cut->per_pod * offer->most : 0;
        room += amount;
        explanation_note_worker(why, offer->worker->name, offer->worker->name_hash, "has room for %s %s",
                                resource_format(resource, wide_clamp(amount)).text, resource);
    }
    if (trial->span) {
        buffer_printf(&bound, " within maxDomains (%d)", trial->lane->group->max_workers);
    }
    explanation_note(why, 0,
                     "%s %s cannot be split in whole pods%s over workers that have room for %s in all",
                     resource_format(resource, shape->split_total).text, resource, buffer_text(&bound),
                     resource_format(resource, wide_clamp(room)).text);
    why->lacks_room = true;
    why->awaits |= EVENT_ROOM;
}

/* A piece that fails for quota would also fail on the other workers, which is not worth saying. */
static void explain_lack_of_quota(struct cut *cut)
{
    struct trial by_quota = *cut->trial;
    by_quota.ignores_room = true;
    struct assignment *whole = propose(cut, by_quota, NULL, most_pods_in(cut, 1), true);
    if (whole) {
        explanation_note(by_quota.why, 0,
                         "insufficient unused quota in the flavors that the workers have room in");
    }
    assignment_free(by_quota.s, whole);
    by_quota.why->lacks_quota = true;
    by_quota.why->awaits |= EVENT_QUOTA | EVENT_ROOM | EVENT_FLEET;
}

static bool cut_over_workers(struct cut *cut, struct plan *plan)
{
    struct trial *trial = cut->trial;
    struct explanation *why = trial->why;
    struct trial by_flavor = *trial;
    by_flavor.ignores_room = by_flavor.ignores_quota = true;
    struct assignment *any = propose(cut, by_flavor, NULL, 1, true);
    assignment_free(trial->s, any);
    if (!any) {
        return false;
    }
    explanation_reset(why);
    collect_offers(cut);
    trial->why = NULL;
    bool has_room = divide_over_fewest(cut);
    bool found = has_room && add_chosen(cut, plan);
    if (has_room && !found) {
        shrink_offers_to_quota(cut);
        found = divide_over_fewest(cut) && add_chosen(cut, plan);
    }
    trial->why = why;
    if (why && !found && has_room) {
        explain_lack_of_quota(cut);
    } else if (why && !found) {
        explain_lack_of_room(cut);
    }
    return found;
}

bool pieces_plan(struct trial *trial, struct job *job, struct plan *plan)
{
    AUTO_FREE int32_t *counts = xcalloc(job->shape->set_count, sizeof(*counts));
    struct cut cut = {.trial = trial, .job = job, .counts = counts};
    const char *resource = job->shape->split_resource->text;
    bool found = false;
    if (!measure(&cut)) {
        explanation_note(trial->why, 0, "no pod set that stretches requests %s", resource);
    } else if (trial_needs_room(trial, NULL)) {
        found = cut_over_workers(&cut, plan);
    } else if (pods_in(&cut, 1)) {
        ARRAY_ADD(cut.chosen, (struct piece_offer){.pods = pods_in(&cut, 1)});
        found = add_chosen(&cut, plan);
    } else {
        explanation_note(trial->why, 0,
                         "whole pods cannot make %s %s in the one part that a queue without workers runs",
                         resource_format(resource, job->shape->split_total).text, resource);
    }
    free(cut.offers.at);
    free(cut.chosen.at);
    return found;
}
