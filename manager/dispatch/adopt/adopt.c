#include "manager/dispatch/adopt/adopt.h"

#include <stdio.h>
#include <string.h>

#include "common/base/timestamp.h"
#include "manager/workload/transitions.h"

void leftovers_add(struct leftovers *found, const char *worker, const struct copy_report *report)
{
    if (report->record) {
        found->at = xreallocarray(found->at, found->count + 1, sizeof(*found->at));
        found->at[found->count++] = (struct leftover){worker, report};
    }
}

const struct copy_report *leftovers_on(const struct leftovers *found, const char *worker)
{
    for (size_t i = 0; i < found->count; i++) {
        if (text_is(found->at[i].worker, worker)) {
            return found->at[i].report;
        }
    }
    return copy_report_read(NULL);
}

void leftovers_clear(struct leftovers *found)
{
    for (size_t i = 0; i < found->count; i++) {
        copy_report_free(found->at[i].report);
    }
    free(found->at);
}

const struct copy_object *inherited_job(const struct copy_report *report)
{
    REPORT_EACH (report, object) {
        if (!text_is(object->kind, "Workload")) {
            return object;
        }
    }
    return NULL;
}

static bool is_dispatched(const struct workload_view *view)
{
    if (view->owner->presence == OWNER_PRESENT) {
        return view->owner->delegated;
    }
    return jx_find(jx_get(view->workload, "status.admissionChecks"), "name", view->route.dispatch_check) !=
           NULL;
}

static bool is_unplaced(const struct workload_view *view)
{
    return workload_reserved(view->workload) && !workload_cluster(view->workload) &&
           !workload_is(view->workload, "Finished") && !view->decision && is_dispatched(view);
}

bool adopt_must_search(const struct workload_view *view)
{
    const json_t *workload = view->workload;
    bool nominated_for_davit = view->settings->external_dispatcher && object_label(workload, LABEL_FORMAT);
    return is_unplaced(view) &&
           (workload_is(workload, "Admitted") || workload_is(workload, "Evicted") ||
            (json_array_size(jx_get(workload, "status.nominatedClusterNames")) && !nominated_for_davit));
}

/* Kueue's condition has a message. */
static bool admitted_by_davit(const json_t *workload)
{
    return jx_is(condition_find(jx_get(workload, "status"), "Admitted"), "message", "");
}

/* Davit's own check says "Placed on", and Davit never fails it, though a user may. */
static bool placed_by_multikueue(const struct workload_view *view)
{
    const json_t *workload = view->workload;
    JX_EACH (workload_cluster(workload) ? jx_get(workload, "status.admissionChecks") : NULL, check) {
        const char *message = text_or(jx_str(check, "message"), "");
        bool failed = jx_is(check, "name", view->route.dispatch_check) &&
                      (jx_is(check, "state", "Retry") || jx_is(check, "state", "Rejected"));
        if (failed && (!admitted_by_davit(workload) || text_starts(message, "Admitting remote") ||
                       strstr(message, "on worker cluster"))) {
            return true;
        }
        if (text_starts(message, "The workload was admitted on") ||
            text_starts(message, "The workload got reservation on")) {
            return true;
        }
    }
    return false;
}

bool adopt_is_evident(const struct workload_view *view)
{
    return workload_adopted(view->workload) || placed_by_multikueue(view) || adopt_must_search(view);
}

bool adopt_leaves_alone(const struct workload_view *view)
{
    const json_t *workload = view->workload;
    return view->owner->presence == OWNER_NONE && object_controller(workload) && !object_deleting(workload) &&
           !workload_is(workload, "Finished") && !admitted_by_davit(workload) && adopt_is_evident(view);
}

/* No second copy can follow. */
static bool is_over(const struct owner_view *owner)
{
    return (owner->presence == OWNER_GONE && !owner->object) || owner->outcome != JOB_UNFINISHED;
}

bool adopt_must_remember(const struct adopt_view *view)
{
    const struct worker *worker = view->base->worker;
    bool hidden = workload_adopted(view->base->workload) && worker && !worker->removed &&
                  !(worker->fresh && worker->reachable);
    return is_over(view->base->owner) && (hidden || view->unseen);
}

