/* Plans a group's waiting members together: enough of them to start, or none. */
#include "manager/scheduler/trial.h"

/* Members placed over all the arrangements of one plan, after which no further one is tried. */
#define MAX_PLACEMENTS 2048
#define MAX_PLACEMENTS_IN_LONG_STEP 128
#define MAX_REORDERINGS 3

static void span_note(struct worker_span *span, const char *worker)
{
    if (worker && !map_get(&span->used, worker)) {
        map_put(&span->used, worker, (void *)1); /* NOLINT(performance-no-int-to-ptr) */
        span->allowance--;
    }
}

static struct worker_span span_of(const struct group *group)
{
    struct worker_span span = {.allowance = group->max_workers};
    JX_EACH (group->used_workers, name) {
        span_note(&span, json_string_value(name));
    }
    ARRAY_EACH (group->members, member) {
        const struct reservation *reservation = (*member)->reservation;
        if (reservation && !reservation->evicted && reservation->assignment->placed) {
            span_note(&span, reservation->assignment->worker->name);
        }
    }
    return span;
}

/* The hardest to place go first: the pinned, then those that need devices, then the large. Those that split
 * adapt to what is left. */
static int by_difficulty(const void *left, const void *right)
{
    const struct job *first = *(struct job *const *)left;
    const struct job *second = *(struct job *const *)right;
    const struct shape *a = first->shape;
    const struct shape *b = second->shape;
    int order = 0;
    if (a != b) {
        order = COMPARE(a->split_resource != NULL, b->split_resource != NULL);
        order = order ? order : COMPARE(a->pin_count, b->pin_count);
        order = order ? order : COMPARE(b->main_resource->extended, a->main_resource->extended);
        order = order ? order : COMPARE(b->main_amount, a->main_amount);
    }
    /* Shorter first, so that part 2 precedes part 10. */
    order = order ? order : COMPARE(strlen(first->key), strlen(second->key));
    return order ? order : strcmp(first->key, second->key);
}

struct arrangement {
    struct trial trial;
    ARRAY(struct job *) order;
    bool barely;
    uint32_t first_failed;
    uint32_t placements;
};

static bool plan_member(struct trial *trial, struct job *job, struct plan *plan)
{
    return job->shape->split_resource ? pieces_plan(trial, job, plan) : plan_job(trial, job, NULL, plan);
}

/* Leaves in the explanation why the first member that failed did. */
static bool try_arrangement(struct arrangement *arrangement, struct plan *plan)
{
    struct trial *trial = &arrangement->trial;
    const struct lane *lane = trial->lane;
    const struct shape *failed_shape = NULL;
    int64_t lacking = members_lacking(lane, 0);
    uint32_t planned = 0;
    arrangement->first_failed = 0;
    for (uint32_t i = 0; i < arrangement->order.count; i++) {
        struct job *job = arrangement->order.at[i];
        if (failed_shape && job->shape == failed_shape && !lane->placing) {
            continue;
        }
        arrangement->placements++;
        explanation_reset(trial->why);
        if (plan_member(trial, job, plan)) {
            planned++;
            lacking =
                job->shape->split_resource ? members_lacking(lane, plan->parts.count - planned) : lacking;
            if (arrangement->barely && plan->parts.count >= lacking) {
                break;
            }
            continue;
        }
        arrangement->first_failed = failed_shape ? arrangement->first_failed : i;
        failed_shape = job->shape;
        trial->why = NULL;
        if (lane->group->min_members <= 0) {
            break;
        }
    }
    if (plan->parts.count && plan->parts.count >= lacking) {
        return true;
    }
    trial->why = NULL;
    plan_truncate(trial, plan, 0);
    return false;
}

static bool has_tried_enough(const struct arrangement *arrangement)
{
    /* Each that fails has been tried on every worker in every flavor, so a large group counts in full. */
    uint32_t effort = GREATER(arrangement->placements, arrangement->order.count);
    return arrangement->placements > MAX_PLACEMENTS ||
           (effort > MAX_PLACEMENTS_IN_LONG_STEP && step_is_long(arrangement->trial.s));
}

