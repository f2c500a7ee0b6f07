/* How jobs are named and ordered. */
#include "manager/scheduler/state.h"

struct job_id job_id_of(const struct job *job)
{
    return (struct job_id){xstrdup(job->key), job->share, job->piece};
}

int job_compare_ids(const struct job *a, const struct job *b)
{
    int order = strcmp(a->key, b->key);
    order = order ? order : COMPARE(a->share, b->share);
    return order ? order : COMPARE(a->piece, b->piece);
}

bool job_goes_before(const struct job *a, const struct job *b)
{
    if (a->priority != b->priority) {
        return a->priority > b->priority;
    }
    if (a->queued_ms != b->queued_ms) {
        return a->queued_ms < b->queued_ms;
    }
    int order = strcmp(a->uid, b->uid);
    return (order ? order : job_compare_ids(a, b)) < 0;
}

bool job_waits_ahead(const struct job *a, const struct job *b)
{
    const struct local_queue *first = a->local_queue;
    const struct local_queue *second = b->local_queue;
    if (first->queue == second->queue && first->queue->rules.by_usage &&
        first->usage.weighted != second->usage.weighted) {
        return first->usage.weighted < second->usage.weighted;
    }
    return job_goes_before(a, b);
}

char *local_queue_key(const char *namespace, const char *local_queue, const char *cluster_queue)
{
    return xasprintf("%s/%s/%s", text_or(namespace, ""), text_or(local_queue, ""),
                     text_or(cluster_queue, ""));
}
