/* Takes in what is said of jobs and groups. */
#include <assert.h>

#include "manager/scheduler/state.h"

static struct group *group_named(struct scheduler *s, const char *name)
{
    struct group *group = map_get(&s->groups, name);
    if (name && !group) {
        group = NEW(struct group);
        group->name = map_put(&s->groups, name, group);
        group->id = next_serial(s);
    }
    return group;
}

/* Also frees it if nothing keeps it. Accepts NULL. */
static void group_changed(struct scheduler *s, struct group *group)
{
    if (!group) {
        return;
    }
    ARRAY_EACH (group->members, member) {
        if ((*member)->lane && (*member)->lane->parked) {
            lane_wake(s, (*member)->lane);
        }
    }
    if (!group->known && !group->members.count) {
        map_remove(&s->groups, group->name);
        free(group->members.at);
        free(group);
    }
}

void scheduler_set_group(struct scheduler *s, const char *name, const struct sched_group *group)
{
    static const struct sched_group absent;
    const struct sched_group *now = group ? group : &absent;
    struct group *kept = group_named(s, name);
    if (group && kept->known && kept->expected == now->members && kept->min_members == now->min_members &&
        kept->max_workers == now->max_workers &&
        (kept->used_workers == now->used_workers || json_equal(kept->used_workers, now->used_workers))) {
        return;
    }
    json_decref(kept->used_workers);
    kept->known = group != NULL;
    kept->expected = now->members;
    kept->min_members = now->min_members;
    kept->max_workers = now->max_workers;
    kept->used_workers = jx_clone(now->used_workers);
    group_changed(s, kept);
    announce(s);
}

static void set_group(struct scheduler *s, struct job *job, struct group *group)
{
    struct group *old = job->group;
    job->group = group;
    if (old && old != group) {
        ARRAY_EACH (old->members, member) {
            if (*member == job) {
                *member = old->members.at[--old->members.count];
            }
        }
        group_changed(s, old);
    }
    if (group && old != group) {
        ARRAY_ADD(group->members, job);
    }
    group_changed(s, group);
}

static struct job *job_new(struct scheduler *s, const struct sched_job *given)
{
    struct job *job = NEW(struct job);
    job->share = given->is_growth ? JOB_GROWTH : JOB_WHOLE;
    job->key = map_put(given->is_growth ? &s->growths : &s->jobs, given->key, job);
    return job;
}

static bool is_on(const struct reservation *reservation, const char *worker)
{
    return text_is(reservation->assignment->placed ? reservation->assignment->worker->name : NULL, worker);
}

/* What was said of a job, in the scheduler's own terms. Each part is owned. */
struct update {
    const struct sched_job *given;
    struct local_queue *local_queue;
    struct shape *shape;
    struct assignment *assignment;
    const char *worker;
    bool wants_worker;
};

static int64_t waiting_since_ms(const struct sched_job *given)
{
    return GREATER(given->queued_wall_ms, given->waiting_since_wall_ms);
}

static bool same_place_in_line(const struct job *job, const struct update *update)
{
    const struct sched_job *given = update->given;
    return job->local_queue == update->local_queue && job->shape == update->shape &&
           job->priority == given->priority && job->queued_ms == given->queued_wall_ms &&
           job->time_limit_ms == given->time_limit_ms && job->waiting_since_ms == waiting_since_ms(given) &&
           job->blocked == given->blocked && text_is(job->uid, text_or(given->uid, "")) &&
           text_is(job->group ? job->group->name : NULL, given->group);
}

static bool same_assignment(const struct reservation *reservation, const struct update *update)
{
    if (!reservation || !update->assignment) {
        return !reservation && !update->assignment;
    }
    return assignment_same_admission(reservation->assignment, update->assignment) &&
           is_on(reservation, update->worker);
}

static int64_t ends_by_ms(const struct sched_job *given)
{
    return given->ends_by_wall_ms || !given->time_limit_ms ? given->ends_by_wall_ms
                                                           : given->reserved_wall_ms + given->time_limit_ms;
}

static bool same_standing(const struct reservation *reservation, const struct update *update)
{
    const struct sched_job *given = update->given;
    return !reservation ||
           (reservation->admitted == given->admitted && reservation->evicted == given->evicted &&
            reservation->unstoppable == given->unstoppable &&
            reservation->wants_worker == update->wants_worker &&
            reservation->wants_domains == given->wants_domains &&
            reservation->awaits_nodes == given->awaits_nodes &&
            reservation->ends_by_ms == ends_by_ms(given) &&
            reservation->reserved_ms == given->reserved_wall_ms);
}

