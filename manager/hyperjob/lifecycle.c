#include "manager/hyperjob/lifecycle.h"

#include <stdio.h>

#include "common/base/timestamp.h"
#include "manager/dispatch/provisioning/answer.h"
#include "manager/hyperjob/parts/status.h"
#include "manager/workload/transitions.h"
#include "manager/workload/workload.h"

enum setback {
    SETBACK_MOVES,        /* The part goes elsewhere, and the others run on. */
    SETBACK_CANNOT_START, /* The others run on only if they are enough. */
    SETBACK_STOPS_ALL,
};

static enum setback setback_of(const char *reason)
{
    /* A fenced copy shows as lost or suspended if its worker returns before the timeout. */
    static const char *const moves[] = {"WorkerLost",         "WorkerRemoved", "WorkerDraining",
                                        "CopyLost",           "CopySuspended", "WorkerUnreachable",
                                        REASON_NODE_FAILURES, "TopologyLost"};
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        if (text_is(reason, moves[i])) {
            return SETBACK_MOVES;
        }
    }
    bool stops_all = text_is(reason, "Preempted") || text_starts(reason, "Deactivated") ||
                     text_ends(reason, "QueueStopped") || text_is(reason, "QueueChanged");
    return stops_all ? SETBACK_STOPS_ALL : SETBACK_CANNOT_START;
}

json_t *lifecycle_placement(const json_t *record, const char *part, const json_t *workload)
{
    json_t *placement = json_object_get(jx_get(record, "placements"), part);
    return workload && jx_is(placement, "attempt", workload_attempt(workload).text) ? placement : NULL;
}

const char *lifecycle_refusal(const json_t *refused, const char *part, const json_t *workload)
{
    const json_t *refusal = json_object_get(refused, part);
    return workload && !workload_reserved(workload) &&
                   jx_is(refusal, "attempt", workload_attempt(workload).text)
               ? jx_str(refusal, "message")
               : NULL;
}

static bool has_result(const json_t *record, const char *part)
{
    return json_object_get(jx_get(record, "results"), part) != NULL;
}

bool lifecycle_under_way(const json_t *record)
{
    JX_EACH_KEY (jx_get(record, "placements"), part, placement) {
        if (!has_result(record, part)) {
            return true;
        }
    }
    return false;
}

bool lifecycle_takes_failure(const json_t *record, const struct part *part, const json_t *workload)
{
    const json_t *placement = lifecycle_placement(record, part->name, workload);
    return part->tie == TIE_NONE || has_result(record, part->name) ||
           (placement && !jx_true(placement, "withdraw"));
}

static void store_result(const struct lifecycle_view *view, json_t *record, const char *part,
                         const json_t *progress)
{
    const char *worker = workload_cluster(json_object_get(view->workloads, part));
    json_object_set_new(jx_object(record, "results"), part, progress_result(progress, view->wall_ms));
    json_object_set_new(jx_object(record, "placements"), part, json_pack("{ss*}", "worker", worker));
    json_object_del(jx_get(record, "finished"), part);
}

static bool is_member(const struct lifecycle_view *view, const char *name)
{
    const struct part *part = layout_find(view->layout, name);
    return part && part->tie != TIE_NONE;
}

/* Such a part was placed by a commit that the restored record does not show. */
static void take_in_reclaimed(const struct lifecycle_view *view, json_t *record)
{
    JX_EACH_KEY (view->workloads, part, workload) {
        if (workload_is(workload, CONDITION_RECLAIMED) && workload_may_run(workload) &&
            !has_result(record, part) && !lifecycle_placement(record, part, workload)) {
            json_object_set_new(jx_object(record, "placements"), part,
                                json_pack("{ss ss*}", "attempt", workload_attempt(workload).text, "worker",
                                          workload_cluster(workload)));
        }
    }
}

static void take_in_copies(const struct lifecycle_view *view, json_t *record)
{
    JX_EACH_KEY (view->observed, part, progress) {
        enum job_outcome outcome = progress_outcome(progress);
        if (!has_result(record, part) &&
            (outcome == JOB_SUCCEEDED || (outcome == JOB_FAILED && !is_member(view, part)))) {
            store_result(view, record, part, progress);
        }
    }
    JX_EACH_KEY (view->created, part, yes) {
        const json_t *workload = json_object_get(view->workloads, part);
        json_t *placement = lifecycle_placement(record, part, workload);
        if (placement) {
            /* Behind other admission checks, the worker is chosen after the commit. */
            jx_set(placement, "worker", jx_text(workload_cluster(workload)));
            jx_set(placement, "created", json_true());
            jx_set(placement, "admission", NULL);
            if (status_has_started(jx_get(workload, "status"))) {
                jx_set(placement, "late", NULL);
            }
        }
    }
}

enum scope {
    SCOPE_GROUP,
    SCOPE_ALL,
};

