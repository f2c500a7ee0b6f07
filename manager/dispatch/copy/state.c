#include "manager/dispatch/copy/state.h"

enum {
    MAX_DRY_RUNS = 8, /* A broken webhook fails for ever, and then the copy is refused too. */
    MAX_CREATE_FAILURES = 5,
    MAX_NAME_WAITS = 10,   /* About 15 s of backoff. */
    REPORT_LAG_MS = 10000, /* How long a report may take to show a copy before the worker is asked. */
    SETTLE_MS = 30000,     /* Beyond its pods' grace period. A worker's Job controller may be down. */
    STARTUP_POLL_MS = 200,
    POLL_MS = 500,
    SLOW_POLL_MS = 5000,
};

static bool is_being_stopped(const struct copy_state *state)
{
    return state->phase == COPY_STOPPING || state->phase == COPY_DELETED;
}

enum copy_phase copy_progress(const struct copy_state *state)
{
    return is_being_stopped(state) ? state->stopped_in : state->phase;
}

bool copy_never_landed(const struct copy_state *state)
{
    return !state->may_exist && copy_progress(state) != COPY_IN_DOUBT;
}

static void plan(struct copy_step *step, const struct copy_view *view)
{
    /* What an earlier leader created, and whether it has been removed since, shows only in a report. */
    if (view->outdated || (!view->placed_by_us && !view->worker->fresh)) {
        return;
    }
    bool is_new = !copy_report_jobs(view->report);
    if (is_new && view->report->pods.live > 0) {
        step->notice = NOTICE_REMOVED_UNSEEN;
    } else if (!view->placed_by_us && !view->workers_had_time && !view->report->record) {
        /* A restored placement may have been overtaken by one that another worker has yet to report. */
        step->wake_in_ms = STARTUP_POLL_MS;
    } else if (is_new && view->follows_live_copy) {
        step->notice = NOTICE_AWAITS_EARLIER_COPY;
        step->wake_in_ms = STARTUP_POLL_MS;
    } else if (is_new && view->forbidden) {
        step->notice = NOTICE_FORBIDDEN;
    } else if (is_new && view->needs_dry_run && !step->state.passed_dry_run) {
        step->action = view->worker->reachable ? COPY_DO_DRY_RUN : COPY_DO_NOTHING;
    } else {
        step->action = COPY_DO_BUILD;
    }
}

static void on_dry_run(struct copy_step *step, const struct copy_event *event)
{
    bool server_failed = event->http_status == 429 || event->http_status >= 500;
    if (!event->http_status || (server_failed && ++step->state.failures < MAX_DRY_RUNS)) {
        step->action = COPY_DO_BACK_OFF;
    } else if (event->drops_field) {
        step->notice = NOTICE_REFUSED;
    } else {
        /* A refusal may be of the dry run alone. The copy gets its own answer. */
        step->state.passed_dry_run = true;
    }
}

static void take_as_created(struct copy_state *state, const struct copy_event *event)
{
    state->may_exist |= event->is_job;
    state->failures = 0;
    state->objects_left--;
}

static void on_create(struct copy_step *step, const struct copy_event *event, int64_t now_ms)
{
    struct copy_state *state = &step->state;
    switch (event->error) {
    case ERROR_NONE:
        take_as_created(state, event);
        break;
    case ERROR_EXISTS:
        state->phase = COPY_IN_DOUBT;
        step->action = state->failures ? COPY_DO_BACK_OFF : COPY_DO_NOTHING;
        break;
    case ERROR_NO_ANSWER:
        /* If it landed, a second create could land later still, after the copy has been deleted. */
        state->phase = COPY_IN_DOUBT;
        state->may_exist = true;
        state->in_doubt_until_ms = now_ms + KUBE_TIMEOUT_MS;
        step->action = COPY_DO_BACK_OFF;
        /* A broken webhook on the worker answers 500 for ever. */
        if (event->http_status == 500 && ++state->failures >= MAX_CREATE_FAILURES) {
            step->notice = NOTICE_REFUSED;
        }
        break;
    case ERROR_NOT_SENT:
    case ERROR_UNAUTHORIZED:
    case ERROR_CONFLICT:
    case ERROR_EXPIRED:
        step->action = COPY_DO_BACK_OFF;
        break;
    default:
        step->notice = NOTICE_REFUSED;
    }
}

