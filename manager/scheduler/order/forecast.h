/* What a starving job's hold waits for, and by when that is over. */
#pragma once

#include "manager/scheduler/order/jobs.h"

struct lane;

struct reservations {
    struct reservation **at;
    uint32_t count;
    uint32_t capacity;
};

/* Why no start time can be given. */
enum doubt {
    DOUBT_NONE,
    DOUBT_NO_LIMIT,    /* A job that it waits for has no time limit. */
    DOUBT_OTHER_PODS,  /* Pods that are not of a job with quota have its room. */
    DOUBT_OTHER_QUOTA, /* The jobs that it can outlast do not free enough quota. */
    DOUBT_NO_ROOM_HELD,
};

/* Some jobs that must end first. */
struct awaited {
    struct reservations jobs; /* Good only until one of them could have ended. */
    int64_t end_by_ms;
    enum doubt doubt;
    uint64_t revision; /* Of what it was worked out from. */
};

struct forecast {
    struct awaited room;
    struct awaited quota;
    uint64_t beyond_revision;
    bool beyond_quota; /* Its queue would borrow, or lack quota, even once the jobs in its room have ended. */
};

/* These bring the lane's forecast up to date: `room` and `beyond_quota`, or all. No trial may be under way.
 */
void forecast_room(struct scheduler *s, struct lane *lane);
void forecast_all(struct scheduler *s, struct lane *lane);
void forecast_clear(struct forecast *forecast);

static inline enum doubt forecast_doubt(const struct forecast *forecast)
{
    return GREATER(forecast->room.doubt, forecast->quota.doubt);
}

static inline int64_t forecast_start_by_ms(const struct forecast *forecast)
{
    return GREATER(forecast->room.end_by_ms, forecast->quota.end_by_ms);
}

/* Whether a job that ends then, or never with 0, leaves a known start time as it is. */
static inline bool forecast_is_in_time(const struct forecast *forecast, int64_t ends_by_ms)
{
    return ends_by_ms && !forecast_doubt(forecast) && ends_by_ms <= forecast_start_by_ms(forecast);
}

/* When the job has left at the latest; 0 if that is not known. */
int64_t reservation_ends_by_ms(const struct scheduler *s, const struct reservation *reservation);
/* Adds the jobs whose quota a hold of this queue keeps once they end: its own, and those of queues that
 * borrow.
 */
void forecast_add_outlasted(struct scheduler *s, const struct queue *queue, struct reservations *jobs);
/* Whether lifting one of those frees quota that the hold would keep: its queue must still borrow. */
bool forecast_outlasts(const struct queue *queue, const struct reservation *reservation);
/* Adds the quota that a starving job's hold asks for to its queue's usage, or with -1 takes it away. */
void forecast_charge(struct scheduler *s, const struct lane *holder, int sign);
