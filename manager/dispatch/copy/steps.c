/* Shows copy_advance() what a pass knows, and takes its steps. */
#include "common/kinds/copy.h"
#include "common/kinds/result.h"
#include "manager/dispatch/copy/calls.h"
#include "manager/workload/transitions.h"

/* Beside the view, the words for what it says. */
struct copy_pass {
    const struct pass *pass;
    struct copy_view view;
    const char *earlier_worker;
    struct error forbidden;
};

static struct copy_pass look(const struct pass *pass)
{
    const struct run *run = pass->tracked->run;
    struct copy_view view = {
        .worker = pass->view.worker,
        .report = pass->view.report,
        .watched_since_ms = run->watched_since_ms,
        .workers_had_time = pass->dispatch->running,
        .placed_by_us = run->placed_by_us,
        .stored_as_created = pass->owner->started,
        .stored_as_ready = !status_awaits_start(jx_get(pass->workload, "status")),
        .outdated = pass->owner->outdated,
        .has_result = pass->view.copy_has_result,
        .was_suspended = run->worker_wait.since_ms != 0,
        .awaits_quota = pass->view.copy_suspended,
    };
    return (struct copy_pass){.pass = pass, .view = view};
}

static void look_before_creating(struct copy_pass *copy)
{
    copy->earlier_worker = launch_earlier_copy(copy->pass);
    copy->view.follows_live_copy = copy->earlier_worker != NULL;
    copy->view.forbidden = !launch_allowed(copy->pass, NULL, &copy->forbidden);
    copy->view.needs_dry_run = dry_run_is_needed(copy->pass->workload);
}

static void lose_copy(const struct pass *pass)
{
    struct tracked *tracked = pass->tracked;
    /* MultiKueue leaves the time to live on its copies. */
    bool may_have_ended = copy_traits(pass->workload)->may_expire &&
                          copy_may_expire(tracked->owner->copy_kinds[0], pass->owner->object);
    if (tracked->run->finding) {
        return;
    }
    tracked_set_back(pass->dispatch, tracked, 0, "removed its copy");
    run_find(pass->dispatch, tracked, "CopyLost", "Its copy was removed from worker %s%s", tracked->cluster,
             may_have_ended ? ", perhaps by its time to live after it had ended" : "");
    tracked->run->finding->deactivates |= may_have_ended;
}

static void say_stopping(const struct pass *pass, const char *why)
{
    if (pass->owner->object) {
        events_waiting(pass->dispatch->env.events, pass->owner->object, "Stopping",
                       "Its copy on worker %s must stop first, and %s", pass->tracked->cluster, why);
    }
}

static void heed(const struct copy_pass *copy, enum copy_notice notice)
{
    const struct pass *pass = copy->pass;
    struct dispatch *dispatch = pass->dispatch;
    struct tracked *tracked = pass->tracked;
    switch (notice) {
    case NOTICE_FORBIDDEN:
        run_find(dispatch, tracked, "PodSecurity", "It may not run: %s", copy->forbidden.message);
        break;
    case NOTICE_REMOVED:
        lose_copy(pass);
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
        events_waiting(dispatch->env.events, pass->owner->object, "Stopping",
                       "Waiting for an earlier copy on worker %s to stop", copy->earlier_worker);
        break;
    case NOTICE_AWAITS_QUOTA:
        events_waiting(dispatch->env.events, pass->owner->object, "WaitingOnWorker",
                       "Its copy is suspended on worker %s, waiting for that cluster's own quota",
                       tracked->cluster);
        break;
    case NOTICE_AWAITS_WORKER:
        say_stopping(pass, "that worker cannot be reached");
        break;
    case NOTICE_AWAITS_FINALIZER:
        say_stopping(pass, "a finalizer holds it");
        break;
    case NOTICE_AWAITS_PODS:
        say_stopping(pass, "its pods are still there");
        break;
    case NOTICE_NONE:
    case NOTICE_REFUSED: /* Only an answer brings it. */
        break;
    }
}

