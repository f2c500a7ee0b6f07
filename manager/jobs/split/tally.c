#include "manager/jobs/split/tally.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/base/timestamp.h"

static void unite(struct split_tally *tally)
{
    indexes_clear(&tally->done);
    indexes_add_all(&tally->done, &tally->completed);
    indexes_add_all(&tally->done, &tally->failed_indexes);
    indexes_sort(&tally->done);
}

struct split_tally split_tally_read(const json_t *job)
{
    struct index_range all = {0, jx_int(job, "spec.completions", 0)};
    struct split_tally tally = {.failed = jx_int(job, "status.failed", 0)};
    indexes_add_text(&tally.completed, jx_str(job, "status.completedIndexes"), all);
    indexes_add_text(&tally.failed_indexes, jx_str(job, "status.failedIndexes"), all);
    indexes_sort(&tally.completed);
    indexes_sort(&tally.failed_indexes);
    unite(&tally);
    return tally;
}

static void take_out(struct indexes *set, const struct indexes *other)
{
    indexes_sort(set);
    AUTO_INDEXES all = *set;
    *set = indexes_without(&all, other);
}

void split_tally_settle(struct split_tally *tally, const struct split_tally *stored)
{
    take_out(&tally->completed, &stored->failed_indexes);
    take_out(&tally->failed_indexes, &tally->completed);
    unite(tally);
}

void split_tally_clear(struct split_tally *tally)
{
    indexes_clear(&tally->completed);
    indexes_clear(&tally->failed_indexes);
    indexes_clear(&tally->done);
}

enum job_outcome split_outcome(const json_t *job, int64_t *since_wall_ms)
{
    const json_t *status = jx_get(job, "status");
    bool fails = condition_true(status, "FailureTarget");
    if (since_wall_ms) {
        *since_wall_ms = condition_since_ms(status, fails ? "FailureTarget" : "SuccessCriteriaMet");
    }
    return fails ? JOB_FAILED : condition_true(status, "SuccessCriteriaMet") ? JOB_SUCCEEDED : JOB_UNFINISHED;
}

int64_t split_deadline_wall_ms(const json_t *job)
{
    int64_t start_ms = timestamp_parse(jx_str(job, "status.startTime"));
    int64_t seconds = jx_int(job, "spec.activeDeadlineSeconds", -1);
    bool runs = start_ms && seconds >= 0 && !jx_true(job, "spec.suspend");
    return runs ? saturating_add(start_ms, saturating_mul(seconds, 1000)) : 0;
}

/* Steals the message. */
static json_t *verdict(const char *type, const char *reason, json_t *message)
{
    return json_pack("{ss ss ss* so*}", "type", type, "status", "True", "reason", reason, "message", message);
}

static json_t *failure_of(const json_t *job, const struct split_tally *tally, int64_t wall_ms)
{
    int64_t failed_indexes = indexes_count(&tally->failed_indexes, ALL_INDEXES);
    int64_t deadline_ms = split_deadline_wall_ms(job);
    if (tally->failure) {
        return verdict("FailureTarget", jx_str(tally->failure, "reason"),
                       jx_ref(jx_get(tally->failure, "message")));
    }
    int64_t limit = jx_int(job, "spec.backoffLimit", INT64_MAX);
    if (tally->failed > limit ||
        (jx_is(job, "spec.template.spec.restartPolicy", "OnFailure") && tally->restarts >= MAX(limit, 1))) {
        return verdict("FailureTarget", "BackoffLimitExceeded",
                       jx_text("Its pods failed more often than backoffLimit allows"));
    }
    if (deadline_ms && wall_ms >= deadline_ms) {
        return verdict("FailureTarget", "DeadlineExceeded",
                       jx_text("It ran for all of its activeDeadlineSeconds"));
    }
    if (failed_indexes > jx_int(job, "spec.maxFailedIndexes", INT64_MAX)) {
        return verdict("FailureTarget", "MaxFailedIndexesExceeded",
                       jx_text("More indexes failed than maxFailedIndexes allows"));
    }
    if (failed_indexes && indexes_count(&tally->done, ALL_INDEXES) >= jx_int(job, "spec.completions", 0)) {
        return verdict("FailureTarget", "FailedIndexes",
                       jx_textf("%" PRId64 " of its indexes failed", failed_indexes));
    }
    return NULL;
}