static void withdraw(const struct lifecycle_view *view, json_t *record, enum scope scope, const char *reason,
                     const char *message)
{
    JX_EACH_KEY (jx_get(record, "placements"), part, placement) {
        if (!has_result(record, part) && (scope == SCOPE_ALL || is_member(view, part))) {
            jx_set(placement, "withdraw", json_true());
        }
    }
    jx_set(record, "withdrawal",
           json_pack("{ss so}", "reason", reason, "message", jx_textf("%.240s", message)));
}

static void back_off(const struct lifecycle_view *view, json_t *record, const char *message)
{
    int64_t count = (int32_t)jx_int(record, "backoff.count", 0) + INT64_C(1);
    int64_t wait_ms = backoff_ms((unsigned)count, view->settings->pods_ready.backoff_base_ms,
                                 view->settings->pods_ready.backoff_max_ms, 0);
    jx_set(record, "backoff",
           json_pack("{sI ss so}", "count", (json_int_t)count, "until",
                     timestamp(view->wall_ms + wait_ms + 999).text, "message", jx_textf("%.400s", message)));
}

static bool is_standing(const struct lifecycle_view *view, const json_t *record, const char *part)
{
    const json_t *workload = json_object_get(view->workloads, part);
    /* Evicted stays true from the last attempt until the next admission is written. */
    bool evicted = workload_reserved(workload) && workload_is(workload, "Evicted");
    return lifecycle_placement(record, part, workload) && !evicted && !object_deleting(workload) &&
           !lifecycle_refusal(view->refused, part, workload);
}

/* Whether the parts that remain can do without those that have lost their place. */
static bool enough_remain(const struct lifecycle_view *view, const json_t *record)
{
    const struct layout *layout = view->layout;
    struct part_counts tally = status_tally(layout, jx_get(record, "results"));
    size_t count = tally.completed + (layout->hyperjob->min_available ? 0 : tally.failed);
    for (size_t i = 0; i < layout->count; i++) {
        count += is_standing(view, record, layout->parts[i].name);
    }
    return count >= layout_minimum(layout);
}

static void react(const struct lifecycle_view *view, json_t *record, const struct part *part, bool late)
{
    const json_t *workload = json_object_get(view->workloads, part->name);
    const json_t *eviction = condition_find(jx_get(workload, "status"), "Evicted");
    const char *refusal = lifecycle_refusal(view->refused, part->name, workload);
    bool evicted = !refusal && jx_is(eviction, "status", "True") && !object_deleting(workload);
    const char *reason = evicted ? jx_str(eviction, "reason") : NULL;
    const char *why = evicted ? text_or(jx_str(eviction, "message"), "evicted")
                              : text_or(refusal, "its Workload was deleted");
    /* The others have done without it so far. Only what a user or the scheduler asks for reaches them. */
    if (late && part->tie != TIE_RIGID && !text_is(reason, "Preempted") && !text_is(reason, "Deactivated")) {
        return;
    }
    enum setback setback = setback_of(reason);
    bool too_few = !enough_remain(view, record);
    if (setback == SETBACK_STOPS_ALL) {
        AUTO_FREE char *message =
            xasprintf("Part %s was evicted, and the parts stop together: %s", part->name, why);
        withdraw(view, record, SCOPE_ALL, text_is(reason, "Preempted") ? "Preempted" : "PartEvicted",
                 message);
    } else if (setback == SETBACK_CANNOT_START && (too_few || part->tie == TIE_RIGID)) {
        AUTO_FREE char *message =
            xasprintf("Part %s could not run, which leaves too few parts: %s", part->name, why);
        withdraw(view, record, too_few ? SCOPE_ALL : SCOPE_GROUP, "BelowMinAvailable", message);
        /* That flavor has its own backoff, and another is tried at once. */
        if (!text_is(reason, REASON_NOT_PROVISIONED)) {
            back_off(view, record, message);
        }
    } else if (part->tie == TIE_RIGID || (part->tie == TIE_ELASTIC && too_few)) {
        AUTO_FREE char *message =
            xasprintf("Part %s was evicted, and its group restarts together: %s", part->name, why);
        withdraw(view, record, SCOPE_GROUP, "PartEvicted", message);
    }
}

static void take_in_evictions(const struct lifecycle_view *view, json_t *record)
{
    json_t *placements = jx_get(record, "placements");
    json_auto_t *before = json_copy(placements);
    JX_EACH_KEY (before, part, placement) {
        if (has_result(record, part) || is_standing(view, record, part)) {
            continue;
        }
        if (!jx_true(placement, "evicted") && !jx_true(placement, "withdraw") &&
            layout_find(view->layout, part)) {
            react(view, record, layout_find(view->layout, part), jx_true(placement, "late"));
        }
        jx_set(placement, "evicted", json_true());
        const json_t *workload = json_object_get(view->workloads, part);
        if (!lifecycle_placement(record, part, workload) ||
            lifecycle_refusal(view->refused, part, workload)) {
            json_object_del(placements, part);
        }
    }
    bool withdrawing = false;
    JX_EACH_KEY (placements, part, placement) {
        withdrawing |= jx_true(placement, "withdraw");
    }
    if (!withdrawing) {
        jx_set(record, "withdrawal", NULL);
    }
}

