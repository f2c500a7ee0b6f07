#include "common/observer/pod_history.h"
#include "common/observer/report.h"
#include "manager/workers/state/feed.h"
#include "test/unit/check.h"
#include "test/unit/observer/manual_clock.h"

#define NODE "{schedulable: true, allocatable: {cpu: 4000}, free: {cpu: 1000}}"
#define NO_PODS "pods: {live: 0, unbound: 0, bound: {}, problems: []}"
#define COPY(version)                                                                                        \
    "{jobUID: j, namespace: ns, " NO_PODS ", objects: [{apiVersion: batch/v1, kind: Job, name: j, uid: u,"   \
    " resourceVersion: '" #version "', status: {active: " #version "}}]}"
#define LEASE_MS 60000

struct reporter {
    enum report_source source;
    const char *name;
    char *session;
    int number;
};

struct stage {
    struct manual_clock clock;
    struct scheduler *scheduler;
    struct roster *roster;
    struct kube_api api;
    const struct worker *worker;
    struct reporter agent;
    struct reporter rival;
    struct reporter manager;
    json_t *heard; /* The attempts that listeners were told of. */
    json_t *reply;
    struct error err;
};

static void on_attempt(void *arg, const char *worker UNUSED, const char *attempt)
{
    json_array_append_new(((struct stage *)arg)->heard, json_string(attempt));
}

static void put(struct stage *stage, struct worker_link link, const char *settings)
{
    json_auto_t *annotations = from_yaml(settings);
    link.api = &stage->api;
    link.settings = annotations;
    roster_put(stage->roster, "w", &link);
    stage->worker = roster_find(stage->roster, "w");
}

static int setup(void **state)
{
    static const struct roster_listener listener = {.attempt_changed = on_attempt};
    struct stage *stage = *state = NEW(struct stage);
    *stage = (struct stage){.agent = {REPORT_BY_AGENT, "agent"},
                            .rival = {REPORT_BY_AGENT, "rival"},
                            .manager = {REPORT_BY_MANAGER, "manager"},
                            .heard = json_array()};
    manual_clock_init(&stage->clock);
    stage->scheduler = scheduler_new(&(struct scheduler_options){0});
    stage->roster = roster_new(&stage->clock.clock, stage->scheduler);
    roster_set_fence_lease(stage->roster, LEASE_MS);
    roster_listen(stage->roster, &listener, stage);
    put(stage, (struct worker_link){.reachable = true}, "{}");
    return 0;
}

static int teardown(void **state)
{
    struct stage *stage = *state;
    roster_free(stage->roster);
    scheduler_free(stage->scheduler);
    assert_null(stage->clock.timers);
    json_decref(stage->heard);
    json_decref(stage->reply);
    free(stage->agent.session);
    free(stage->rival.session);
    free(stage->manager.session);
    free(stage);
    return 0;
}

#define STAGED(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

/* Sends the reporter's next report with these further fields, and follows the reply as an observer would. */
static bool report(struct stage *stage, struct reporter *from, const char *fields)
{
    from->number += from->session != NULL;
    json_auto_t *body = json_pack("{sisisssiss*}", "version", REPORT_VERSION, "level", REPORT_LEVEL,
                                  "reporter", from->name, "number", from->number, "session", from->session);
    json_auto_t *more = from_yaml(fields);
    json_object_update(body, more);
    AUTO_FREE char *text = jx_dump(body);
    json_array_clear(stage->heard);
    json_decref(stage->reply);
    stage->reply = roster_report(stage->roster, "w", from->source, text, strlen(text), &stage->err);
    if (stage->reply && text_replace(&from->session, jx_str(stage->reply, "session"))) {
        from->number = 0;
    }
    return stage->reply;
}

static void snapshot(struct stage *stage, struct reporter *from, const char *fields)
{
    assert_true(report(stage, from, "starting: true"));
    assert_non_null(from->session);
    assert_true(report(stage, from, fields));
    assert_int_equal(from->number, 1);
}

