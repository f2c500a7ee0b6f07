#include "manager/scheduler/model/decision.h"

struct decision *decision_new(enum decision_kind kind)
{
    struct decision *decision = NEW(struct decision);
    decision->kind = kind;
    return decision;
}

void decision_add_job(struct decision *decision, struct job_id id, struct placement *placement)
{
    decision->jobs = xreallocarray(decision->jobs, decision->job_count + 1, sizeof(*decision->jobs));
    decision->jobs[decision->job_count++] = (struct admitted_job){id, placement};
}

void decision_add_victim(struct decision *decision, struct job_id id, const char *reason)
{
    decision->victims =
        xreallocarray(decision->victims, decision->victim_count + 1, sizeof(*decision->victims));
    decision->victims[decision->victim_count++] = (struct preempted_job){id, reason};
}

void decision_free(struct decision *decision)
{
    if (!decision) {
        return;
    }
    for (size_t i = 0; i < decision->job_count; i++) {
        free(decision->jobs[i].id.key);
        placement_free(decision->jobs[i].placement);
    }
    for (size_t i = 0; i < decision->victim_count; i++) {
        free(decision->victims[i].id.key);
    }
    free(decision->jobs);
    free(decision->victims);
    free(decision->subject.key);
    free(decision->group);
    free(decision->message);
    free(decision);
}
