/* Taking over what MultiKueue left of one Workload: a pure function of what is stored and of what the workers
 * show. It comes before workload_decide(), which then treats the placement as any other. */
#pragma once

#include "manager/dispatch/decide.h"

/* What each worker shows of MultiKueue's objects for one Workload, whatever their origin. */
struct leftovers {
    struct leftover {
        const char *worker;
        const struct copy_report *report;
    } *at;
    size_t count;
};
/* Takes over the report, and leaves out one that is empty. */
void leftovers_add(struct leftovers *found, const char *worker, const struct copy_report *report);
/* Never NULL. */
const struct copy_report *leftovers_on(const struct leftovers *found, const char *worker);
void leftovers_clear(struct leftovers *found);

struct adopt_view {
    const struct workload_view *base;
    struct leftovers found;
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
bool adopt_must_search(const struct workload_view *view);
/* Whether its status alone shows that MultiKueue dispatched it. */
bool adopt_is_evident(const struct workload_view *view);
/* Whether MultiKueue dispatched it for a kind that Davit does not run, and so cannot stop. */
bool adopt_leaves_alone(const struct workload_view *view);
/* Whether the Workload of a job that is over must stay, as the only record of a copy that is out of sight. */
bool adopt_must_remember(const struct adopt_view *view);

/* The job among such a report's objects, or NULL. */
const struct copy_object *inherited_job(const struct copy_report *report);
