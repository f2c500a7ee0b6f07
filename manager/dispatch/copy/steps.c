/* Shows copy_advance() what a reconcile knows, and takes its steps. */
#include "common/kinds/copy.h"
#include "common/kinds/result.h"
#include "manager/dispatch/copy/calls.h"
#include "manager/workload/transitions.h"

enum {
    MEMBER_RETRY_MS = 10000
};

/* Beside the view, the words for what it says. */
struct copy_context {
    const struct reconcile *reconcile;
    struct copy_view view;
    const char *earlier_worker;
    struct error forbidden;
};

static struct copy_context look(const struct reconcile *reconcile)
{
    const struct run *run = reconcile->tracked->run;
    struct copy_view view = {
        .worker = reconcile->view.worker,
        .report = reconcile->view.report,
        .watched_since_ms = run->watched_since_ms,
        .grace_ms = termination_grace_ms(reconcile->workload),
        .under_kueue = reconcile->view.worker && worker_runs_kueue(reconcile->view.worker),
        .workers_had_time = reconcile->dispatch->running,
        .placed_by_us = run->placed_by_us,
        .stored_as_created = reconcile->owner->started,
        .stored_as_ready = !status_awaits_start(jx_get(reconcile->workload, "status")),
        .outdated = reconcile->owner->outdated,
        .has_result = reconcile->view.copy_has_result,
        .has_members = reconcile->owner->has_members && copy_traits(reconcile->workload)->follows_edits,
        .was_suspended = run->worker_wait.since_ms != 0,
        .awaits_quota = reconcile->view.copy_suspended,
    };
    return (struct copy_context){.reconcile = reconcile, .view = view};
}

static void look_before_creating(struct copy_context *copy)
{
    copy->earlier_worker = launch_earlier_copy(copy->reconcile);
    copy->view.follows_live_copy = copy->earlier_worker != NULL;
    copy->view.forbidden = !launch_allowed(copy->reconcile, NULL, &copy->forbidden);
    copy->view.needs_dry_run = dry_run_is_needed(copy->reconcile->workload);
}

static void lose_copy(const struct reconcile *reconcile)
{
    struct tracked *tracked = reconcile->tracked;
    /* MultiKueue leaves the time to live on its copies. */
    bool may_have_ended = copy_traits(reconcile->workload)->may_expire &&
                          copy_may_expire(tracked->owner->copy_kinds[0], reconcile->owner->object);
    if (tracked->run->finding) {
        return;
    }
    tracked_set_back(reconcile->dispatch, tracked, 0, "removed its copy");
    run_find(reconcile->dispatch, tracked, "CopyLost", "Its copy was removed from worker %s%s",
             tracked->cluster, may_have_ended ? ", perhaps by its time to live after it had ended" : "");
    tracked->run->finding->deactivates |= may_have_ended;
}

static void say_stopping(const struct reconcile *reconcile, const char *why)
{
    if (reconcile->owner->object) {
        events_waiting(reconcile->dispatch->env.events, reconcile->owner->object, "Stopping",
                       "Its copy on worker %s must stop first, and %s", reconcile->tracked->cluster, why);
    }
}

static void heed(const struct copy_context *copy, enum copy_notice notice)
{
    const struct reconcile *reconcile = copy->reconcile;
    struct dispatch *dispatch = reconcile->dispatch;
    struct tracked *tracked = reconcile->tracked;
    switch (notice) {
    case NOTICE_FORBIDDEN:
        run_find(dispatch, tracked, "PodSecurity", "It may not run: %s", copy->forbidden.message);
        break;
    case NOTICE_REMOVED:
        lose_copy(reconcile);
        break;
    case NOTICE_REMOVED_UNSEEN:
        run_find(dispatch, tracked, "CopyLost", "Its copy was removed from worker %s", tracked->cluster);
        break;
    case NOTICE_SUSPENDED:
        tracked_set_back(dispatch, tracked, 0, "suspended its copy");
        run_find(dispatch, tracked, "CopySuspended", "Its copy was suspended or evicted on worker %s",
                 tracked->cluster);
        break;
    case NOTICE_AWAITS_EARLIER_COPY:
        events_waiting(dispatch->env.events, reconcile->owner->object, "Stopping",
                       "Waiting for an earlier copy on worker %s to stop", copy->earlier_worker);
        break;
    case NOTICE_AWAITS_QUOTA:
        events_waiting(dispatch->env.events, reconcile->owner->object, "WaitingOnWorker",
                       "Its copy is suspended on worker %s, waiting for that cluster's own quota",
                       tracked->cluster);
        break;
    case NOTICE_AWAITS_WORKER:
        say_stopping(reconcile, "that worker cannot be reached");
        break;
    case NOTICE_AWAITS_FINALIZER:
        say_stopping(reconcile, "a finalizer holds it");
        break;
    case NOTICE_AWAITS_PODS:
        say_stopping(reconcile, "its pods are still there");
        break;
    case NOTICE_NONE:
    case NOTICE_REFUSED: /* Only answers bring these three. */
    case NOTICE_MEMBER_REFUSED:
    case NOTICE_CANNOT_RESUME:
        break;
    }
}

static enum copy_action advance(const struct copy_context *copy, struct copy_event event)
{
    const struct reconcile *reconcile = copy->reconcile;
    struct run *run = reconcile->tracked->run;
    event.view = &copy->view;
    struct copy_step step = copy_advance(run->copy, &event, reconcile->view.now_ms);
    bool was_sending =
        event.kind == COPY_WAS_BUILT || run->copy.phase == COPY_CREATING || run->copy.phase == COPY_RESUMING;
    if (was_sending && step.state.phase == COPY_RUNNING && !step.state.objects_left &&
        !step.state.adds_members) {
        count_copy_created(reconcile->workload, reconcile->view.now_ms - run->watched_since_ms);
    }
    copy_enter(reconcile->dispatch, reconcile->tracked, &step.state);
    if (step.action != COPY_DO_LIST) {
        copy_listing_clear(&run->listing);
    }
    if (step.wake_in_ms) {
        reconcile_again(reconcile, step.wake_in_ms);
    }
    heed(copy, step.notice);
    return step.action;
}

