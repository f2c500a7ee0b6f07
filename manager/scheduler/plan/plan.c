#include "manager/scheduler/trial.h"

static void span_count(struct worker_span *span, const struct worker_model *worker, int change)
{
    intptr_t parts = (intptr_t)map_get(&span->used, worker->name);
    span->allowance += (parts + change == 0) - (parts == 0);
    map_put(&span->used, worker->name, (void *)(parts + change)); /* NOLINT(performance-no-int-to-ptr) */
}

void plan_add(const struct trial *trial, struct plan *plan, struct plan_part part)
{
    struct assignment *assignment = part.assignment;
    assignment_set_charged(trial->s, assignment, !part.job->reservation);
    if (assignment->worker) {
        seating_enter(trial->s, assignment, assignment->worker);
        seating_fill(trial->s, assignment);
        if (trial->span) {
            span_count(trial->span, assignment->worker, 1);
        }
    }
    ARRAY_ADD(plan->parts, part);
}

void plan_truncate(const struct trial *trial, struct plan *plan, uint32_t keep)
{
    while (plan->parts.count > keep) {
        struct assignment *assignment = plan->parts.at[--plan->parts.count].assignment;
        if (trial->span && assignment->placed) {
            span_count(trial->span, assignment->worker, -1);
        }
        assignment_free(trial->s, assignment);
    }
}

void plan_discard(const struct trial *trial, struct plan *plan)
{
    plan_truncate(trial, plan, 0);
    free(plan->parts.at);
    free(plan->victims.at);
    *plan = (struct plan){0};
}

bool plan_job(struct trial *trial, struct job *job, const int32_t *counts, struct plan *plan)
{
    struct assignment *assignment = assign_flavors(trial, job, counts, REACH_FREE, NULL);
    if (assignment) {
        plan_add(trial, plan, (struct plan_part){job, assignment, -1});
    }
    return assignment != NULL;
}