static const char *silent_member(const struct lifecycle_view *view, const json_t *record)
{
    JX_EACH_KEY (view->silent, part, worker) {
        if (is_member(view, part) && !has_result(record, part)) {
            return part;
        }
    }
    return NULL;
}

/* Pods fail when their peers vanish, so a member's failure is its own only if the group was whole. */
static void take_in_failed_members(const struct lifecycle_view *view, json_t *record)
{
    for (size_t i = 0; i < view->layout->count && !view->failures_wait; i++) {
        const struct part *part = &view->layout->parts[i];
        const json_t *progress = json_object_get(view->observed, part->name);
        if (progress_outcome(progress) != JOB_FAILED || has_result(record, part->name) ||
            !lifecycle_takes_failure(record, part, json_object_get(view->workloads, part->name))) {
            continue;
        }
        const char *silent = part->tie == TIE_RIGID ? silent_member(view, record) : NULL;
        if (silent && !json_object_get(view->silent, part->name)) {
            AUTO_FREE char *message = xasprintf(
                "Part %s failed while worker %s is silent. The group restarts once part %s has stopped there",
                part->name, json_string_value(json_object_get(view->silent, silent)), silent);
            withdraw(view, record, SCOPE_GROUP, "PartEvicted", message);
        } else {
            store_result(view, record, part->name, progress);
        }
    }
}

/* A completed part never runs again, so a member that has to start anew would wait for it in vain. */
static void fail_members_left_behind(const struct lifecycle_view *view, json_t *record)
{
    const struct layout *layout = view->layout;
    const char *completed = NULL;
    for (size_t i = 0; i < layout->count; i++) {
        const json_t *result = json_object_get(jx_get(record, "results"), layout->parts[i].name);
        if (layout->parts[i].tie == TIE_RIGID && progress_outcome(result) == JOB_SUCCEEDED) {
            completed = layout->parts[i].name;
        }
    }
    if (!completed || view->reclaiming || status_suffices(layout, jx_get(record, "results"))) {
        return;
    }
    AUTO_FREE char *message =
        xasprintf("It cannot start anew, since part %s of its group has completed", completed);
    json_auto_t *failure = progress_new("Failed", "GroupEnded", message);
    for (const struct part *part = layout->parts; part < layout->parts + layout->count; part++) {
        if (part->tie == TIE_RIGID && !has_result(record, part->name) &&
            !json_object_get(jx_get(record, "placements"), part->name)) {
            store_result(view, record, part->name, failure);
        }
    }
}

static void forget_stale_splits(const struct lifecycle_view *view, json_t *record)
{
    JX_EACH_KEY (jx_get(view->record, "splits"), name, split) {
        const struct replicated_job *job = hyperjob_find(view->layout->hyperjob, name);
        if (!job || job->mode != SPLIT_AUTO) {
            json_object_del(jx_get(record, "splits"), name);
        }
    }
}

json_t *lifecycle_advance(const struct lifecycle_view *view)
{
    json_t *record = jx_clone(view->record);
    take_in_reclaimed(view, record);
    take_in_copies(view, record);
    take_in_evictions(view, record);
    take_in_failed_members(view, record);
    fail_members_left_behind(view, record);
    forget_stale_splits(view, record);
    return record;
}

struct gate lifecycle_gate(const struct lifecycle_view *view, const json_t *next)
{
    struct gate gate = {.closed = true};
    JX_EACH_KEY (view->workloads, part, workload) {
        if (!workload_active(workload) && !has_result(next, part)) {
            (void)snprintf(gate.message, sizeof(gate.message),
                           "Part %s is deactivated; set spec.active to true on Workload %s", part,
                           object_name(workload));
            return gate;
        }
    }
    int64_t until_ms = timestamp_parse(jx_str(view->record, "backoff.until"));
    if (until_ms > view->wall_ms) {
        (void)snprintf(gate.message, sizeof(gate.message), "Backing off until %s. %s",
                       timestamp(until_ms).text, text_or(jx_str(view->record, "backoff.message"), ""));
        gate.opens_wall_ms = until_ms;
        return gate;
    }
    gate.closed = jx_get(view->record, "withdrawal") || jx_get(next, "withdrawal") ||
                  jx_int(next, "backoff.count", 0) != jx_int(view->record, "backoff.count", 0) ||
                  status_suffices(view->layout, jx_get(next, "results")) ||
                  status_judge(view->layout, jx_get(next, "results"), false) != JOB_UNFINISHED;
    return gate;
}