static bool is_reported(const struct copy_report *report, const json_t *object)
{
    REPORT_EACH (report, reported) {
        if (jx_is(object, "kind", reported->kind) && text_is(reported->name, object_name(object))) {
            return true;
        }
    }
    return false;
}

static enum copy_action build(const struct copy_context *copy)
{
    const struct reconcile *reconcile = copy->reconcile;
    struct run *run = reconcile->tracked->run;
    struct error err = {0};
    json_auto_t *plan = dependencies_ready(reconcile->dispatch->dependency_users, reconcile, &err)
                            ? launch_plan(reconcile, &err)
                            : NULL;
    if (!plan) {
        if (err.code != ERROR_NONE && run->copy.phase == COPY_RUNNING && copy->view.report->pods.live > 0) {
            copy_refuse_member(reconcile->dispatch, reconcile->tracked, err.message);
            reconcile_again(reconcile, MEMBER_RETRY_MS);
        } else if (err.code != ERROR_NONE) {
            copy_refuse(reconcile->dispatch, reconcile->tracked, err.message);
        }
        return COPY_DO_NOTHING;
    }
    devices_tell_of_trust(reconcile);
    size_t jobs = 0;
    bool held_back = false;
    json_decref(run->objects);
    json_decref(run->held_copies);
    run->objects = json_array();
    run->held_copies = json_array();
    JX_EACH (plan, object) {
        const struct job_kind *kind = kinds_find(jx_str(object, "apiVersion"), jx_str(object, "kind"));
        if (kind) {
            result_stamp(kind, object);
            held_back |= copy_hold_back(reconcile, object);
            jobs++;
        }
        if (copy->view.has_members ? members_take(reconcile, object)
                                   : !is_reported(reconcile->view.report, object)) {
            json_array_append(run->objects, object);
        }
    }
    if (run->placed_by_us && !copy->view.has_members) {
        edits_begin(reconcile, plan);
    }
    return advance(copy, (struct copy_event){COPY_WAS_BUILT, .objects = json_array_size(run->objects),
                                             .jobs = jobs, .held_back = held_back});
}

static enum copy_action list(const struct copy_context *copy)
{
    const struct reconcile *reconcile = copy->reconcile;
    struct owner *owner = reconcile->tracked->owner;
    AUTO_REPORT *listed = copy_listing_take(reconcile);
    if (!listed) {
        return COPY_DO_NOTHING;
    }
    bool wants_result =
        reconcile->owner->presence == OWNER_PRESENT && reconcile->owner->outcome == JOB_UNFINISHED;
    struct copy_event event = {COPY_WAS_LISTED, .listed = listed};
    event.result_is_due = wants_result && owner->ops->has_result(owner, reconcile->workload, listed);
    if (wants_result && owner->ops->at_stake) {
        event.work = owner->ops->at_stake(owner, reconcile->workload, listed);
        event.work.unstored &= !reconcile->owner->result_refused;
    }
    enum copy_action action = advance(copy, event);
    if (action == COPY_DO_SUSPEND) {
        copy_send_suspend(reconcile, listed);
    } else if (action == COPY_DO_DELETE) {
        copy_send_delete(reconcile, listed, wants_result);
    }
    return action;
}

/* Building and a complete listing lead to a further step in the same reconcile. Returns the last. */
static enum copy_action take_steps(const struct copy_context *copy, enum copy_event_kind wish)
{
    enum copy_action action = advance(copy, (struct copy_event){wish});
    action = action == COPY_DO_BUILD ? build(copy) : action;
    action = action == COPY_DO_LIST ? list(copy) : action;
    if (action == COPY_DO_DRY_RUN) {
        dry_run_send(copy->reconcile);
    } else if (action == COPY_DO_CREATE) {
        copy_send_create(copy->reconcile);
    } else if (action == COPY_DO_READ_NAME) {
        copy_send_read_name(copy->reconcile);
    } else if (action == COPY_DO_RESUME) {
        copy_send_resume(copy->reconcile);
    } else if (action == COPY_DO_LIST_PODS) {
        copy_send_list_pods(copy->reconcile);
    }
    return action;
}

bool run_copy(const struct reconcile *reconcile)
{
    const struct copy_state *state = &reconcile->tracked->run->copy;
    if (reconcile->owner->presence != OWNER_PRESENT || !reconcile->view.worker ||
        status_provisions(jx_get(reconcile->workload, "status"))) {
        return false;
    }
    struct copy_context copy = look(reconcile);
    if (copy_progress(state) == COPY_PLANNED) {
        look_before_creating(&copy);
    }
    enum copy_action action = take_steps(&copy, COPY_SHOULD_RUN);
    if (state->phase == COPY_RUNNING && reconcile->view.worker->fresh) {
        tell_of_pods(reconcile);
    }
    return action == COPY_DO_TEND;
}

void copy_add_members(const struct reconcile *reconcile)
{
    struct copy_context copy = look(reconcile);
    if (build(&copy) == COPY_DO_CREATE) {
        copy_send_create(reconcile);
    }
}

void stop_copy(const struct reconcile *reconcile)
{
    struct copy_context copy = look(reconcile);
    take_steps(&copy, COPY_SHOULD_STOP);
}