/* MultiKueue counts an eviction as it begins, and Davit at its release. */
static void uncount_eviction(json_t *status)
{
    const char *reason = jx_str(condition_find(status, "Evicted"), "reason");
    json_t *entries = jx_get(status, "schedulingStats.evictions");
    size_t chosen = SIZE_MAX;
    JX_EACH (entries, entry) {
        if (text_starts(reason, text_or(jx_str(entry, "reason"), "-")) &&
            (chosen == SIZE_MAX || text_ends(reason, text_or(jx_str(entry, "underlyingCause"), "-")))) {
            chosen = JX_INDEX(entry);
        }
    }
    int64_t count = jx_int(json_array_get(entries, chosen), "count", 0);
    if (count > 1) {
        jx_set(json_array_get(entries, chosen), "count", json_integer(count - 1));
    } else {
        json_array_remove(entries, chosen);
    }
}

static void mark_adopted(const struct workload_view *view, json_t *status, const char *worker)
{
    AUTO_FREE char *message = xasprintf("Its copy on worker %s was taken over from MultiKueue", worker);
    condition_set(status, CONDITION_ADOPTED, true, "MultiKueue", message, view->wall_ms);
}

static void take_copy(const struct workload_view *view, json_t *status, const char *worker)
{
    if (!workload_cluster(view->workload) && condition_true(status, "Evicted")) {
        uncount_eviction(status);
    } else if (!condition_true(status, "Admitted") && !condition_true(status, "Evicted") &&
               status_checks_ready(status, &view->route) && !status_check_in(status, "Retry")) {
        status_admit(status, worker, &view->route, view->wall_ms);
    }
    jx_set(status, "clusterName", jx_text(worker));
    jx_set(status, "nominatedClusterNames", NULL);
    mark_adopted(view, status, worker);
}

/* How much would be lost with what a worker has; 0 if there is nothing to take over. */
static int worth(const struct workload_view *view, const struct copy_report *report)
{
    const struct copy_object *job = inherited_job(report);
    bool has_pods = report->pods.live > 0;
    if (copy_foreign_origin(report, view->settings)) {
        return 0;
    }
    /* An eviction holds its quota until the pods have stopped, so they count for more than any idle job. */
    bool evicted = workload_is(view->workload, "Evicted");
    if (!job || job->deleting) {
        return !evicted ? 0 : has_pods ? 4 : job != NULL;
    }
    const struct job_kind *kind = job->job_kind;
    if (kind && view->owner->object &&
        job_state(kind, view->owner->object, job->status).outcome != JOB_UNFINISHED) {
        return 5;
    }
    return evicted && has_pods ? 4 : 2 + has_pods + !job->suspended;
}

/* A worker that MultiKueue had lost may still hold an earlier copy, so there can be several. */
static const char *best_holder(const struct adopt_view *view)
{
    const char *best = NULL;
    int most = 0;
    for (size_t i = 0; i < view->found.count; i++) {
        const char *worker = view->found.at[i].worker;
        const struct copy_report *report = view->found.at[i].report;
        int value = worth(view->base, report);
        if (value > most) {
            best = worker;
            most = value;
        }
    }
    return best;
}

static bool waits_for_origin(const struct adopt_view *view, struct adopt_step *step)
{
    const char *origin = view->base->settings->multikueue_origin;
    for (size_t i = 0; i < view->found.count; i++) {
        const char *worker = view->found.at[i].worker;
        const struct copy_report *report = view->found.at[i].report;
        const char *other = copy_foreign_origin(report, view->base->settings);
        if (other) {
            (void)snprintf(step->why, sizeof(step->why),
                           "MultiKueue's copy on worker %s has the origin \"%s\", not \"%s\", and is left "
                           "alone; if it is this manager's, set davit.multiKueueOrigin to that origin",
                           worker, other, origin);
            return true;
        }
    }
    return false;
}

static bool waits_for_worker(const struct adopt_view *view, struct adopt_step *step)
{
    const struct workload_view *base = view->base;
    const struct worker *worker = view->unseen;
    if (!worker) {
        return false;
    }
    int64_t lost_at_ms = lost_worker(&(struct lost_question){.worker = worker,
                                                             .job = base->owner->object,
                                                             .local_queue = base->route.local_queue,
                                                             .settings = base->settings})
                             .at_ms;
    bool may_move = lost_at_ms < INT64_MAX;
    if (base->now_ms >= lost_at_ms) {
        return false;
    }
    AUTO_FREE char *silent =
        may_move ? xasprintf("is silent. The job moves on if that lasts for %s",
                             duration_format(lost_at_ms - worker->silent_since_ms).text)
                 : xstrdup("is silent. The job waits until it returns or is drained by force");
    (void)snprintf(
        step->why, sizeof(step->why), "MultiKueue may have started it on worker %s, which %s", worker->name,
        worker->silent_since_ms ? silent

                                : "does not show its jobs; see the conditions of its MultiKueueCluster");
    return true;
}