static bool try_with_failed_first(struct arrangement *arrangement, struct plan *plan)
{
    struct job **order = arrangement->order.at;
    for (int i = 0; i < MAX_REORDERINGS && arrangement->first_failed && !has_tried_enough(arrangement); i++) {
        struct job *failed = order[arrangement->first_failed];
        if (failed->shape == order[0]->shape) {
            break;
        }
        memmove(order + 1, order, arrangement->first_failed * sizeof(struct job *));
        order[0] = failed;
        if (try_arrangement(arrangement, plan)) {
            return true;
        }
    }
    return false;
}

/* Two small members may start where one large one took their room. */
static bool try_easiest_first(struct arrangement *arrangement, struct plan *plan)
{
    struct job **order = arrangement->order.at;
    uint32_t last = arrangement->order.count - 1;
    ARRAY_SORT(arrangement->order, by_difficulty);
    if (order[0]->shape == order[last]->shape || has_tried_enough(arrangement)) {
        return false;
    }
    for (uint32_t i = 0; i < last - i; i++) {
        struct job *swapped = order[i];
        order[i] = order[last - i];
        order[last - i] = swapped;
    }
    return try_arrangement(arrangement, plan);
}

/* Within a bound on workers, the policy's first choice may be too small for the rest. */
static bool try_thriftily(struct arrangement *arrangement, struct plan *plan)
{
    struct trial *trial = &arrangement->trial;
    ARRAY_SORT(arrangement->order, by_difficulty);
    trial->thrifty = true;
    if (try_arrangement(arrangement, plan) || try_with_failed_first(arrangement, plan)) {
        return true;
    }
    ARRAY_EACH (trial->queue->workers, worker) {
        if (trial->span->allowance <= 0 || has_tried_enough(arrangement) ||
            map_get(&trial->span->used, (*worker)->name)) {
            continue;
        }
        span_note(trial->span, (*worker)->name);
        if (try_arrangement(arrangement, plan)) {
            return true;
        }
        map_remove(&trial->span->used, (*worker)->name);
        trial->span->allowance++;
    }
    return false;
}

bool members_plan(struct trial *trial, struct plan *plan, bool barely)
{
    const struct lane *lane = trial->lane;
    struct arrangement arrangement = {.trial = *trial, .barely = barely};
    struct worker_span span = {0};
    if (lane->group->max_workers > 0) {
        span = span_of(lane->group);
        arrangement.trial.span = &span;
    }
    ORDERED_EACH (&lane->jobs, struct job, in_lane, job) {
        ARRAY_ADD(arrangement.order, job);
    }
    ARRAY_SORT(arrangement.order, by_difficulty);
    bool found = try_arrangement(&arrangement, plan);
    if (!found && arrangement.order.count > 1) {
        found = try_with_failed_first(&arrangement, plan) || try_easiest_first(&arrangement, plan) ||
                (arrangement.trial.span && try_thriftily(&arrangement, plan));
    }
    free(arrangement.order.at);
    map_clear(&span.used, NULL);
    return found;
}

static bool plan_head(struct trial *trial, const int32_t *counts, struct plan *plan)
{
    return trial->lane->group ? members_plan(trial, plan, false)
                              : plan_job(trial, trial->lane->head, counts, plan);
}

/* Nodes that exist are used before any is bought, whatever their worker and flavor. */
static bool plan_without_buying(const struct trial *trial, const int32_t *counts, struct plan *plan)
{
    struct scheduler *s = trial->s;
    bool could_buy = false;
    for (uint32_t i = 0; s->elastic_count && !trial->only && i < trial->queue->workers.count; i++) {
        could_buy |= trial->queue->workers.at[i]->elastic != NULL;
    }
    struct trial quiet = *trial;
    quiet.why = NULL;
    s->buys_nothing = true;
    bool found = could_buy && plan_head(&quiet, counts, plan);
    s->buys_nothing = false;
    return found;
}

bool plan_lane(struct trial *trial, const int32_t *counts, struct plan *plan)
{
    return plan_without_buying(trial, counts, plan) || plan_head(trial, counts, plan);
}
