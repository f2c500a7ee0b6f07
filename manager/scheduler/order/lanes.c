#include <assert.h>

#include "manager/scheduler/state.h"

void cycle_enlist(struct scheduler *s, struct queue *queue)
{
    assert(queue);
    if (!queue->ready && queue->line.root) {
        queue->ready = true;
        queue->refs++;
        ARRAY_ADD(s->cycle.next, queue);
    }
}

static bool job_before(const struct ordered_link *a, const struct ordered_link *b)
{
    return job_goes_before(CONTAINER_OF(a, struct job, in_lane), CONTAINER_OF(b, struct job, in_lane));
}

static bool lane_before(const struct lane *a, const struct lane *b)
{
    if (a->priority != b->priority) {
        return a->priority > b->priority;
    }
    return a->queued_ms != b->queued_ms ? a->queued_ms < b->queued_ms : job_goes_before(a->head, b->head);
}

static bool before_in_line(const struct ordered_link *left, const struct ordered_link *right)
{
    const struct lane *a = CONTAINER_OF(left, struct lane, in_line);
    const struct lane *b = CONTAINER_OF(right, struct lane, in_line);
    return a->band != b->band ? a->band < b->band : lane_before(a, b);
}

static bool uses_less(const struct ordered_link *left, const struct ordered_link *right)
{
    const struct local_queue *a = CONTAINER_OF(left, struct local_queue, in_by_usage);
    const struct local_queue *b = CONTAINER_OF(right, struct local_queue, in_by_usage);
    return a->usage.weighted != b->usage.weighted ? a->usage.weighted < b->usage.weighted
                                                  : lane_before(a->first_lane, b->first_lane);
}

static bool told_before(const struct ordered_link *a, const struct ordered_link *b)
{
    return job_goes_before(CONTAINER_OF(a, struct lane, in_telling)->head,
                           CONTAINER_OF(b, struct lane, in_telling)->head);
}

static bool due_before(const struct ordered_link *a, const struct ordered_link *b)
{
    return CONTAINER_OF(a, struct lane, in_timers)->due_ms < CONTAINER_OF(b, struct lane, in_timers)->due_ms;
}

struct lane *queue_first_lane(const struct queue *queue)
{
    const struct local_queue *lightest = ORDERED_FIRST(&queue->by_usage, struct local_queue, in_by_usage);
    return lightest ? lightest->first_lane : ORDERED_FIRST(&queue->line, struct lane, in_line);
}

/* Only LocalQueues are sorted by usage, so a change of it moves one entry, however many lanes wait. */
static void set_first_lane(struct local_queue *local_queue, struct lane *lane)
{
    ordered_remove(&local_queue->queue->by_usage, &local_queue->in_by_usage);
    local_queue->first_lane = lane;
    if (lane) {
        ordered_add(&local_queue->queue->by_usage, &local_queue->in_by_usage, uses_less);
    }
}

void lanes_rerank(struct scheduler *s, struct local_queue *local_queue)
{
    if (local_queue->first_lane) {
        set_first_lane(local_queue, local_queue->first_lane);
        cycle_enlist(s, local_queue->queue);
    }
}

__attribute__((nonnull)) static struct ordered *home_of(struct scheduler *s, const struct lane *lane)
{
    if (!lane->head || lane->blocked || (lane->parked && !lane->blocks)) {
        return NULL;
    }
    return !lane->parked && (lane->placing || lane->inherited || lane->head->awaited_victims ||
                             lane->hold.kind == HOLD_FREED)
               ? &s->urgent
               : &lane->local_queue->queue->line;
}

/* Must follow any change of its head or state. */
static void refile(struct scheduler *s, struct lane *lane)
{
    struct local_queue *local_queue = lane->local_queue;
    if (local_queue->first_lane == lane) {
        struct lane *next = ORDERED_NEXT(lane, struct lane, in_line);
        set_first_lane(local_queue, next && next->band == lane->band ? next : NULL);
    }
    if (lane->home) {
        ordered_remove(lane->home, &lane->in_line);
    }
    ordered_remove(&s->telling, &lane->in_telling);
    lane->home = home_of(s, lane);
    if (lane->home) {
        lane->priority = lane->head->priority;
        lane->queued_ms = lane->head->queued_ms;
        lane->band = local_queue->queue->rules.by_usage && lane->home != &s->urgent ? local_queue->id : 0;
        ordered_add(lane->home, &lane->in_line, before_in_line);
        if (lane->band && (!local_queue->first_lane || lane_before(lane, local_queue->first_lane))) {
            set_first_lane(local_queue, lane);
        }
    }
    cycle_enlist(s, local_queue->queue);
    s->work += 10;
}

void lanes_refile_all(struct scheduler *s, struct queue *queue)
{
    for (struct lane *lane = queue->lanes; lane; lane = lane->next) {
        if (lane->home == &queue->line) {
            refile(s, lane);
        }
    }
}

void lane_list_for_telling(struct scheduler *s, struct lane *lane)
{
    if (lane->untold && lane->to_tell && !lane->in_telling.parent) {
        ordered_add(&s->telling, &lane->in_telling, told_before);
    }
}

void lane_wake(struct scheduler *s, struct lane *lane)
{
    ordered_remove(&s->timers, &lane->in_timers);
    if (lane->parked) {
        DL_DELETE2(lane->local_queue->queue->parked, lane, prev_parked, next_parked);
    }
    lane->parked = false;
    refile(s, lane);
}

