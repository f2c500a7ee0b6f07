/* Takes in what is said of jobs and groups. */
#include <assert.h>

#include "manager/scheduler/state.h"

static struct source *source_ref(struct scheduler *s, const struct sched_job *given)
{
    const char *queue =
        given->placement ? given->placement->cluster_queue : text_or(given->cluster_queue, "");
    AUTO_FREE char *key = source_key(given->namespace, given->local_queue, queue);
    struct source *source = map_get(&s->sources, key);
    if (!source) {
        source = NEW(struct source);
        *source = (struct source){
            .key = map_put(&s->sources, key, source),
            .id = next_serial(s),
            .namespace = xstrdup(text_or(given->namespace, "")),
            .local_queue = xstrdup(text_or(given->local_queue, "")),
            .queue = queue_ref_named(s, queue),
        };
    }
    source->refs++;
    return source;
}

static void source_unref(struct scheduler *s, struct source *source)
{
    if (!source || --source->refs) {
        return;
    }
    map_remove(&s->sources, source->key);
    queue_unref(s, source->queue);
    tally_clear(&source->ledger.reserved);
    tally_clear(&source->ledger.in_use);
    free(source->namespace);
    free(source->local_queue);
    free(source);
}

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

static bool is_on(const struct holding *holding, const char *worker)
{
    return text_is(holding->grant->placed ? holding->grant->worker->name : NULL, worker);
}

/* What was said of a job, in the scheduler's own terms. Each part is owned. */
struct update {
    const struct sched_job *given;
    struct source *source;
    struct shape *shape;
    struct grant *grant;
    const char *worker;
    bool wants_worker;
};

static bool same_place_in_line(const struct job *job, const struct update *update)
{
    const struct sched_job *given = update->given;
    return job->source == update->source && job->shape == update->shape && job->priority == given->priority &&
           job->queued_ms == given->queued_wall_ms && job->blocked == given->blocked &&
           text_is(job->uid, text_or(given->uid, "")) &&
           text_is(job->group ? job->group->name : NULL, given->group);
}

static bool same_grant(const struct holding *holding, const struct update *update)
{
    if (!holding || !update->grant) {
        return !holding && !update->grant;
    }
    return grant_same_admission(holding->grant, update->grant) && is_on(holding, update->worker);
}

static bool same_standing(const struct holding *holding, const struct update *update)
{
    const struct sched_job *given = update->given;
    return !holding ||
           (holding->admitted == given->admitted && holding->evicted == given->evicted &&
            holding->unstoppable == given->unstoppable && holding->wants_worker == update->wants_worker &&
            holding->reserved_ms == given->reserved_wall_ms);
}

static void replace_grant(struct scheduler *s, struct job *job, struct update *update)
{
    if (job->holding && update->worker && is_on(job->holding, update->worker)) {
        holding_bequeath_pods(s, job->holding);
    }
    if (job->holding) {
        holding_end(s, job->holding);
    }
    struct grant *grant = update->grant;
    if (!grant) {
        return;
    }
    update->grant = NULL;
    holding_begin(s, job, grant);
    grant_set_charged(s, grant, true);
    if (update->worker) {
        struct worker *worker = worker_ref_named(s, update->worker);
        seating_enter(s, grant, worker);
        worker->crowded = true;
        worker_unsettle(s, worker, false);
        worker_unref(s, worker);
        holding_adopt_pods(s, job->holding);
    }
}

/* Whether the update changes who may preempt the job, or what that would free. */
static bool changes_as_victim(const struct job *job, const struct update *update)
{
    const struct holding *holding = job->holding;
    return update->grant &&
           (!holding || !same_place_in_line(job, update) || !same_grant(holding, update) ||
            holding->evicted != update->given->evicted || holding->unstoppable != update->given->unstoppable);
}

