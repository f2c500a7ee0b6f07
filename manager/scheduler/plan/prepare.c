/* Works out beforehand, over several steps, what a lane's turn would otherwise have to do in one: the Pod
 * that each worker makes of a group's members, the nodes that long selectors pick, and what each topology
 * domain holds. All of it is kept, and counts as work only the first time. */
#include "manager/scheduler/plan/topology_flavors.h"

#define WORK_PER_STEP 100000
/* Shorter ones are looked up when they are needed, which spares the workers that are never tried. */
#define LONG_AFFINITY_BYTES 256
#define LONG_SELECTOR_KEYS 4
#define FEW_SETS 3

static bool has_time(const struct scheduler *s)
{
    return s->work - s->step_began < WORK_PER_STEP;
}

static bool prepare_pod(struct scheduler *s, const struct admitted_pod *pod, struct worker_model *worker)
{
    JX_EACH_KEY (jx_get(pod->filter->json, "selector"), key, value) {
        label_index_add(s, worker, key);
        if (!has_time(s)) {
            return false;
        }
    }
    if (!pod->affinity || affinity_rows_are_kept(worker, pod->affinity)) {
        return true;
    }
    for (const char *code = pod->affinity->code; *code;) {
        for (struct requirement requirement; affinity_read(&code, &requirement);) {
            label_index_add(s, worker, requirement.key);
            if (!has_time(s)) {
                return false;
            }
        }
    }
    affinity_rows(s, worker, pod->affinity);
    return has_time(s);
}

static bool selects_at_length(const struct admitted_pod *pod)
{
    return (pod->affinity && pod->affinity->hh.keylen > LONG_AFFINITY_BYTES) ||
           json_object_size(jx_get(pod->filter->json, "selector")) > LONG_SELECTOR_KEYS;
}

/* The memo has the next worker to look at. */
static bool prepare_workers(struct scheduler *s, struct assignment *assignment)
{
    const struct queue *queue = assignment->queue;
    uint64_t question = hash_mix('p', place_question(queue, assignment));
    union memo_answer next = {.next_row = 0};
    (void)memo_recall(&s->memo, question, 0, s->fleet_generation, &next);
    while (next.next_row < (int32_t)queue->workers.count && has_time(s)) {
        struct worker_model *worker = queue->workers.at[next.next_row++];
        domains_tightness(s, assignment, worker, &(struct tightness){0});
        seating_each_set_fits(s, assignment, worker, ROOM_NOW);
    }
    memo_keep(&s->memo, question, 0, s->fleet_generation, next);
    return next.next_row == (int32_t)queue->workers.count;
}

/* As if all its sets had this flavor. */
static bool prepare_domains_in(struct scheduler *s, struct lane *lane, struct shape *shape,
                               const struct resource_group *group, const struct symbol *flavor)
{
    struct trial trial = trial_of(s, lane, NULL);
    struct assignment *assignment = assignment_new(shape, trial.queue);
    for (uint32_t set = 0; set < shape->set_count; set++) {
        if (match_flavor(s, &shape->sets[set], flavor->flavor, trial.queue->dispatches) == FLAVOR_SUITS &&
            topology_flavor_suits(&trial, &shape->sets[set], group, flavor)) {
            assignment->sets[set].count = shape->sets[set].count;
            ARRAY_ADD(assignment->charges, (struct charge){flavor, s->pods, 0, (int32_t)set});
        }
    }
    assignment_identify_filters(assignment);
    bool done = !assignment->has_topology || !topology_flavors_agree(&trial, assignment) ||
                prepare_workers(s, assignment);
    assignment_free(s, assignment);
    return done;
}

/* The tightest domain is sought on every worker, so all their nodes are counted. */
static bool prepare_domains(struct scheduler *s, struct lane *lane, struct shape *shape)
{
    ARRAY_EACH (lane->local_queue->queue->groups, group) {
        ARRAY_EACH (group->flavors, name) {
            if ((*name)->flavor && (*name)->flavor->topology &&
                !prepare_domains_in(s, lane, shape, group, *name)) {
                return false;
            }
        }
    }
    return true;
}

static bool prepare_shape(struct scheduler *s, struct lane *lane, struct shape *shape)
{
    if (shape->asks_topology && !prepare_domains(s, lane, shape)) {
        return false;
    }
    for (uint32_t set = 0; set < shape->set_count; set++) {
        const struct admitted_pod *pod = &shape->sets[set].usual;
        if (!lane->group && shape->set_count <= FEW_SETS && !selects_at_length(pod)) {
            continue;
        }
        ARRAY_EACH (lane->local_queue->queue->workers, worker) {
            (void)admitted_on(s, shape, set, *worker);
            if (!has_time(s) || !prepare_pod(s, pod, *worker)) {
                return false;
            }
        }
    }
    return true;
}

/* A group's search for victims lifts the jobs of every worker. */
static bool prepare_victims(struct scheduler *s, const struct lane *lane)
{
    if (!lane->group || !queue_may_preempt(lane->local_queue->queue)) {
        return true;
    }
    uint64_t began = s->work;
    ARRAY_EACH (lane->local_queue->queue->workers, worker) {
        promises_locate(s, *worker);
    }
    return s->work - began < WORK_PER_STEP;
}

bool prepare_lane(struct scheduler *s, struct lane *lane)
{
    if (!lane || lane->parked) {
        return true;
    }
    if (lane->prepared_generation != s->fleet_generation) {
        lane->prepared_generation = s->fleet_generation;
        lane->to_prepare = lane->head;
    }
    for (const struct shape *last = NULL; lane->to_prepare;) {
        const struct job *job = lane->to_prepare;
        if (job->shape != last && !prepare_shape(s, lane, job->shape)) {
            return false;
        }
        last = job->shape;
        lane->to_prepare = lane->group ? ORDERED_NEXT(job, struct job, in_lane) : NULL;
        if (!lane->to_prepare && !prepare_victims(s, lane)) {
            return false;
        }
    }
    step_begin(s);
    return true;
}