static void on_name(struct copy_step *step, const struct copy_event *event)
{
    struct copy_state *state = &step->state;
    if (event->error != ERROR_NONE && event->error != ERROR_NOT_FOUND) {
        step->action = COPY_DO_BACK_OFF;
        return;
    }
    state->phase = COPY_CREATING;
    if (event->error == ERROR_NOT_FOUND) {
        /* It may have been ours, with pods that are still stopping. */
        state->may_exist = true;
    } else if (event->namesake == NAMESAKE_OWN) {
        take_as_created(state, event);
    } else if (event->namesake == NAMESAKE_PREDECESSOR) {
        /* Going elsewhere would run the job twice. */
        step->action = COPY_DO_BACK_OFF;
    } else if (event->namesake == NAMESAKE_LEAVING && ++state->failures < MAX_NAME_WAITS) {
        step->action = COPY_DO_EXPIRE_NAMESAKE;
    } else {
        step->notice = NOTICE_REFUSED;
    }
}

static void on_resume(struct copy_step *step, const struct copy_event *event)
{
    struct copy_state *state = &step->state;
    if (event->error == ERROR_NOT_FOUND || (event->error == ERROR_NONE && !event->held_back)) {
        state->resume = event->has_next ? RESUME_READ : RESUME_NONE;
    } else if (event->error == ERROR_NONE) {
        state->resume = state->resume == RESUME_READ ? RESUME_SEED : RESUME_RELEASE;
    } else if (event->error == ERROR_FORBIDDEN || event->error == ERROR_INVALID) {
        step->notice = NOTICE_CANNOT_RESUME;
    } else {
        /* Each write names the version that was read, so one that lands late can do no harm. */
        state->resume = RESUME_READ;
        step->action = event->error == ERROR_CONFLICT ? COPY_DO_NOTHING : COPY_DO_BACK_OFF;
    }
}

static void confirm(struct copy_state *state, int64_t now_ms)
{
    state->confirmed_ms = now_ms;
    state->excused_until_ms = now_ms + REPORT_LAG_MS;
}

static bool lacks_jobs(const struct copy_state *state, const struct copy_report *report)
{
    size_t present = copy_report_jobs(report);
    return present == 0 || present < state->jobs;
}

static bool a_job_is_being_deleted(const struct copy_report *report)
{
    REPORT_EACH (report, object) {
        if (object->job_kind && object->deleting) {
            return true;
        }
    }
    return false;
}

static void look_for_missing(struct copy_step *step, const struct copy_view *view, int64_t now_ms)
{
    if (a_job_is_being_deleted(view->report)) {
        step->notice = NOTICE_REMOVED;
    } else if (now_ms < step->state.excused_until_ms) {
        step->wake_in_ms = step->state.excused_until_ms - now_ms;
    } else if (!view->workers_had_time) {
        /* After a restore it may have moved to a worker that has yet to report. */
        step->wake_in_ms = STARTUP_POLL_MS;
    } else if (view->worker->reachable) {
        step->action = COPY_DO_LIST;
    } else {
        step->notice = json_object_size(view->worker->blind) ? NOTICE_NONE : NOTICE_REMOVED;
    }
}

static void watch(struct copy_step *step, const struct copy_view *view, int64_t now_ms)
{
    struct copy_state *state = &step->state;
    if (!view->worker->fresh || view->has_result) {
        return;
    }
    if (view->has_members) {
        step->action = COPY_DO_TEND;
        step->notice = view->awaits_quota && !view->stored_as_ready ? NOTICE_AWAITS_QUOTA : NOTICE_NONE;
        return;
    }
    if (lacks_jobs(state, view->report)) {
        look_for_missing(step, view, now_ms);
        return;
    }
    state->excused_until_ms = 0;
    state->jobs = copy_report_jobs(view->report);
    if (copy_report_resuming(view->report)) {
        return;
    }
    step->action = COPY_DO_TEND;
    /* A worker's own Kueue suspends a copy while it waits for that worker's quota, and again to evict it. */
    bool suspended = copy_report_suspended(view->report);
    bool has_pods = view->report->pods.live > 0;
    state->has_run |= view->stored_as_ready || (view->awaits_quota && has_pods) ||
                      (!suspended && (view->was_suspended || has_pods));
    if (suspended) {
        step->notice = state->has_run ? NOTICE_SUSPENDED : NOTICE_AWAITS_QUOTA;
    }
}