static void an_outdated_agent_reports_only_until_the_manager_does(void **state)
{
    struct stage *stage = *state;
    assert_true(report(stage, &stage->agent, "level: 1"));
    assert_true(report(stage, &stage->agent, "level: 1"));
    assert_true(stage->worker->fresh && stage->worker->has_agent && stage->worker->agent_outdated);
    snapshot(stage, &stage->manager, "{}");
    assert_true(report(stage, &stage->agent, "{level: 1, starting: true}"));
    assert_null(stage->agent.session);
    assert_int_equal(jx_int(stage->reply, "leaseMs", 0), LEASE_MS);
    snapshot(stage, &stage->rival, "starting: true");
    assert_true(stage->worker->has_agent && !stage->worker->agent_outdated);
}

static void a_release_is_repeated_until_the_attempt_is_gone(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->agent, "attempts: {a-0: " COPY(1) "}");
    roster_release(stage->roster, "w", "a-0");
    for (int i = 0; i < 2; i++) {
        assert_true(report(stage, &stage->agent, "{}"));
        assert_json(jx_get(stage->reply, "released"), "[a-0]");
    }
    assert_true(report(stage, &stage->agent, "attempts: {a-0: null}"));
    assert_null(jx_get(stage->reply, "released"));
}

static int64_t shown_active(const struct stage *stage, const char *attempt)
{
    AUTO_REPORT *report = worker_report(stage->worker, attempt);
    return jx_int(report->record, "objects.0.status.active", -1);
}

static int64_t free_cpu(const struct stage *stage)
{
    json_auto_t *room = scheduler_worker_room(stage->scheduler, "w");
    return jx_int(room, "free.cpu", 0);
}

static void a_snapshot_makes_a_worker_fresh_and_feeds_the_scheduler(void **state)
{
    struct stage *stage = *state;
    assert_string_equal(stage->worker->unavailable, "has not reported yet");
    snapshot(stage, &stage->agent,
             "{abilities: [batch/v1/jobs], nodes: {n: " NODE "}, attempts: {a: " COPY(1) "}}");
    assert_true(stage->worker->fresh);
    assert_null(stage->worker->unavailable);
    assert_json(stage->worker->abilities, "[batch/v1/jobs, agent]");
    assert_json(stage->heard, "[a]");
    assert_int_equal(free_cpu(stage), 1000);
    report(stage, &stage->agent, "{nodes: {n: {free: {cpu: 3000}}}, attempts: {a: null}}");
    assert_int_equal(free_cpu(stage), 3000);
    assert_int_equal(shown_active(stage, "a"), -1);
}

static void a_snapshot_removes_nothing_until_its_last_page(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->manager, "attempts: {a: " COPY(1) ", b: " COPY(1) "}");
    snapshot(stage, &stage->agent, "more: true");
    assert_false(stage->worker->fresh);
    assert_int_equal(map_size(&stage->worker->attempts), 2);
    report(stage, &stage->agent, "attempts: {a: " COPY(1) "}");
    assert_true(stage->worker->fresh);
    assert_json(stage->heard, "[b]");
}

static void a_gap_applies_nothing_and_asks_for_a_snapshot(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->agent, "attempts: {a: " COPY(1) "}");
    stage->agent.number++;
    report(stage, &stage->agent, "attempts: {a: " COPY(2) "}");
    assert_false(stage->worker->fresh);
    assert_int_equal(shown_active(stage, "a"), 1);
    assert_int_equal(stage->agent.number, 0);
    report(stage, &stage->agent, "attempts: {a: " COPY(3) "}");
    assert_true(stage->worker->fresh);
    assert_int_equal(shown_active(stage, "a"), 3);
}

static void a_repeated_or_delayed_report_changes_nothing(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->agent, "{}");
    report(stage, &stage->agent, "attempts: {a: " COPY(1) "}");
    report(stage, &stage->agent, "{number: 1}");
    report(stage, &stage->agent, "{number: 1, session: earlier, starting: true}");
    assert_true(stage->worker->fresh);
    assert_int_equal(shown_active(stage, "a"), 1);
}