void lane_park(struct scheduler *s, struct lane *lane, unsigned awaits, bool blocks)
{
    if (!lane->parked) {
        DL_APPEND2(lane->local_queue->queue->parked, lane, prev_parked, next_parked);
    }
    lane->parked = true;
    lane->blocks = blocks;
    lane->awaits = awaits | EVENT_ANYTHING;
    refile(s, lane);
}

void lane_wake_at(struct scheduler *s, struct lane *lane, int64_t wall_ms)
{
    if (!lane->in_timers.parent || wall_ms < lane->due_ms) {
        ordered_remove(&s->timers, &lane->in_timers);
        lane->due_ms = wall_ms;
        ordered_add(&s->timers, &lane->in_timers, due_before);
    }
}

void lane_set_quota_hold(struct scheduler *s, struct lane *lane, struct tally quota_hold, int level)
{
    if (quota_hold.count && !lane->quota_hold.count) {
        ARRAY_ADD(s->quota_holders, lane);
    } else if (!quota_hold.count && lane->quota_hold.count) {
        lanes_remove_from(s->quota_holders.at, &s->quota_holders.count, lane);
    }
    ARRAY_EACH (lane->quota_hold, entry) {
        if (level > lane->quota_hold_level ||
            tally_get(&quota_hold, entry->flavor, entry->resource) < entry->amount) {
            wakeups_quota_freed(s, lane->local_queue->queue);
        }
    }
    tally_clear(&lane->quota_hold);
    lane->quota_hold = quota_hold;
    lane->quota_hold_level = level;
}

static char *key_for(struct scheduler *s, const struct job *job, bool alone)
{
    /* A job that wants a worker is tied to its flavors, so no other stands for it. */
    bool shares = !alone && !job->reservation;
    /* Where a worker makes jobs wait, a lane's head must be the one that has waited longest. */
    shares = shares && (!s->overflow_count || job->waiting_since_ms == job->queued_ms);
    int32_t priority = s->overflow_count && !job->group ? job->priority : 0;
    uint64_t subject = job->group ? job->group->id : shares ? job->shape->id : next_serial(s);
    /* A short job may fill a gap that its lane's head is too long for. Limits within a factor of two share a
     * lane. */
    int length =
        !job->group && job->time_limit_ms > 0 ? 64 - __builtin_clzll((uint64_t)job->time_limit_ms) : 0;
    return xasprintf("%llx %llx %d%d %d %d", (unsigned long long)job->local_queue->id,
                     (unsigned long long)subject, job->blocked, job->reservation != NULL, length, priority);
}

/* What was held or timed for the former head, or for a group as it was, no longer applies. */
static void start_afresh(struct scheduler *s, struct lane *lane)
{
    hold_drop(s, lane, true);
    lane_set_quota_hold(s, lane, (struct tally){0}, 0);
    lane->short_since_ms = lane->next_hold_ms = 0;
    lane->times_held = 0;
    lane->prepared_generation = 0;
    tally_clear(&lane->demand);
    lane->inherited = !s->started && s->starvation_ms > 0;
    lane->head = ORDERED_FIRST(&lane->jobs, struct job, in_lane);
    lane_wake(s, lane);
}

void lane_join(struct scheduler *s, struct job *job, bool alone)
{
    AUTO_FREE char *key = key_for(s, job, alone);
    struct queue *queue = job->local_queue->queue;
    struct lane *lane = map_get(&s->lanes, key);
    if (!lane) {
        lane = NEW(struct lane);
        *lane = (struct lane){.local_queue = job->local_queue,
                              .group = job->group,
                              .blocked = job->blocked,
                              .placing = job->reservation != NULL,
                              .key = map_put(&s->lanes, key, lane),
                              .id = next_serial(s)};
        DL_APPEND(queue->lanes, lane);
    }
    job->lane = lane;
    ordered_add(&lane->jobs, &job->in_lane, job_before);
    lane->count++;
    lane->untold++;
    if (!lane->to_tell || job_goes_before(job, lane->to_tell)) {
        lane->to_tell = job;
    }
    if (!lane->head || lane->group || job_goes_before(job, lane->head)) {
        start_afresh(s, lane);
    } else if (lane->parked || lane->behind) {
        lane_list_for_telling(s, lane);
    }
}

void lane_leave(struct scheduler *s, struct job *job)
{
    struct lane *lane = job->lane;
    if (!lane) {
        return;
    }
    if (lane->to_tell == job) {
        lane->to_tell = ORDERED_NEXT(job, struct job, in_lane);
    }
    ordered_remove(&lane->jobs, &job->in_lane);
    job->lane = NULL;
    lane->count--;
    if (lane->head == job || lane->group) {
        start_afresh(s, lane);
    }
    if (!lane->count) {
        DL_DELETE(lane->local_queue->queue->lanes, lane);
        map_remove(&s->lanes, lane->key);
        free(lane);
    }
}

static bool has_started(const struct lane *lane, const struct job *member)
{
    const struct reservation *reservation = member->reservation;
    return reservation && !reservation->evicted && (!lane->placing || reservation->assignment->placed);
}

int64_t members_lacking(const struct lane *lane, int64_t extra_pieces)
{
    const struct group *group = lane->group;
    int64_t total = group->members.count + extra_pieces;
    int64_t lacking = group->min_members > 0 ? LESSER(group->min_members, total) : total;
    ARRAY_EACH (group->members, member) {
        lacking -= has_started(lane, *member);
    }
    return lacking;
}

void lane_tell_all(struct lane *lane)
{
    lane->to_tell = lane->head;
    lane->untold = lane->count;
}