static enum copy_action advance(const struct copy_pass *copy, struct copy_event event)
{
    const struct pass *pass = copy->pass;
    struct run *run = pass->tracked->run;
    event.view = &copy->view;
    struct copy_step step = copy_advance(run->copy, &event, pass->view.now_ms);
    bool was_sending = event.kind == COPY_WAS_BUILT || run->copy.phase == COPY_CREATING;
    if (was_sending && step.state.phase == COPY_RUNNING && !step.state.objects_left) {
        count_copy_created(pass->workload, pass->view.now_ms - run->watched_since_ms);
    }
    copy_enter(pass->dispatch, pass->tracked, &step.state);
    if (step.action != COPY_DO_LIST) {
        census_clear(&run->census);
    }
    if (step.wake_in_ms) {
        pass_again(pass, step.wake_in_ms);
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

static enum copy_action build(const struct copy_pass *copy)
{
    const struct pass *pass = copy->pass;
    struct run *run = pass->tracked->run;
    struct error err = {0};
    json_auto_t *plan = supplies_ready(pass->dispatch->supplies, pass, &err) ? launch_plan(pass, &err) : NULL;
    if (!plan) {
        if (err.code != ERROR_NONE) {
            copy_refuse(pass->dispatch, pass->tracked, err.message);
        }
        return COPY_DO_NOTHING;
    }
    size_t jobs = 0;
    run->objects = json_array();
    JX_EACH (plan, object) {
        const struct job_kind *kind = kinds_find(jx_str(object, "apiVersion"), jx_str(object, "kind"));
        if (kind) {
            result_stamp(kind, object);
            jobs++;
        }
        if (!is_reported(pass->view.report, object)) {
            json_array_append(run->objects, object);
        }
    }
    if (run->placed_by_us) {
        edits_begin(pass, plan);
    }
    return advance(
        copy, (struct copy_event){COPY_WAS_BUILT, .objects = json_array_size(run->objects), .jobs = jobs});
}

static enum copy_action list(const struct copy_pass *copy)
{
    const struct pass *pass = copy->pass;
    struct owner *owner = pass->tracked->owner;
    AUTO_REPORT *listed = census_take(pass);
    if (!listed) {
        return COPY_DO_NOTHING;
    }
    bool wants_result = pass->owner->presence == OWNER_PRESENT && pass->owner->outcome == JOB_UNFINISHED;
    enum copy_action action = advance(
        copy, (struct copy_event){COPY_WAS_LISTED, .listed = listed,
                                  .result_is_due =
                                      wants_result && owner->ops->has_result(owner, pass->workload, listed)});
    if (action == COPY_DO_DELETE) {
        copy_send_delete(pass, listed, wants_result);
    }
    return action;
}

/* Building and a complete listing lead to a further step in the same pass. Returns the last. */
static enum copy_action take_steps(const struct copy_pass *copy, enum copy_event_kind wish)
{
    enum copy_action action = advance(copy, (struct copy_event){wish});
    action = action == COPY_DO_BUILD ? build(copy) : action;
    action = action == COPY_DO_LIST ? list(copy) : action;
    if (action == COPY_DO_DRY_RUN) {
        dry_run_send(copy->pass);
    } else if (action == COPY_DO_CREATE) {
        copy_send_create(copy->pass);
    } else if (action == COPY_DO_READ_NAME) {
        copy_send_read_name(copy->pass);
    } else if (action == COPY_DO_LIST_PODS) {
        copy_send_list_pods(copy->pass);
    }
    return action;
}

bool run_copy(const struct pass *pass)
{
    const struct copy_state *state = &pass->tracked->run->copy;
    if (pass->owner->presence != OWNER_PRESENT || !pass->view.worker) {
        return false;
    }
    struct copy_pass copy = look(pass);
    if (copy_progress(state) == COPY_PLANNED) {
        look_before_creating(&copy);
    }
    enum copy_action action = take_steps(&copy, COPY_SHOULD_RUN);
    if (state->phase == COPY_RUNNING && pass->view.worker->fresh) {
        tell_of_pods(pass);
    }
    return action == COPY_DO_TEND;
}

void stop_copy(const struct pass *pass)
{
    struct copy_pass copy = look(pass);
    take_steps(&copy, COPY_SHOULD_STOP);
}
