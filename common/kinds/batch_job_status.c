#include "common/kinds/batch_job_status.h"

#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/kinds/hooks.h"
#include "common/kinds/index_set.h"

bool batch_job_is_failing(const json_t *status)
{
    return condition_true(status, "FailureTarget") || condition_true(status, "Failed");
}

static void mirror_indexes(const json_t *job, const json_t *seen, json_t *status)
{
    if (!jx_is(job, "spec.completionMode", "Indexed")) {
        return;
    }
    int64_t completions = jx_int(job, "spec.completions", 0);
    const char *completed = text_or(jx_str(seen, "completedIndexes"), NULL);
    const char *failed = jx_str(seen, "failedIndexes");
    if (index_set_fits(completed, completions)) {
        jx_set(status, "completedIndexes", jx_text(completed));
    }
    if (jx_get(job, "spec.backoffLimitPerIndex") && index_set_fits(failed, completions) &&
        !index_sets_overlap(completed, failed)) {
        jx_set(status, "failedIndexes", jx_text(failed));
    }
}

static int64_t counter(const json_t *status, const char *key, int64_t least, int64_t most)
{
    int64_t value = jx_int(status, key, 0);
    value = value > most ? most : value;
    return value < least ? least : value;
}

/* As the server stores them, so that an unchanged status compares equal: plain counters vanish at 0. */
static void mirror_counters(const json_t *job, const json_t *seen, bool finished, json_t *status)
{
    int64_t active = counter(seen, "active", 0, finished ? 0 : INT32_MAX);
    jx_set(status, "active", active ? json_integer(active) : NULL);
    if (jx_get(seen, "ready")) {
        jx_set(status, "ready", json_integer(counter(seen, "ready", 0, active)));
    }
    if (jx_get(seen, "terminating")) {
        jx_set(status, "terminating",
               json_integer(counter(seen, "terminating", 0, finished ? 0 : INT32_MAX)));
    }
    /* A copy that could not resume counts from zero, but these two may never fall, except as indexes are
     * taken away. */
    bool may_shrink = jx_is(job, "spec.completionMode", "Indexed") &&
                      jx_int(job, "spec.completions", 0) == jx_int(job, "spec.parallelism", 1);
    static const char *const totals[] = {"succeeded", "failed"};
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        int64_t least = may_shrink && i == 0 ? 0 : jx_int(jx_get(job, "status"), totals[i], 0);
        int64_t total = counter(seen, totals[i], least, INT32_MAX);
        jx_set(status, totals[i], total > 0 ? json_integer(total) : NULL);
    }
}

static void add_condition(json_t *status, const char *type, const json_t *source, int64_t wall_ms)
{
    if (condition_find(status, type)) {
        return;
    }
    json_t *condition = json_pack("{so so}", "type", jx_text(type), "status",
                                  jx_text(text_or(jx_str(source, "status"), "True")));
    jx_set(condition, "reason", jx_text(text_or(jx_str(source, "reason"), NULL)));
    jx_set(condition, "message", jx_text(text_or(jx_str(source, "message"), NULL)));
    int64_t changed_ms = timestamp_parse(jx_str(source, "lastTransitionTime"));
    int64_t probed_ms = timestamp_parse(jx_str(source, "lastProbeTime"));
    changed_ms = changed_ms > 0 ? changed_ms : wall_ms;
    jx_set(condition, "lastTransitionTime", json_string(timestamp(changed_ms).text));
    jx_set(condition, "lastProbeTime", json_string(timestamp(probed_ms > 0 ? probed_ms : changed_ms).text));
    json_array_append_new(jx_array(status, "conditions"), condition);
}

static bool is_irrevocable(const char *type)
{
    return text_is(type, "Complete") || text_is(type, "Failed") || text_is(type, "SuccessCriteriaMet") ||
           text_is(type, "FailureTarget");
}

/* The two interim conditions cannot be withdrawn, and the attempt may yet be stopped and run again, so they
 * are shown only with the final one. One that is stored already, by another dispatcher, decides the outcome.
 */
