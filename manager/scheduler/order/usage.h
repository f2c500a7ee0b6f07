/* Admission fair sharing: what each LocalQueue has consumed of late, by Kueue's arithmetic. */
#pragma once

#include "manager/scheduler/order/jobs.h"

/* As job_enrol(), for a job that owes its entry penalty. That counts from the decision on, becomes part of
 * what was consumed once the job is admitted, and lapses if it never is. */
void usage_enter_penalty(struct scheduler *s, struct job *job, int sign);
/* A new status.fairSharing; NULL if none is kept. Accepts NULL. */
json_t *usage_status(const struct local_queue *local_queue);
void usage_forget_all(struct scheduler *s);
