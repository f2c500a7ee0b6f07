/* Fits pods on a worker's nodes: first fit, over buckets that are passed over when they cannot help. */
#include "manager/scheduler/fit/neighbours.h"
#include "manager/scheduler/state.h"

static void tighten(const struct worker_model *worker, struct bucket *bucket, const struct pod_need *pod_need)
{
    for (uint32_t i = 0; i < pod_need->count; i++) {
        int64_t most = 0;
        for (uint32_t row = bucket->first; row < bucket->first + bucket->count; row++) {
            most = GREATER(most, worker->rows.at[row]->levels[pod_need->columns[i]].room);
        }
        bucket->most_room[pod_need->columns[i]] = most;
    }
}

enum scan_purpose {
    SCAN_TEST,  /* May give any number below the one wanted once it is clear that there are fewer. */
    SCAN_COUNT, /* Gives the true number. */
    SCAN_TAKE,  /* Seats as many. */
};

struct scan {
    struct assignment *assignment;
    uint32_t set;
    struct worker_model *worker;
    enum room_view view;
    enum scan_purpose purpose;
};

static int32_t scan_bucket(struct scheduler *s, const struct scan *scan, const struct pod_need *pod_need,
                           struct bucket *bucket, bucket_bits suitable, int32_t wanted)
{
    struct node *const *rows = scan->worker->rows.at + bucket->first;
    bool now = scan->view == ROOM_NOW;

    int32_t found = 0;
    for (uint32_t i = 0; i < bucket->count && found < wanted; i++) {
        if (!rows_have(&suitable, i)) {
            continue;
        }
        int32_t pods = now ? pod_need_room(pod_need, rows[i], wanted - found)
                           : pod_need_pods(pod_need, rows[i]->levels, offsetof(struct level, allocatable),
                                           wanted - found);
        if (pods) {
            found += pods;
            if (scan->purpose == SCAN_TAKE) {
                seating_take(s, scan->assignment, pod_need, (struct seat){rows[i], scan->set, pods});
            }
        }
    }
    if (!found && now) {
        tighten(scan->worker, bucket, pod_need);
    }
    s->work += (uint64_t)bucket->count * (1 + pod_need->count / 4);
    return found;
}

static bool has_enough_in_all(const struct pod_need *pod_need, int32_t pods)
{
    for (uint32_t i = 0; i < pod_need->count; i++) {
        if (pod_need->worker->columns.at[pod_need->columns[i]].spare < (wide)pod_need->amounts[i] * pods) {
            return false;
        }
    }
    return true;
}

/* Until room grows, the memo has the first bucket worth a look and the most pods that can fit. */
static int32_t scan_worker(struct scheduler *s, const struct scan *scan, int32_t wanted)
{
    struct worker_model *worker = scan->worker;
    const struct shape *shape = scan->assignment->shape;
    uint64_t question = pod_set_question(shape, scan->set) + scan->assignment->sets[scan->set].filter_id +
                        4099 * (uint64_t)scan->view;
    uint64_t generation = scan->view == ROOM_NOW ? worker->room_generation : worker->layout_generation;
    union memo_answer known = {.first_bucket = 0, .most_pods = INT32_MAX};
    s->work++;
    (void)memo_recall(&s->memo, question, worker->number, generation, &known);
    if (!wanted || !known.most_pods || (known.most_pods < wanted && scan->purpose == SCAN_TEST)) {
        return 0;
    }
    struct pod_need pod_need;
    int32_t found = 0;
    s->work += 20;
    uint32_t end = pod_need_of(s, shape, scan->set, worker, &pod_need) ? worker->buckets.count : 0;
    if (scan->view == ROOM_NOW && scan->purpose == SCAN_TEST && !has_enough_in_all(&pod_need, wanted)) {
        return 0;
    }
    const bucket_bits *suitable = NULL;
    for (uint32_t i = known.first_bucket; i < end && found < wanted; i++, s->work++) {
        struct bucket *bucket = &worker->buckets.at[i];
        if (bucket_may_hold(&pod_need,
                            scan->view == ROOM_NOW ? bucket->most_room : bucket->most_allocatable)) {
            suitable =
                suitable ? suitable : suitable_rows(s, scan->assignment, scan->set, pod_need.pod, worker);
            found += suitable[i] ? scan_bucket(s, scan, &pod_need, bucket, suitable[i], wanted - found) : 0;
        }
        known.first_bucket += !found;
    }
    known.most_pods = found < wanted ? found : known.most_pods;
    if (!worker->probing) {
        memo_keep(&s->memo, question, worker->number, generation, known);
    }
    return found;
}

int32_t seating_count(struct scheduler *s, struct assignment *assignment, uint32_t set,
                      struct worker_model *worker, enum room_view view)
{
    if (neighbours_bind(assignment, set)) {
        return neighbours_count(s, assignment, set, worker, view);
    }
    return scan_worker(s, &(struct scan){assignment, set, worker, view, SCAN_COUNT},
                       assignment_unbound(assignment, set));
}

bool seating_any_new(struct scheduler *s, const struct shape *shape, uint32_t set,
                     const struct worker_model *worker, uint64_t since)
{
    struct pod_need pod_need;
    if (!pod_need_of(s, shape, set, worker, &pod_need)) {
        return false;
    }
    ARRAY_EACH (worker->buckets, bucket) {
        uint32_t count = bucket->room_generation > since && bucket_may_hold(&pod_need, bucket->most_room)
                             ? bucket->count
                             : 0;
        s->work += 1 + count;
        for (uint32_t i = 0; i < count; i++) {
            const struct node *node = worker->rows.at[bucket->first + i];
            if (node->room_generation > since && pod_need_room(&pod_need, node, 1)) {
                return true;
            }
        }
    }
    return false;
}

bool seating_each_set_fits(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                           enum room_view view)
{
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        int32_t wanted = assignment_unbound(assignment, set);
        /* Searches for victims keep outdating the counts of full workers, whose buckets rule them out sooner.
         */
        bool scans = !set_chooses_domains(assignment, set) || queue_may_preempt(assignment->queue);
        if ((scans &&
             scan_worker(s, &(struct scan){assignment, set, worker, view, SCAN_TEST}, wanted) < wanted) ||
            (set_chooses_domains(assignment, set) && !domains_set_fits(s, assignment, set, worker, view))) {
            return false;
        }
        if (neighbours_bind(assignment, set) && neighbours_count(s, assignment, set, worker, view) < wanted) {
            return false;
        }
    }
    return true;
}

bool seating_fill_set(struct scheduler *s, struct assignment *assignment, uint32_t set)
{
    if (set_has_domains(assignment, set)) {
        return assignment->reservation ? domains_seat_pinned(s, assignment, set)
                                       : domains_choose(s, assignment, set);
    }
    int32_t wanted = assignment_unbound(assignment, set) - assignment->sets[set].seated;
    if (wanted && neighbours_bind(assignment, set)) {
        bool found = neighbours_fill(s, assignment);
        /* A job that has been given the worker is counted somewhere. */
        if (found || !assignment->reservation) {
            return found;
        }
        wanted = assignment_unbound(assignment, set);
    }
    return scan_worker(s, &(struct scan){assignment, set, assignment->worker, ROOM_NOW, SCAN_TAKE}, wanted) ==
           wanted;
}
