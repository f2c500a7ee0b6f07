#include "test/unit/check.h"

#include "manager/dispatch/copy/state.h"

enum {
    NOW = 1000000,
};

/* What the worker shows of the copy. */
enum shown {
    NOTHING,
    JOB,
    JOB_WITH_PODS,
    SUSPENDED_JOB,
    DELETED_JOB,
    PODS_ALONE,
};

enum contact {
    IN_TOUCH,
    AGENT_ALONE,
    KUBECONFIG_ALONE,
};

#define RUN .kind = COPY_SHOULD_RUN
#define STOP .kind = COPY_SHOULD_STOP
#define CREATED(...) .kind = COPY_CREATE_ANSWERED, .is_job = true, __VA_ARGS__
#define NAMED(...) .kind = COPY_NAME_ANSWERED, .is_job = true, __VA_ARGS__
#define OURS .placed_by_us = true, .workers_had_time = true
#define CREATING .phase = COPY_CREATING, .objects_left = 1
#define IN_DOUBT .phase = COPY_IN_DOUBT, .objects_left = 1

static const struct copy_case {
    const char *name;
    struct copy_state state;
    struct copy_event event;
    struct {
        enum copy_phase phase;
        enum copy_action action;
        enum copy_notice notice;
        int64_t wake_in_ms;
    } want;
    struct copy_view view;
    enum shown shown;
    enum contact contact;
} cases[] = {
    {"a new placement is built", {0}, {RUN}, {COPY_PLANNED, COPY_DO_BUILD}, {OURS}},
    {"but not from a Workload that is outdated", {0}, {RUN}, {COPY_PLANNED}, {OURS, .outdated = true}},
    {"an earlier leader's placement waits for a report",
     {0},
     {RUN},
     {COPY_PLANNED},
     {.workers_had_time = true},
     NOTHING,
     KUBECONFIG_ALONE},
    {"and for the other workers' reports", {0}, {RUN}, {COPY_PLANNED, .wake_in_ms = 200}},
    {"pods without their job show that it was removed",
     {0},
     {RUN},
     {COPY_PLANNED, .notice = NOTICE_REMOVED_UNSEEN},
     {.workers_had_time = true},
     PODS_ALONE},
    {"it waits for an earlier attempt to stop",
     {0},
     {RUN},
     {COPY_PLANNED, COPY_DO_NOTHING, NOTICE_AWAITS_EARLIER_COPY, 200},
     {OURS, .follows_live_copy = true}},
    {"a forbidden pod is not sent",
     {0},
     {RUN},
     {COPY_PLANNED, .notice = NOTICE_FORBIDDEN},
     {OURS, .forbidden = true}},
    {"a gated field is tried first",
     {0},
     {RUN},
     {COPY_PLANNED, COPY_DO_DRY_RUN},
     {OURS, .needs_dry_run = true}},
    {"but only once",
     {.passed_dry_run = true},
     {RUN},
     {COPY_PLANNED, COPY_DO_BUILD},
     {OURS, .needs_dry_run = true}},
    {"a worker that drops the field refuses it",
     {0},
     {COPY_DRY_RUN_ANSWERED, .http_status = 201, .drops_field = true},
     {COPY_PLANNED, .notice = NOTICE_REFUSED}},
    {"an unanswered dry run is repeated", {0}, {COPY_DRY_RUN_ANSWERED}, {COPY_PLANNED, COPY_DO_BACK_OFF}},
    {"what is built is created",
     {0},
     {COPY_WAS_BUILT, .objects = 1, .jobs = 1},
     {COPY_CREATING, COPY_DO_CREATE},
     {OURS}},
    {"unless all of it is there",
     {0},
     {COPY_WAS_BUILT, .jobs = 1},
     {COPY_RUNNING, COPY_DO_TEND},
     {OURS},
     JOB},
    {"creating waits for the kubeconfig", {CREATING}, {RUN}, {COPY_CREATING}, {OURS}, NOTHING, AGENT_ALONE},
    {"a create that was not sent is repeated",
     {CREATING},
     {CREATED(.error = ERROR_NOT_SENT)},
     {COPY_CREATING, COPY_DO_BACK_OFF}},
    {"an unanswered one is in doubt",
     {CREATING},
     {CREATED(.error = ERROR_NO_ANSWER)},
     {COPY_IN_DOUBT, COPY_DO_BACK_OFF}},
    {"a server that always fails refuses it",
     {CREATING, .failures = 4},
     {CREATED(.error = ERROR_NO_ANSWER, .http_status = 500)},
     {COPY_IN_DOUBT, COPY_DO_BACK_OFF, NOTICE_REFUSED}},
    {"an invalid copy is refused",
     {CREATING},
     {CREATED(.error = ERROR_INVALID)},
     {COPY_CREATING, .notice = NOTICE_REFUSED}},
    {"a taken name is in doubt", {CREATING}, {CREATED(.error = ERROR_EXISTS)}, {COPY_IN_DOUBT}},
    {"doubt is settled by reading", {IN_DOUBT}, {RUN}, {COPY_IN_DOUBT, COPY_DO_READ_NAME}, {OURS}},
    {"a failed read settles nothing",
     {IN_DOUBT},
     {NAMED(.error = ERROR_NO_ANSWER)},
     {COPY_IN_DOUBT, COPY_DO_BACK_OFF}},
    {"its own object is taken as created", {IN_DOUBT}, {NAMED(.namesake = NAMESAKE_OWN)}, {COPY_CREATING}},
    {"an earlier job's is hurried away",
     {IN_DOUBT},
     {NAMED(.namesake = NAMESAKE_LEAVING)},
     {COPY_CREATING, COPY_DO_EXPIRE_NAMESAKE}},
    {"but not for ever",
     {IN_DOUBT, .failures = 9},
     {NAMED(.namesake = NAMESAKE_LEAVING)},
     {COPY_CREATING, .notice = NOTICE_REFUSED}},
    {"MultiKueue's copy of it is waited for",
     {IN_DOUBT, .failures = 99},
     {NAMED(.namesake = NAMESAKE_PREDECESSOR)},
     {COPY_CREATING, COPY_DO_BACK_OFF}},
    {"a stranger's object refuses it",
     {IN_DOUBT},
     {NAMED(.namesake = NAMESAKE_FOREIGN)},
     {COPY_CREATING, .notice = NOTICE_REFUSED}},
    {"a late answer changes nothing", {0}, {CREATED(.error = ERROR_INVALID)}, {COPY_PLANNED}},
    {"a copy that is held back resumes before it runs",
     {COPY_CREATING, .resume = RESUME_READ},
     {RUN},
     {COPY_RESUMING, COPY_DO_RESUME},
     {OURS}},
    {"a worker that forbids that has it evicted",
     {COPY_RESUMING, .resume = RESUME_SEED},
     {COPY_RESUME_ANSWERED, .error = ERROR_FORBIDDEN},
     {COPY_RESUMING, .notice = NOTICE_CANNOT_RESUME}},
    {"an unanswered write is not taken as done",
     {COPY_RESUMING, .resume = RESUME_SEED},
     {COPY_RESUME_ANSWERED, .error = ERROR_NO_ANSWER},
     {COPY_RESUMING, COPY_DO_BACK_OFF}},
    {"once released it runs", {COPY_RESUMING}, {RUN}, {COPY_RUNNING, COPY_DO_TEND}, {OURS}, JOB},
    {"a report may lag behind the create",
     {COPY_CREATING},
     {RUN},
     {COPY_RUNNING, .wake_in_ms = 10000},
     {OURS}},
    {"a new leader does not create it again",
     {0},
     {RUN},
     {COPY_RUNNING, COPY_DO_LIST},
     {.stored_as_created = true, .workers_had_time = true}},
    {"a running copy is tended", {COPY_RUNNING}, {RUN}, {COPY_RUNNING, COPY_DO_TEND}, {OURS}, JOB_WITH_PODS},
    {"a stale report says nothing", {COPY_RUNNING}, {RUN}, {COPY_RUNNING}, {OURS}, NOTHING, KUBECONFIG_ALONE},
    {"one job of two is not the whole copy",
     {COPY_RUNNING, .jobs = 2},
     {RUN},
     {COPY_RUNNING, COPY_DO_LIST},
     {OURS},
     JOB},
    {"a listing without it shows it removed",
     {COPY_RUNNING},
     {COPY_WAS_LISTED},
     {COPY_RUNNING, COPY_DO_NOTHING, NOTICE_REMOVED, 10000},
     {OURS}},
    {"as does a deletion",
     {COPY_RUNNING},
     {RUN},
     {COPY_RUNNING, .notice = NOTICE_REMOVED},
     {OURS},
     DELETED_JOB},
    {"suspended from the start, it waits for quota",
     {COPY_RUNNING},
     {RUN},
     {COPY_RUNNING, COPY_DO_TEND, NOTICE_AWAITS_QUOTA},
     {OURS},
     SUSPENDED_JOB},
    {"suspended later, it was evicted",
     {COPY_RUNNING, .has_run = true},
     {RUN},
     {COPY_RUNNING, COPY_DO_TEND, NOTICE_SUSPENDED},
     {OURS},
     SUSPENDED_JOB},
    {"stopping begins with a listing", {COPY_RUNNING}, {STOP}, {COPY_STOPPING, COPY_DO_LIST}, {OURS}, JOB},
    {"but not while a create may land",
     {IN_DOUBT, .in_doubt_until_ms = NOW + 7},
     {STOP},
     {COPY_STOPPING, .wake_in_ms = 7},
     {OURS}},
    {"what is listed is deleted",
     {COPY_STOPPING},
     {COPY_WAS_LISTED},
     {COPY_STOPPING, COPY_DO_DELETE},
     {OURS},
     JOB},
    {"unless its result has yet to be taken",
     {COPY_STOPPING},
     {COPY_WAS_LISTED, .result_is_due = true},
     {COPY_STOPPING, .wake_in_ms = 5000},
     {OURS},
     JOB},
    {"a Job with pods is suspended first",
     {COPY_STOPPING},
     {COPY_WAS_LISTED, .work.runs = true},
     {COPY_STOPPING, COPY_DO_SUSPEND},
     {OURS},
     JOB_WITH_PODS},
    {"but not if it has had none",
     {COPY_STOPPING},
     {COPY_WAS_LISTED, .work.runs = true},
     {COPY_STOPPING, COPY_DO_DELETE},
     {OURS},
     JOB},
    {"nor where Kueue would start it again",
     {COPY_STOPPING},
     {COPY_WAS_LISTED, .work.runs = true},
     {COPY_STOPPING, COPY_DO_DELETE},
     {OURS, .under_kueue = true},
     JOB_WITH_PODS},
    {"its finished work is stored before it goes",
     {COPY_STOPPING},
     {COPY_WAS_LISTED, .work.unstored = true},
     {COPY_STOPPING, .wake_in_ms = 500},
     {OURS},
     SUSPENDED_JOB},
    {"but a controller that is down is not waited for for ever",
     {COPY_STOPPING, .patient_until_ms = NOW},
     {COPY_WAS_LISTED, .work.unsettled = true},
     {COPY_STOPPING, COPY_DO_DELETE},
     {OURS},
     JOB_WITH_PODS},
    {"a finalizer is waited for",
     {COPY_STOPPING},
     {COPY_WAS_LISTED},
     {COPY_STOPPING, COPY_DO_NOTHING, NOTICE_AWAITS_FINALIZER, 500},
     {OURS},
     DELETED_JOB},
    {"its pods are waited for",
     {COPY_DELETED},
     {STOP},
     {COPY_DELETED, .notice = NOTICE_AWAITS_PODS},
     {OURS},
     PODS_ALONE},
    {"a report without pods is checked",
     {COPY_STOPPING},
     {COPY_WAS_LISTED},
     {COPY_DELETED, COPY_DO_LIST_PODS},
     {OURS}},
    {"a listed pod keeps it",
     {COPY_DELETED},
     {COPY_PODS_ANSWERED, .has_pods = true},
     {COPY_DELETED, COPY_DO_BACK_OFF}},
    {"without pods it is gone", {COPY_DELETED}, {COPY_PODS_ANSWERED}, {COPY_GONE}},
    {"the agent's word does without a kubeconfig",
     {COPY_RUNNING},
     {STOP},
     {COPY_GONE},
     {OURS},
     NOTHING,
     AGENT_ALONE},
    {"but not just after a create",
     {COPY_RUNNING, .confirmed_ms = NOW - 1},
     {STOP},
     {COPY_STOPPING, COPY_DO_NOTHING, NOTICE_AWAITS_WORKER, 5000},
     {OURS},
     NOTHING,
     AGENT_ALONE},
    {"a stop that is called off resumes where it was",
     {COPY_STOPPING, COPY_RUNNING},
     {RUN},
     {COPY_RUNNING, COPY_DO_TEND},
     {OURS},
     JOB},
    {"a copy that is gone cannot run",
     {COPY_GONE},
     {RUN},
     {COPY_GONE, .notice = NOTICE_REMOVED_UNSEEN},
     {OURS}},
};

