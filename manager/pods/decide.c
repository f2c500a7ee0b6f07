/* What to do next to a group's Pods on the manager cluster.
 *
 * A Pod runs once. One that has run and loses its quota or its copy ends, as in any cluster, and it is for
 * its controller to make another. One that never ran waits again. */
#include "common/observer/report.h"
#include "manager/pods/group.h"
#include "manager/workload/transitions.h"

enum {
    /* A report that has just lost a copy may come from an observer that has taken over, and is a moment
     * behind. */
    MISSING_PATIENCE_MS = 5000,
    /* As long as Kubernetes believes a silent node's Pods. */
    SILENCE_PATIENCE_MS = 40000,
};

static bool is_due(struct pod_step *step, int64_t in_ms)
{
    if (in_ms > 0 && (!step->wake_in_ms || in_ms < step->wake_in_ms)) {
        step->wake_in_ms = in_ms;
    }
    return in_ms <= 0;
}

static void take(struct pod_step *step, enum pod_action action, const struct member_view *each)
{
    step->action = action;
    step->of = each;
}

static void blame_eviction(const struct group_view *view, struct pod_step *step)
{
    const json_t *evicted = condition_find(jx_get(view->workload, "status"), "Evicted");
    bool deleted = !view->wanted || !view->workload || object_deleting(view->workload);
    step->reason = deleted ? "WorkloadDeleted" : text_or(jx_str(evicted, "reason"), "NotAdmitted");
    step->message = deleted ? "Its Workload was deleted"
                            : text_or(jx_str(evicted, "message"), "Its Workload has no quota");
}

/* A Pod that has failed keeps the cause for its owner to read. A serving kind would only leave it lying
 * about. */
static void end(const struct member_view *each, struct pod_step *step)
{
    const struct pod_member *member = each->member;
    bool fails = member->gated && !member->serves;
    take(step,
         member->gated && !member->begun && !member->copy_has_begun ? POD_RESET
         : fails                                                    ? POD_FAIL
         : member->terminated                                       ? POD_DELETE
                                                                    : POD_TERMINATE,
         each);
}

static bool has_lost_copy(const struct group_view *view, const struct member_view *each,
                          struct pod_step *step)
{
    struct pod_member *member = each->member;
    if (!member->attempt || !view->worker || !view->worker->fresh ||
        json_object_get(view->worker->blind, BLIND_PODS)) {
        member->missing_since_ms = 0;
        return false;
    }
    if (each->copy) {
        member->missing_since_ms = 0;
        member->copy_was_deleted = each->copy->deleting;
        /* A replica is replaced while it stops. Any other Pod's next try must not meet this one. */
        return each->copy->deleting && member->serves && member->begun;
    }
    member->missing_since_ms = member->missing_since_ms ? member->missing_since_ms : view->now_ms;
    return member->copy_was_deleted ||
           is_due(step, member->missing_since_ms + MISSING_PATIENCE_MS - view->now_ms);
}

static void show_copy(const struct group_view *view, const struct member_view *each, struct pod_step *step)
{
    int64_t since_ms = view->worker ? view->worker->silent_since_ms : 0;
    bool silent = since_ms && is_due(step, since_ms + SILENCE_PATIENCE_MS - view->now_ms);
    const struct copy_object *copy = each->copy;
    uint64_t shows = 1 + silent + (copy ? text_hash(copy->uid) ^ text_hash(copy->resource_version) : 0);
    if ((copy ? !copy->deleting : silent) && shows != each->member->shown) {
        take(step, POD_SHOW_COPY, each);
        step->shows = shows;
        step->silent = silent;
    }
}

static void follow_copy(const struct group_view *view, const struct member_view *each, struct pod_step *step)
{
    bool may_run = workload_may_run(view->workload);
    /* A kubelet shows the containers of a deleted Pod as terminated, even those that it never started. */
    each->member->copy_has_begun |=
        each->copy && (each->copy->deleting ? jx_is(each->copy->status, "phase", "Running")
                                            : pod_has_begun(each->copy->status));
    if (!may_run && each->member->serves && each->member->begun && !member_owes_result(each)) {
        blame_eviction(view, step);
        end(each, step);
    } else if ((may_run || workload_is(view->workload, "Finished")) && has_lost_copy(view, each, step)) {
        step->reason = "CopyLost";
        step->message = "Its copy was removed from its worker";
        end(each, step);
    } else {
        show_copy(view, each, step);
    }
}

