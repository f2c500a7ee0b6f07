#include "test/unit/check.h"

#include "manager/dispatch/announce.h"
#include "manager/workload/transitions.h"
#include "test/unit/observer/scripted_api.h"

static struct scripted_api api;
static struct events *events;

static int set_up(UNUSED void **state)
{
    scripted_init(&api);
    events = events_new(&api.api, &api.clock.clock);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    events_free(events);
    scripted_clear(&api);
    return 0;
}

static json_t *workload_of_job(int number)
{
    AUTO_FREE char *text =
        xasprintf("{kind: Workload, status: {}, metadata: {name: w, namespace: n, uid: w%d, "
                  "ownerReferences: [{kind: Job, name: j, uid: j%d, controller: true}]}}",
                  number, number);
    return from_yaml(text);
}

static void store(json_t *workload, json_t *status)
{
    unsigned news = news_between(jx_get(workload, "status"), status);
    jx_set(workload, "status", status);
    announce(events, workload, news);
}

static void admit(json_t *workload)
{
    json_t *status = jx_clone(jx_get(workload, "status"));
    status_reserve(status, &(struct placement){.cluster_queue = "q"}, &(struct route){0}, 0);
    status_admit(status, "east", &(struct route){0}, 0);
    store(workload, status);
}

static void let_wait(json_t *workload, const char *message)
{
    json_t *status = json_object();
    status_wait(status, "Pending", message, 0);
    store(workload, status);
}

/* How many of each "<kind> <type> <reason>" were written. */
static json_t *written(void)
{
    manual_clock_advance(&api.clock, 1000);
    json_t *counts = json_object();
    JX_EACH (api.requests, request) {
        AUTO_FREE char *key = xasprintf("%s %s %s", jx_str(request, "body.involvedObject.kind"),
                                        jx_str(request, "body.type"), jx_str(request, "body.reason"));
        jx_set(counts, key, json_integer(jx_int(counts, key, 0) + 1));
    }
    return counts;
}

static void a_workload_gets_kueues_reasons_and_its_job_davits(UNUSED void **state)
{
    json_auto_t *workload = workload_of_job(0);
    let_wait(workload, "no quota");
    admit(workload);
    json_t *status = jx_clone(jx_get(workload, "status"));
    status_evict(status, "Preempted", "by another", 0);
    store(workload, status);
    json_auto_t *counts = written();
    assert_json(counts,
                "{Job Normal Pending: 1, Job Normal Admitted: 1, Job Warning Preempted: 1, "
                "Workload Warning Pending: 1, Workload Normal QuotaReserved: 1, Workload Normal Admitted: 1, "
                "Workload Normal Preempted: 1, Workload Normal EvictedDueToPreempted: 1}");
}

static void a_burst_costs_a_bounded_number_of_writes(UNUSED void **state)
{
    for (int i = 0; i < 1000; i++) {
        json_auto_t *workload = workload_of_job(i);
        admit(workload);
    }
    json_auto_t *counts = written();
    assert_int_equal(json_array_size(api.requests), 61);
    assert_in_range(jx_int(counts, "Job Normal Admitted", 0), 30, 61);
}

static void one_without_an_owner_always_says_why_it_waits_but_only_the_latest(UNUSED void **state)
{
    for (int i = 0; i < 100; i++) {
        json_auto_t *workload = workload_of_job(i);
        jx_set(workload, "metadata.ownerReferences", NULL);
        let_wait(workload, "no quota");
        let_wait(workload, "no room");
    }
    json_auto_t *counts = written();
    assert_json(counts, "{Workload Warning Pending: 100}");
    assert_string_equal(jx_str(api.requests, "0.body.message"), "no room");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_workload_gets_kueues_reasons_and_its_job_davits, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_burst_costs_a_bounded_number_of_writes, set_up, tear_down),
        cmocka_unit_test_setup_teardown(one_without_an_owner_always_says_why_it_waits_but_only_the_latest,
                                        set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