static void run(struct copy_step *step, const struct copy_view *view, int64_t now_ms)
{
    struct copy_state *state = &step->state;
    state->phase = copy_progress(state);
    if (state->phase < COPY_RUNNING && view->stored_as_created && !view->placed_by_us &&
        !state->adds_members) {
        state->phase = COPY_RUNNING;
    } else if ((state->phase == COPY_CREATING && !state->objects_left) || state->phase == COPY_RESUMING) {
        state->phase = state->resume ? COPY_RESUMING : COPY_RUNNING;
        confirm(state, now_ms);
    }
    if (state->phase == COPY_PLANNED) {
        plan(step, view);
    } else if (state->phase == COPY_RUNNING) {
        watch(step, view, now_ms);
    } else if (state->phase == COPY_GONE) {
        step->notice = NOTICE_REMOVED_UNSEEN;
    } else if (view->worker->reachable && state->phase == COPY_RESUMING) {
        step->action = COPY_DO_RESUME;
    } else if (view->worker->reachable) {
        step->action = state->phase == COPY_IN_DOUBT ? COPY_DO_READ_NAME : COPY_DO_CREATE;
    }
}

/* Without the kubeconfig, only an agent's word that postdates every create will do. */
static bool agent_shows_it_gone(const struct copy_state *state, const struct copy_view *view)
{
    const struct worker *worker = view->worker;
    return worker && worker->fresh && !json_object_size(worker->blind) && !view->report->record &&
           worker->reported_ms > view->watched_since_ms + KUBE_TIMEOUT_MS &&
           worker->reported_ms > state->in_doubt_until_ms &&
           worker->reported_ms > state->confirmed_ms + KUBE_TIMEOUT_MS;
}

static void stop_out_of_reach(struct copy_step *step, const struct copy_view *view)
{
    if (agent_shows_it_gone(&step->state, view)) {
        step->state.phase = COPY_GONE;
        return;
    }
    step->notice = view->workers_had_time ? NOTICE_AWAITS_WORKER : NOTICE_NONE;
    if (!view->workers_had_time || (view->worker && view->worker->fresh)) {
        step->wake_in_ms = SLOW_POLL_MS;
    }
}

static void await_pods(struct copy_step *step, const struct copy_view *view)
{
    if (view->worker->fresh && view->report->pods.live > 0) {
        step->notice = NOTICE_AWAITS_PODS;
    } else {
        step->action = COPY_DO_LIST_PODS;
    }
}

static void stop(struct copy_step *step, const struct copy_view *view, int64_t now_ms)
{
    struct copy_state *state = &step->state;
    if (state->phase == COPY_GONE) {
        return;
    }
    if (!is_being_stopped(state)) {
        state->stopped_in = state->phase;
        state->phase = COPY_STOPPING;
    }
    if (!view->worker || !view->worker->reachable) {
        stop_out_of_reach(step, view);
    } else if (state->phase == COPY_DELETED) {
        await_pods(step, view);
    } else if (now_ms < state->in_doubt_until_ms) {
        /* While the copy is there, an unanswered create cannot start another. */
        step->wake_in_ms = state->in_doubt_until_ms - now_ms;
    } else {
        step->action = COPY_DO_LIST;
    }
}

static bool all_are_being_deleted(const struct copy_report *report)
{
    REPORT_EACH (report, object) {
        if (!object->deleting) {
            return false;
        }
    }
    return true;
}

/* Deletes it once its finished work is safe, or has been waited for long enough. */
static void wind_down(struct copy_step *step, const struct copy_event *event, int64_t now_ms)
{
    struct copy_state *state = &step->state;
    const struct copy_view *view = event->view;
    const struct pod_summary *pods = &view->report->pods;
    /* Deleting the copy would not hurry pods that are all stopping already. */
    if (!state->patient_until_ms || (pods->live && pods->terminating == pods->live)) {
        state->patient_until_ms = now_ms + view->grace_ms + SETTLE_MS;
    }
    bool patient = now_ms < state->patient_until_ms;
    bool never_had_pods = view->worker->fresh && !json_object_size(view->worker->blind) && !pods->live &&
                          !pods->ended && !pods->progress;
    if (patient && event->work.runs && !never_had_pods && !view->under_kueue && !state->suspension_refused) {
        step->action = COPY_DO_SUSPEND;
    } else if (patient && ((event->work.unsettled && !never_had_pods) || event->work.unstored)) {
        step->notice = pods->live ? NOTICE_AWAITS_PODS : NOTICE_NONE;
        step->wake_in_ms = pods->live ? SLOW_POLL_MS : POLL_MS;
    } else {
        step->action = COPY_DO_DELETE;
    }
}