static void check_case(void **state)
{
    const struct copy_case *c = *state;
    json_auto_t *empty = json_object();
    struct copy_object job = {
        .job_kind = kinds_find("batch/v1", "Job"),
        .suspended = c->shown == SUSPENDED_JOB,
        .deleting = c->shown == DELETED_JOB,
    };
    struct copy_report report = {
        .record = c->shown == NOTHING ? NULL : empty,
        .objects = &job,
        .object_count = c->shown != NOTHING && c->shown != PODS_ALONE,
        .pods.live = c->shown == JOB_WITH_PODS || c->shown == PODS_ALONE,
    };
    struct worker worker = {
        .reachable = c->contact != AGENT_ALONE,
        .fresh = c->contact != KUBECONFIG_ALONE,
        .reported_ms = NOW,
        .blind = empty,
    };
    struct copy_view view = c->view;
    view.worker = &worker;
    view.report = &report;
    struct copy_event event = c->event;
    event.view = &view;
    event.listed = &report;

    struct copy_step step = copy_advance(c->state, &event, NOW);
    assert_int_equal(step.state.phase, c->want.phase);
    assert_int_equal(step.action, c->want.action);
    assert_int_equal(step.notice, c->want.notice);
    assert_int_equal(step.wake_in_ms, c->want.wake_in_ms);
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