static void an_offer_runs_out(void **state)
{
    struct stage *stage = *state;
    report(stage, &stage->agent, "{}");
    manual_clock_advance(&stage->clock, 60000);
    report(stage, &stage->agent, "{}");
    assert_false(stage->worker->fresh);
}

static void a_snapshot_that_was_overtaken_is_not_believed(void **state)
{
    struct stage *stage = *state;
    report(stage, &stage->agent, "{}");
    AUTO_FREE char *offered = xstrdup(stage->agent.session);
    stage->agent.number = 1;
    report(stage, &stage->agent, "{}");
    assert_string_not_equal(stage->agent.session, offered);

    text_replace(&stage->agent.session, offered);
    stage->agent.number = 0;
    report(stage, &stage->agent, "{}");
    assert_false(stage->worker->fresh);
}

static void a_status_never_goes_back_across_a_handover(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->manager, "attempts: {a: " COPY(10) "}");
    snapshot(stage, &stage->agent, "attempts: {a: " COPY(8) "}");
    report(stage, &stage->agent, "attempts: {a: " COPY(9) "}");
    assert_int_equal(shown_active(stage, "a"), 10);
    assert_json(stage->heard, "[]");
    report(stage, &stage->agent, "attempts: {a: " COPY(11) "}");
    assert_int_equal(shown_active(stage, "a"), 11);
}

static void a_status_goes_back_with_a_restored_worker(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->agent, "attempts: {a: " COPY(10) "}");
    report(stage, &stage->agent, "attempts: {a: " COPY(8) "}");
    for (int second = 0; second < 15; second++) {
        assert_int_equal(shown_active(stage, "a"), 10);
        manual_clock_advance(&stage->clock, 1000);
        report(stage, &stage->agent, "{}");
    }
    assert_int_equal(shown_active(stage, "a"), 8);
    report(stage, &stage->agent, "attempts: {a: " COPY(9) "}");
    assert_int_equal(shown_active(stage, "a"), 9);
}

static void the_manager_stands_by_while_an_agent_reports(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->agent, "{}");
    report(stage, &stage->manager, "starting: true");
    assert_null(stage->manager.session);
    manual_clock_advance(&stage->clock, REPORT_SILENCE_MS);
    assert_false(stage->worker->fresh || stage->worker->has_agent);
    snapshot(stage, &stage->manager, "{}");
    assert_true(stage->worker->fresh);
    assert_null(jx_get(stage->reply, "leaseMs"));
}

static void of_two_agents_the_newer_reports_and_both_hold_a_lease(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->agent, "{}");
    snapshot(stage, &stage->rival, "starting: true");
    report(stage, &stage->agent, "attempts: {a: " COPY(1) "}");
    assert_null(stage->agent.session);
    assert_int_equal(jx_int(stage->reply, "leaseMs", 0), LEASE_MS);
    assert_int_equal(map_size(&stage->worker->attempts), 0);
    assert_true(stage->worker->fresh);
}

static void a_worker_is_silent_once_agent_and_kubeconfig_both_are(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->agent, "{}");
    put(stage, (struct worker_link){.fault = "no route"}, "{}");
    assert_string_equal(stage->worker->unavailable, "is unreachable: no route");
    assert_int_equal(stage->worker->silent_since_ms, 0);
    report(stage, &stage->agent, "stale: its API server is down");
    assert_string_equal(worker_staleness(stage->worker), "its API server is down");
    manual_clock_advance(&stage->clock, REPORT_SILENCE_MS);
    int64_t since_ms = stage->clock.now_ms;
    manual_clock_advance(&stage->clock, 1000);
    report(stage, &stage->agent, "stale: its API server is down");
    assert_int_equal(stage->worker->silent_since_ms, since_ms);
    assert_int_equal(stage->worker->lease_ends_ms, stage->clock.now_ms + LEASE_MS);
}

