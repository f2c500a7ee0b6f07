/* Enters jobs in the counts and orders of their queues. */
#include "manager/scheduler/state.h"

static bool lower_before(const struct ordered_link *left, const struct ordered_link *right)
{
    return job_goes_before(CONTAINER_OF(right, struct reservation, in_queue)->job,
                           CONTAINER_OF(left, struct reservation, in_queue)->job);
}

static bool leaves_before(const struct ordered_link *left, const struct ordered_link *right)
{
    return job_goes_before(CONTAINER_OF(left, struct reservation, in_leaving)->job,
                           CONTAINER_OF(right, struct reservation, in_leaving)->job);
}

static void enter_in_ledger(struct ledger *ledger, const struct reservation *reservation, int sign)
{
    if (!reservation) {
        ledger->pending += sign;
        return;
    }
    ledger->quota_holders += sign;
    assignment_tally(reservation->assignment, &ledger->reserved, sign);
    if (reservation->admitted) {
        ledger->admitted += sign;
        assignment_tally(reservation->assignment, &ledger->in_use, sign);
    }
}

void job_enrol(struct scheduler *s, struct job *job, int sign)
{
    struct reservation *reservation = job->reservation;
    struct queue *queue = job->local_queue->queue;
    enter_in_ledger(&queue->ledger, reservation, sign);
    enter_in_ledger(&job->local_queue->ledger, reservation, sign);
    if (job->owes_penalty) {
        usage_enter_penalty(s, job, sign);
    }
    queue->revision = next_serial(s);
    if (reservation) {
        queue->branch.root->revision = queue->revision;
    }
    if (reservation && sign < 0) {
        ordered_remove(&queue->reservations, &reservation->in_queue);
        ordered_remove(&s->leaving, &reservation->in_leaving);
    } else if (reservation && reservation->evicted) {
        ordered_add(&s->leaving, &reservation->in_leaving, leaves_before);
    } else if (reservation) {
        ordered_add(&queue->reservations, &reservation->in_queue, lower_before);
    }
}