/* Whether the members that wait would do so for ever. Then it sets the step's reason. */
static bool cannot_start(const struct group_view *view, struct pod_step *step)
{
    const json_t *finished = condition_find(jx_get(view->workload, "status"), "Finished");
    if (view->serves || !view->workload) {
        return false;
    }
    if (workload_is(view->workload, "Finished")) {
        step->reason = REASON_FAILED_TO_START;
        step->message = text_or(jx_str(finished, "message"), "");
        return jx_is(finished, "reason", REASON_FAILED_TO_START);
    }
    bool is_short = view->obstacle.code == ERROR_NOT_FOUND && !workload_reserved(view->workload);
    MEMBERS_EACH (view, each) {
        const struct pod_member *member = each->member;
        if (is_short && member->outcome == JOB_FAILED && member->has_finalizer && !member->retriable) {
            step->reason = "GroupFailed";
            step->message =
                "A Pod of its group has failed and gets no replacement, so the group cannot start";
            return true;
        }
    }
    return false;
}

struct pod_step group_follow(const struct group_view *view)
{
    struct pod_step step = {0};
    struct pod_step failure = {0};
    bool is_hopeless = cannot_start(view, &failure);
    for (const struct member_view *each = view->members; !step.action && each < view->members + view->count;
         each++) {
        const struct pod_member *member = each->member;
        if (each->standing == MEMBER_STALE) {
            blame_eviction(view, &step);
            end(each, &step);
        } else if (each->standing == MEMBER_STARTED && member->gated && member->outcome == JOB_UNFINISHED) {
            follow_copy(view, each, &step);
        } else if (each->standing == MEMBER_WAITS && is_hopeless) {
            step = failure;
            take(&step, POD_FAIL, each);
        } else if (member->gone_by_ms && member_runs_here(member, view->wall_ms)) {
            is_due(&step, member->gone_by_ms - view->wall_ms);
        }
    }
    return step;
}

static bool is_replaced(const struct group_view *view, const struct member_view *failed)
{
    int64_t active = 0;
    MEMBERS_EACH (view, each) {
        active += each->standing != MEMBER_OUT && text_is(each->set, failed->set);
    }
    return active >= jx_int(jx_find(jx_get(view->workload, "spec.podSets"), "name", failed->set), "count", 0);
}

/* The finalizer keeps a Pod for as long as its end counts for its group. */
static bool can_let_go(const struct group_view *view, const struct member_view *each)
{
    const struct pod_member *member = each->member;
    if (workload_is(view->workload, "Finished")) {
        return member->outcome != JOB_UNFINISHED || member->gone_by_ms || !member->gated;
    }
    if (!view->wanted || view->serves) {
        return member->outcome != JOB_UNFINISHED || member->gone_by_ms;
    }
    if (member->outcome == JOB_SUCCEEDED || view->outcome != JOB_UNFINISHED) {
        return false;
    }
    return member->gone_by_ms ||
           (member->outcome == JOB_FAILED && member->retriable && is_replaced(view, each));
}

/* `cleanup` takes the finalizers off, and a new manager must still count the group's successes. */
static bool must_hold(const struct group_view *view, const struct pod_member *member)
{
    return view->group->form == GROUP_PLAIN && view->wanted && !view->serves &&
           view->outcome == JOB_UNFINISHED && !member->gone_by_ms && member->outcome != JOB_FAILED &&
           jx_find(jx_get(view->workload, "metadata.ownerReferences"), "uid", member->uid);
}

struct pod_step group_advance(const struct group_view *view)
{
    struct pod_step step = {0};
    for (const struct member_view *each = view->members; !step.action && each < view->members + view->count;
         each++) {
        if (each->standing == MEMBER_DUE && !view->delegated) {
            take(&step, POD_UNGATE, each);
        } else if (each->standing == MEMBER_EXCESS) {
            take(&step, POD_DELETE, each);
        } else if (each->member->has_finalizer && can_let_go(view, each)) {
            take(&step, POD_LET_GO, each);
        } else if (!each->member->has_finalizer && must_hold(view, each->member)) {
            take(&step, POD_HOLD, each);
        }
    }
    return step;
}