static void an_earlier_leaders_lease_is_waited_out(void **state)
{
    struct stage *stage = *state;
    assert_int_equal(stage->worker->lease_ends_ms, stage->clock.now_ms + LEASE_MS);
}

static void a_malformed_report_is_refused_whole(void **state)
{
    static const char *const lies[] = {
        "version: 2",
        "number: -1",
        "{nodes: {n: " NODE ", m: {free: {cpu: -1}}}}",
        "{nodes: {n: " NODE ", m: {labels: {a: 1}}}}",
        "{nodes: {n: " NODE "}, attempts: {a: {jobUID: j}}}",
        "{nodes: {n: " NODE "}, attempts: {a: {jobUID: j, namespace: ns, " NO_PODS ", objects: [{}]}}}",
        "abilities: [1]",
    };
    struct stage *stage = *state;
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        snapshot(stage, &stage->agent, "{}");
        assert_false(report(stage, &stage->agent, lies[i]));
        assert_int_equal(stage->err.code, ERROR_INVALID);
        assert_false(stage->worker->fresh);
        assert_int_equal(worker_node_count(stage->worker), 0);
    }
}

static bool takes_history(struct stage *stage, const char *steps)
{
    AUTO_FREE char *text =
        xasprintf("attempts: {a: {jobUID: j, namespace: ns, objects: [], pods: {live: 0, unbound: 0, "
                  "bound: {}, problems: [], history: {main: %s}}}}",
                  steps);
    return report(stage, &stage->agent, text);
}

static void a_history_of_pods_is_short_and_in_order_or_is_refused(void **state)
{
    static const char *const lies[] = {
        "[[2, 1], [2, 0]]",  "[[2, 1], [1, 0]]", "[[-1, 1]]", "[[1, -1]]",
        "[[1, 3000000000]]", "[[1, many]]",      "[[1]]",     "[1]",
        "{at: 1}",
    };
    struct stage *stage = *state;
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        snapshot(stage, &stage->agent, "{}");
        assert_false(takes_history(stage, lies[i]));
        assert_int_equal(stage->err.code, ERROR_INVALID);
    }
    snapshot(stage, &stage->agent, "{}");
    AUTO_BUFFER steps = {0};
    for (int count = 1; count <= HISTORY_MAX_STEPS + 1; count++) {
        buffer_join(&steps, ", ", "[%d, %d]", count, count % 2);
        AUTO_FREE char *list = xasprintf("[%s]", steps.data);
        assert_int_equal(takes_history(stage, list), count <= HISTORY_MAX_STEPS);
    }
}

static void a_worker_cannot_fill_the_managers_memory(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->agent, "{}");
    AUTO_BUFFER nodes = {0};
    for (int i = 0; i <= ROSTER_MAX_NODES; i++) {
        buffer_printf(&nodes, "%sn%d: {}", i ? "\n " : "nodes:\n ", i);
    }
    assert_false(report(stage, &stage->agent, nodes.data));
    assert_contains(stage->err.message, "at most 50000 nodes");
}

static void only_abilities_that_were_asked_about_are_believed(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->manager,
             "abilities: [agent, 'gang:volcano', x/v1/y, batch/v1/jobs, batch/v1/jobs]");
    assert_json(stage->worker->abilities, "[batch/v1/jobs]");
}

static void annotations_take_effect_or_say_what_is_wrong(void **state)
{
    struct stage *stage = *state;
    const struct worker_link up = {.reachable = true};
    put(stage, up,
        "{davit.dev/state: Draining, davit.dev/elastic: 'cpu=8', davit.dev/gang-schedulers: yunikorn}");
    assert_int_equal(stage->worker->maintenance, WORKER_DRAINING);
    assert_json(stage->worker->abilities, "['gang:yunikorn']");
    assert_null(worker_settings_fault(stage->worker));
    put(stage, up,
        "{davit.dev/state: drain, davit.dev/elastic: 'cpu=8,gpu', davit.dev/gang-schedulers: unicorn}");
    assert_string_equal(stage->worker->unavailable, "is cordoned");
    assert_contains(worker_settings_fault(stage->worker), "\"drain\", which counts as Cordoned");
    assert_contains(worker_settings_fault(stage->worker), "ignored: \"gpu\" is not");
    assert_contains(worker_settings_fault(stage->worker), "\"unicorn\", which is unknown");
}