/* Leaves the job's former source and shape in the update, to be released with it. */
static void apply(struct scheduler *s, struct job *job, struct update *update)
{
    const struct sched_job *given = update->given;
    struct source *old_source = job->source;
    struct shape *old_shape = job->shape;
    if (changes_as_victim(job, update)) {
        wakeups_victims_changed(s, update->source->queue);
    }
    if (old_source) {
        lane_leave(s, job);
        job_enrol(s, job, -1);
    }
    if (!same_grant(job->holding, update)) {
        replace_grant(s, job, update);
    }
    job->source = update->source;
    job->shape = update->shape;
    job->priority = given->priority;
    job->queued_ms = given->queued_wall_ms;
    job->blocked = given->blocked;
    job->claimed = given->claimed && (job->claimed || !s->started);
    if (text_replace(&job->uid, text_or(given->uid, "")) || job->blocked) {
        job->told = 0;
    }
    if (job->holding && job->holding->evicted && !given->evicted) {
        /* A preemptor may have been counting on it. */
        ARRAY_EACH (s->claimants, claimant) {
            lane_wake(s, *claimant);
        }
    }
    if (job->holding) {
        job->holding->reserved_ms = given->reserved_wall_ms;
        job->holding->admitted = given->admitted;
        job->holding->evicted = given->evicted;
        job->holding->unstoppable = given->unstoppable;
        job->holding->wants_worker = update->wants_worker;
    }
    job_enrol(s, job, 1);
    set_group(s, job, group_named(s, given->group));
    if (!job->holding || job->holding->wants_worker) {
        lane_join(s, job, false);
    }
    update->source = old_source;
    update->shape = old_shape;
    announce(s);
}

void scheduler_put(struct scheduler *s, const struct sched_job *job)
{
    struct update update = {job, source_ref(s, job), shape_intern(s, job)};
    if (job->placement) {
        update.grant = grant_read(s, update.shape, update.source->queue, job->placement);
        update.worker = job->placement->worker;
        update.wants_worker = job->wants_worker && !update.worker && !job->evicted;
    }
    struct job *known = map_get(job->is_growth ? &s->growths : &s->jobs, job->key);
    if (!known) {
        apply(s, job_new(s, job), &update);
    } else if (!same_place_in_line(known, &update) || !same_grant(known->holding, &update) ||
               !same_standing(known->holding, &update)) {
        apply(s, known, &update);
    }
    grant_free(s, update.grant);
    shape_unref(s, update.shape);
    source_unref(s, update.source);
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
    if (job->holding) {
        holding_end(s, job->holding);
    }
    set_group(s, job, NULL);
    shape_unref(s, job->shape);
    source_unref(s, job->source);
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
        holding_adopt_pods(s, job->holding);
    }
    announce(s);
}

void job_take_grant(struct scheduler *s, struct job *job, struct grant *grant)
{
    lane_leave(s, job);
    job_enrol(s, job, -1);
    if (job->holding) {
        grant_free(s, job->holding->grant);
        job->holding->grant = grant;
        job->holding->wants_worker = false;
        grant->holding = job->holding;
        job->told = 0;
    } else {
        holding_begin(s, job, grant);
    }
    grant_set_charged(s, grant, true);
    job_enrol(s, job, 1);
    if (job->share == JOB_WHOLE) {
        json_object_del(s->early_pods, job->key);
    }
}

struct job *job_cut_piece(struct scheduler *s, const struct job *whole, int piece, struct grant *grant)
{
    struct job *job = NEW(struct job);
    *job = (struct job){.key = xstrdup(whole->key), .share = JOB_PIECE, .piece = piece};
    ARRAY_ADD(s->pieces, job);
    job->queued_ms = whole->queued_ms;
    job->priority = whole->priority;
    job->uid = xstrdup(whole->uid);
    job->source = whole->source;
    job->source->refs++;
    job->shape = whole->shape;
    job->shape->refs++;
    holding_begin(s, job, grant);
    job_enrol(s, job, 1);
    set_group(s, job, whole->group);
    return job;
}