static void on_suspend(struct copy_step *step, const struct copy_event *event)
{
    if (event->error == ERROR_FORBIDDEN || event->error == ERROR_INVALID) {
        step->state.suspension_refused = true;
    } else if (event->error != ERROR_NONE && event->error != ERROR_NOT_FOUND) {
        step->action = COPY_DO_BACK_OFF;
    }
}

static void on_listed(struct copy_step *step, const struct copy_event *event, int64_t now_ms)
{
    if (step->state.phase == COPY_RUNNING) {
        step->notice = lacks_jobs(&step->state, event->listed) ? NOTICE_REMOVED : NOTICE_NONE;
        step->wake_in_ms = REPORT_LAG_MS;
        confirm(&step->state, now_ms);
    } else if (event->result_is_due) {
        /* It ended as it was evicted. Its report is on the way, and the job need not run again. */
        step->wake_in_ms = SLOW_POLL_MS;
    } else if (!all_are_being_deleted(event->listed)) {
        wind_down(step, event, now_ms);
    } else if (event->listed->object_count) {
        step->notice = NOTICE_AWAITS_FINALIZER;
        step->wake_in_ms = POLL_MS;
    } else {
        step->state.phase = COPY_DELETED;
        await_pods(step, event->view);
    }
}

static void on_pods(struct copy_step *step, const struct copy_event *event)
{
    /* Where Pods may not be read, nothing more can be known. */
    if (event->error == ERROR_FORBIDDEN || (event->error == ERROR_NONE && !event->has_pods)) {
        step->state.phase = COPY_GONE;
    } else {
        step->action = COPY_DO_BACK_OFF;
    }
}

/* An answer may outlive the attempt that asked, and then finds the next one's state. */
static bool is_expected(const struct copy_state *state, enum copy_event_kind kind)
{
    switch (kind) {
    case COPY_WAS_BUILT:
        return state->phase == COPY_PLANNED || state->phase == COPY_RUNNING;
    case COPY_DRY_RUN_ANSWERED:
        return state->phase == COPY_PLANNED;
    case COPY_CREATE_ANSWERED:
        return state->phase == COPY_CREATING && state->objects_left;
    case COPY_NAME_ANSWERED:
        return state->phase == COPY_IN_DOUBT;
    case COPY_WAS_LISTED:
        return state->phase == COPY_RUNNING || state->phase == COPY_STOPPING;
    case COPY_RESUME_ANSWERED:
        return state->phase == COPY_RESUMING;
    case COPY_SUSPEND_ANSWERED:
        return state->phase == COPY_STOPPING;
    case COPY_PODS_ANSWERED:
        return state->phase == COPY_DELETED;
    default:
        return true;
    }
}

struct copy_step copy_advance(struct copy_state state, const struct copy_event *event, int64_t now_ms)
{
    struct copy_step step = {.state = state};
    if (!is_expected(&state, event->kind)) {
        return step;
    }
    switch (event->kind) {
    case COPY_SHOULD_RUN:
        run(&step, event->view, now_ms);
        break;
    case COPY_SHOULD_STOP:
        stop(&step, event->view, now_ms);
        break;
    case COPY_WAS_BUILT:
        step.state.adds_members = state.phase == COPY_RUNNING;
        step.state.others_run = step.state.adds_members && event->view->report->pods.live > 0;
        step.state.phase = COPY_CREATING;
        step.state.objects_left = event->objects;
        step.state.jobs = event->jobs;
        step.state.failures = 0;
        step.state.resume = event->held_back ? RESUME_READ : RESUME_NONE;
        run(&step, event->view, now_ms);
        break;
    case COPY_WAS_LISTED:
        on_listed(&step, event, now_ms);
        break;
    case COPY_DRY_RUN_ANSWERED:
        on_dry_run(&step, event);
        break;
    case COPY_CREATE_ANSWERED:
        on_create(&step, event, now_ms);
        break;
    case COPY_NAME_ANSWERED:
        on_name(&step, event);
        break;
    case COPY_RESUME_ANSWERED:
        on_resume(&step, event);
        break;
    case COPY_SUSPEND_ANSWERED:
        on_suspend(&step, event);
        break;
    case COPY_PODS_ANSWERED:
        on_pods(&step, event);
        break;
    }
    if (step.notice == NOTICE_REFUSED && step.state.others_run) {
        step.notice = NOTICE_MEMBER_REFUSED;
        step.state.phase = COPY_RUNNING;
    }
    return step;
}
