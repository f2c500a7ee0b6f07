#include "common/kinds/result.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/hooks.h"
#include "common/kinds/pod.h"

enum limit {
    LIMIT_COMPLETIONS,
    LIMIT_DEADLINE,
    LIMIT_RETRIES,
    LIMIT_FAILED_INDEXES,
    LIMITS,
};

static const struct {
    const char *key;
    const char *field;
    const char *named_by; /* A word of the failure that it causes. */
    const char *doubt;
} limits_known[LIMITS] = {
    {" completions=", ".completions"},
    {" deadline=", ".activeDeadlineSeconds", "deadline",
     "Its copy ran out of time before it had taken the job's new activeDeadlineSeconds"},
    {" retries=", ".backoffLimit", "backoff",
     "Its copy failed before it had taken the job's new backoffLimit"},
    {" indexes=", ".maxFailedIndexes", "MaxFailedIndexes",
     "Its copy failed before it had taken the job's new maxFailedIndexes"},
};

/* INT64_MAX if it is not set, or cannot be edited. */
static int64_t limit_in_spec(const struct job_kind *kind, const json_t *job, enum limit limit)
{
    for (const char *const *path = kind->hooks->edit_paths; path && *path; path++) {
        if (text_ends(*path, limits_known[limit].field)) {
            return jx_int(job, *path, INT64_MAX);
        }
    }
    return INT64_MAX;
}

int64_t job_deadline_s(const struct job_kind *kind, const json_t *job)
{
    int64_t seconds = limit_in_spec(kind, job, LIMIT_DEADLINE);
    return seconds == INT64_MAX || seconds < 0 ? 0 : seconds;
}

static int64_t limit_in_stamp(const char *stamp, enum limit limit)
{
    const char *at = text_starts(stamp, "v1 ") ? strstr(stamp, limits_known[limit].key) : NULL;
    return at ? strtoll(at + strlen(limits_known[limit].key), NULL, 10) : INT64_MAX;
}

void result_stamp(const struct job_kind *kind, json_t *copy)
{
    /* A Pod's copy has a stamp of its own there. */
    if (kind == &pod_kind) {
        return;
    }
    AUTO_BUFFER stamp = {0};
    for (enum limit limit = 0; limit < LIMITS; limit++) {
        int64_t value = limit_in_spec(kind, copy, limit);
        if (value != INT64_MAX) {
            buffer_printf(&stamp, "%s%s%" PRId64, stamp.length ? "" : "v1", limits_known[limit].key, value);
        }
    }
    object_set_annotation(copy, ANNOTATION_LIMITS, stamp.data);
}

const char *result_doubt(const struct job_kind *kind, const json_t *job, const json_t *status,
                         const char *limits)
{
    struct job_state state = job_state(kind, job, status);
    if (state.outcome == JOB_UNFINISHED) {
        return NULL;
    }
    if (kind->hooks->other_work &&
        kind->hooks->other_work(job, status, limit_in_stamp(limits, LIMIT_COMPLETIONS))) {
        return "Its copy ended before it had taken the job's new completions";
    }
    for (enum limit limit = LIMIT_DEADLINE; state.outcome == JOB_FAILED && limit < LIMITS; limit++) {
        if (limit_in_spec(kind, job, limit) > limit_in_stamp(limits, limit) &&
            strcasestr(state.message, limits_known[limit].named_by)) {
            return limits_known[limit].doubt;
        }
    }
    return NULL;
}

bool copy_edit_step(const struct job_kind *kind, const json_t *copy, json_t *edited)
{
    return kind->hooks->edit_step && kind->hooks->edit_step(copy, edited);
}

int64_t result_completions(const char *limits)
{
    return limit_in_stamp(limits, LIMIT_COMPLETIONS);
}

json_t *job_growth_step(const struct job_kind *kind, const json_t *job, int64_t granted, int64_t *pods)
{
    return kind->hooks->growth_step ? kind->hooks->growth_step(job, granted, pods) : NULL;
}
