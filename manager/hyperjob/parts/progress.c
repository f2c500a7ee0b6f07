#include "manager/hyperjob/parts/progress.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "manager/hyperjob/parts/forms.h"
#include "manager/hyperjob/parts/template.h"
#include "manager/hyperjob/parts/volcano.h"

enum {
    MESSAGE_LIMIT = 200 /* Every part's result must fit in one annotation. */
};

static const char *const COUNTS[] = {"pending", "running", "succeeded", "failed", "terminating", "unknown"};

/* A worker's word is bounded, so that one bad number cannot make the whole status unwritable. */
static int64_t count_of(const json_t *status, const char *field)
{
    return MAX(0, MIN(jx_int(status, field, 0), INT32_MAX / HYPERJOB_MAX_POD_SETS));
}

static void add_count(json_t *progress, const char *field, int64_t count)
{
    if (count > 0) {
        jx_set(progress, field, json_integer(jx_int(progress, field, 0) + count));
    }
}

void progress_add(json_t *sum, const json_t *progress)
{
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
        add_count(sum, COUNTS[i], count_of(progress, COUNTS[i]));
    }
}

json_t *progress_new(const char *phase, const char *reason, const char *message)
{
    return json_pack("{s{so so* so*}}", "state", "phase", jx_textf("%.20s", phase), "reason",
                     text_or(reason, NULL) ? jx_textf("%.60s", reason) : NULL, "message",
                     jx_text(text_or(message, NULL)));
}

static void fail_for(json_t *progress, int64_t failed, const json_t *template)
{
    jx_set(progress, "state",
           json_pack("{ss ss so}", "phase", "Failed", "reason", "PodsFailed", "message",
                     jx_textf("%" PRId64 " of %" PRId64 " pods failed, which leaves too few", failed,
                              template_pods(template))));
}

static int64_t bearable_failures(const json_t *template)
{
    return template_pods(template) - jx_int(template, "minSuccess", template_minimum(template));
}

/* A group's other pods would wait for one that nothing replaces, so their end is not awaited. */
static void fail_if_doomed(const struct part *part, json_t *progress, int64_t failed_for_good)
{
    if (part->tie != TIE_RIGID || !failed_for_good || progress_outcome(progress) != JOB_UNFINISHED) {
        return;
    }
    json_auto_t *template = part_outline(part);
    if (failed_for_good > bearable_failures(template)) {
        fail_for(progress, failed_for_good, template);
    }
}

static json_t *of_volcano_job(const struct part *part, const json_t *status)
{
    json_t *progress =
        progress_new(text_or(jx_str(status, "state.phase"), "Pending"), jx_str(status, "state.reason"), NULL);
    if (text_or(jx_str(status, "state.message"), NULL)) {
        jx_set(progress, "state.message", jx_textf("%.*s", MESSAGE_LIMIT, jx_str(status, "state.message")));
    }
    progress_add(progress, status);
    if (!volcano_has_policy(part->job->template, NULL)) {
        fail_if_doomed(part, progress, count_of(status, "failed"));
    }
    return progress;
}

/* Volcano's rule: once all pods have ended, the minimums decide. */
static json_t *of_batch_jobs(const struct part *part, const struct copy_report *report)
{
    json_auto_t *template = part_outline(part);
    json_auto_t *counts = json_object();
    bool ended = true;
    bool tasks_met = true;
    int64_t failed_for_good = 0;
    JX_EACH (jx_get(template, "tasks"), task) {
        AUTO_FREE char *name = form_batch_job_name(part, jx_str(task, "name"));
        const json_t *status = NULL;
        REPORT_EACH (report, object) {
            if (text_is(object->api_version, "batch/v1") && text_is(object->name, name)) {
                status = object->status;
            }
        }
        int64_t replicas = jx_int(task, "replicas", 0);
        int64_t succeeded = count_of(status, "succeeded");
        bool task_ended = !replicas || condition_true(status, "Complete") || condition_true(status, "Failed");
        add_count(counts, "pending", count_of(status, "active") - count_of(status, "ready"));
        add_count(counts, "running", count_of(status, "ready"));
        add_count(counts, "succeeded", succeeded);
        add_count(counts, "failed", MIN(count_of(status, "failed"), replicas - succeeded));
        add_count(counts, "terminating", count_of(status, "terminating"));
        if (task_ended) {
            failed_for_good += MAX(0, replicas - succeeded);
        } else if (jx_is(task, "template.spec.restartPolicy", "Never")) {
            failed_for_good += count_of(status, "failed");
        }
        ended &= task_ended;
        tasks_met &= succeeded >= template_task_minimum(task);
    }
    int64_t minimum = template_minimum(template);
    int64_t succeeded = jx_int(counts, "succeeded", 0);
    int64_t started = succeeded + jx_int(counts, "running", 0) + jx_int(counts, "failed", 0);
    json_t *progress = NULL;
    if (!ended) {
        progress = progress_new(started >= MAX(1, minimum) ? "Running" : "Pending", NULL, NULL);
    } else if (succeeded >= minimum && (tasks_met || minimum < template_task_minimums(template))) {
        progress = progress_new("Completed", NULL, NULL);
    } else {
        AUTO_FREE char *message =
            xasprintf("%" PRId64 " of %" PRId64 " pods succeeded, short of %s minAvailable", succeeded,
                      template_pods(template), succeeded < minimum ? "the job's" : "a task's");
        progress = progress_new("Failed", "PodsFailed", message);
    }
    progress_add(progress, counts);
    fail_if_doomed(part, progress, failed_for_good);
    return progress;
}

