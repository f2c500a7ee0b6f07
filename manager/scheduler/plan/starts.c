/* By when a starving job starts, and what it waits for. */
#include "manager/scheduler/state.h"

static void add_keys(json_t *keys, const struct reservations *jobs, uint64_t mark)
{
    ARRAY_EACH (*jobs, each) {
        struct reservation *reservation = *each;
        if (reservation->mark != mark && reservation->job->share == JOB_WHOLE) {
            reservation->mark = mark;
            json_array_append_new(keys, jx_text(reservation->job->key));
        }
    }
}

json_t *scheduler_start(struct scheduler *s, const char *key, int64_t wall_ms)
{
    static const char *const doubts[] = {
        [DOUBT_NO_LIMIT] = "a job that it waits for has no time limit",
        [DOUBT_OTHER_PODS] = "Pods that Davit did not start have some of its room",
        [DOUBT_OTHER_QUOTA] = "the quota that it needs goes to other queues or to earlier jobs",
        [DOUBT_NO_ROOM_HELD] = "room is held for other jobs first",
    };
    const struct job *job = map_get(&s->jobs, key);
    struct lane *lane = job ? job->lane : NULL;
    if (!lane || lane->hold.kind != HOLD_STARVED || (job != lane->head && !lane->group)) {
        return NULL;
    }
    s->wall_ms = wall_ms;
    step_begin(s);
    cycle_refresh_forest(s);
    promises_settle(s, UINT64_MAX);
    forecast_all(s, lane);
    const struct forecast *forecast = &lane->hold.forecast;
    json_t *keys = json_array();
    uint64_t mark = next_serial(s);
    add_keys(keys, &forecast->room.jobs, mark);
    add_keys(keys, &forecast->quota.jobs, mark);
    if (forecast_doubt(forecast)) {
        return json_pack("{ss so}", "unknown", doubts[forecast_doubt(forecast)], "waitsFor", keys);
    }
    return json_pack("{sI so}", "byMs", (json_int_t)GREATER(forecast_start_by_ms(forecast), wall_ms),
                     "waitsFor", keys);
}
