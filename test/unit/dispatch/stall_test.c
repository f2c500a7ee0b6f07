/* When a job counts as ready, and when it is evicted as stalled, under the default timeouts. */
#include "test/unit/check.h"

#include "manager/dispatch/decide.h"
#include "manager/workload/transitions.h"

#define MINUTE 60
#define PODS(fields) "{sets: {}, " fields "}"
#define BOTH_READY PODS("live: 2, ready: 2, progress: 2")
#define ONE_UNSCHEDULED(progress) PODS("live: 2, ready: 1, blocked: 1, unbound: 1, progress: " #progress)
#define REFUSED(waits) "problems: [{refuses: true, waits: " #waits ", message: its words}]"

enum {
    DAY_S = 24 * 60 * MINUTE
};

/* A job of two pods, admitted at time 0 on one of two workers. */
static const struct stall_case {
    const char *name;
    struct {
        int64_t from_s;
        const char *pods;
    } reports[4];
    const char *want_eviction;
    int64_t want_at_s;
    int64_t repeats_s; /* How often its refusal's Event comes again. */
    bool want_ready;
    bool want_backoff;
    bool ready_by_status;
    bool blind;
    bool timeout_set;
    bool stalled_here_before;
    bool needs_none;
    bool lost_node;
    bool new_leader; /* It sees nothing before the first report. */
} cases[] = {
    {"runs on when all its pods are ready", {{0, BOTH_READY}}, .want_ready = true},
    {"or all that are due", {{0, PODS("live: 1, ready: 1, progress: 1")}}, .want_ready = true},
    {"or it needs none", {{0, PODS("ended: 2, progress: 2")}}, .needs_none = true, .want_ready = true},
    {"or they are stopping",
     {{0, BOTH_READY}, {9, PODS("live: 2, terminating: 2, progress: 2")}},
     .want_ready = true},
    {"a job that has lost a node moves after five minutes, however many pods that cost",
     {{0, BOTH_READY}, {MINUTE, PODS("live: 2, ready: 1, blocked: 1, unbound: 1, progress: 2, failures: 8")}},
     "NodeFailures",
     6 * MINUTE,
     .lost_node = true,
     .stalled_here_before = true},
    {"unless another comes in time",
     {{0, BOTH_READY}, {MINUTE, ONE_UNSCHEDULED(2)}, {5 * MINUTE, PODS("live: 2, ready: 2, progress: 3")}},
     .lost_node = true,
     .want_ready = true},
    {"a status that says Running does not hide an unscheduled pod",
     {{0, ONE_UNSCHEDULED(1)}},
     "StartDeadline",
     10 * MINUTE,
     .ready_by_status = true},
    {"nor does a first pod that is ready before the next is made",
     {{0, PODS("live: 1, ready: 1, progress: 1")}, {2, ONE_UNSCHEDULED(1)}},
     "StartDeadline",
     10 * MINUTE},
    {"a new leader counts from the admission",
     {{9 * MINUTE, PODS("live: 2, blocked: 2, unbound: 2")}},
     "StartDeadline",
     10 * MINUTE,
     .new_leader = true},
    {"unless all its pods are younger",
     {{9 * MINUTE, PODS("live: 2, blocked: 2, unbound: 2, oldestCreatedMs: 480000")}},
     "StartDeadline",
     18 * MINUTE,
     .new_leader = true},
    {"waves are left alone while they advance",
     {{0, ONE_UNSCHEDULED(1)}, {9 * MINUTE, ONE_UNSCHEDULED(3)}, {18 * MINUTE, ONE_UNSCHEDULED(5)}},
     "StartDeadline",
     28 * MINUTE},
    {"a worker that is tried again counts against the limit",
     {{0, ONE_UNSCHEDULED(1)}},
     "StartDeadline",
     10 * MINUTE,
     .stalled_here_before = true,
     .want_backoff = true},
    {"a pod that cannot start gets the longer timeout",
     {{0, PODS("live: 2, blocked: 2")}},
     "PodsReadyTimeout",
     30 * MINUTE,
     .want_backoff = true},
    {"a pod that runs is not stuck", {{0, PODS("live: 2")}}},
    {"unless a timeout for readiness was set",
     {{0, PODS("live: 2")}},
     "PodsReadyTimeout",
     30 * MINUTE,
     .timeout_set = true,
     .want_backoff = true},
    {"the clock starts when a pod gets stuck",
     {{0, PODS("live: 2")}, {60 * MINUTE, PODS("live: 2, blocked: 1")}},
     "PodsReadyTimeout",
     90 * MINUTE,
     .want_backoff = true},
    {"a job that was ready gets the recovery timeout",
     {{0, BOTH_READY}, {60 * MINUTE, ONE_UNSCHEDULED(2)}},
     "PodsReadyTimeout",
     90 * MINUTE,
     .want_backoff = true},
    {"its controller's back-off is waited out too",
     {{0, BOTH_READY}, {MINUTE, PODS("ended: 2, progress: 2, failures: 9")}},
     "PodsReadyTimeout",
     41 * MINUTE,
     .want_backoff = true},
    {"a job without pods meets the start deadline", {{0, PODS("live: 0")}}, "StartDeadline", 10 * MINUTE},
    {"a lasting refusal moves it", {{0, PODS("live: 0")}, {1, PODS(REFUSED(false))}}, "PodsRefused", 21},
    {"a short one does not", {{0, PODS(REFUSED(false))}, {15, BOTH_READY}}, .want_ready = true},
    {"the worker's full quota never counts against the limit",
     {{0, PODS(REFUSED(true))}},
     "PodsRefused",
     20,
     .stalled_here_before = true},
    {"and stops no pod that runs before the start deadline",
     {{0, PODS("live: 1, ready: 1, progress: 1, " REFUSED(true))}},
     "StartDeadline",
     10 * MINUTE,
     .repeats_s = 8},
    {"nor one that is starting, before the longer timeout",
     {{0, PODS("live: 1, blocked: 1, " REFUSED(true))}},
     "PodsReadyTimeout",
     30 * MINUTE,
     .want_backoff = true,
     .repeats_s = 5},
    {"a refusal of some of its pods moves it too",
     {{0, PODS("live: 1, blocked: 1, " REFUSED(false))}},
     "PodsRefused",
     20,
     .repeats_s = 8},
    {"unless it is not repeated",
     {{1, PODS("live: 1, blocked: 1, " REFUSED(false))}, {9 * MINUTE, BOTH_READY}},
     .want_ready = true},
    {"as when an autoscaler wants the pod no more",
     {{0, PODS("live: 1, ready: 1, progress: 1")},
      {MINUTE, PODS("live: 1, ready: 1, progress: 1, " REFUSED(true))}},
     .want_ready = true},
    {"a refusal of pods that are no longer needed is nothing",
     {{0, PODS("live: 2, ready: 2, progress: 2, " REFUSED(true))}},
     .want_ready = true},
    {"pods that bear no marks are judged by the status",
     {{0, PODS("live: 0")}},
     .ready_by_status = true,
     .want_ready = true},
    {"pods that cannot be read are not taken for unscheduled",
     {{0, PODS("live: 0")}},
     "PodsReadyTimeout",
     30 * MINUTE,
     .blind = true,
     .want_backoff = true},
};