static void replace_assignment(struct scheduler *s, struct job *job, struct update *update)
{
    /* Its copy prefers the nodes that it has seats on, so it keeps them. */
    struct seats seats = {0};
    if (job->reservation && update->worker && is_on(job->reservation, update->worker)) {
        reservation_bequeath_pods(s, job->reservation);
        ARRAY_EACH (job->reservation->assignment->seats, seat) {
            ARRAY_ADD(seats, *seat);
        }
    }
    if (job->reservation) {
        reservation_end(s, job->reservation);
    }
    struct assignment *assignment = update->assignment;
    if (!assignment) {
        free(seats.at);
        return;
    }
    update->assignment = NULL;
    reservation_begin(s, job, assignment);
    assignment_set_charged(s, assignment, true);
    if (update->worker) {
        struct worker_model *worker = worker_ref_named(s, update->worker);
        seating_enter(s, assignment, worker);
        worker->crowded = true;
        worker_unsettle(s, worker, false);
        worker_unref(s, worker);
        reservation_adopt_pods(s, job->reservation);
        seating_inherit(s, assignment, job->shape, &seats);
    }
    free(seats.at);
}

/* Whether the update changes who may preempt the job, or what that would free. */
static bool changes_as_victim(const struct job *job, const struct update *update)
{
    const struct reservation *reservation = job->reservation;
    return update->assignment &&
           (!reservation || !same_place_in_line(job, update) || !same_assignment(reservation, update) ||
            reservation->evicted != update->given->evicted ||
            reservation->unstoppable != update->given->unstoppable);
}

/* Leaves the job's former source and shape in the update, to be released with it. */
static void apply(struct scheduler *s, struct job *job, struct update *update)
{
    const struct sched_job *given = update->given;
    struct local_queue *old_local_queue = job->local_queue;
    struct shape *old_shape = job->shape;
    if (changes_as_victim(job, update)) {
        wakeups_victims_changed(s, update->local_queue->queue);
    }
    if (old_local_queue) {
        lane_leave(s, job);
        job_enrol(s, job, -1);
    }
    if (!same_assignment(job->reservation, update)) {
        replace_assignment(s, job, update);
    }
    job->local_queue = update->local_queue;
    job->shape = update->shape;
    job->priority = given->priority;
    job->queued_ms = given->queued_wall_ms;
    job->time_limit_ms = given->time_limit_ms;
    job->waiting_since_ms = waiting_since_ms(given);
    job->blocked = given->blocked;
    job->awaited_victims = given->awaited_victims && (job->awaited_victims || !s->started);
    if (text_replace(&job->uid, text_or(given->uid, "")) || job->blocked) {
        job->told = 0;
    }
    if (job->reservation && job->reservation->evicted && !given->evicted) {
        /* A preemptor may have been counting on it. */
        ARRAY_EACH (s->holders, holder) {
            lane_wake(s, *holder);
        }
    }
    if (job->reservation) {
        job->reservation->reserved_ms = given->reserved_wall_ms;
        job->reservation->admitted = given->admitted;
        job->reservation->evicted = given->evicted;
        job->reservation->unstoppable = given->unstoppable;
        job->reservation->wants_worker = update->wants_worker;
        job->reservation->wants_domains = given->wants_domains;
        job->reservation->awaits_nodes = given->awaits_nodes;
        job->reservation->ends_by_ms = ends_by_ms(given);
        reservation_note_stay(s, job->reservation);
        holds_note_job(s, job->reservation);
    }
    job_enrol(s, job, 1);
    set_group(s, job, group_named(s, given->group));
    if (!job->reservation || job->reservation->wants_worker) {
        lane_join(s, job, false);
    }
    update->local_queue = old_local_queue;
    update->shape = old_shape;
    announce(s);
}

void scheduler_put(struct scheduler *s, const struct sched_job *job)
{
    const char *queue = job->placement ? job->placement->cluster_queue : job->cluster_queue;
    struct update update = {job, local_queue_ref_named(s, job->namespace, job->local_queue, queue),
                            shape_intern(s, job)};
    if (job->placement) {
        update.assignment = assignment_read(s, update.shape, update.local_queue->queue, job->placement);
        update.worker = job->placement->worker;
        bool wants = job->wants_worker || job->wants_domains;
        update.wants_worker = wants && !update.worker && !job->evicted;
        if (!update.worker && !wants && assignment_has_domains(update.assignment)) {
            update.worker = OWN_CLUSTER;
            assignment_need_only_domains(update.assignment);
        }
    }
    struct job *known = map_get(job->is_growth ? &s->growths : &s->jobs, job->key);
    if (!known) {
        known = job_new(s, job);
        apply(s, known, &update);
    } else if (!same_place_in_line(known, &update) || !same_assignment(known->reservation, &update) ||
               !same_standing(known->reservation, &update)) {
        apply(s, known, &update);
    }
    known->family = job->family ? hash_of_text(job->family) | 1 : 0;
    if (known->reservation) {
        known->reservation->at_risk_since_ms = job->at_risk_since_wall_ms;
    }
    assignment_free(s, update.assignment);
    shape_unref(s, update.shape);
    local_queue_unref(s, update.local_queue);
}

