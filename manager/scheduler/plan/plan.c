#include "manager/scheduler/trial.h"

static void span_count(struct span *span, const struct worker *worker, int change)
{
    intptr_t parts = (intptr_t)map_get(&span->used, worker->name);
    span->allowance += (parts + change == 0) - (parts == 0);
    map_put(&span->used, worker->name, (void *)(parts + change)); /* NOLINT(performance-no-int-to-ptr) */
}

void plan_add(const struct trial *trial, struct plan *plan, struct part part)
{
    struct grant *grant = part.grant;
    grant_set_charged(trial->s, grant, !part.job->holding);
    if (grant->worker) {
        seating_enter(trial->s, grant, grant->worker);
        seating_fill(trial->s, grant);
        if (trial->span) {
            span_count(trial->span, grant->worker, 1);
        }
    }
    ARRAY_ADD(plan->parts, part);
}

void plan_truncate(const struct trial *trial, struct plan *plan, uint32_t keep)
{
    while (plan->parts.count > keep) {
        struct grant *grant = plan->parts.at[--plan->parts.count].grant;
        if (trial->span && grant->placed) {
            span_count(trial->span, grant->worker, -1);
        }
        grant_free(trial->s, grant);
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
    struct grant *grant = assign_flavors(trial, job, counts, REACH_FREE, NULL);
    if (grant) {
        plan_add(trial, plan, (struct part){job, grant, -1});
    }
    return grant != NULL;
}