/* As a pass would be asked for: when a report comes, after a write, or when the last step said. */
static void check_case(void **state)
{
    const struct stall_case *c = *state;
    json_auto_t *workload =
        from_yaml("{spec: {podSets: [{count: 2}]}, status: {admission: {clusterQueue: q}}}");
    json_auto_t *workers = from_yaml("[w, other]");
    __attribute__((cleanup(settings_clear))) struct settings settings;
    settings_init(&settings);
    settings.pods_ready.timeout_set = c->timeout_set;
    struct stall stall = {0};
    struct workload_view view = {.workload = workload,
                                 .owner = &(struct owner_view){.presence = OWNER_PRESENT, .delegated = true},
                                 .settings = &settings,
                                 .route.workers = workers,
                                 .worker = &(struct worker){.name = "w", .fresh = true, .reachable = true},
                                 .stall = &stall,
                                 .stalled_here_before = c->stalled_here_before};
    status_admit(jx_get(workload, "status"), "w", &view.route, 0);
    view.wall_ms = c->new_leader ? c->reports[0].from_s * 1000 : 0;
    size_t next = 0;
    json_auto_t *record = json_object();
    while (view.wall_ms < DAY_S * 1000 && !workload_is(workload, "Evicted")) {
        if (c->reports[next].pods && c->reports[next].from_s * 1000 <= view.wall_ms) {
            jx_set(record, "pods", from_yaml(c->reports[next++].pods));
        }
        if (c->repeats_s) {
            jx_set(jx_get(record, "pods.problems.0"), "atMs",
                   json_integer(view.wall_ms / 1000 / c->repeats_s));
        }
        AUTO_REPORT *report = copy_report_read(json_incref(record));
        view.report = report;
        stall_observe(&stall, &(struct stall_view){.pods = &report->pods,
                                                   .pods_show = !c->blind,
                                                   .ready_by_status = c->ready_by_status,
                                                   .lost_node = c->lost_node,
                                                   .started = status_has_started(jx_get(workload, "status")),
                                                   .granted = 2,
                                                   .needed = c->needs_none ? 0 : 2,
                                                   .wall_ms = view.wall_ms});
        struct workload_step step = workload_decide(&view);
        int64_t report_ms = (c->reports[next].pods ? c->reports[next].from_s : DAY_S) * 1000;
        if (c->repeats_s) {
            step_is_due(&step, c->repeats_s * 1000 - view.wall_ms % (c->repeats_s * 1000));
        }
        if (step.status) {
            jx_set(workload, "status", step.status);
        } else {
            bool wakes = step.wake_in_ms && view.wall_ms + step.wake_in_ms < report_ms;
            view.wall_ms = wakes ? view.wall_ms + step.wake_in_ms : report_ms;
        }
    }
    const json_t *eviction = condition_find(jx_get(workload, "status"), "Evicted");
    assert_string_equal(text_or(jx_str(eviction, "reason"), "none"), text_or(c->want_eviction, "none"));
    assert_int_equal(workload_is(workload, "PodsReady"), c->want_ready);
    assert_int_equal(jx_int(workload, "status.requeueState.count", 0), c->want_backoff);
    if (eviction) {
        assert_in_range(view.wall_ms / 1000, c->want_at_s, c->want_at_s + 2);
    }
    if (text_is(c->want_eviction, "PodsRefused")) {
        assert_contains(jx_str(eviction, "message"), "its words");
    }
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