static void a_removed_worker_locks_its_agent_out_and_stays_until_it_is_empty(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->agent, "attempts: {a: " COPY(1) "}");
    roster_hold(stage->roster, "w", 1);
    put(stage, (struct worker_link){.reachable = true, .removed = true}, "{}");
    assert_false(report(stage, &stage->agent, "{}"));
    assert_int_equal(stage->err.code, ERROR_FORBIDDEN);
    snapshot(stage, &stage->manager, "{}");
    manual_clock_advance(&stage->clock, 600000);
    assert_non_null(roster_find(stage->roster, "w"));
    roster_hold(stage->roster, "w", -1);
    manual_clock_advance(&stage->clock, 0);
    assert_null(roster_find(stage->roster, "w"));
}

static void a_removed_worker_that_is_dead_leaves_in_half_a_minute(void **state)
{
    struct stage *stage = *state;
    snapshot(stage, &stage->agent, "attempts: {a: " COPY(1) "}");
    put(stage, (struct worker_link){.fault = "dead", .removed = true}, "{}");
    json_array_clear(stage->heard);
    manual_clock_advance(&stage->clock, 30000);
    assert_null(roster_find(stage->roster, "w"));
    assert_json(stage->heard, "[a]");
}

static void it_settles_when_every_worker_has_reported_or_failed(void **state)
{
    struct stage *stage = *state;
    roster_put(stage->roster, "down", &(struct worker_link){.fault = "no route"});
    roster_set_synced(stage->roster);
    assert_false(roster_settled(stage->roster));
    snapshot(stage, &stage->agent, "{}");
    assert_true(roster_settled(stage->roster));
}

static void it_settles_without_a_slow_worker(void **state)
{
    struct stage *stage = *state;
    roster_set_synced(stage->roster);
    manual_clock_advance(&stage->clock, 5000);
    assert_true(roster_settled(stage->roster));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(an_outdated_agent_reports_only_until_the_manager_does),
        STAGED(a_release_is_repeated_until_the_attempt_is_gone),
        STAGED(a_snapshot_makes_a_worker_fresh_and_feeds_the_scheduler),
        STAGED(a_snapshot_removes_nothing_until_its_last_page),
        STAGED(a_gap_applies_nothing_and_asks_for_a_snapshot),
        STAGED(a_repeated_or_delayed_report_changes_nothing),
        STAGED(an_offer_runs_out),
        STAGED(a_snapshot_that_was_overtaken_is_not_believed),
        STAGED(a_status_never_goes_back_across_a_handover),
        STAGED(a_status_goes_back_with_a_restored_worker),
        STAGED(the_manager_stands_by_while_an_agent_reports),
        STAGED(of_two_agents_the_newer_reports_and_both_hold_a_lease),
        STAGED(a_worker_is_silent_once_agent_and_kubeconfig_both_are),
        STAGED(an_earlier_leaders_lease_is_waited_out),
        STAGED(a_malformed_report_is_refused_whole),
        STAGED(a_history_of_pods_is_short_and_in_order_or_is_refused),
        STAGED(a_worker_cannot_fill_the_managers_memory),
        STAGED(only_abilities_that_were_asked_about_are_believed),
        STAGED(annotations_take_effect_or_say_what_is_wrong),
        STAGED(a_removed_worker_locks_its_agent_out_and_stays_until_it_is_empty),
        STAGED(a_removed_worker_that_is_dead_leaves_in_half_a_minute),
        STAGED(it_settles_when_every_worker_has_reported_or_failed),
        STAGED(it_settles_without_a_slow_worker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
