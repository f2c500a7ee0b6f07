/* What the fate of each part means for the others: a pure step from one record
 * (manager/hyperjob/parts/record.h) to the next. It keeps these fields:
 *
 * "placements": {part: {"attempt", "worker"?, "admission"?, "late"?, "created"?, "evicted"?, "withdraw"?}}
 *     From the commit until that attempt is over. A finished part keeps its worker, for maxDomains.
 *     It is "late" if it joins parts that are under way, until its pods have been ready.
 * "withdrawal": {"reason", "message"}, while any placement is marked "withdraw".
 * "backoff": {"count", "until", "message"} */
#pragma once

#include "manager/hyperjob/parts/layout.h"
#include "manager/settings/settings.h"

/* The JSON fields are objects by part name. */
struct lifecycle_view {
    const struct layout *layout;
    const struct settings *settings;
    const json_t *record;
    const json_t *workloads;
    const json_t *observed; /* Progress, of parts whose worker shows a copy. */
    const json_t *created;  /* True for parts whose copy is wholly there. */
    const json_t *silent;   /* The worker's name, for parts whose worker is silent. */
    const json_t *refused;  /* {"attempt", "message"}, for placements that the Workload cannot be given. */
    bool failures_wait;     /* It is too early to tell why a member of the group has failed. */
    bool reclaiming;        /* A part without a placement may yet find its copy from before a restore. */
    int64_t wall_ms;
};

/* A new record; equal to the view's if nothing has happened. */
json_t *lifecycle_advance(const struct lifecycle_view *view);

/* Why no part may be admitted now. */
struct gate {
    bool closed;
    char message[512];     /* Empty if it is closed only for a moment, or for good. */
    int64_t opens_wall_ms; /* 0 unless time alone opens it. */
};
/* `next` is what lifecycle_advance() gave. */
struct gate lifecycle_gate(const struct lifecycle_view *view, const json_t *next);

/* The record's placement of a part, if it is for the Workload's current attempt. */
json_t *lifecycle_placement(const json_t *record, const char *part, const json_t *workload);
/* Why that placement cannot be stored on the Workload, going by a view's `refused`; or NULL. */
const char *lifecycle_refusal(const json_t *refused, const char *part, const json_t *workload);
/* Whether a failure of the part's copy would be its result. It is not once its group has been broken up. */
bool lifecycle_takes_failure(const json_t *record, const struct part *part, const json_t *workload);
/* Whether an unfinished part has a placement. */
bool lifecycle_under_way(const json_t *record);