static bool rule_is_met(const json_t *rule, const struct indexes *completed)
{
    AUTO_INDEXES named = {0};
    indexes_add_text(&named, text_or(jx_str(rule, "succeededIndexes"), "0-2147483646"), ALL_INDEXES);
    int64_t count = 0;
    for (size_t i = 0; i < named.count; i++) {
        count += indexes_count(completed, named.at[i]);
    }
    return count > 0 && count >= jx_int(rule, "succeededCount", indexes_count(&named, ALL_INDEXES));
}

static json_t *success_of(const json_t *job, const struct split_tally *tally)
{
    JX_EACH (jx_get(job, "spec.successPolicy.rules"), rule) {
        if (rule_is_met(rule, &tally->completed)) {
            return verdict("SuccessCriteriaMet", "SuccessPolicy",
                           jx_textf("Rule %zu of its successPolicy is met", JX_INDEX(rule)));
        }
    }
    bool all = indexes_count(&tally->completed, ALL_INDEXES) >= jx_int(job, "spec.completions", 0);
    return all ? verdict("SuccessCriteriaMet", "CompletionsReached",
                         jx_text("All its indexes have succeeded"))
               : NULL;
}

static json_t *verdict_on(const json_t *job, const struct split_tally *tally, int64_t wall_ms)
{
    enum job_outcome bound_to = split_outcome(job, NULL);
    if (bound_to != JOB_UNFINISHED) {
        const char *type = bound_to == JOB_FAILED ? "FailureTarget" : "SuccessCriteriaMet";
        const json_t *stored = condition_find(jx_get(job, "status"), type);
        return verdict(type, jx_str(stored, "reason"), jx_ref(jx_get(stored, "message")));
    }
    json_t *failure = failure_of(job, tally, wall_ms);
    return failure ? failure : success_of(job, tally);
}

/* As one copy of the whole Job would show it. */
static json_t *counters_of(const struct split_tally *tally, int64_t wall_ms)
{
    AUTO_FREE char *completed = indexes_text(&tally->completed);
    AUTO_FREE char *failed = indexes_text(&tally->failed_indexes);
    return json_pack("{ss ss sI sI sI sI sI ss}", "completedIndexes", completed, "failedIndexes", failed,
                     "succeeded", (json_int_t)indexes_count(&tally->completed, ALL_INDEXES), "failed",
                     (json_int_t)tally->failed, "active", (json_int_t)tally->active, "ready",
                     (json_int_t)tally->ready, "terminating", (json_int_t)tally->terminating, "startTime",
                     timestamp(wall_ms).text);
}

json_t *split_status(const json_t *job, const struct split_tally *tally, int64_t wall_ms)
{
    const struct job_kind *kind = kinds_find("batch/v1", "Job");
    json_auto_t *seen = counters_of(tally, wall_ms);
    json_auto_t *ending = verdict_on(job, tally, wall_ms);
    if (ending && !tally->has_copies) {
        jx_set(ending, "type", json_string(jx_is(ending, "type", "FailureTarget") ? "Failed" : "Complete"));
        jx_set(seen, "conditions", json_pack("[O]", ending));
        return job_status_mirrored(kind, job, seen, wall_ms);
    }
    json_t *status = job_status_mirrored(kind, job, seen, wall_ms);
    if (ending && split_outcome(job, NULL) == JOB_UNFINISHED) {
        jx_set(ending, "lastProbeTime", json_string(timestamp(wall_ms).text));
        jx_set(ending, "lastTransitionTime", json_string(timestamp(wall_ms).text));
        json_array_append(jx_array(status, "conditions"), ending);
    }
    if (!ending && !tally->has_copies && job_suspended(kind, job)) {
        json_auto_t *counted = json_copy((json_t *)job);
        json_object_set_new(counted, "status", status);
        return job_status_waiting(kind, counted, wall_ms);
    }
    return status;
}