/* Returns whether the Workload must be left as it is for now. */
static bool decide_search(const struct adopt_view *view, json_t *status, struct adopt_step *step)
{
    const struct workload_view *base = view->base;
    const char *holder = best_holder(view);
    /* MultiKueue nominates during an eviction too, so the pods may be on a worker that has yet to report. */
    if (holder && condition_true(status, "Evicted") && !is_over(base->owner) &&
        worth(base, leftovers_on(&view->found, holder)) < 4 && waits_for_worker(view, step)) {
        return true;
    }
    if (holder) {
        take_copy(base, status, holder);
    } else if (view->unseen && is_over(base->owner)) {
        /* Its quota goes, and its status still says where to look. */
        return false;
    } else if (waits_for_worker(view, step)) {
        return true;
    } else if (condition_true(status, "Evicted")) {
        if (base->owner->presence == OWNER_PRESENT && base->owner->outcome == JOB_UNFINISHED &&
            condition_true(status, "Admitted") && !base->owner->stopped) {
            return true;
        }
        uncount_eviction(status);
        status_release(status, base->wall_ms);
    } else if (!base->settings->external_dispatcher) {
        /* It keeps its quota, and Davit chooses its worker. */
        jx_set(status, "nominatedClusterNames", NULL);
    }
    return false;
}

static bool decide(const struct adopt_view *view, json_t *status, struct adopt_step *step)
{
    const struct workload_view *base = view->base;
    const char *cluster = workload_cluster(base->workload);
    if (condition_true(status, "Finished") || base->decision_in_doubt) {
        return false;
    }
    if (base->owner->presence == OWNER_NONE) {
        if (adopt_leaves_alone(base)) {
            (void)snprintf(
                step->why, sizeof(step->why),
                "MultiKueue dispatched it, and Davit does not run its kind. It keeps its quota until "
                "it is deleted; remove its copy from the worker first");
        }
        return *step->why;
    }
    if (base->owner->presence == OWNER_PRESENT && base->owner->outcome == JOB_UNFINISHED &&
        adopt_is_evident(base) && waits_for_origin(view, step)) {
        return true;
    }
    if (cluster && !workload_adopted(base->workload)) {
        /* After a way back to MultiKueue, a placement that Davit made has a copy with MultiKueue's marks. */
        if (placed_by_multikueue(base) ||
            (!view->placed_by_davit && worth(base, leftovers_on(&view->found, cluster)) > 1)) {
            take_copy(base, status, cluster);
        }
        return false;
    }
    bool has_copy = is_unplaced(base) && status_checks_ready(status, &base->route) && best_holder(view);
    return (has_copy || adopt_must_search(base)) && decide_search(view, status, step);
}

struct adopt_step adopt_decide(const struct adopt_view *view)
{
    const json_t *stored = jx_get(view->base->workload, "status");
    json_auto_t *status = jx_clone(stored);
    struct adopt_step step = {0};
    if (status && decide(view, status, &step)) {
        step.action = ADOPT_WAIT;
        if (*step.why && view->workers_had_time) {
            /* A placement is adopted before its worker's report can show another origin. */
            condition_set(status, CONDITION_ADOPTED, condition_true(status, CONDITION_ADOPTED), "Waiting",
                          step.why, view->base->wall_ms);
        }
    } else if (jx_is(condition_find(status, CONDITION_ADOPTED), "reason", "Waiting") &&
               !view->base->decision_in_doubt) {
        if (workload_adopted(view->base->workload)) {
            mark_adopted(view->base, status, workload_cluster(view->base->workload));
        } else {
            condition_remove(status, CONDITION_ADOPTED);
        }
    }
    if (status && !json_equal(status, stored)) {
        step.action = ADOPT_WRITE_STATUS;
        step.status = json_incref(status);
    }
    return step;
}
