#include "manager/dispatch/lost_worker.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/observer/report.h"

enum lost_policy lost_policy(const json_t *job, const json_t *local_queue)
{
    const char *policy = text_or(object_annotation(job, ANNOTATION_ON_WORKER_LOST),
                                 text_or(object_annotation(local_queue, ANNOTATION_ON_WORKER_LOST), NULL));
    if (!policy) {
        return LOST_DEFAULT;
    }
    /* A misspelt policy must not be the reason that a job runs twice. */
    return text_is(policy, "Move") ? LOST_MOVE : text_is(policy, "Fence") ? LOST_FENCE : LOST_WAIT;
}

struct lost_answer lost_worker(const struct lost_question *question)
{
    const struct worker *worker = question->worker;
    enum lost_policy policy = lost_policy(question->job, question->local_queue);
    struct lost_answer answer = {INT64_MAX, policy == LOST_FENCE && question->can_be_fenced};
    if (!worker || !worker->silent_since_ms) {
        return answer;
    }
    bool moves = policy == LOST_MOVE || answer.after_fence ||
                 (policy == LOST_DEFAULT && question->settings->moves_lost_jobs);
    /* Every worker is silent when a leader starts, until it has been tried and its agent could report. */
    if (worker->declared_dead && !worker->untried) {
        answer.at_ms = worker->silent_since_ms + REPORT_SILENCE_MS;
    } else if (moves) {
        answer.at_ms = saturating_add(worker->silent_since_ms, question->settings->worker_lost_timeout_ms);
    }
    return answer;
}