static void unlist(struct scheduler *s, struct job *job)
{
    if (job->share != JOB_PIECE) {
        map_remove(job->share == JOB_GROWTH ? &s->growths : &s->jobs, job->key);
        return;
    }
    ARRAY_EACH (s->pieces, piece) {
        if (*piece == job) {
            *piece = s->pieces.at[--s->pieces.count];
        }
    }
    free((char *)job->key);
}

void job_forget(struct scheduler *s, struct job *job)
{
    lane_leave(s, job);
    job_enrol(s, job, -1);
    if (job->reservation) {
        reservation_end(s, job->reservation);
    }
    set_group(s, job, NULL);
    shape_unref(s, job->shape);
    local_queue_unref(s, job->local_queue);
    unlist(s, job);
    free(job->uid);
    free(job);
}

void scheduler_remove(struct scheduler *s, const char *key)
{
    struct job *job = map_get(&s->jobs, key);
    json_object_del(s->early_pods, key);
    if (job) {
        job_forget(s, job);
        announce(s);
    }
}

void scheduler_remove_growth(struct scheduler *s, const char *key)
{
    struct job *job = map_get(&s->growths, key);
    if (job) {
        job_forget(s, job);
        announce(s);
    }
}

static struct job *find_piece(const struct scheduler *s, const struct job_id *id)
{
    ARRAY_EACH (s->pieces, piece) {
        if (text_is((*piece)->key, id->key) && (*piece)->piece == id->piece) {
            return *piece;
        }
    }
    return NULL;
}

void scheduler_name_piece(struct scheduler *s, const struct job_id *piece, const char *key)
{
    struct job *job = find_piece(s, piece);
    assert(job);
    struct job *gone = key ? map_get(&s->jobs, key) : job;
    if (gone) {
        job_forget(s, gone);
    }
    if (key) {
        job_enrol(s, job, -1);
        unlist(s, job);
        job->key = map_put(&s->jobs, key, job);
        job->share = JOB_WHOLE;
        job->piece = 0;
        job_enrol(s, job, 1);
        reservation_adopt_pods(s, job->reservation);
    }
    announce(s);
}

void job_take_assignment(struct scheduler *s, struct job *job, struct assignment *assignment)
{
    lane_leave(s, job);
    job_enrol(s, job, -1);
    if (job->reservation) {
        assignment_free(s, job->reservation->assignment);
        job->reservation->assignment = assignment;
        job->reservation->wants_worker = false;
        job->reservation->ends_by_ms = job_ends_by_ms(job, s->wall_ms);
        assignment->reservation = job->reservation;
        job->told = 0;
    } else {
        reservation_begin(s, job, assignment);
        job->owes_penalty = job->local_queue->queue->rules.by_usage;
    }
    assignment_set_charged(s, assignment, true);
    reservation_note_stay(s, job->reservation);
    job_enrol(s, job, 1);
    holds_note_job(s, job->reservation);
    if (job->share == JOB_WHOLE) {
        json_object_del(s->early_pods, job->key);
    }
}

struct job *job_cut_piece(struct scheduler *s, const struct job *whole, int piece,
                          struct assignment *assignment)
{
    struct job *job = NEW(struct job);
    *job = (struct job){.key = xstrdup(whole->key), .share = JOB_PIECE, .piece = piece};
    ARRAY_ADD(s->pieces, job);
    job->queued_ms = whole->queued_ms;
    job->time_limit_ms = whole->time_limit_ms;
    job->priority = whole->priority;
    job->uid = xstrdup(whole->uid);
    job->local_queue = whole->local_queue;
    job->local_queue->refs++;
    job->owes_penalty = job->local_queue->queue->rules.by_usage;
    job->shape = whole->shape;
    job->shape->refs++;
    reservation_begin(s, job, assignment);
    reservation_note_stay(s, job->reservation);
    job_enrol(s, job, 1);
    holds_note_job(s, job->reservation);
    set_group(s, job, whole->group);
    return job;
}
