/* Tells each waiting job why it waits, once per cause. */
#include "common/base/names.h"
#include "manager/scheduler/trial.h"

#define WORKERS_IN_MESSAGE 10
#define QUOTA_NOTES_IN_MESSAGE 10
#define SPLIT_HINT "to run its indexes on several workers, annotate the Job with " ANNOTATION_SPLIT "=indexes"

static bool is_behind(const struct job *job)
{
    const struct lane *lane = job->lane;
    const struct queue *queue = lane->local_queue->queue;
    if (lane->home != &queue->line || lane->hold.kind == HOLD_FREED) {
        return false;
    }
    const struct lane *first = queue_first_lane(queue);
    return first->parked && (first != lane || (job != lane->head && !lane->group));
}

/* When quota is the obstacle no worker has been looked at, yet what they would say is worth knowing. */
static void look_at_workers(const struct trial *trial)
{
    struct trial quiet = trial_of(trial->s, trial->lane, NULL);
    quiet.ignores_quota = quiet.ignores_room = true;
    struct assignment *assignment = assign_flavors(&quiet, trial->lane->head, NULL, REACH_FREE, NULL);
    if (assignment && !assignment->shape->split_resource) {
        assignment_identify_filters(assignment);
        place_explain(trial, assignment);
    } else {
        place_explain_barred(trial, trial->lane->head->shape);
    }
    assignment_free(trial->s, assignment);
}

/* Adds "headline" and "heldFor" to `brief`, unless that is NULL. */
static void explain_job(struct scheduler *s, const struct job *job, struct explanation *why, json_t *brief)
{
    struct lane *lane = job->lane;
    struct trial trial = trial_of(s, lane, why);
    struct plan plan = {0};
    if (!decide_may_try(&trial)) {
        return;
    }
    if (brief) {
        jx_set(brief, "headline", headline_of_size(&trial, job));
    }
    if (is_behind(job)) {
        explanation_note(why, 0, "waits behind an earlier job in ClusterQueue %s, which is StrictFIFO",
                         trial.queue->branch.name);
        return;
    }
    if (lane->hold.kind == HOLD_FREED && lane->victims_due_ms) {
        explanation_note_protection(why, lane->victims_due_ms);
        return;
    }
    if (lane->hold.kind == HOLD_FREED) {
        explanation_note(why, 0, "waits for preempted jobs to stop; what they free is held for it");
        return;
    }
    int level = (s->quota_holders.count || s->holders.count) && !lane->placing
                    ? assign_estimate(s, lane, NULL, NULL)
                    : 0;
    holds_set_aside(s, lane, level, true);
    bool fits = plan_lane(&trial, NULL, &plan);
    if (brief && !fits && !jx_get(brief, "headline")) {
        const struct lane *holder = headline_holder(&trial);
        jx_set(brief, "headline", headline_of_amounts(&trial, job));
        jx_set(brief, "heldFor",
               holder ? json_pack("{ss ss}", "key", holder->head->key, "queue",
                                  holder->local_queue->queue->branch.name)
                      : NULL);
    }
    if (fits) {
        explanation_reset(why);
        explanation_note(why, 0, "waits for its turn");
    } else if (trial.queue->dispatches && !why->lacks_worker) {
        look_at_workers(&trial);
    }
    plan_discard(&trial, &plan);
    holds_restore(s, lane, level);
    int64_t lacking = lane->group && !fits ? members_lacking(lane, 0) : 0;
    if (lacking > 1) {
        json_array_insert_new(
            why->quota, 0,
            jx_textf("%lld parts must start together, and one does not fit beside the others",
                     (long long)lacking));
    }
}

