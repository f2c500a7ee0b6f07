/* What the API server refuses in an update of a batch Job, after Kubernetes' pkg/apis/batch/validation. */
#include "common/kinds/index_set.h"
#include "test/sim/sim.h"

static bool is_elastic(const json_t *job)
{
    return jx_is(job, "spec.completionMode", "Indexed") &&
           jx_int(job, "spec.completions", 0) == jx_int(job, "spec.parallelism", 1);
}

static const char *spec_refusal(const json_t *stored, const json_t *job)
{
    if (!jx_same_at(stored, job, "spec.completions") && !is_elastic(job)) {
        return "spec.completions: can change only on an Indexed Job, in tandem with spec.parallelism";
    }
    if (!jx_same_at(stored, job, "spec.template") &&
        (!jx_true(stored, "spec.suspend") || jx_get(stored, "status.startTime"))) {
        return "spec.template: field is immutable";
    }
    return NULL;
}

static bool falls(const json_t *stored, const json_t *job, const char *path)
{
    return jx_int(job, path, 0) < jx_int(stored, path, 0);
}

static bool gains_bad_indexes(const json_t *stored, const json_t *job, const char *path)
{
    const char *indexes = text_or(jx_str(job, path), NULL);
    return indexes && !jx_same_at(stored, job, path) &&
           !index_set_fits(indexes, jx_int(job, "spec.completions", 0));
}

static const char *status_refusal(const json_t *stored, const json_t *job)
{
    if (falls(stored, job, "status.failed") || (falls(stored, job, "status.succeeded") && !is_elastic(job))) {
        return "status: cannot decrease a counter";
    }
    if (gains_bad_indexes(stored, job, "status.completedIndexes") ||
        gains_bad_indexes(stored, job, "status.failedIndexes")) {
        return "status: too large an index";
    }
    if (jx_int(job, "status.ready", 0) > jx_int(job, "status.active", 0)) {
        return "status.ready: cannot set more ready pods than active";
    }
    if (job_has_ended(job) && (jx_int(job, "status.active", 0) || jx_int(job, "status.terminating", 0))) {
        return "status: a finished Job has no pods";
    }
    return NULL;
}

const char *job_refusal(const json_t *stored, const json_t *job)
{
    return text_or(spec_refusal(stored, job), status_refusal(stored, job));
}
