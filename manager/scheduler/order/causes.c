/* Notes why a lane was parked, and which of its jobs have yet to hear of it. */
#include "manager/scheduler/trial.h"

/* A job that ends frees quota and room at different moments, so one shortage often gives way to another and
 * back. Thousands of jobs are not told of that unless it lasts. */
#define WAVER_MS 5000

static uint32_t cause_of(const struct lane *lane, const struct explanation *why)
{
    enum cause_kind kind = CAUSE_INADMISSIBLE;
    if (lane->hold.kind == HOLD_FREED) {
        kind = CAUSE_PREEMPTING;
    } else if (why->lacks_room) {
        kind = CAUSE_ROOM;
    } else if (why->lacks_quota) {
        kind = CAUSE_QUOTA;
    } else if (why->lacks_worker) {
        kind = CAUSE_NO_WORKER;
    }
    return why->cause ? ((uint32_t)why->cause & ~CAUSE_KIND_MASK) | CAUSE_MARKER | kind : 0;
}

void waits_record(struct scheduler *s, struct lane *lane, const struct explanation *why)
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
            lane_tell_all(lane);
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