static void mirror_conditions(const json_t *job, const json_t *seen, const json_t *final, json_t *status,
                              int64_t wall_ms)
{
    const json_t *stored = jx_get(job, "status");
    JX_EACH (jx_get(seen, "conditions"), condition) {
        const char *type = text_or(jx_str(condition, "type"), NULL);
        if (type && !is_irrevocable(type)) {
            add_condition(status, type, condition, wall_ms);
        }
    }
    JX_EACH (jx_get(stored, "conditions"), condition) {
        const char *type = jx_str(condition, "type");
        if (jx_is(condition, "status", "True") &&
            (is_irrevocable(type) ||
             (text_is(type, "Suspended") && !final && jx_true(job, "spec.suspend")))) {
            add_condition(status, type, condition, wall_ms);
        }
    }
    if (final) {
        bool fails = condition_true(stored, "FailureTarget") ||
                     (jx_is(final, "type", "Failed") && !condition_true(stored, "SuccessCriteriaMet"));
        const char *interim = fails ? "FailureTarget" : "SuccessCriteriaMet";
        add_condition(status, interim, condition_true(seen, interim) ? condition_find(seen, interim) : final,
                      wall_ms);
        add_condition(status, fails ? "Failed" : "Complete", final, wall_ms);
    }
}

static void mirror_times(const json_t *job, const json_t *seen, bool finished, json_t *status,
                         int64_t wall_ms)
{
    int64_t start_ms = timestamp_parse(jx_str(job, "status.startTime"));
    /* A start time freezes the template, which may still have to change while the Job is suspended. */
    if (!start_ms && (finished || !jx_true(job, "spec.suspend"))) {
        start_ms = timestamp_parse(jx_str(seen, "startTime"));
    }
    if (!start_ms && finished) {
        start_ms = wall_ms;
    }
    if (start_ms) {
        jx_set(status, "startTime", json_string(timestamp(start_ms).text));
    }
    if (condition_true(status, "Complete")) {
        int64_t end_ms = timestamp_parse(jx_str(seen, "completionTime"));
        end_ms = end_ms ? end_ms : wall_ms;
        jx_set(status, "completionTime", json_string(timestamp(end_ms > start_ms ? end_ms : start_ms).text));
    }
}

void batch_job_mirror(const json_t *job, json_t *status, int64_t wall_ms)
{
    json_auto_t *seen = json_copy(status);
    json_object_clear(status);
    const char *outcome = condition_true(seen, "Failed") ? "Failed" : "Complete";
    const json_t *final = condition_true(seen, outcome) ? condition_find(seen, outcome) : NULL;
    /* An edit may yet void that failure, and the next copy must not start with the pods that it stopped. */
    if (!final && batch_job_is_failing(seen)) {
        jx_set(seen, "failed", jx_ref(jx_get(job, "status.failed")));
        jx_set(seen, "failedIndexes", jx_ref(jx_get(job, "status.failedIndexes")));
    }
    mirror_conditions(job, seen, final, status, wall_ms);
    mirror_times(job, seen, final != NULL, status, wall_ms);
    mirror_counters(job, seen, final != NULL, status);
    mirror_indexes(job, seen, status);
}

void batch_job_stop(UNUSED const struct job_kind *kind, const json_t *job, json_t *status, int64_t wall_ms)
{
    bool suspended = jx_true(job, "spec.suspend");
    if (!jx_get(status, "startTime") && jx_int(status, "active", 0) == 0 &&
        jx_int(status, "terminating", 0) == 0) {
        return;
    }
    static const char *const of_pods[] = {"active", "ready", "terminating", "uncountedTerminatedPods"};
    for (size_t i = 0; i < COUNT_OF(of_pods); i++) {
        json_object_del(status, of_pods[i]);
    }
    if (suspended) {
        json_object_del(status, "startTime");
        status_set_suspended(status, wall_ms);
    }
}
