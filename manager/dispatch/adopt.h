/* Taking over what MultiKueue left of one Workload: a pure function of what is stored and of what the workers
 * show. It comes before life_decide(), which then treats the placement as any other. */
#pragma once

#include "manager/dispatch/life.h"

struct adopt_view {
    const struct life_view *life;
    /* Worker to its record of MultiKueue's objects for this Workload, whatever their origin. May be NULL. */
    const json_t *found;
    /* Of the workers that may hold a copy and do not show it, the one to wait for longest; or NULL. */
    const struct worker *unseen;
    bool placed_by_davit;  /* This leader placed it, or a copy of Davit's making is there. */
    bool workers_had_time; /* To report to this leader, so a wait is worth storing. */
};

enum adopt_action {
    ADOPT_SETTLED, /* Apart from an adopted copy, all that MultiKueue made for it may go. */
    ADOPT_WAIT,
    ADOPT_WRITE_STATUS,
};

struct adopt_step {
    enum adopt_action action;
    json_t *status; /* A new reference, with ADOPT_WRITE_STATUS. */
    char why[640];  /* Why it waits, or empty. */
};

struct adopt_step adopt_decide(const struct adopt_view *view);
/* Whether it is in a state that Davit never stores, in which a copy may exist that the status does not name.
 */
bool adopt_must_search(const struct life_view *view);
/* Whether its status alone shows that MultiKueue dispatched it. */
bool adopt_is_evident(const struct life_view *view);
/* Whether MultiKueue dispatched it for a kind that Davit does not run, and so cannot stop. */
bool adopt_leaves_alone(const struct life_view *view);
/* Whether the Workload of a job that is over must stay, as the only record of a copy that is out of sight. */
bool adopt_must_remember(const struct adopt_view *view);

/* The job among such a record's objects, or NULL. */
const json_t *inherited_job(const json_t *record);
/* The origin of such a record's objects if it is another than this one, else NULL. */
const char *inherited_foreign_origin(const json_t *record, const char *origin);
