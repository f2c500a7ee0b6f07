#include "manager/hyperjob/parts/status.h"

#include "common/base/object.h"
#include "common/base/timestamp.h"

#define REASON_FAILED "HyperJobFailed"
#define REASON_NOT_NEEDED "NotNeeded"

struct part_counts status_tally(const struct layout *layout, const json_t *progress)
{
    struct part_counts tally = {0};
    for (size_t i = 0; i < layout->count; i++) {
        enum job_outcome outcome = progress_outcome(json_object_get(progress, layout->parts[i].name));
        tally.completed += outcome == JOB_SUCCEEDED;
        tally.failed += outcome == JOB_FAILED;
        if (outcome == JOB_FAILED && layout->parts[i].tie == TIE_RIGID && !tally.broke_group) {
            tally.broke_group = &layout->parts[i];
        }
    }
    return tally;
}

bool status_suffices(const struct layout *layout, const json_t *progress)
{
    return status_tally(layout, progress).completed >= layout_minimum(layout);
}

enum job_outcome status_judge(const struct layout *layout, const json_t *progress, bool under_way)
{
    if (status_suffices(layout, progress)) {
        return under_way ? JOB_UNFINISHED : JOB_SUCCEEDED;
    }
    struct part_counts tally = status_tally(layout, progress);
    bool failed = layout->hyperjob->min_available ? layout->count - tally.failed < layout_minimum(layout)
                                                  : tally.completed + tally.failed == layout->count;
    return failed || tally.broke_group ? JOB_FAILED : JOB_UNFINISHED;
}

enum job_outcome status_outcome(const json_t *status)
{
    if (condition_true(status, "Completed")) {
        return JOB_SUCCEEDED;
    }
    return condition_true(status, "Failed") ? JOB_FAILED : JOB_UNFINISHED;
}

json_t *status_state_of(const json_t *status, const char *part)
{
    json_t *state = NULL;
    JX_EACH (jx_get(status, "replicatedJobsStatus"), job) {
        state = state ? state : json_object_get(jx_get(job, "jobStates"), part);
    }
    return state;
}

bool status_cut_short(const json_t *status, const char *part)
{
    const json_t *state = status_state_of(status, part);
    return !state || jx_is(state, "reason", REASON_FAILED) || jx_is(state, "reason", REASON_NOT_NEEDED);
}

static json_t *shown_progress(const json_t *progress, enum job_outcome outcome, struct part_counts tally,
                              int64_t wall_ms)
{
    if (outcome == JOB_UNFINISHED || progress_outcome(progress) != JOB_UNFINISHED) {
        return progress ? jx_clone(progress) : progress_new("Pending", NULL, NULL);
    }
    AUTO_FREE char *why = tally.broke_group ? xasprintf("Stopped: part %s failed", tally.broke_group->name)
                                            : xstrdup("Stopped: minAvailable parts can no longer complete");
    json_auto_t *stopped = outcome == JOB_FAILED ? progress_new("Terminated", REASON_FAILED, why)
                                                 : progress_new("Terminated", REASON_NOT_NEEDED,
                                                                "Not run: minAvailable parts have completed");
    progress_add(stopped, progress);
    return progress_result(stopped, wall_ms);
}

static void show_part(json_t *entry, const json_t *stored, const char *name, json_t *shown, int64_t wall_ms)
{
    const json_t *before = status_state_of(stored, name);
    json_t *state = jx_get(shown, "state");
    if (!jx_get(state, "lastTransitionTime")) {
        const char *since =
            jx_is(before, "phase", jx_str(state, "phase")) ? jx_str(before, "lastTransitionTime") : NULL;
        jx_set(state, "lastTransitionTime", jx_text(text_or(since, timestamp(wall_ms).text)));
    }
    json_object_set(jx_object(entry, "jobStates"), name, state);
    progress_add(entry, shown);
}

static void conclude(json_t *status, const struct layout *layout, struct part_counts tally,
                     enum job_outcome outcome, int64_t wall_ms)
{
    AUTO_BUFFER message = {0};
    buffer_printf(&message, "%zu of %zu parts completed and %zu failed", tally.completed, layout->count,
                  tally.failed);
    size_t stopped = layout->count - tally.completed - tally.failed;
    if (stopped) {
        buffer_printf(&message, "; %zu %s stopped", stopped, stopped == 1 ? "was" : "were");
    }
    const char *reason =
        tally.completed == layout->count ? "AllChildVCJobsCompleted" : "MinAvailableCompleted";
    bool completed = outcome == JOB_SUCCEEDED;
    condition_set(status, completed ? "Completed" : "Failed", true,
                  completed ? reason : "SomeChildVCJobsUnsuccessful", buffer_text(&message), wall_ms);
    jx_set(status, "summary.phase", jx_text(completed ? "Completed" : "Failed"));
}

json_t *status_make(const struct layout *layout, const json_t *progress, enum job_outcome outcome,
                    int64_t wall_ms)
{
    const struct hyperjob *hyperjob = layout->hyperjob;
    const json_t *stored = jx_get(hyperjob->object, "status");
    json_t *status =
        json_pack("{sI}", "observedGeneration", jx_int(hyperjob->object, "metadata.generation", 0));
    json_t *entries = jx_array(status, "replicatedJobsStatus");
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        json_array_append_new(entries, json_pack("{ss}", "name", hyperjob->jobs[i].name));
    }
    json_int_t parts = 0;
    json_int_t running_pods = 0;
    bool running = false;
    struct part_counts tally = status_tally(layout, progress);
    for (size_t i = 0; i < layout->count; i++) {
        const struct part *part = &layout->parts[i];
        json_auto_t *shown = shown_progress(json_object_get(progress, part->name), outcome, tally, wall_ms);
        show_part(json_array_get(entries, (size_t)(part->job - hyperjob->jobs)), stored, part->name, shown,
                  wall_ms);
        parts += !part->uncut;
        running_pods += jx_int(shown, "running", 0);
        running |= progress_running(shown);
    }
    jx_set(status, "splitCount", json_integer(parts));
    jx_set(status, "summary",
           json_pack("{ss sI}", "phase", running ? "Running" : "Pending", "runningPods", running_pods));
    if (outcome != JOB_UNFINISHED) {
        conclude(status, layout, tally, outcome, wall_ms);
    }
    return status;
}

json_t *status_refused(const json_t *object, const char *message, int64_t wall_ms)
{
    json_t *status = jx_get(object, "status") ? jx_clone(jx_get(object, "status")) : json_object();
    jx_set(status, "observedGeneration", json_integer(jx_int(object, "metadata.generation", 0)));
    jx_set(status, "summary.phase", jx_text("Invalid"));
    condition_set(status, "Accepted", false, "InvalidSpec", message, wall_ms);
    return status;
}

bool status_differs(const json_t *stored, const json_t *wanted)
{
    json_auto_t *a = json_copy((json_t *)stored);
    json_auto_t *b = json_copy((json_t *)wanted);
    json_object_del(a, "summary");
    json_object_del(b, "summary");
    return !json_equal(a, b);
}
