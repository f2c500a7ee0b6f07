/* What a Workload's waiting Pods call for. */
#include "test/unit/check.h"

#include "manager/dispatch/topology/decide.h"

#define GATED(name, index)                                                                                   \
    "{metadata: {name: " name ", labels: {index: '" index "'}},"                                             \
    " spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}]}}"
#define RUNS_IN(rack) "{spec: {nodeName: node, nodeSelector: {rack: " rack "}}}"
#define WAITS_IN(rack, owner)                                                                                \
    "{metadata: {name: p, ownerReferences: [{controller: true, apiVersion: " owner "}]},"                    \
    " spec: {nodeSelector: {rack: " rack "}}}"

/* Each is of a set of three pods. */
static const struct landing_case {
    const char *name;
    const char *racks; /* With one place each. */
    const char *pods;
    int finished;
    bool reclaimed;
    enum landing_verdict want;
    const char *want_racks; /* Those of the patches or, after a trim, of the assignment. */
} cases[] = {
    {"a Pod goes by the rank that its kind gives it", "[a, b, c]", "[" GATED("p", "2") "]", 0, false,
     LANDING_UNGATE, "[c]"},
    {"a retry keeps its own place when those of finished pods go", "[a, b, c]", "[" GATED("p", "1") "]", 2,
     false, LANDING_TRIM, "[b]"},
    {"and then takes it", "[b]", "[" GATED("p", "1") "]", 2, false, LANDING_UNGATE, "[b]"},
    {"nothing is stored while no Pod is to be ungated", "[a, b, c]", "[" RUNS_IN("b") "]", 2, false,
     LANDING_UNGATE, "[]"},
    {"a job that starts over without its places is stuck", "[b]", "[" RUNS_IN("b") ", " GATED("p", "0") "]",
     0, false, LANDING_STUCK},
    {"a Job's Pod may be deleted for one with another domain", "[a, b, c]", "[" WAITS_IN("x", "batch/v1") "]",
     0, false, LANDING_UNGATE, "[]"},
    {"Volcano could take that for a failure", "[a, b, c]", "[" WAITS_IN("x", "batch.volcano.sh/v1alpha1") "]",
     0, false, LANDING_STUCK},
    {"a reclaimed copy runs on without an assignment", NULL, "[" RUNS_IN("a") "]", 0, true, LANDING_UNGATE,
     "[]"},
    {"until it needs one", NULL, "[" GATED("p", "0") "]", 0, true, LANDING_UNASSIGNED},
    {"a gate that the job brought itself is not Davit's", NULL, "[" GATED("p", "0") "]", 0, false,
     LANDING_UNGATE, "[]"},
};

static json_t *workload_of(const struct landing_case *c)
{
    AUTO_FREE char *text = xasprintf(
        "{spec: {podSets: [{name: main, count: 3}]}, status: {reclaimablePods: [{name: main, count: %d}],"
        " conditions: [{type: davit.dev/Reclaimed, status: '%s'}]}}",
        c->finished, c->reclaimed ? "True" : "False");
    json_t *workload = from_yaml(text);
    AUTO_PLACEMENT *placement = placement_new("queue", "worker");
    struct topology_assignment *assignment = &placement_add_set(placement, "main", 3)->topology;
    json_auto_t *racks = c->racks ? from_yaml(c->racks) : NULL;
    assignment->levels = racks ? json_pack("[s]", "rack") : NULL;
    JX_EACH (racks, rack) {
        topology_assignment_add(assignment, json_pack("[O]", rack), 1);
    }
    jx_set(workload, "status.admission", placement_to_admission(placement));
    return workload;
}

static void check_case(void **state)
{
    const struct landing_case *c = *state;
    json_auto_t *workload = workload_of(c);
    json_auto_t *pods = json_pack("{so}", "main", from_yaml(c->pods));
    json_auto_t *ranks = from_yaml("{main: {podIndexLabel: index}}");
    AUTO_LANDING landing = landing_decide(&(struct landing_view){
        workload, pods, ranks, jx_get(workload, "status.reclaimablePods"), &(struct pod_summary){0}});
    assert_int_equal(landing.verdict, c->want);
    if (!c->want_racks) {
        assert_true(*landing.why.message);
        return;
    }
    json_auto_t *racks = json_array();
    const struct topology_assignment *trimmed = &landing.placement->sets[0].topology;
    for (size_t i = 0; c->want == LANDING_TRIM && i < trimmed->count; i++) {
        json_array_extend(racks, trimmed->domains[i].values);
    }
    JX_EACH (c->want == LANDING_UNGATE ? landing.ungating.patches : NULL, patch) {
        json_array_append(racks, jx_get(patch, "patch.spec.nodeSelector.rack"));
    }
    assert_json(racks, c->want_racks);
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
