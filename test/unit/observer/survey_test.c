/* Which kinds are watched, and what is said of those that cannot be. */
#include "common/observer/report.h"
#include "test/unit/observer/stage.h"

#define JOBSET_ABILITY "jobset.x-k8s.io/v1alpha2/jobsets"
#define DISCOVERY_MS 2000
#define WITHDRAWAL_MS 4000

static const json_t *last_with(const struct stage *stage, const char *field)
{
    const json_t *found = NULL;
    JX_EACH (stage->reports, report) {
        found = jx_get(report, field) ? jx_get(report, field) : found;
    }
    return found;
}

static void put_jobset(struct stage *stage)
{
    scripted_event(&stage->api, JOBSETS, KUBE_PUT,
                   "metadata: {namespace: ns, name: s, uid: u, labels: {" MARKS "}}");
}

static void kinds_come_and_go_with_their_crds(void **state)
{
    struct stage *stage = *state;
    assert_json(jx_get(stage_run(stage, 0), "abilities"), "[batch/v1/jobs]");
    stage->api.serves_jobsets = true;
    stage_run(stage, DISCOVERY_MS);
    assert_true(jx_has(last_with(stage, "abilities"), JOBSET_ABILITY));
    stage->api.serves_jobsets = false;
    stage_run(stage, WITHDRAWAL_MS);
    assert_json(last_with(stage, "abilities"), "[batch/v1/jobs]");
    assert_null(scripted_selector(&stage->api, JOBSETS));
}

static void a_lapse_of_discovery_drops_no_copy(void **state)
{
    struct stage *stage = *state;
    stage->api.serves_jobsets = true;
    stage_run(stage, 0);
    put_jobset(stage);
    stage_run(stage, 0);
    stage->api.serves_jobsets = false;
    stage_run(stage, WITHDRAWAL_MS);
    assert_null(last_with(stage, "attempts"));
    scripted_fail(&stage->api, JOBSETS, ERROR_NOT_FOUND);
    stage_run(stage, 0);
    assert_json(last_with(stage, "attempts"), "try-0: null");
}

static void the_manager_names_the_kinds(void **state)
{
    struct stage *stage = *state;
    stage->api.serves_jobsets = true;
    jx_set(
        stage->reply, "interests",
        from_yaml(
            "{name: few, apis: [{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, resource: jobsets}]}"));
    const json_t *report = stage_run(stage, 0);
    assert_json(jx_get(report, "abilities"), "[" JOBSET_ABILITY "]");
    assert_json(jx_get(report, "interests"), "few");
    assert_null(scripted_selector(&stage->api, JOBS));
    assert_null(scripted_selector(&stage->api, JOBSETS));
}

static void a_forbidden_kind_blocks_nothing_and_keeps_its_copies(void **state)
{
    struct stage *stage = *state;
    stage->api.serves_jobsets = true;
    stage_run(stage, 0);
    put_jobset(stage);
    stage_run(stage, 0);
    scripted_fail(&stage->api, JOBSETS, ERROR_FORBIDDEN);
    const json_t *report = stage_run(stage, 0);
    assert_json(jx_get(report, "blind"), JOBSET_ABILITY ": refused");
    assert_json(jx_get(report, "abilities"), "[batch/v1/jobs]");
    assert_null(jx_get(report, "attempts"));
}

static void a_broken_kind_holds_up_the_others_only_briefly(void **state)
{
    struct stage *stage = *state;
    stage->api.serves_jobsets = true;
    stage_run(stage, 0);
    scripted_fail(&stage->api, JOBSETS, ERROR_NO_ANSWER);
    assert_contains(jx_str(stage_run(stage, 4000), "stale"), "the watch of " JOBSET_ABILITY " fails");
    assert_null(jx_get(stage_run(stage, 2000), "stale"));
    assert_json(last_with(stage, "blind"), JOBSET_ABILITY ": refused");
}

static void an_outage_is_not_blamed_on_a_kind(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    scripted_fail(&stage->api, JOBS, ERROR_NOT_SENT);
    observer_set_outage(stage->observer, &(struct error){ERROR_NOT_SENT, "no route"});
    assert_json(jx_get(stage_run(stage, 20000), "stale"), "'the API server fails: no route'");
    observer_set_outage(stage->observer, NULL);
    assert_non_null(jx_get(stage_run(stage, 1000), "stale"));
    scripted_event(&stage->api, JOBS, KUBE_RESUMED, "{}");
    assert_null(jx_get(stage_run(stage, 0), "stale"));
}

static void without_nodes_only_our_own_pods_are_watched(void **state)
{
    struct stage *stage = *state;
    stage->api.forbidden = NODES;
    stage_run(stage, 0);
    assert_json(last_with(stage, "blind"), BLIND_NODES ": refused");
    assert_string_equal(scripted_selector(&stage->api, PODS), "davit.dev/origin=here");
    scripted_event(&stage->api, NODES, KUBE_LIST_END, "{}");
    stage_run(stage, 0);
    assert_json(last_with(stage, "blind"), "{}");
    assert_string_equal(scripted_selector(&stage->api, PODS), "");
}

static void pods_that_become_forbidden_stop_counting(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    put_pod(stage, "p", MARKS, "", "");
    stage_run(stage, 0);
    stage->api.forbidden = PODS;
    scripted_fail(&stage->api, PODS, ERROR_FORBIDDEN);
    stage_run(stage, 0);
    assert_json(last_with(stage, "blind"), BLIND_PODS ": refused");
    assert_json(last_with(stage, "attempts"), "try-0: null");
}

static void yunikorn_is_known_by_its_deployment(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    scripted_event(&stage->api, "/apis/apps/v1/deployments", KUBE_PUT,
                   "metadata: {name: yunikorn-scheduler}");
    assert_json(jx_get(stage_run(stage, 0), "abilities"), "[batch/v1/jobs, 'gang:yunikorn']");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(kinds_come_and_go_with_their_crds),
        STAGED(a_lapse_of_discovery_drops_no_copy),
        STAGED(the_manager_names_the_kinds),
        STAGED(a_forbidden_kind_blocks_nothing_and_keeps_its_copies),
        STAGED(a_broken_kind_holds_up_the_others_only_briefly),
        STAGED(an_outage_is_not_blamed_on_a_kind),
        STAGED(without_nodes_only_our_own_pods_are_watched),
        STAGED(pods_that_become_forbidden_stop_counting),
        STAGED(yunikorn_is_known_by_its_deployment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