static json_t *explain(struct scheduler *s, const struct job *job, size_t most_workers, json_t *brief)
{
    json_auto_t *workers = json_object();
    struct explanation why = {.quota = json_array(),
                              .workers = workers,
                              .most_workers = most_workers,
                              .of_job = most_workers == SIZE_MAX ? job : NULL};
    if (!job->lane || job->blocked) {
        explanation_note(&why, 0, job->lane ? "is not being considered" : "holds quota");
    } else {
        explain_job(s, job, &why, brief);
    }
    if (!json_array_size(why.quota) && !json_object_size(workers)) {
        explanation_note(&why, 0, "waits for the other parts of its group to be known");
    }
    AUTO_BUFFER message = {0};
    JX_EACH (why.quota, note) {
        if (JX_INDEX(note) < QUOTA_NOTES_IN_MESSAGE) {
            buffer_join(&message, "; ", "%s", json_string_value(note));
        }
    }
    json_t *by_worker = json_object();
    JX_EACH_KEY (workers, name, notes) {
        if (!json_is_array(notes)) {
            continue;
        }
        AUTO_BUFFER text = {0};
        JX_EACH (notes, note) {
            if (JX_INDEX(note) < QUOTA_NOTES_IN_MESSAGE) {
                buffer_join(&text, ", and ", "%s", json_string_value(note));
            }
        }
        if (json_object_size(by_worker) < WORKERS_IN_MESSAGE) {
            buffer_join(&message, "; ", "worker %s %s", name, buffer_text(&text));
        }
        json_object_set_new(by_worker, name, jx_text(buffer_text(&text)));
        s->work += 300;
    }
    if (json_object_size(workers) > WORKERS_IN_MESSAGE) {
        buffer_printf(&message, "; and %zu more workers", json_object_size(workers) - WORKERS_IN_MESSAGE);
    }
    if (why.fits_in_part && !why.lacks_room) {
        buffer_printf(&message, "; " SPLIT_HINT);
        if (brief) {
            jx_set(brief, "hint", json_string(SPLIT_HINT));
        }
    }
    return json_pack("{sososo}", "message", jx_text(buffer_text(&message)), "quota", why.quota, "workers",
                     by_worker);
}

static json_t *explain_now(struct scheduler *s, const char *key, int64_t wall_ms, size_t most_workers)
{
    const struct job *job = map_get(&s->jobs, key);
    if (!job) {
        return NULL;
    }
    s->wall_ms = wall_ms;
    step_begin(s);
    cycle_refresh_forest(s);
    promises_settle(s, UINT64_MAX);
    json_auto_t *brief = json_object();
    json_t *explanation = explain(s, job, most_workers, brief);
    json_object_update(explanation, brief);
    return explanation;
}

json_t *scheduler_explain(struct scheduler *s, const char *key, int64_t wall_ms)
{
    return explain_now(s, key, wall_ms, SIZE_MAX);
}

json_t *scheduler_explain_alike(struct scheduler *s, const char *key, int64_t wall_ms)
{
    return explain_now(s, key, wall_ms, WORKERS_IN_MESSAGE);
}

uint64_t scheduler_wait_id(const struct scheduler *s, const char *key)
{
    const struct job *job = map_get(&s->jobs, key);
    return !job || !job->lane ? 0 : is_behind(job) ? ~job->lane->id : job->lane->id;
}

static struct decision *wait_decision(struct scheduler *s, const struct job *job, uint32_t cause)
{
    /* One message serves a run of jobs. Those behind their lane's head have another than the head. */
    uint64_t subject = (cause & CAUSE_KIND_MASK) == CAUSE_BEHIND ? ~job->lane->id : job->lane->id;
    if (s->message_lane != subject) {
        json_auto_t *explanation = explain(s, job, WORKERS_IN_MESSAGE, NULL);
        json_decref(s->message);
        s->message = jx_ref(json_object_get(explanation, "message"));
        s->message_lane = subject;
    }
    struct decision *decision = decision_new(DECISION_WAIT);
    decision->subject = job_id_of(job);
    decision->message = xstrdup(json_string_value(s->message));
    decision->awaits_victims = job->lane->hold.kind == HOLD_FREED && !job->lane->victims_due_ms;
    decision->queue_inactive = job->lane->local_queue->queue->inactive != NULL;
    return decision;
}

struct decision *waits_step(struct scheduler *s)
{
    struct lane *lane = ORDERED_FIRST(&s->telling, struct lane, in_telling);
    if (!lane) {
        return NULL;
    }
    struct job *job = lane->to_tell;
    bool behind = job && is_behind(job);
    s->work += 5;
    /* A lane that is about to be tried is listed again if that fails. */
    if (!job || !lane->untold || (!lane->parked && !behind)) {
        ordered_remove(&s->telling, &lane->in_telling);
        return NULL;
    }
    uint32_t cause = behind ? CAUSE_MARKER | CAUSE_BEHIND : lane->cause;
    struct decision *decision = NULL;
    if (cause && cause != job->told) {
        job->told = cause;
        lane->untold--;
        decision = wait_decision(s, job, cause);
    }
    lane->to_tell = lane->untold ? ORDERED_NEXT(job, struct job, in_lane) : NULL;
    if (!lane->to_tell) {
        lane->untold = 0;
        s->message_lane = 0;
    }
    return decision;
}
