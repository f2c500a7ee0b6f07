#include "manager/dispatch/provisioning/answer.h"

#include <stdio.h>
#include <sys/param.h>

#include "common/base/timestamp.h"

struct retry_strategy retry_strategy_of(const json_t *config)
{
    const json_t *strategy = jx_get(config, "spec.retryStrategy");
    /* With no wait at all, a refusal would be asked for again as fast as it comes. */
    return (struct retry_strategy){
        .limit = jx_int(strategy, "backoffLimitCount", 3),
        .base_ms = MAX((int32_t)jx_int(strategy, "backoffBaseSeconds", 60), 1) * INT64_C(1000),
        .max_ms = MAX((int32_t)jx_int(strategy, "backoffMaxSeconds", 1800), 1) * INT64_C(1000)};
}

struct check_answer check_says(const char *check, enum check_verdict verdict, const char *format, ...)
{
    struct check_answer answer = {.check = check, .verdict = verdict};
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    (void)snprintf(answer.message, sizeof(answer.message), "%s", message);
    text_repair_utf8(answer.message);
    return answer;
}

static struct check_answer tell(const struct check_question *question, enum check_verdict verdict,
                                const char *what)
{
    const char *words = question->request ? request_status(question->request).message : question->refusal;
    return check_says(question->order->check, verdict, "ProvisioningRequest %s%s%s%s%s",
                      object_name(question->request), question->request ? " " : "", what, *words ? ": " : "",
                      words);
}

/* The limit holds a job only where nothing else could run it. */
static struct check_answer fail(const struct check_question *question, const char *what)
{
    if (question->has_alternative) {
        return tell(question, CHECK_MOVE, what);
    }
    struct retry_strategy strategy = retry_strategy_of(question->order->config);
    int64_t retries = MAX((int32_t)jx_int(question->stored, "retryCount", 0), 0);
    struct check_answer answer =
        tell(question, retries < strategy.limit ? CHECK_RETRY : CHECK_REJECTED, what);
    answer.retry_after_ms = backoff_ms((unsigned)retries + 1, strategy.base_ms, strategy.max_ms, 0);
    return answer;
}

static struct check_answer answer_started(const struct check_question *question, enum request_state state)
{
    bool on_worker = workload_cluster(question->order->workload) != NULL;
    if (state == REQUEST_REVOKED) {
        return on_worker ? fail(question, "lost its nodes")
                         : tell(question, CHECK_REJECTED, "lost its nodes");
    }
    if (state == REQUEST_FAILED && (question->pods_lack_nodes || !on_worker)) {
        return fail(question, "failed");
    }
    if (state == REQUEST_EXPIRED && question->pods_lack_nodes) {
        return fail(question, "expired before its pods had nodes");
    }
    return (struct check_answer){.check = question->order->check};
}

/* Without an alternative, nothing is gained by leaving an autoscaler that may yet come round. */
static struct check_answer move_or_wait(const struct check_question *question, bool worth_leaving,
                                        const char *what)
{
    return tell(question, worth_leaving && question->has_alternative ? CHECK_MOVE : CHECK_PENDING, what);
}

struct check_answer check_answer(const struct check_question *question)
{
    if (!question->request) {
        return fail(question, "could not be created");
    }
    enum request_state state = request_status(question->request).state;
    if (question->started || state == REQUEST_REVOKED) {
        return answer_started(question, state);
    }
    switch (state) {
    case REQUEST_UNHEARD:
        return move_or_wait(question, question->overdue, "has not been accepted by an autoscaler");
    case REQUEST_ACCEPTED:
        return tell(question, CHECK_PENDING, "is accepted");
    case REQUEST_OUT_OF_STOCK:
        return move_or_wait(question, true, "found no capacity");
    case REQUEST_EXPIRED:
        return fail(question, "expired before the job started");
    case REQUEST_PROVISIONED: {
        struct check_answer answer = tell(question, CHECK_READY, "is provisioned");
        answer.updates = request_updates(question->order, question->request);
        return answer;
    }
    default:
        return fail(question, "failed");
    }
}
