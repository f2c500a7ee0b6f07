#include "manager/views/reach_path.h"

#include "common/kinds/pod_view.h"
#include "test/unit/check.h"

#define PODS "east/api/v1/namespaces/team/pods/"

static const struct path_case {
    const char *name;
    const char *rest;
    enum reach_step step;
} cases[] = {
    {"the verb alone", NULL, REACH_NOTHING},
    {"a worker alone", "east", REACH_NOTHING},
    {"no worker", "/api", REACH_NOTHING},
    {"discovery", "east/api/v1", REACH_DISCOVERY},
    {"a Pod", PODS "a", REACH_POD},
    {"its verb", PODS "a/exec", REACH_STREAM},
    {"all Pods", PODS, REACH_NOTHING},
    {"another verb", PODS "a/portforward", REACH_NOTHING},
    {"more after the verb", PODS "a/exec/../../b/exec", REACH_NOTHING},
    {"dots for a name", PODS "../exec", REACH_NOTHING},
    {"another namespace", "east/api/v1/namespaces/team2/pods/a/exec", REACH_NOTHING},
    {"another resource", "east/api/v1/namespaces/team/secrets/a", REACH_NOTHING},
};

static void check_case(void **state)
{
    const struct path_case *row = *state;
    AUTO_REACH_PATH path = reach_path_read(row->rest, "exec", "team");
    assert_int_equal(path.step, row->step);
    if (path.step == REACH_POD || path.step == REACH_STREAM) {
        assert_string_equal(path.worker, "east");
        assert_string_equal(path.pod, "a");
    }
}

static void an_outline_has_what_kubectl_chooses_by_and_nothing_else(UNUSED void **state)
{
    json_auto_t *pod = from_yaml(
        "{metadata: {name: a, namespace: team, uid: u, labels: {a: b},"
        "  annotations: {kubectl.kubernetes.io/default-container: main, vault: secret}},"
        " spec: {containers: [{name: main, env: [{name: KEY, value: secret}], ports: [{name: http}]}],"
        "  initContainers: [{name: proxy, restartPolicy: Always, image: private}], nodeName: node},"
        " status: {phase: Running, hostIP: 10.0.0.1}}");
    json_auto_t *outline = pod_outline(pod);
    assert_json(outline,
                "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: team, uid: u,"
                "  annotations: {kubectl.kubernetes.io/default-container: main}},"
                " spec: {containers: [{name: main, ports: [{name: http}]}],"
                "  initContainers: [{name: proxy, restartPolicy: Always}]}, status: {phase: Running}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_outline_has_what_kubectl_chooses_by_and_nothing_else)};
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
