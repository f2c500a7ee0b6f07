#include "test/unit/check.h"

#include "common/kinds/neighbours.h"

#define HOST "kubernetes.io/hostname"
#define TERM(sort, term)                                                                                     \
    "affinity: {" sort ": {requiredDuringSchedulingIgnoredDuringExecution: [{" term "}]}}"
#define APP(name) "labelSelector: {matchLabels: {app: " name "}}"
#define SET(name, spec) name ": {metadata: {labels: {app: " name ", team: t}}, spec: {" spec "}}"
#define PORT(fields) "containers: [{ports: [{containerPort: 80" fields "}]}]"
#define EACH_ALONE "{a: {onePerNode: true}}"

static const struct neighbours_case {
    const char *name;
    const char *templates;
    const char *want; /* NULL for none. */
} cases[] = {
    {"a container's port is its own", SET("a", PORT(""))},
    {"a host port needs a node", SET("a", PORT(", hostPort: 80")), EACH_ALONE},
    {"as does any port on the host's network", SET("a", "hostNetwork: true, " PORT("")), EACH_ALONE},
    {"two sets with one port keep apart",
     SET("a", PORT(", hostPort: 80")) ", " SET("b", PORT(", hostPort: 80, hostIP: 10.0.0.1")),
     "{a: {onePerNode: true, apart: [{set: b, key: " HOST
     "}]}, b: {onePerNode: true, apart: [{set: a, key: " HOST "}]}}"},
    {"not with another protocol",
     SET("a", PORT(", hostPort: 80")) ", " SET("b", PORT(", hostPort: 80, protocol: UDP")),
     "{a: {onePerNode: true}, b: {onePerNode: true}}"},
    {"anti-affinity to itself by host", SET("a", TERM("podAntiAffinity", APP("a") ", topologyKey: " HOST)),
     EACH_ALONE},
    {"anti-affinity binds both sets",
     SET("a", TERM("podAntiAffinity", APP("b") ", topologyKey: z")) ", " SET("b", ""),
     "{a: {apart: [{set: b, key: z}]}, b: {apart: [{set: a, key: z}]}}"},
    {"affinity binds only the one that has it",
     SET("a", TERM("podAffinity", APP("b") ", topologyKey: z")) ", " SET("b", ""),
     "{a: {with: [{set: b, key: z}]}}"},
    {"a term about other pods", SET("a", TERM("podAffinity", APP("db") ", topologyKey: z"))},
    {"or another namespace", SET("a", TERM("podAffinity", APP("a") ", topologyKey: z, namespaces: [other]"))},
    {"or a label that the operator may add",
     SET("a", TERM("podAntiAffinity",
                   "labelSelector: {matchExpressions: [{key: k, operator: DoesNotExist}]}, topologyKey: z"))},
    {"matchLabelKeys narrows a term",
     SET("a", TERM("podAffinity", "labelSelector: {}, matchLabelKeys: [app], topologyKey: z")) ", " SET("b",
                                                                                                        ""),
     "{a: {with: [{set: a, key: z}]}}"},
    {"mismatchLabelKeys spares its own team",
     SET("a", TERM("podAntiAffinity", "labelSelector: {}, mismatchLabelKeys: [team], topologyKey: z"))},
};

static void check_case(void **state)
{
    const struct neighbours_case *c = *state;
    AUTO_FREE char *text = xasprintf("{%s}", c->templates);
    json_auto_t *templates = from_yaml(text);
    json_auto_t *neighbours = neighbours_of(templates, "ns");
    if (c->want) {
        assert_json(neighbours, c->want);
    } else {
        assert_null(neighbours);
    }
}

static void a_term_may_name_the_labels_that_the_operator_adds(UNUSED void **state)
{
    json_auto_t *job =
        from_yaml("{metadata: {name: train, namespace: ns}, spec: {pytorchReplicaSpecs: {Master: {template: "
                  "{spec: {containers: [{name: pytorch}], " TERM(
                      "podAntiAffinity", "labelSelector: {matchLabels: {training.kubeflow.org/job-name: "
                                         "train}}, topologyKey: " HOST) "}}}}}}");
    json_auto_t *neighbours = job_neighbours(kinds_find("kubeflow.org/v1", "PyTorchJob"), job, NULL);
    assert_json(neighbours, "{master: {onePerNode: true}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_term_may_name_the_labels_that_the_operator_adds)};
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