json_t *progress_observed(const struct part *part, const struct copy_report *report)
{
    const struct copy_object *volcano_job = copy_report_find(report, VOLCANO_JOB_API, NULL);
    return volcano_job ? of_volcano_job(part, volcano_job->status) : of_batch_jobs(part, report);
}

static bool is_ending(const char *phase)
{
    return text_is(phase, "Completing") || text_is(phase, "Terminating") || text_is(phase, "Aborting");
}

/* Unless a policy or minSuccess cut it short, a job ends only once all its pods have. */
static bool ran_to_its_end(const json_t *template, const char *phase)
{
    if (text_is(phase, "Completed")) {
        return jx_int(template, "minSuccess", INT64_MAX) >= template_pods(template) &&
               !volcano_has_policy(template, "CompleteJob");
    }
    return text_is(phase, "Failed") && !volcano_has_policy(template, NULL);
}

void progress_recount(const struct part *part, json_t *progress, const struct pod_summary *pods,
                      const json_t *last)
{
    const char *phase = jx_str(progress, "state.phase");
    if (progress_outcome(progress) == JOB_UNFINISHED && !is_ending(phase)) {
        return;
    }
    json_auto_t *template = part_outline(part);
    if (!jx_get(progress, "succeeded") && !jx_get(progress, "failed")) {
        int64_t all = template_pods(template);
        int64_t succeeded = MIN(all, MAX(pods->succeeded, count_of(last, "succeeded")));
        int64_t failed = MIN(all - succeeded, MAX(pods->failed, count_of(last, "failed")));
        add_count(progress, "succeeded", succeeded);
        add_count(progress, "failed", failed);
        /* The news of the last Pods may come after that of the job. */
        if (ran_to_its_end(template, phase)) {
            add_count(progress, text_is(phase, "Completed") ? "succeeded" : "failed",
                      all - succeeded - failed);
        }
    }
    /* volcano_adapt() may have lowered the minimum that Volcano goes by. */
    if (text_is(phase, "Completed") && ran_to_its_end(template, phase) &&
        count_of(progress, "failed") > bearable_failures(template)) {
        fail_for(progress, count_of(progress, "failed"), template);
    }
}

json_t *progress_result(const json_t *progress, int64_t wall_ms)
{
    json_t *result = json_pack("{so}", "state", jx_clone(jx_get(progress, "state")));
    const char *message = jx_str(progress, "state.message");
    jx_set(result, "state.message", message ? jx_textf("%.*s", MESSAGE_LIMIT, message) : NULL);
    jx_set(result, "state.lastTransitionTime", jx_text(timestamp(wall_ms).text));
    add_count(result, "succeeded", count_of(progress, "succeeded"));
    add_count(result, "failed", count_of(progress, "failed"));
    return result;
}

enum job_outcome progress_outcome(const json_t *progress)
{
    const char *phase = jx_str(progress, "state.phase");
    if (text_is(phase, "Completed")) {
        return JOB_SUCCEEDED;
    }
    return text_is(phase, "Failed") || text_is(phase, "Aborted") || text_is(phase, "Terminated")
               ? JOB_FAILED
               : JOB_UNFINISHED;
}

bool progress_running(const json_t *progress)
{
    return jx_is(progress, "state.phase", "Running");
}
