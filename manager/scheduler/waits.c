/* Tells each waiting job why it waits, once per cause. */
#include "manager/scheduler/trial.h"

/* A job that ends frees quota and room at different moments, so one shortage often gives way to another and
 * back. Thousands of jobs are not told of that unless it lasts. */
#define WAVER_MS 5000
#define WORKERS_IN_MESSAGE 10
#define QUOTA_NOTES_IN_MESSAGE 10

/* A cause is a hash, with its kind in the low bits. */
enum cause_kind {
    CAUSE_INADMISSIBLE,
    CAUSE_QUOTA,
    CAUSE_NO_WORKER,
    CAUSE_ROOM,
    CAUSE_PREEMPTING,
    CAUSE_BEHIND,
};
#define KIND_MASK 7U
#define MARKER 8U

static uint32_t cause_of(const struct lane *lane, const struct account *why)
{
    enum cause_kind kind = CAUSE_INADMISSIBLE;
    if (lane->claim.kind == CLAIM_FREED) {
        kind = CAUSE_PREEMPTING;
    } else if (why->lacks_room) {
        kind = CAUSE_ROOM;
    } else if (why->lacks_quota) {
        kind = CAUSE_QUOTA;
    } else if (why->lacks_worker) {
        kind = CAUSE_NO_WORKER;
    }
    return why->cause ? ((uint32_t)why->cause & ~KIND_MASK) | MARKER | kind : 0;
}

static void tell_all(struct lane *lane)
{
    lane->to_tell = lane->head;
    lane->untold = lane->count;
}

void waits_record(struct scheduler *s, struct lane *lane, const struct account *why)
{
    uint32_t cause = cause_of(lane, why);
    bool shortage = why->lacks_quota || why->lacks_room;
    bool wavers = cause != lane->cause && shortage && lane->shortage;
    if (wavers && !lane->wavers_since_ms) {
        lane->wavers_since_ms = GREATER(s->wall_ms, 1);
    }
    if (wavers && s->wall_ms < lane->wavers_since_ms + WAVER_MS) {
        lane_wake_at(s, lane, lane->wavers_since_ms + WAVER_MS);
    } else {
        if (cause != lane->cause || lane->behind != lane->blocks) {
            tell_all(lane);
        }
        lane->cause = cause;
        lane->shortage = shortage;
        lane->wavers_since_ms = 0;
    }
    /* In a lane that blocks, all but the head are behind. */
    lane->behind = lane->blocks;
    if (lane->head->told != lane->cause) {
        lane->to_tell = lane->head;
        lane->untold++;
    }
    if (s->message_lane == lane->id) {
        s->message_lane = 0;
    }
    lane_list_for_telling(s, lane);
}

void waits_mark_behind(struct scheduler *s, struct queue *queue)
{
    const struct lane *first = queue_first_lane(queue);
    struct lane *next = ORDERED_NEXT(first, struct lane, in_line);
    for (struct lane *lane = next; lane; lane = next) {
        next = ORDERED_NEXT(lane, struct lane, in_line);
        struct account why = {0};
        struct trial trial = trial_of(s, lane, &why);
        if (!lane->parked && !decide_may_try(&trial)) {
            /* It has a reason of its own, for which this sets it aside. */
            (void)decide_lane(s, lane, 0);
            continue;
        }
        if (!lane->behind) {
            lane->behind = true;
            tell_all(lane);
        }
        lane_list_for_telling(s, lane);
        s->work += 10;
    }
}

static bool is_behind(const struct job *job)
{
    const struct lane *lane = job->lane;
    const struct queue *queue = lane->source->queue;
    if (lane->home != &queue->line || lane->claim.kind == CLAIM_FREED) {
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
    struct grant *grant = assign_flavors(&quiet, trial->lane->head, NULL, REACH_FREE, NULL);
    if (grant && !grant->shape->split_resource) {
        grant_identify_filters(grant);
        place_account(trial, grant);
    } else {
        place_account_barred(trial, trial->lane->head->shape);
    }
    grant_free(trial->s, grant);
}

static void account_for(struct scheduler *s, const struct job *job, struct account *why)
{
    struct lane *lane = job->lane;
    struct trial trial = trial_of(s, lane, why);
    struct plan plan = {0};
    if (!decide_may_try(&trial)) {
        return;
    }
    if (is_behind(job)) {
        account_note(why, 0, "waits behind an earlier job in ClusterQueue %s, which is StrictFIFO",
                     trial.queue->branch.name);
        return;
    }
    if (lane->claim.kind == CLAIM_FREED) {
        account_note(why, 0, "waits for preempted jobs to stop; what they free is held for it");
        return;
    }
    int level = s->reserving.count ? assign_estimate(s, lane, NULL, NULL) : 0;
    claims_weigh_for(s, lane, level, -1);
    bool fits = plan_lane(&trial, NULL, &plan);
    if (fits) {
        account_reset(why);
        account_note(why, 0, "waits for its turn");
    } else if (trial.queue->dispatches && !why->lacks_worker) {
        look_at_workers(&trial);
    }
    plan_discard(&trial, &plan);
    claims_weigh_for(s, lane, level, 1);
    int64_t lacking = lane->group && !fits ? members_lacking(lane, 0) : 0;
    if (lacking > 1) {
        json_array_insert_new(
            why->quota, 0,
            jx_textf("%lld parts must start together, and one does not fit beside the others",
                     (long long)lacking));
    }
}

static json_t *explain(struct scheduler *s, const struct job *job, size_t most_workers)
{
    json_auto_t *workers = json_object();
    struct account why = {.quota = json_array(), .workers = workers, .most_workers = most_workers};
    if (!job->lane || job->blocked) {
        account_note(&why, 0, job->lane ? "is not being considered" : "holds quota");
    } else {
        account_for(s, job, &why);
    }
    if (!json_array_size(why.quota) && !json_object_size(workers)) {
        account_note(&why, 0, "waits for the other parts of its group to be known");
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
    return json_pack("{sososo}", "message", jx_text(buffer_text(&message)), "quota", why.quota, "workers",
                     by_worker);
}

json_t *scheduler_explain(struct scheduler *s, const char *key, int64_t wall_ms)
{
    const struct job *job = map_get(&s->jobs, key);
    if (!job) {
        return NULL;
    }
    s->wall_ms = wall_ms;
    step_begin(s);
    forest_refresh(s);
    promises_settle(s, UINT64_MAX);
    return explain(s, job, SIZE_MAX);
}

static struct decision *wait_decision(struct scheduler *s, const struct job *job, uint32_t cause)
{
    /* One message serves a run of jobs. Those behind their lane's head have another than the head. */
    uint64_t subject = (cause & KIND_MASK) == CAUSE_BEHIND ? ~job->lane->id : job->lane->id;
    if (s->message_lane != subject) {
        json_auto_t *explanation = explain(s, job, WORKERS_IN_MESSAGE);
        json_decref(s->message);
        s->message = jx_ref(json_object_get(explanation, "message"));
        s->message_lane = subject;
    }
    struct decision *decision = decision_new(DECISION_WAIT);
    decision->subject = job_id_of(job);
    decision->message = xstrdup(json_string_value(s->message));
    decision->awaits_victims = job->lane->claim.kind == CLAIM_FREED;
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
    uint32_t cause = behind ? MARKER | CAUSE_BEHIND : lane->cause;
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
